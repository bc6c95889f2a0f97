import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.factories import make_scene

import jointbench as jb
from jointbench.data.protocols import resolve_protocol
from jointbench.data.samples import LoadedSample

DEPTH, GUIDE = make_scene(160, 208)


def degrade_scene(stress, name="a", truth=DEPTH, guide=GUIDE):
    return resolve_protocol(f"nearest-last{stress}").degrade_sample(LoadedSample(name, truth, guide), 4)


@pytest.mark.parametrize("percentage", [1, 25, 95])
def test_holes_stress_removes_its_percentage_of_samples(percentage):
    degraded = degrade_scene(f"+holes={percentage}", truth=np.dstack([DEPTH, -DEPTH]))
    clean = degrade_scene("")
    hole_mask = np.isnan(degraded.target)
    assert hole_mask.mean() == pytest.approx(percentage / 100, abs=0.001)
    assert_array_equal(hole_mask[..., 0], hole_mask[..., 1])
    assert_array_equal(degraded.target[~hole_mask[..., 0], 0], clean.target[~hole_mask[..., 0]])
    assert_array_equal(degraded.truth[..., 0], DEPTH)


def test_holes_stress_is_seeded_and_monotonic_in_level():
    mask, repeated_mask, larger_mask, other_sample_mask = (
        np.isnan(degrade_scene(f"+holes={level}", name).target)
        for level, name in ((10, "a"), (10, "a"), (30, "a"), (10, "b"))
    )
    assert_array_equal(mask, repeated_mask)
    assert larger_mask[mask].all()
    assert not other_sample_mask[mask].all()


@pytest.mark.parametrize("convert", [lambda guide: guide, lambda guide: guide / np.float32(255)])
def test_guide_stresses_match_their_definitions(convert):
    assert_array_equal(degrade_scene("+shift=3", guide=convert(GUIDE)).guide[:, 3:], convert(GUIDE)[:, :-3])
    assert_allclose(degrade_scene("+dark=4", guide=convert(GUIDE)).guide, GUIDE / 4, atol=0.501)
    noisy = degrade_scene("+guide-noise=10", guide=convert(np.full_like(GUIDE, 128))).guide
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 10), abs=0.1)
    assert_array_equal(degrade_scene("+dark=4+shift=3").guide[:, 3:], degrade_scene("+dark=4").guide[:, :-3])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nearest-last+hole=5", "did you mean 'holes'"),
        ("nearest+holes=5", "unknown protocol"),
        ("nearest-last+holes", "from 1 to 95"),
        ("nearest-last+holes=100", "from 1 to 95"),
        ("nearest-last+shift=0.5", "integer"),
    ],
)
def test_resolve_protocol_rejects_invalid_stress(name, message):
    with pytest.raises(jb.InputError, match=message):
        resolve_protocol(name)
