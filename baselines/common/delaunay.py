"""Piecewise linear interpolation of the holes of an image, over the Delaunay triangulation of its valid pixels."""

import cv2
import numpy as np

from jointbench.jit import jit_serial

# OpenCV omits the triangles that touch its three outer vertices. At this distance, those lie outside the convex hull.
_BOUNDING_BOX = (-(2**20), -(2**20), 2**21, 2**21)
_MAX_INSERTION_LEVEL = 6


def _sort_for_insertion(points: np.ndarray) -> np.ndarray:
    """Return the Nx2 points (x, y) in a biased randomized insertion order (Amenta, Choi and Rote 2003).

    Each level has 8 times the points of the previous one, in a serpentine order. Raster order is 5 to 17 times slower.
    """
    levels = np.minimum(np.random.default_rng(0).geometric(7 / 8, len(points)), _MAX_INSERTION_LEVEL)
    bands = points[:, 1] // (8 * 3 ** (levels - 1))
    return points[np.lexsort((np.where(bands % 2, -points[:, 0], points[:, 0]), bands, -levels))]


def triangulate_holes(valid_mask: np.ndarray) -> np.ndarray:
    """Return Delaunay triangles that cover the holes within the convex hull, as Nx3x2 integer vertices (x, y).

    A vertex of a triangle that contains a hole is adjacent to a hole, so the other valid pixels are left out.
    """
    borders_hole = cv2.dilate((~valid_mask).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    points = np.argwhere(valid_mask & borders_hole)[:, ::-1]
    if len(points) < 3:
        return np.empty((0, 3, 2), np.int64)
    subdivision = cv2.Subdiv2D(_BOUNDING_BOX)
    subdivision.insert(_sort_for_insertion(points).astype(np.float32, order="C"))  # type: ignore[call-overload]
    return np.reshape(subdivision.getTriangleList(), (-1, 3, 2)).astype(np.int64)


@jit_serial
def _rasterize_triangles(triangles: np.ndarray, valid_mask: np.ndarray, image: np.ndarray) -> None:
    """Overwrite each hole of `image` inside a triangle, edges included, by the barycentric mean of its vertices."""
    for triangle in triangles:
        (x0, y0), (x1, y1), (x2, y2) = triangle[0], triangle[1], triangle[2]
        double_area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if double_area < 0:
            x1, y1, x2, y2 = x2, y2, x1, y1
            double_area = -double_area
        if double_area == 0:
            continue
        for y in range(min(y0, y1, y2), max(y0, y1, y2) + 1):
            for x in range(min(x0, x1, x2), max(x0, x1, x2) + 1):
                # Integer arithmetic makes the inside test exact.
                weight1 = (x - x0) * (y2 - y0) - (x2 - x0) * (y - y0)
                weight2 = (x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)
                weight0 = double_area - weight1 - weight2
                if min(weight0, weight1, weight2) < 0 or valid_mask[y, x]:
                    continue
                for c in range(image.shape[2]):
                    total = weight0 * image[y0, x0, c] + weight1 * image[y1, x1, c] + weight2 * image[y2, x2, c]
                    image[y, x, c] = total / double_area


def interpolate_linear(image: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return a copy of the float32 HxWxC `image` with its holes interpolated. Those outside the hull are unchanged."""
    result = image.copy()
    _rasterize_triangles(triangulate_holes(valid_mask), valid_mask, result)
    return result
