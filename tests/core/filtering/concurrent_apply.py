"""A program that calls `apply` from threads and forks after the parent has used its thread pools.

Usage: concurrent_apply.py METHOD...  It exits with 0 if every result equals the parent's.
"""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import jointbench as jb

METHODS = sys.argv[1:]
TIMEOUT_SECONDS = 200
TARGET = np.random.default_rng(0).random((48, 64), np.float32)
GUIDE = np.random.default_rng(1).integers(0, 256, (192, 256, 3), np.uint8)


def apply_methods(_):
    return np.stack([jb.apply(TARGET, GUIDE, method, device="cpu") for method in METHODS])


def apply_in_data_loader():
    from torch.utils.data import DataLoader

    options = {"collate_fn": apply_methods, "multiprocessing_context": "fork", "timeout": TIMEOUT_SECONDS}
    return list(DataLoader(range(2), num_workers=2, **options))


if __name__ == "__main__":
    if "torch" in METHODS:
        import torch

        METHODS.remove("torch")
        torch.set_num_threads(2)
        torch.ones(2**20).sum()
    expected = apply_methods(None)
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(apply_methods, range(12)))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results += pool.map_async(apply_methods, range(2)).get(TIMEOUT_SECONDS)
    if "torch" in sys.modules:
        results += apply_in_data_loader()
    for actual in results:
        np.testing.assert_allclose(actual, expected, atol=1e-4)
