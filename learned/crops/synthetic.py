"""Procedural scenes, with the sharp edges, thin structures and target types that Kinect frames lack."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from jointbench.tensors import compute_luma

from .frame_pool import Crops
from .rng import BatchRng

TextureSampler = Callable[[], Tensor]

_SHAPE_WEIGHTS = {"blob": 4, "polygon": 3, "stroke": 2.5, "bars": 0.6, "leaves": 0.9}
_BACKGROUND_HEIGHT = -0.5


class _SceneParameters(NamedTuple):
    """The values that all layers of a scene share, one per crop.

    Attributes:
        relief: The range of the layers' values.
        is_ordered: Whether a layer's value follows its position in the stack.
        edge_jitter: The displacement of the truth's edges from the guide's, in pixels.
        has_soft_edges: Whether the truth's edges are anti-aliased.
        mean_color: The mean RGB of the layers.
    """

    relief: Tensor
    is_ordered: Tensor
    edge_jitter: Tensor
    has_soft_edges: Tensor
    mean_color: Tensor


def _draw_coordinates(rng: BatchRng) -> Tensor:
    """Return Nx2xHxW pixel coordinates with a random origin, rotation and smooth warp."""
    indices = torch.arange(rng.crop_size, device=rng.device)
    y, x = (axis - rng.draw_uniform(0.1, 0.9) * rng.crop_size for axis in (indices[:, None], indices))
    angle = rng.draw_uniform(0, 2 * math.pi).where(rng.draw_bernoulli(0.8), 0)
    knot_spacing = rng.numpy_rng.uniform(12, 70)
    rotated = torch.cat([y * angle.cos() + x * angle.sin(), x * angle.cos() - y * angle.sin()], 1)
    warp = rng.draw_smooth_field(knot_spacing, 2)
    return rotated + warp * rng.draw_uniform(0, 0.2 * knot_spacing).where(rng.draw_bernoulli(0.6), 0)


def _draw_signed_distance(rng: BatchRng, shape_name: str) -> Tensor:
    """Return the approximate distance in pixels to the outline of a random shape, negative inside."""
    y, x = _draw_coordinates(rng).split(1, 1)
    radius = rng.draw_log_uniform(8, 110)
    if shape_name == "stroke":
        return torch.maximum(y.abs() - rng.draw_log_uniform(0.7, 7), x.abs() - rng.draw_log_uniform(15, 150))
    if shape_name == "polygon":
        side_count = int(rng.numpy_rng.integers(3, 7))
        side_indices = torch.arange(side_count, device=rng.device)[:, None, None]
        angles = (rng.draw_uniform(-0.3, 0.3, (side_count, 1, 1)) + side_indices) * (2 * math.pi / side_count)
        side_distances = radius * rng.draw_uniform(0.3, 1.3, (side_count, 1, 1))
        return (y * angles.cos() + x * angles.sin() - side_distances).amax(1, True)
    ellipse = torch.hypot(y * rng.draw_uniform(0.4, 1), x) - radius
    if shape_name == "bars":
        period = rng.draw_log_uniform(8, 50)
        return torch.maximum(ellipse - 25, (y % period - period / 2).abs() - period * rng.draw_uniform(0.08, 0.35))
    knot_spacing = rng.numpy_rng.uniform(5, 24)
    displacement = rng.draw_smooth_field(knot_spacing) * knot_spacing
    if shape_name == "leaves":
        return torch.maximum(ellipse - 20, displacement / 2 + rng.draw_uniform(-0.1, 0.4) * knot_spacing)
    return ellipse + displacement * rng.draw_uniform(0, 0.5) ** 2


def _apply_random_blur(rng: BatchRng, image: Tensor, max_sigma: float) -> Tensor:
    indices = torch.arange(rng.crop_size, device=rng.device)
    exponents = (indices - indices[:, None]).square() / (-2 * rng.draw_log_uniform(0.25, max_sigma).square())
    weights = exponents.clamp_min(-30).softmax(-1)
    return weights @ image @ weights.mT


def _draw_scene_parameters(rng: BatchRng, scene_type: str) -> _SceneParameters:
    is_flow = scene_type == "flow"
    return _SceneParameters(
        relief=rng.draw_log_uniform(0.05 if is_flow else 0.15, 0.9),
        is_ordered=rng.draw_bernoulli(0.6),
        edge_jitter=rng.draw_uniform(0.1, 1.1).where(rng.draw_bernoulli(0.1 if is_flow else 0.6), 0),
        has_soft_edges=rng.draw_bernoulli(0.2),
        mean_color=rng.draw_uniform(0.15, 0.8) + rng.draw_normal((3, 1, 1)) * 0.06,
    )


def _draw_layer(
    rng: BatchRng, sample_texture: TextureSampler, scene_type: str, scene: _SceneParameters, height: float
) -> tuple[Tensor, Tensor]:
    """Return the values and the colors of a layer at `height` in the stack, from -0.5 to 0.5."""
    offset = torch.where(scene.is_ordered, height + rng.draw_normal() * 0.1, rng.draw_uniform(-0.5, 0.5))
    values = 0.5 + scene.relief * offset + rng.draw_smooth_field(300) * rng.draw_log_uniform(0.003, 0.1)
    values = values + rng.draw_smooth_field(30) * rng.draw_log_uniform(1e-4, 8e-3)
    texture = sample_texture()
    color = scene.mean_color + rng.draw_normal() * 0.17 + rng.draw_normal((3, 1, 1)) * rng.draw_log_uniform(0.01, 0.2)
    colors = color.clamp(0.03, 0.97) + (texture - texture.mean((2, 3), True)) * rng.draw_uniform(0.05, 1.3)
    if scene_type == "mask":
        values = rng.draw_bernoulli(0 if height == _BACKGROUND_HEIGHT else 0.8).float()
    return values, colors


def generate_layered_scene(rng: BatchRng, sample_texture: TextureSampler, scene_type: str) -> Crops:
    """Return crops of curved, textured layers that occlude each other.

    Args:
        rng: Gives the count and the size of the crops.
        sample_texture: Returns Nx3xHxW crops of photographs.
        scene_type: "depth" may be quantized and have edges displaced from the guide's. "flow" has exact edges and
            a more blurred guide. "mask" is 0 or 1.
    """
    scene = _draw_scene_parameters(rng, scene_type)
    layer_count = int(rng.numpy_rng.integers(2, 5 if scene_type == "mask" else 4 + rng.crop_size // 24))
    truth, guide = _draw_layer(rng, sample_texture, scene_type, scene, _BACKGROUND_HEIGHT)
    for index in range(layer_count):
        distance = _draw_signed_distance(rng, rng.choose_weighted(_SHAPE_WEIGHTS))
        values, colors = _draw_layer(rng, sample_texture, scene_type, scene, (index + 1) / layer_count - 0.5)
        # A rounded object recedes and darkens toward its outline.
        falloff = (distance.clamp_max(0) / rng.draw_log_uniform(1.5, 20)).clamp_min(-20).exp()
        falloff = falloff.where(rng.draw_bernoulli(0.4), 0)
        if scene_type != "mask":
            values = values - falloff * scene.relief * rng.draw_uniform(0, 0.08)
        guide = guide.lerp(colors * (1 - falloff * rng.draw_uniform(-0.1, 0.5)), (0.5 - distance).clamp(0, 1))
        jitter = rng.draw_smooth_field(rng.numpy_rng.uniform(3, 30)) + rng.draw_normal() / 2
        distance = distance + jitter * scene.edge_jitter
        coverage = torch.where(scene.has_soft_edges, (0.5 - distance).clamp(0, 1), (distance < 0).float())
        truth = truth.lerp(values, coverage)
    guide = _apply_random_blur(rng, guide, 2.5 if scene_type == "flow" else 1)
    guide = guide + rng.draw_normal(guide.shape[1:]) * rng.draw_log_uniform(1e-3, 0.012)
    if scene_type == "depth":
        quantization_step = rng.draw_uniform(1 / 255, 1 / 100)
        truth = torch.where(rng.draw_bernoulli(0.5), (truth / quantization_step).round() * quantization_step, truth)
    is_inverted = rng.draw_bernoulli(0 if scene_type == "mask" else 0.5)
    return Crops(torch.where(is_inverted, 1 - truth, truth), None, guide.clamp(0, 1))


def generate_color_scene(rng: BatchRng, sample_texture: TextureSampler) -> Crops:
    """Return one color channel of photographs, guided by the photograph or its luma, with random scribbles."""
    # A mosaic of four crops at half resolution has the fine detail that one blurry frame lacks.
    quadrants = [functional.avg_pool2d(sample_texture(), 2, ceil_mode=True) for _ in range(4)]
    mosaic = torch.cat([torch.cat(quadrants[:2], 2), torch.cat(quadrants[2:], 2)], 3)
    image = torch.where(rng.draw_bernoulli(0.7), mosaic[..., : rng.crop_size, : rng.crop_size], sample_texture())
    image = image * rng.draw_uniform(0.9, 1.4)
    image = (image + rng.draw_smooth_field(40, 3) * rng.draw_uniform(0, 0.08)).clamp(0, 1)
    guide = torch.where(rng.draw_bernoulli(0.7), compute_luma(image), image)
    for _ in range(3):
        scribble_mask = (_draw_signed_distance(rng, "stroke") < 0) & rng.draw_bernoulli(0.4)
        guide = torch.where(scribble_mask, rng.draw_uniform(shape=(3, 1, 1)), guide)
    return Crops(image[:, [rng.numpy_rng.integers(3)]], None, guide)
