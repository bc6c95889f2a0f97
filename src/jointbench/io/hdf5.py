"""HDF5."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .containers import Selector, select_array
from .decoded import DecodedImage

if TYPE_CHECKING:
    import h5py


def list_datasets(file: h5py.File) -> dict[str, h5py.Dataset | None]:
    """Return the datasets at any depth by path; None for one that has no real numbers or is stored in another file."""
    import h5py

    datasets: dict[str, h5py.Dataset | None] = {}

    def add_dataset(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset):
            is_numeric = item.dtype.kind in "buif" and item.shape is not None
            datasets[name] = item if is_numeric and not (item.external or item.is_virtual) else None

    file.visititems(add_dataset)
    return datasets


def read_hdf5(path: Path, selector: Selector) -> DecodedImage:
    """Read the dataset that `selector` selects."""
    import h5py

    with h5py.File(path, "r") as file:
        return select_array(path, list_datasets(file), selector)


def write_hdf5(path: Path, image: np.ndarray) -> None:
    """Write a file with the dataset "image"."""
    import h5py

    with h5py.File(path, "w") as file:
        file["image"] = image
