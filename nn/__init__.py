"""The filters and the network as `torch.nn` modules, and their export to ONNX.

This package builds on `baselines` and `learned`. It is also a plugin, so it loads torch only on first use.
"""

import lazy_loader

from . import commands as commands

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
