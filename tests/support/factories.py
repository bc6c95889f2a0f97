"""Factories of small seeded scenes, directory suites and method files."""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import jointbench as jb


def make_scene(height=48, width=64, seed=0):
    """Return depth in millimeters and its uint8 guide: a textured disc in front of a textured, slanted wall."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((height, width))
    center_y, center_x = rng.uniform(0.35, 0.65, 2)
    disc = np.hypot(y / height - center_y, x / width - center_x) < 0.27
    depth = np.where(disc, 900, 2000 + 3 * x + 2 * y) + gaussian_filter(rng.normal(0, 40, disc.shape), 2)
    texture = gaussian_filter(rng.normal(0, 40, (height, width, 3)), (1, 1, 0))
    guide = np.where(disc[..., None], (200, 70, 60), (70, 130, 170)) + texture
    return depth.astype(np.float32), guide.clip(0, 255).astype(np.uint8)


def write_scene_directory(directory="scenes", count=3, size=(48, 64), guide="guide", truth="truth"):
    """Write `count` scenes as a directory suite with the subdirectories `guide` and `truth`, and return its path."""
    for index in range(count):
        depth, guide_rgb = make_scene(*size, seed=index)
        jb.write(Path(directory, truth, f"s{index}.npy"), depth)
        jb.write(Path(directory, guide, f"s{index}.png"), guide_rgb)
    return Path(directory)


def write_method_file(name="mine", body="problem.upsampled()", path=None, *, header="", parameters="k=1"):
    """Write a file that executes `header` and registers a method that returns the expression `body`."""
    path = Path(path or f"{name}.py")
    path.parent.mkdir(parents=True, exist_ok=True)
    function = f"@jb.method({name!r})\ndef f(problem, *, {parameters}):\n    return {body}\n"
    path.write_text(f"import jointbench as jb\n{header}\n{function}")
    return path
