"""Protocols: how the ground truth becomes a method's input, and which pixels of the prediction are scored."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ..errors import InputError, Skip, make_unknown_name_error
from ..image.holes import compute_valid_mask
from ..image.sampling import Kind, Sampling
from ..typedefs import Task
from . import downsampling, masks
from .metrics import Scorer
from .samples import DegradedSample, LoadedSample
from .stresses import STRESSES

MAX_BORDER = 1024
MAX_COUNT = 10_000_000


@dataclass(frozen=True)
class Protocol:
    """A named way to degrade and score a sample.

    Attributes:
        base_name: The name without modifiers, such as "random-points=500".
        task: What a method has to do with the target.
        degrade: Maps a sample and a scale to the input before stresses and noise.
        summary: One line for listings and reports.
        border: The number of pixels at each side that are not scored.
        sampling_kind: How the target's samples are computed from the ground truth; None if a sensor made them.
        has_variable_scale: Whether the scale can be chosen.
        uses_sensor_target: Whether the target is the sample's own and its size determines the scale.
        modifiers: Each `+NAME=N` of the name, in order: stresses and `border`.
    """

    base_name: str
    task: Task
    degrade: Callable[..., DegradedSample]
    summary: str
    border: int = 0
    sampling_kind: Kind | None = "point"
    has_variable_scale: bool = True
    uses_sensor_target: bool = False
    modifiers: tuple[tuple[str, int], ...] = ()

    @property
    def name(self) -> str:
        """The name in result rows, such as "nearest-last+holes=20"."""
        return self.base_name + "".join(f"+{name}={level}" for name, level in self.modifiers)

    @property
    def family(self) -> str:
        """`base_name` without its count, such as "random-points"."""
        return self.base_name.partition("=")[0]

    @property
    def stresses(self) -> tuple[tuple[str, int], ...]:
        """The name and level of each stress, in the order of application."""
        return tuple(modifier for modifier in self.modifiers if modifier[0] in STRESSES)

    @property
    def unstressed_name(self) -> str:
        """The name of the protocol that differs from this one only in having no stresses."""
        return replace(self, modifiers=tuple(item for item in self.modifiers if item[0] not in STRESSES)).name

    def degrade_sample(self, sample: LoadedSample, scale: int = 1, sigma: float = 0) -> DegradedSample:
        """Make a method's input from a sample. Stresses, masks and noise are seeded by `sample.name`.

        Args:
            sample: The ground truth and its guide.
            scale: The downsampling factor; ignored unless `has_variable_scale`.
            sigma: The standard deviation of unclipped Gaussian noise on the target, in the truth's unit.

        Returns:
            The target, the guide and the ground truth to score against.

        Raises:
            Skip: The sample is too small, or lacks an image that the protocol requires.
        """
        degraded = self.degrade(sample, scale)
        for stress_name, level in self.stresses:
            if degraded.guide is None:
                raise Skip(f"{sample.name} has no guide, which stress {stress_name!r} requires")
            rng = masks.make_rng(f"{sample.name}+{stress_name}")
            target, guide = STRESSES[stress_name].apply(degraded.target, degraded.guide, level, rng)
            degraded = replace(degraded, target=target, guide=guide)
        if min(degraded.truth.shape[:2]) <= 2 * self.border:
            raise Skip(f"{sample.name} is too small for {self.name}, which excludes a border of {self.border} px")
        if not sigma:
            return degraded
        noise = masks.make_rng(sample.name).standard_normal(degraded.target.shape, np.float32) * np.float32(sigma)
        return replace(degraded, target=degraded.target + noise, sigma=sigma)

    def create_scorer(self, degraded: DegradedSample, peak: float = 255) -> Scorer:
        """Return the scorer of a degraded sample, with this protocol's border and the sample's `score_mask`."""
        return Scorer(degraded.truth, self.border, peak, degraded.score_mask)


def _use_ground_truth(sample: LoadedSample, scale: int) -> DegradedSample:
    return DegradedSample(sample.truth, sample.guide, Sampling(1, 0), sample.truth)


def _remove_pixels(
    family: str, draw_keep_mask: Callable[..., np.ndarray], sample: LoadedSample, scale: int, **options: int
) -> DegradedSample:
    """Keep the pixels of `draw_keep_mask(sample, rng, **options)`, and score the others."""
    valid_mask = compute_valid_mask(sample.truth)
    if not valid_mask.any():
        raise Skip(f"the truth of {sample.name} has no valid pixel")
    keep_mask = draw_keep_mask(sample, masks.make_rng(f"{sample.name}+{family}"), **options) & valid_mask
    if not keep_mask.any():
        raise Skip(f"{family} keeps no valid pixel of {sample.name}")
    if np.array_equal(keep_mask, valid_mask):
        raise Skip(f"{sample.name} is too small for {family}, which keeps all of its {valid_mask.sum()} valid pixels")
    channel_mask = keep_mask if sample.truth.ndim == 2 else keep_mask[..., None]
    target = np.where(channel_mask, sample.truth, np.float32(np.nan))
    return DegradedSample(target, sample.guide, Sampling(1, 0), sample.truth, score_mask=~keep_mask)


def _define_completion(base_name: str, draw_keep_mask: Callable[..., np.ndarray], summary: str) -> Protocol:
    degrade = partial(_remove_pixels, base_name.partition("=")[0], draw_keep_mask)
    return Protocol(base_name, "complete", degrade, f"{summary}; scored in the holes", has_variable_scale=False)


_PROTOCOL_LIST = (
    Protocol(
        "nearest-last",
        "upsample",
        partial(downsampling.downsample_nearest, mode="nearest-last", multiple=16),
        "the last pixel of each block is kept",
    ),
    Protocol(
        "nearest-center",
        "upsample",
        partial(downsampling.downsample_nearest, mode="nearest-center"),
        "the center pixel of each block is kept",
        border=6,
    ),
    Protocol(
        "bicubic-aa",
        "upsample",
        partial(downsampling.downsample_filtered, sampling_kind="average"),
        "downsampled by Pillow's anti-aliased bicubic",
        border=6,
        sampling_kind="average",
    ),
    Protocol(
        "opencv-cubic",
        "upsample",
        downsampling.downsample_opencv_cubic,
        "downsampled by OpenCV's INTER_CUBIC, without anti-aliasing",
        border=6,
    ),
    Protocol(
        "area",
        "upsample",
        partial(downsampling.downsample_filtered, sampling_kind="area"),
        "each sample is the mean of its block",
        sampling_kind="area",
    ),
    Protocol(
        "bilinear-aa",
        "upsample",
        downsampling.downsample_bilinear,
        "downsampled by scikit-image's anti-aliased bilinear",
        sampling_kind="gaussian",
    ),
    Protocol(
        "sensor",
        "upsample",
        downsampling.use_sensor_target,
        "the sensor's low-resolution targets",
        sampling_kind=None,
        has_variable_scale=False,
        uses_sensor_target=True,
    ),
    Protocol(
        "sensor-resized",
        "upsample",
        downsampling.resize_sensor_pair,
        "the sensor's targets, with the ground truth resized to the scale",
        sampling_kind=None,
    ),
    Protocol("gaussian-noise", "denoise", _use_ground_truth, "unclipped Gaussian noise", has_variable_scale=False),
    _define_completion("random-points=N", masks.draw_random_points, "N random pixels are kept"),
    _define_completion("scan-lines=N", masks.draw_scan_lines, "N curved scan lines are kept"),
    _define_completion("occlusion-holes", masks.draw_unoccluded_pixels, "shadows at depth edges and blobs are removed"),
)
# A name that ends in "=N" is a template, which `resolve_protocol` completes with a count.
PROTOCOLS = {protocol.name: protocol for protocol in _PROTOCOL_LIST}


def _parse_integer(term: str, minimum: int, maximum: int, example: int) -> int:
    """Return N of the term "NAME=N". Only the canonical spelling is accepted, so that one protocol has one name."""
    name, _, text = term.partition("=")
    if not re.fullmatch(r"0|[1-9][0-9]{0,9}", text) or not minimum <= int(text) <= maximum:
        raise InputError(f"{term!r}: {name} requires an integer from {minimum} to {maximum}, as in {name}={example}")
    return int(text)


def _resolve_base_protocol(base_name: str) -> Protocol:
    template = PROTOCOLS.get(base_name.partition("=")[0] + "=N")
    if template is not None:
        count = _parse_integer(base_name, 1, MAX_COUNT, example=64)
        summary = template.summary.replace("N", str(count), 1)
        return replace(template, base_name=base_name, degrade=partial(template.degrade, count=count), summary=summary)
    if base_name not in PROTOCOLS:
        raise make_unknown_name_error("protocol", base_name, PROTOCOLS)
    return PROTOCOLS[base_name]


def _add_modifier(protocol: Protocol, term: str) -> Protocol:
    name = term.partition("=")[0]
    if name == "border":
        if "border" in dict(protocol.modifiers):
            raise InputError(f"protocol {protocol.name}+{term} sets border twice; remove one")
        level = _parse_integer(term, 0, MAX_BORDER, example=6)
        protocol = replace(protocol, border=level)
        summary = f"{protocol.summary}; the excluded border is {level} px"
    elif name in STRESSES:
        level = _parse_integer(term, 1, STRESSES[name].max_level, example=2)
        summary = f"{protocol.summary}; {STRESSES[name].summary.format(level)}"
    else:
        raise make_unknown_name_error("protocol modifier", name, [*STRESSES, "border"])
    return replace(protocol, summary=summary, modifiers=(*protocol.modifiers, (name, level)))


@cache
def resolve_protocol(name: str) -> Protocol:
    """Parse a protocol's name.

    Args:
        name: A key of `PROTOCOLS` and any modifiers, such as "random-points=500" or "nearest-last+holes=20+border=6".

    Returns:
        The protocol. Equal names give the same object.

    Raises:
        InputError: The protocol or a modifier is unknown, or its number is missing or out of range.
    """
    if not isinstance(name, str):
        raise InputError(f"protocol must be a name such as 'bicubic-aa', got {name!r}")
    base_name, *terms = name.split("+")
    protocol = _resolve_base_protocol(base_name)
    for term in terms:
        protocol = _add_modifier(protocol, term)
    return protocol
