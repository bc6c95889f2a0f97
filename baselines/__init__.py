"""Classical methods."""

from . import bilateral, bm3d, colorization, fbs, guided, interpolation, jbu, mrf, mugif, mujf, opencv, sd, tgv, wnnm

__all__ = [
    "bilateral",
    "bm3d",
    "colorization",
    "fbs",
    "guided",
    "interpolation",
    "jbu",
    "mrf",
    "mugif",
    "mujf",
    "opencv",
    "sd",
    "tgv",
    "wnnm",
]
