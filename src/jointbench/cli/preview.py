"""The image of `apply --preview`: the input, the result and the guide."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..image.colorize import colorize, compute_display_range
from ..image.validation import convert_guide
from ..io.formats import write

_MIN_PANEL_SIZE = 256
_MAX_PANEL_SIZE = 1280
_CAPTION_HEIGHT = 24
_FONT_SIZE = 14
# Panels of a larger aspect ratio are stacked vertically.
_MAX_ROW_ASPECT_RATIO = 2


def _render_map(
    name: str, image: np.ndarray, display_range: tuple[float, float], colormap: str
) -> tuple[str, np.ndarray]:
    """Return a panel's caption and pixels."""
    finite_values = image[np.isfinite(image)]
    caption = f"{name} {image.shape[1]}x{image.shape[0]}: {finite_values.min():.5g} to {finite_values.max():.5g}"
    if finite_values.size < image.size:
        caption += f", {1 - finite_values.size / image.size:.1%} holes"
    return caption, colorize(image, *display_range, colormap=colormap)


def _compose_panels(panels: list[tuple[str, np.ndarray]], height: int, width: int) -> np.ndarray:
    zoom = min(max(_MIN_PANEL_SIZE / width, 1), _MAX_PANEL_SIZE / max(height, width))
    panel_size = (max(round(width * zoom), 1), max(round(height * zoom), 1))
    cells = []
    for caption, pixels in panels:
        cell = Image.new("RGB", (panel_size[0], panel_size[1] + _CAPTION_HEIGHT), "white")
        cell.paste(Image.fromarray(pixels).resize(panel_size, Image.Resampling.NEAREST), (0, _CAPTION_HEIGHT))
        ImageDraw.Draw(cell).text((4, 4), caption, fill="black", font_size=_FONT_SIZE)
        cells.append(np.asarray(cell))
    return np.concatenate(cells, axis=0 if width > _MAX_ROW_ASPECT_RATIO * height else 1)


def write_preview(
    path: Path, target: np.ndarray, result: np.ndarray, guide: np.ndarray | None, *, is_rescaled: bool = False
) -> None:
    """Write the panels of `target`, `result` and `guide`, each of at most 1280 pixels a side.

    Args:
        path: The PNG file.
        target: The input, with NaN in its holes. It sets the color scale.
        result: The output.
        guide: None omits its panel and draws a single channel in gray.
        is_rescaled: Whether `result` has another unit than `target`, and therefore its own color scale.
    """
    colormap = "gray" if guide is None else "turbo"
    display_range = compute_display_range(target)
    panels = [
        _render_map("input", target, display_range, colormap),
        _render_map("result", result, compute_display_range(result) if is_rescaled else display_range, colormap),
    ]
    if guide is not None:
        guide = convert_guide(guide)
        channels = guide[..., :3] if guide.shape[2] >= 3 else guide[..., 0]
        panels.append(("guide", colorize(channels, 0, 255 if guide.dtype == np.uint8 else 1, colormap="gray")))
    write(path, _compose_panels(panels, *result.shape[:2]))
