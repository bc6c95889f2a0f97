"""Write NYU's validation frames as the directory of a simulated depth sensor, for `jointbench finetune`.

The sensor has the ratio 8/3, a Gaussian blur, a shift against the guide, a depth-dependent bias, and noise that grows
with the square of the depth. Distances are in centimeters, the unit of the suite.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

import jointbench as jb
from jointbench.plugins.resolution import resolve_suite

RATIO = 8 / 3
BLUR_SIGMA = 2.0
SHIFT = (1.5, -2.5)
BIAS_GAIN = 1.01
BIAS_OFFSET = 1.0
NOISE_AT_ONE_METER = 0.15


def simulate_sensor(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the sensor's map of the HxW ground truth `depth`."""
    shape = (round(depth.shape[0] / RATIO), round(depth.shape[1] / RATIO))
    blurred = ndimage.gaussian_filter(ndimage.shift(depth, SHIFT, order=1, mode="nearest"), BLUR_SIGMA)
    samples = jb.Sampling.centered(shape, depth.shape, "area").downsample(blurred, shape)
    noise = rng.standard_normal(shape) * NOISE_AT_ONE_METER * (samples / 100) ** 2
    return (samples * BIAS_GAIN + BIAS_OFFSET + noise).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="a new directory")
    output_directory = parser.parse_args().output_directory
    if output_directory.exists():
        parser.error(f"{output_directory} exists; name a new directory")
    rng = np.random.default_rng(0)
    for index, sample in enumerate(resolve_suite("nyu-val").list_samples()):
        loaded = sample.load()
        assert loaded.guide is not None
        jb.write(output_directory / "truth" / f"{index:02}.npy", loaded.truth)
        jb.write(output_directory / "guide" / f"{index:02}.png", loaded.guide)
        jb.write(output_directory / "target" / f"{index:02}.npy", simulate_sensor(loaded.truth, rng))


if __name__ == "__main__":
    main()
