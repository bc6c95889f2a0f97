"""TIFF."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..image.orientation import UPRIGHT
from .containers import Selector
from .decoded import DecodedImage, check_decoded_size, suppress_native_output
from .raster import read_raster

if TYPE_CHECKING:
    import tifffile

# By default, tifffile writes an HxWxC array as H pages of WxC, unless C is 3 or 4. No real page is this narrow.
_MAX_CHANNELS_AS_PAGE_WIDTH = 16

# The library logs a warning for a corrupt file before it raises.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def _decode_page(path: Path, page: tifffile.TiffPage) -> DecodedImage:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    check_decoded_size(path, (page.imagelength, page.imagewidth, page.samplesperpixel))
    if page.imagedepth > 1:
        raise InputError(f"{path} holds a volume of shape {page.shape}, not an image")
    if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) or page.bitspersample < 8:
        with suppress_native_output():
            return read_raster(path, page.index)
    # `page.nodata` is 0 for a value that the library cannot cast, such as float32's minimum written as a double.
    nodata_text = page.tags.valueof("GDAL_NODATA", "").strip().replace(",", ".")
    return DecodedImage(
        np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray(),
        orientation=int(page.tags.valueof("Orientation", UPRIGHT)),
        has_alpha=page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)),
        nodata=float(nodata_text) if nodata_text else None,
    )


def _is_flow(pages: list[tifffile.TiffPage]) -> bool:
    """Return whether `pages` are two floating-point planes of one size."""
    is_float_plane = all(page.ndim == 2 and np.dtype(page.dtype).kind == "f" for page in pages)
    return len(pages) == 2 and is_float_plane and pages[0].shape == pages[1].shape


def read_tiff(path: Path, selector: Selector) -> DecodedImage:
    """Read the page whose index `selector` selects. Without a key, two floating-point pages are the u and v of flow."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        if file.is_shaped and file.pages.first.imagewidth <= _MAX_CHANNELS_AS_PAGE_WIDTH and selector.key is None:
            series = file.series[0]
            if series.axes == "QYX":
                check_decoded_size(path, series.shape)
                return DecodedImage(series.asarray())
        all_pages = [page.aspage() for page in file.pages]
        pages = [page for page in all_pages if not (page.is_reduced or page.is_mask)] or all_pages[:1]
        if selector.key is None and _is_flow(pages):
            u, v = (_decode_page(path, page) for page in pages)
            return DecodedImage(np.dstack([u.values, v.values]), u.orientation, nodata=u.nodata)
        page_name = selector.select_name(path, [str(index) for index in range(len(pages))])
        return _decode_page(path, pages[int(page_name)])


def write_tiff(path: Path, image: np.ndarray) -> None:
    """Write one page. Channels after the first three are declared as data, not as alpha."""
    import tifffile

    channel_count = np.atleast_3d(image).shape[2]
    color_count = 3 if channel_count in (3, 4) else 1
    values = image.view(np.uint8) if image.dtype == bool else image
    tifffile.imwrite(
        path,
        values.reshape(image.shape[:2]) if channel_count == 1 else values,
        photometric="rgb" if color_count == 3 else "minisblack",
        planarconfig="contig" if channel_count > 1 else None,
        extrasamples=["unspecified"] * (channel_count - color_count),
    )
