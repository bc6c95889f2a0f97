"""Line styles, and the saving and embedding of figures."""

from __future__ import annotations

import base64
import io
import warnings
from pathlib import Path
from typing import IO, Any

import matplotlib
from matplotlib.figure import Figure

from jointbench.io.atomic import atomic_write

ACCENT_COLOR = "#0b6e4f"

# Type 42 fonts are what publishers require. The fixed salt and the absent dates make equal figures equal files.
_SAVE_SETTINGS = {"pdf.fonttype": 42, "svg.hashsalt": "jointbench"}
_METADATA: dict[str, dict[str, Any]] = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def get_line_style(index: int) -> dict[str, Any]:
    """Return the color and the marker of curve `index`. The first 40 are distinct."""
    return {"color": f"C{index % 10}", "marker": "os^D"[index // 10 % 4], "markersize": 4}


def escape_label(text: str) -> str:
    """Return `text` escaped for a legend, which parses dollar signs and omits labels with a leading underscore."""
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def _write_figure(figure: Figure, file: Path | IO[bytes], file_format: str, description: str = "") -> None:
    metadata = _METADATA[file_format] | ({"Description": description} if description else {})
    with matplotlib.rc_context(_SAVE_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=file_format, metadata=metadata)


def save_figure(figure: Figure, path: Path, *, description: str = "") -> None:
    """Write `figure` at its own resolution to a .png, .pdf or .svg file. PNG and SVG store `description`."""
    with atomic_write(path) as temporary_path:
        _write_figure(figure, temporary_path, path.suffix.lower().removeprefix("."), description)


def make_data_url(content: bytes, media_type: str) -> str:
    """Return `content` as a base64 data URL."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_figure(figure: Figure) -> str:
    """Return `figure` as the data URL of a PNG image."""
    buffer = io.BytesIO()
    _write_figure(figure, buffer, "png")
    return make_data_url(buffer.getvalue(), "image/png")
