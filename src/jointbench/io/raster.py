"""PNG, JPEG, BMP and WebP, and KITTI's encoding of optical flow in a 16-bit PNG."""

import logging
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

from ..errors import InputError
from ..image.orientation import UPRIGHT
from ..image.validation import MAX_PIXELS
from .decoded import DecodedImage, check_decoded_size

KITTI_STEPS_PER_PIXEL = 64
_KITTI_OFFSET = 32768
_ARRAY_MODES = {"L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L"}

# The library logs a warning for a corrupt file before it raises.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def encode_kitti_flow(flow: np.ndarray) -> np.ndarray:
    """Return uint16 RGB, in which R is 32768 + 64 u, G is 32768 + 64 v, and B is 1 for a valid vector."""
    is_valid = np.isfinite(flow).all(axis=2, keepdims=True)
    components = np.where(is_valid, flow.astype(np.float64), 0) * KITTI_STEPS_PER_PIXEL + _KITTI_OFFSET
    return np.dstack([components, is_valid]).astype(np.uint16)


def _read_16_bit_color_png(path: Path, header: Image.Image) -> DecodedImage:
    import imagecodecs

    content = path.read_bytes()
    # To find the eXIf chunk, Pillow decodes all pixels.
    orientation = header.getexif().get(ExifTags.Base.Orientation, UPRIGHT) if b"eXIf" in content else UPRIGHT
    image = imagecodecs.png_decode(content)
    if image.shape[2] != 3:
        return DecodedImage(image, orientation, has_alpha=True)
    # KITTI flow has only 0 and 1 in B, and R and G far above that. No photograph does.
    red, green, blue = np.moveaxis(image, 2, 0)
    is_valid = blue == 1
    if blue.max() != 1 or (is_valid & (np.minimum(red, green) < 256)).any():
        return DecodedImage(image, orientation)
    scale = np.where(is_valid, np.float32(1 / KITTI_STEPS_PER_PIXEL), np.float32(np.nan))
    flow = np.dstack([(component - np.float32(_KITTI_OFFSET)) * scale for component in (red, green)])
    return DecodedImage(flow, orientation)


def _decode_pixels(path: Path, image: ImageFile.ImageFile) -> DecodedImage:
    # Pillow would reduce 16-bit color to 8 bits.
    if image.format == "PNG" and str(image.tile[0].args) in ("RGB;16B", "RGBA;16B", "LA;16B"):
        return _read_16_bit_color_png(path, image)
    # Loading a TIFF applies its orientation and removes the tag, so the tag is read afterwards.
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    if image.mode in _ARRAY_MODES:
        return DecodedImage(np.array(image), orientation, has_alpha=image.mode.endswith("A"))
    rgb = np.array(image.convert("RGB"))
    values = rgb[..., 0] if (rgb == rgb[..., :1]).all() else rgb
    if image.mode == "P":
        return DecodedImage(values, orientation, palette=image.getpalette(), palette_indices=np.array(image))
    return DecodedImage(values, orientation)


def read_raster(path: Path, page_index: int = 0) -> DecodedImage:
    """Read a file with Pillow. Palettes and other color spaces become RGB, and 1 bit becomes 0 or 255."""
    with warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(path, formats=["PNG", "JPEG", "BMP", "WEBP", "TIFF"])
        except Image.DecompressionBombError as error:
            raise InputError(f"{path} exceeds the limit of {MAX_PIXELS // 10**6} million pixels") from error
        with image:
            image.seek(page_index)
            check_decoded_size(path, (image.height, image.width))
            return _decode_pixels(path, image)


def write_bmp(path: Path, image: np.ndarray) -> None:
    """Write uint8 pixels."""
    Image.fromarray(image).save(path)


def write_palette_png(path: Path, indices: np.ndarray, palette: list[int]) -> None:
    """Write HxW uint8 `indices` with the flat RGB color table `palette`."""
    image = Image.fromarray(indices)
    image.putpalette(palette)
    image.save(path, bits=8)


def write_png(path: Path, image: np.ndarray) -> None:
    """Write 1 to 4 channels of uint8 or uint16."""
    import imagecodecs

    if image.ndim == 3 and image.shape[2] > 4:
        raise ValueError(f"PNG has at most 4 channels, got {image.shape[2]}")
    path.write_bytes(imagecodecs.png_encode(image, level=3))
