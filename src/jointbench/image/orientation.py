"""EXIF orientations, and the test of whether a map shares the orientation of its guide."""

import numpy as np

from .holes import compute_valid_mask, fill_holes

UPRIGHT = 1
_MAX_ASPECT_MISMATCH = 1.1
_THUMBNAIL_SIZE = 64
_MIN_CORRELATION_MARGIN = 0.1


def apply_exif_orientation(image: np.ndarray, orientation: int) -> np.ndarray:
    """Return an upright view of an image that is stored with the EXIF `orientation`."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    return image


def _compute_edge_features(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the root of the gradient magnitude of a thumbnail, as a vector of mean 0 and norm 1 (0 if constant)."""
    from PIL import Image

    planes = np.moveaxis(np.atleast_3d(image)[..., :3], 2, 0).astype(np.float32)
    thumbnail = np.array([Image.fromarray(plane).resize(size, Image.Resampling.BOX) for plane in planes], np.float64)
    features = np.sqrt(np.hypot(*np.gradient(thumbnail, axis=(1, 2))).sum(axis=0)).ravel()
    features -= features.mean()
    return features / (np.linalg.norm(features) or 1)


def select_aligned_guide(target: np.ndarray, stored_guide: np.ndarray, orientation: int) -> np.ndarray | None:
    """Return the guide as stored or upright, whichever is aligned with `target`.

    The aspect ratio decides if it can. Otherwise the correlation of the two images' edges does.

    Args:
        target: float32, HxW or HxWxC, not finite in its holes.
        stored_guide: The guide's pixels in their stored order.
        orientation: The guide's EXIF orientation.

    Returns:
        A view of `stored_guide`, or None if the correlations differ by less than 0.1.
    """
    guides = [apply_exif_orientation(stored_guide, orientation), stored_guide]
    height, width = target.shape[:2]
    mismatches = [abs(np.log(guide.shape[1] / guide.shape[0] * height / width)) for guide in guides]
    if abs(mismatches[0] - mismatches[1]) > np.log(_MAX_ASPECT_MISMATCH):
        return guides[int(np.argmin(mismatches))]
    valid_mask = compute_valid_mask(target)
    if not valid_mask.any() or min(height, width) < 2:
        return None
    size = (min(width, _THUMBNAIL_SIZE), min(height, _THUMBNAIL_SIZE))
    target_features = _compute_edge_features(target if valid_mask.all() else fill_holes(target, valid_mask), size)
    correlations = [target_features @ _compute_edge_features(guide, size) for guide in guides]
    if abs(correlations[0] - correlations[1]) < _MIN_CORRELATION_MARGIN:
        return None
    return guides[int(np.argmax(correlations))]
