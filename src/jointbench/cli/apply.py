"""The `apply` command."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import api
from ..errors import InputError, format_error
from ..filtering.methods import Method
from ..filtering.options import ApplyOptions
from ..image.sampling_modes import resolve_sampling
from ..image.validation import convert_target, resolve_hole_values
from ..io.containers import Selector
from ..io.pairing import DEFAULT_TIME_TOLERANCE_SECONDS
from ..io.roles import GuideOrientation, read_guide, read_map, write_map
from ..plugins import registry
from ..plugins.resolution import resolve_method
from ..progress import progress
from .frames import Frame, check_frame_outputs, plan_frames
from .options import Device, Force, OneSigma, SamplingName, parse_holes
from .preview import write_preview

_Target = Annotated[Path, Argument(help="A depth map, flow field or image, or a directory of them.")]
_Output = Annotated[Path, Option("--output", "-o", help="A file, or a directory.")]
_Method = Annotated[
    str,
    Option(
        "--method",
        "-m",
        default_factory=lambda: registry.get_default("upsampling_method"),
        show_default=False,
        help="name, name:preset, name:key=value or file.py. Defaults to the pretrained network.",
    ),
]
_Guide = Annotated[Path | None, Option("--guide", "-g", help="An image, or a directory of them.")]
_Key = Annotated[str | None, Option(help="The target's array, layer or page, in a file that holds several.")]
_GuideKey = Annotated[str | None, Option(help="As --key, for the guide.")]
_Orientation = Annotated[GuideOrientation, Option(help="Whether the guide's EXIF orientation is applied.")]
_Holes = Annotated[str, Option(help="auto, none, values such as 0,65535, or a mask file that is nonzero in holes.")]
_Confidence = Annotated[Path | None, Option(help="A file, or a directory, with a weight for each sample.")]
_ConfidenceKey = Annotated[str | None, Option(help="As --key, for the confidence.")]
_Clip = Annotated[bool, Option(help="Keep the result within the range of the valid samples nearby.")]
_MaxHole = Annotated[float | None, Option(metavar="PIXELS", help="Leave holes beyond this distance from a sample.")]
_Sharp = Annotated[bool, Option("--sharp", help="Move pixels between two surfaces onto one, for point clouds.")]
_Labels = Annotated[bool, Option("--labels", help="Upsample a label map by votes.")]
_ScaleVectors = Annotated[bool, Option("--scale-vectors", help="Multiply flow or disparity by the upsampling factor.")]
_Preview = Annotated[Path | None, Option(metavar="FILE.png", help="Draw the first frame's input, result and guide.")]
_TimeTolerance = Annotated[float, Option(metavar="SECONDS", help="The maximum time between paired frames.")]
_OutputSuffix = Annotated[str | None, Option("--format", help="The suffix of the outputs in a directory, such as npy.")]


@dataclass(frozen=True, kw_only=True)
class _FrameProcessor:
    """The settings that all frames share."""

    method: Method
    options: ApplyOptions
    target_selector: Selector
    guide_selector: Selector
    confidence_selector: Selector
    guide_orientation: GuideOrientation

    def process(self, frame: Frame, preview: Path | None) -> tuple[float, ...]:
        """Write the output of `frame` and, if given, `preview`. Return the values that were treated as holes."""
        target = read_map(frame.target, self.target_selector, as_labels=self.options.labels)
        options = self.options
        if options.labels and isinstance(options.holes, str):
            options = replace(options, holes=None)  # 0 and 255 are labels
        if frame.confidence is not None:
            options = replace(options, confidence=read_map(frame.confidence, self.confidence_selector).values)
        guide = None
        if frame.guide is not None:
            guide = read_guide(frame.guide, lambda: target, self.guide_selector, orientation=self.guide_orientation)
        try:
            result = api.apply(target.values, guide, self.method, **vars(options))
        except InputError as error:
            raise InputError(f"{frame.target}: {error}") from error
        hole_values = resolve_hole_values(target.values, guide is not None, options.holes)
        write_map(frame.output, result, target.stored_dtype, hole_values, palette=target.palette)
        if preview is not None:
            target_with_holes = convert_target(target.values, "the target", guide is not None, options.holes)
            write_preview(preview, target_with_holes, result, guide, is_rescaled=options.scale_vectors)
        return hole_values


def _process_frames(processor: _FrameProcessor, frames: list[Frame], preview: Path | None) -> list[tuple[float, ...]]:
    """Return the hole values of each written frame. Report a frame with invalid input, and continue."""
    hole_values: list[tuple[float, ...]] = []
    with progress("apply", len(frames)) as update_progress:
        for completed_count, frame in enumerate(frames):
            update_progress(completed_count)
            try:
                hole_values.append(processor.process(frame, None if hole_values else preview))
            except InputError as error:
                if len(frames) == 1:
                    raise
                print(f"jointbench: {format_error(error)}", file=sys.stderr)
    return hole_values


def _print_detected_holes(hole_values: list[tuple[float, ...]]) -> None:
    sentinels = sorted(set().union(*hole_values))
    if sentinels:
        scope = f" in {sum(map(bool, hole_values))} of {len(hole_values)} frames" if len(hole_values) > 1 else ""
        listed = ", ".join(f"{value:.10g}" for value in sentinels)
        print(f"treated {listed} as holes{scope}; use --holes to override")


def _run_frames(
    processor: _FrameProcessor, frames: list[Frame], pairing_errors: list[str], output: Path, preview: Path | None
) -> None:
    """Process `frames` and print the summary. Exit with status 1 if a frame failed or a file has no partner."""
    for message in pairing_errors:
        print(f"jointbench: {format_error(InputError(message))}", file=sys.stderr)
    hole_values = _process_frames(processor, frames, preview)
    if isinstance(processor.options.holes, str):
        _print_detected_holes(hole_values)
    failure_count = len(frames) - len(hole_values) + len(pairing_errors)
    summary = f"wrote {frames[0].output}" if len(frames) == 1 else f"wrote {len(hole_values)} files to {output}"
    print(f"{summary}; {failure_count} failed" if failure_count else summary)
    if failure_count:
        raise typer.Exit(1)


def apply(
    target: _Target,
    output: _Output,
    method: _Method,
    guide: _Guide = None,
    sampling: SamplingName = None,
    sigma: OneSigma = None,
    holes: _Holes = "auto",
    confidence: _Confidence = None,
    clip: _Clip = True,
    max_hole: _MaxHole = None,
    sharp: _Sharp = False,
    labels: _Labels = False,
    scale_vectors: _ScaleVectors = False,
    preview: _Preview = None,
    key: _Key = None,
    guide_key: _GuideKey = None,
    confidence_key: _ConfidenceKey = None,
    guide_orientation: _Orientation = "auto",
    time_tolerance: _TimeTolerance = DEFAULT_TIME_TOLERANCE_SECONDS,
    output_suffix: _OutputSuffix = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Upsample a target to its guide's size, complete its holes or denoise it, in the target's unit and dtype."""
    paths = {"target": target, "guide": guide, "confidence": confidence}
    inputs = {role: path for role, path in paths.items() if path is not None}
    frames, pairing_errors = plan_frames(inputs, output, output_suffix=output_suffix, time_tolerance=time_tolerance)
    check_frame_outputs(frames, preview, [*inputs.values(), Path(holes)], force=force)
    resolve_sampling(sampling, (1, 1), (1, 1))  # reports an unknown mode once, instead of for every frame
    options = ApplyOptions(
        sampling=sampling,
        holes=parse_holes(holes),
        clip=clip,
        max_hole=max_hole,
        sharp=sharp,
        labels=labels,
        scale_vectors=scale_vectors,
        device=device,
    )
    processor = _FrameProcessor(
        method=resolve_method(method).with_parameters(None, {} if sigma is None else {"sigma": sigma}),
        options=options,
        target_selector=Selector(key, option="--key"),
        guide_selector=Selector(guide_key, option="--guide-key"),
        confidence_selector=Selector(confidence_key, ("confidence", "conf"), "--confidence-key"),
        guide_orientation=guide_orientation,
    )
    _run_frames(processor, frames, pairing_errors, output, preview)
