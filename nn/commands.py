"""The command of this plugin: argument parsing and printing only."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jointbench as jb
from jointbench.cli.options import Force, SamplingName, check_output_path, parse_holes
from jointbench.plugins.resolution import resolve_method
from jointbench.reports.commands.profile import parse_size


@jb.command
def export_model(
    method: Annotated[str, Argument(help="An upsampling network, guided, bilateral or jbu; also name:key=value.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file.")],
    size: Annotated[str, Option(help="WIDTHxHEIGHT of the guide and the result.")] = "640x480",
    scale: Annotated[int, Option(help="The ratio of the guide's size to the depth's.")] = 8,
    sampling: SamplingName = None,
    holes: Annotated[str, Option(help="auto, none, or the values that mark holes, separated by commas.")] = "auto",
    clip: Annotated[bool, Option(help="Keep the result within the range of the valid samples nearby.")] = True,
    force: Force = False,
) -> None:
    """Write a method as one ONNX graph, from raw depth and RGB to depth."""
    if output.suffix.lower() != ".onnx":
        raise jb.InputError(f"--output must end in .onnx, got {output}")
    shape = parse_size(size)
    hole_values = parse_holes(holes)
    check_output_path(output, inputs=[resolve_method(method).params.get("weights")], force=force)
    from .onnx_export import export_onnx

    options = {"sampling": sampling, "holes": hole_values, "clip": clip}
    height, width = export_onnx(method, output.expanduser(), shape=shape, scale=scale, **options)  # type: ignore[arg-type]
    print(f"wrote {output}: depth 1x1x{height}x{width} and guide 1x3x{shape[0]}x{shape[1]}, both float32")
