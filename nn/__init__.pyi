from .filters import GuidedFilter as GuidedFilter
from .filters import JointBilateralFilter as JointBilateralFilter
from .filters import JointBilateralUpsample as JointBilateralUpsample
from .networks import JointNet as JointNet
from .networks import PretrainedUpsampler as PretrainedUpsampler
from .onnx_export import export_onnx as export_onnx
