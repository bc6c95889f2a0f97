"""The inputs of every network, and the encoder of each task."""

from .completion import encode_completion_inputs
from .denoising import encode_denoising_inputs
from .dispatch import encode_inputs
from .structures import (
    GRID_CHANNELS,
    GUIDE_CHANNELS,
    TARGET_CHANNELS,
    UNKNOWN_SIGMA,
    DegradationInfo,
    Inputs,
    SamplingOperators,
    clamp_outliers,
)
from .upsampling import encode_upsampling_inputs

__all__ = [
    "GRID_CHANNELS",
    "GUIDE_CHANNELS",
    "TARGET_CHANNELS",
    "UNKNOWN_SIGMA",
    "DegradationInfo",
    "Inputs",
    "SamplingOperators",
    "clamp_outliers",
    "encode_completion_inputs",
    "encode_denoising_inputs",
    "encode_inputs",
    "encode_upsampling_inputs",
]
