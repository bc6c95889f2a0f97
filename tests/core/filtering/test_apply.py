"""Arguments, tasks and the `Problem` that `apply` gives a method."""

import sys
from typing import Annotated

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.factories import make_scene, write_method_file

import jointbench as jb
from jointbench.plugins import registry

DEPTH, GUIDE = make_scene()
TARGET = DEPTH[::4, ::4]
ALL_TASKS = {"upsample", "denoise", "complete"}

type WindowSize = Annotated[int, jb.Range(1, 9)]


def record_problems(target, guide, *, tasks=ALL_TASKS, max_guide_channels=3, **options):
    problems = []

    @jb.method("spy", tasks=tasks, max_guide_channels=max_guide_channels)
    def record_problem(problem):
        problems.append(problem)
        return problem.upsampled()

    jb.apply(target, guide, record_problem, **options)
    return problems


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((TARGET, GUIDE, "giuded"), {}, "did you mean 'guided'"),
        ((TARGET, GUIDE, "jbu:publshed"), {}, "did you mean 'published'"),
        ((TARGET, GUIDE), {"raduis": 2}, "did you mean 'radius'"),
        ((TARGET, GUIDE, "guided:radius=2.5"), {}, "an integer"),
        ((TARGET, GUIDE, "guided:eps=nan"), {}, "finite number"),
        ((TARGET, GUIDE), {"eps": 10**400}, "finite number"),
        ((TARGET, GUIDE, "guided:grey=perhaps"), {}, "true or false"),
        ((TARGET, GUIDE), {"radius": -1}, "from 0 to 512"),
        ((TARGET, GUIDE), {"sampling": "nearest-lst"}, "did you mean 'nearest-last'"),
        ((TARGET, GUIDE), {"sampling": [4, 0]}, "unknown sampling"),
        ((TARGET, GUIDE), {"sampling": jb.Sampling(8, 0)}, "outside the guide"),
        ((DEPTH, GUIDE[::2, ::2]), {}, "64x48 and the guide 32x24.*larger"),
        ((TARGET.T, GUIDE), {}, "12x16 and the guide 64x48.*aspects differ"),
        ((TARGET, GUIDE.astype(float)), {}, r"must lie in \[0, 1\]"),
        ((TARGET, GUIDE * np.nan), {}, "NaN"),
        ((TARGET, GUIDE.transpose(2, 0, 1)), {}, "at most 16 channels.*channels last"),
        ((TARGET * np.nan, GUIDE), {}, "all holes"),
        ((np.zeros((12, 16), np.uint16), GUIDE), {}, "all holes"),
        ((TARGET * 1e30, GUIDE), {}, "limit of its magnitude"),
        ((TARGET[0], GUIDE), {}, "HxW"),
        ((TARGET[:0], GUIDE), {}, "not empty"),
        (([[1, 2], [3]], GUIDE), {}, "cannot be converted"),
        (("depth.png", GUIDE), {}, "real numbers"),
        ((DEPTH, GUIDE, "jcnp"), {"sigma": 20}, "does not denoise"),
        ((TARGET, GUIDE, "bm3d"), {}, "does not upsample"),
        ((np.broadcast_to(np.uint8(1), (10_000, 10_000)),), {}, "100 million"),
        ((np.zeros((3, 4, 2049)), GUIDE), {}, "limit is 2048"),
        ((np.zeros((4, 4, 2048)), np.broadcast_to(np.uint8(1), (2000, 2000))), {}, "result is 2000x2000 with 2048"),
        ((TARGET, GUIDE), {"holes": "zero"}, "holes must be"),
        ((TARGET, GUIDE), {"holes": True}, "holes must be"),
        ((TARGET, GUIDE), {"holes": TARGET}, "boolean mask"),
        ((TARGET, GUIDE), {"holes": DEPTH > 0}, "holes mask has shape"),
        ((TARGET, GUIDE), {"confidence": DEPTH}, "confidence has shape"),
        ((TARGET, GUIDE), {"confidence": -TARGET}, "confidence ranges"),
        ((TARGET, GUIDE), {"confidence": 0 * TARGET}, "not all 0"),
        ((TARGET, GUIDE), {"max_hole": -1}, "max_hole"),
        ((TARGET, GUIDE), {"max_hole": np.nan}, "max_hole"),
        ((TARGET, GUIDE), {"clip": "false"}, "clip must be True or False"),
        ((TARGET, GUIDE), {"labels": True, "max_hole": 3}, "max_hole cannot be used"),
        ((TARGET,), {"labels": True}, "requires a guide"),
        ((DEPTH, GUIDE), {"labels": True}, "1 to 2048 distinct labels"),
        ((GUIDE[::4, ::4], GUIDE), {"scale_vectors": True}, "1 or 2 channels"),
    ],
)
def test_apply_rejects_invalid_input(arguments, options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.apply(*arguments, **options)


@pytest.mark.parametrize(
    ("output", "message"),
    [(None, "NoneType"), (TARGET, "shape"), (DEPTH * np.nan, "NaN"), (np.full_like(DEPTH, 1e37), "infinity")],
)
def test_apply_rejects_invalid_method_output(output, message):
    jb.method("faulty")(lambda problem: output)
    with pytest.raises(jb.InputError, match=f"faulty returned.*{message}"):
        jb.apply(TARGET, GUIDE, "faulty", clip=False)


def test_apply_accepts_parameters_as_keywords_text_or_preset():
    expected = jb.apply(TARGET, GUIDE, "jbu", radius=2, sigma_space=0.5, sigma_color=0.1)
    for text in ("jbu:published", "jbu: radius=2, sigma_space=.5,sigma_color=1e-1", "jbu:published,radius=2"):
        assert_array_equal(jb.apply(TARGET, GUIDE, text), expected)
    assert abs(jb.apply(TARGET, GUIDE, "jbu:published", radius=0) - expected).max() > 1


def test_parameters_take_type_and_range_from_annotation():
    @jb.method("typed")
    def upsample(problem, *, size: WindowSize | None = 3, weight: float = 1):
        return problem.upsampled()

    parameters = registry.get_methods()["typed"].parameters
    assert type(parameters["weight"].default) is float
    assert parameters["size"].optional
    with pytest.raises(jb.InputError, match="size of typed must be from 1 to 9"):
        jb.apply(TARGET, GUIDE, "typed:size=10")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated eagerly")
def test_parameters_allow_annotation_imported_only_for_type_checking():
    @jb.method("typed")
    def upsample(problem: Undefined, *, size: int = 3):  # noqa: F821
        return problem.upsampled()

    assert registry.get_methods()["typed"].parameters["size"].annotation is int


def test_method_file_cannot_replace_built_in_method():
    with pytest.raises(jb.InputError, match="taken by"):
        jb.apply(TARGET, GUIDE, write_method_file("guided"))


def test_problem_has_one_read_only_channel_in_unit_range():
    problems = record_problems(np.dstack([DEPTH, 5 - 2 * DEPTH]), GUIDE, sigma=10)
    assert [(p.target.shape, p.target.min(), p.target.max()) for p in problems] == [((48, 64), 0, 1)] * 2
    assert [p.sigma for p in problems] == pytest.approx([10 / np.ptp(DEPTH), 5 / np.ptp(DEPTH)])
    first = problems[0]
    assert not any(array.flags.writeable for array in (first.target, first.guide, first.valid, first.confidence))
    assert_allclose(first.guide, GUIDE / 255, atol=1e-7)


@pytest.mark.parametrize("outlier", [1e6, -1e6])
def test_unit_range_excludes_outlier(outlier):
    target = DEPTH.copy()
    target[3, 3] = outlier
    (problem,) = record_problems(target, None)
    assert_allclose(problem.target[8:], ((DEPTH - DEPTH.min()) / np.ptp(DEPTH))[8:], atol=1e-6)
    assert_allclose(problem.guide[8:, :, 0], problem.target[8:], atol=1e-6)
    assert jb.apply(target, GUIDE, "nearest")[3, 3] == pytest.approx(outlier)


def test_unit_range_keeps_small_object_in_mask():
    mask = np.zeros((48, 64))
    mask[5, 5] = 7
    assert record_problems(mask, GUIDE)[0].target.max() == 1


@pytest.mark.parametrize("constant_width", [0, 120])
def test_noise_estimate_matches_true_sigma(constant_width):
    noisy = np.random.default_rng(0).normal(0, 3, (200, 200))
    noisy[:, :constant_width] = 1
    assert record_problems(noisy, None)[0].noise * np.ptp(noisy) == pytest.approx(3, rel=0.05)


def test_noise_estimate_is_zero_for_piecewise_constant_image():
    assert record_problems(DEPTH > 1500, None)[0].noise == 0


@pytest.mark.parametrize(
    ("tasks", "hole_count", "guide", "options", "expected_task"),
    [
        (ALL_TASKS, 100, GUIDE, {}, "complete"),
        (ALL_TASKS, 0, GUIDE, {}, "denoise"),
        (ALL_TASKS, 1, GUIDE, {}, "denoise"),
        (ALL_TASKS, 100, GUIDE, {"sigma": 5}, "denoise"),
        (ALL_TASKS, 2000, None, {}, "denoise"),
        (ALL_TASKS, 3010, None, {}, "complete"),
        (ALL_TASKS, 0, GUIDE, {"confidence": DEPTH}, "complete"),
        (ALL_TASKS, 100, GUIDE.repeat(2, 0).repeat(2, 1), {}, "upsample"),
        ({"upsample", "complete"}, 1, GUIDE, {}, "complete"),
        ({"upsample", "complete"}, 0, GUIDE, {}, "upsample"),
        ({"complete"}, 0, GUIDE, {}, "complete"),
        ({"upsample", "denoise"}, 100, GUIDE, {}, "denoise"),
        ({"upsample"}, 100, GUIDE, {}, "upsample"),
    ],
)
def test_apply_infers_task(tasks, hole_count, guide, options, expected_task):
    target = DEPTH.copy()
    target.flat[:hole_count] = np.nan
    (problem,) = record_problems(target, guide, tasks=tasks, **options)
    assert problem.task == expected_task
    assert_array_equal(problem.valid, np.isfinite(target))


@pytest.mark.parametrize(("dtype", "factor", "maximum"), [(np.uint8, 1, 2), (np.uint16, 900, 1800), (float, 0.25, 1)])
def test_confidence_is_scaled_and_zero_in_holes(dtype, factor, maximum):
    confidence = (np.random.default_rng(0).integers(0, 3, TARGET.shape) * factor).astype(dtype)
    target = np.where(TARGET < 1500, np.nan, TARGET)
    (problem,) = record_problems(target, GUIDE, confidence=confidence)
    expected = np.where(TARGET < 1500, 0, confidence / maximum)
    assert problem.confidence.dtype == np.float32
    assert_array_equal(problem.confidence, expected)
    assert_array_equal(problem.valid, expected > 0)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
def test_guide_is_scaled_by_its_bit_depth(bit_depth):
    guide = (GUIDE / 255 * (2**bit_depth - 1)).round().astype(np.uint16)
    assert_allclose(record_problems(TARGET, guide)[0].guide, GUIDE / 255, atol=1e-3)


def test_guide_channels_are_reduced_only_for_methods_that_require_it():
    guide = np.dstack([GUIDE, GUIDE[::-1, :, 0]]) / 255
    assert_allclose(record_problems(TARGET, guide, max_guide_channels=16)[0].guide, guide, atol=1e-6)
    reduced = record_problems(TARGET, guide)[0].guide
    assert_allclose(reduced[..., 1:], guide[..., 1:3], atol=1e-6)
    assert np.corrcoef(reduced[..., 0].flat, (guide[..., 0] + guide[..., 3]).flat)[0, 1] == pytest.approx(1)
    assert np.ptp(reduced[..., 0]) == pytest.approx(np.ptp(guide[..., 0]))
    assert 0 <= reduced.min() <= reduced.max() <= 1


def test_guide_loses_constant_alpha():
    guide = np.dstack([GUIDE, np.full((48, 64), 255, np.uint8)])
    assert_array_equal(record_problems(TARGET, guide, max_guide_channels=16)[0].raw_guide, GUIDE)
