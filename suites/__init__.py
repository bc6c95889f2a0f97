"""The data sets, and the figures published for them."""

from jointbench.plugins import registry

from . import arkitscenes, demo, depth_enhancement, flow, levin, nyu, photographs, saliency, sun, time_of_flight

registry.set_default("tuning_suite", "nyu-train")
registry.set_default("profiling_suite", "demo")

__all__ = [
    "arkitscenes",
    "demo",
    "depth_enhancement",
    "flow",
    "levin",
    "nyu",
    "photographs",
    "saliency",
    "sun",
    "time_of_flight",
]
