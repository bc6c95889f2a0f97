"""Each method beside its peer, on the demo scene. jointbench runs through `jb.apply`, with all its steps."""

from functools import partial

import cv2
import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from support import reference_filters
from support.timing import PROJECT_NAME, load_frame, load_noisy_frame, parametrize_implementations

import jointbench as jb
from jointbench.baselines.kernels.block_matching import match_blocks
from jointbench.baselines.kernels.linalg.multigrid import GridSolver
from jointbench.learned import checkpoint
from jointbench.learned.inference import loading, predictor
from jointbench.learned.registry import DEFAULT_TILE_SIZE, get_network_spec
from jointbench.plugins import registry

parametrize_sizes = pytest.mark.parametrize("size", ["640x480", "1920x1080"])
# A peer's case runs first, and leaves its result for jointbench's case.
_peer_results = {}


def load_samples(size="640x480"):
    """Return every eighth depth sample in [0, 1], the guide, and the data term's weights and values."""
    depth, guide = load_frame(size)
    samples = (depth[7::8, 7::8] - depth[7::8, 7::8].min()) / np.ptp(depth[7::8, 7::8])
    return samples, guide, *reference_filters.scatter_samples(samples, depth.shape, 8, 7)


def load_clean_and_noisy_crop(crop_size):
    clean = cv2.cvtColor(load_frame("741x512")[1], cv2.COLOR_RGB2GRAY)[:crop_size, :crop_size].astype(np.float32)
    return clean, clean + np.random.default_rng(0).standard_normal(clean.shape, np.float32) * 25


@pytest.fixture
def time_pair(time_call, implementation):
    """Return a function that times jointbench or the peer, as `implementation` says, and returns both results."""

    def run_pair(job_name, project_function, peer_function, is_peer_slow=False):
        if implementation != PROJECT_NAME:
            peer_result = time_call(job_name, implementation, peer_function, rounds=1 if is_peer_slow else 11)
            _peer_results[job_name] = peer_result
            return project_function(), peer_result
        project_result = time_call(job_name, implementation, project_function)
        return project_result, _peer_results.pop(job_name) if job_name in _peer_results else peer_function()

    return run_pair


def assert_closer_to_peer_than_input(actual, expected, unfiltered):
    """For a peer with other weights: the RMS difference must be under a quarter of the peer's change of the input."""
    assert np.linalg.norm(actual - expected) < 0.25 * np.linalg.norm(expected - unfiltered)


@parametrize_implementations("OpenCV")
@pytest.mark.parametrize("radius", [2, 8, 16])
@parametrize_sizes
def test_guided_matches_opencv(time_pair, size, radius):
    depth, guide = load_frame(size)
    project_function = partial(jb.apply, depth, guide, radius=radius, eps=1e-3)
    peer = partial(cv2.ximgproc.guidedFilter, guide, depth, radius, 1e-3 * 255**2)
    actual, expected = time_pair(f"guided, radius {radius}, {size}", project_function, peer)
    assert abs(actual - expected).max() < 1e-3


@parametrize_implementations("OpenCV")
@pytest.mark.parametrize("radius", [3, 5, 9])
@parametrize_sizes
def test_bilateral_approximates_opencv(time_pair, size, radius):
    depth, guide = load_noisy_frame(size)
    project_function = partial(
        jb.apply, depth, guide, "bilateral", radius=radius, sigma_space=radius / 2, sigma_color=0.1
    )
    # OpenCV's window is a disc. Its color distance is L1, which is about 1.6 times the Euclidean distance.
    peer = partial(cv2.ximgproc.jointBilateralFilter, guide.astype(np.float32), depth, 2 * radius + 1, 40, radius / 2)
    assert_closer_to_peer_than_input(*time_pair(f"bilateral, radius {radius}, {size}", project_function, peer), depth)


@parametrize_implementations("OpenCV's joint bilateral, 41x41")
def test_jbu_approximates_opencv(time_pair):
    depth, guide = load_noisy_frame()
    upsample = partial(jb.apply, depth[7::8, 7::8], guide, sampling="nearest-last")
    upsampled = upsample("nearest")
    peer = partial(cv2.ximgproc.jointBilateralFilter, guide.astype(np.float32), upsampled, 41, 40, 4)
    actual, expected = time_pair("jbu x8, 640x480", partial(upsample, "jbu:published"), peer)
    # OpenCV weighs a sample by the colors of its whole block, and jbu by the color at the sample.
    # The ratio is 0.53, and 1 for an unfiltered result.
    assert np.abs(actual - expected).mean() < 0.65 * np.abs(upsampled - expected).mean()


@parametrize_implementations("spsolve", "pyamg, Ruge-Stuben", "pyamg, smoothed aggregation")
@parametrize_sizes
def test_solver_reaches_residual(time_call, size, implementation):
    pyamg = pytest.importorskip("pyamg")
    _, guide, data_weights, rhs = load_samples(size)
    edge_weights = (np.exp(-(reference_filters.compute_differences(guide) ** 2).sum(3) / 200) + 1e-3).astype(np.float32)
    matrix = reference_filters.build_grid_matrix(data_weights, edge_weights)
    options = {"b": rhs.ravel(), "tol": 1e-6, "accel": "cg", "maxiter": 1000}
    solvers = {
        PROJECT_NAME: lambda: GridSolver(data_weights, edge_weights).solve(rhs),
        "spsolve": partial(reference_filters.spsolve, matrix.tocsc(), rhs.ravel()),
        "pyamg, Ruge-Stuben": lambda: pyamg.ruge_stuben_solver(matrix).solve(**options),
        "pyamg, smoothed aggregation": lambda: pyamg.smoothed_aggregation_solver(matrix).solve(**options),
    }
    rounds = 11 if implementation == PROJECT_NAME else 1
    solution = time_call(f"solver with setup, residual 1e-6, {size}", implementation, solvers[implementation], rounds)
    assert np.linalg.norm(matrix @ solution.ravel() - rhs.ravel()) <= 1.5e-6 * np.linalg.norm(rhs)


def make_method_and_reference(name):
    """Return calls of a method and of its reference implementation, in float32 where SciPy allows."""
    samples, guide, data_weights, values = load_samples()
    upsample = partial(jb.apply, samples, guide, sampling="nearest-last", clip=False)
    bicubic = upsample("bicubic")
    guide_rgb = guide / np.float32(255)
    if name == "sd":
        params = {"smoothness": 0.1, "static": 300, "dynamic": 20, "floor": 1e-4, "steps": 4}
        reference = partial(reference_filters.apply_sd, data_weights, values, guide_rgb, **params)
        return partial(upsample, name, anchor=0, **params), reference
    if name == "fbs":
        params = {"cell": 4, "luma": 8.1, "chroma": 8.1, "smoothness": 0.1, "steps": 25}
        anchor_weight = 0.1 / 64
        data_term = (data_weights + anchor_weight, values + anchor_weight * bicubic)
        reference = partial(reference_filters.apply_fbs, *data_term, guide, **params)
        return partial(upsample, name, anchor=0.1, **params), reference
    if name == "tgv":
        params = {"first": 0.005, "second": 0.01, "beta": 20, "gamma": 1, "rate": 10, "steps": 300}
        arrays = (bicubic, data_weights, values, guide_rgb @ [0.299, 0.587, 0.114])
        reference = partial(reference_filters.apply_tgv, *(array.astype(np.float32) for array in arrays), **params)
        return partial(upsample, name, anchor=0, **params), reference
    depth = load_frame()[0]
    params = registry.get_methods()[name].presets["paper"] | ({"alpha_guide": 0, "steps": 4} if name == "mugif" else {})
    reference = partial(
        {"mugif": reference_filters.apply_mugif, "mujf": reference_filters.apply_mujf}[name], depth, guide_rgb, **params
    )
    return partial(jb.apply, depth, guide, name, clip=False, **params), reference


@pytest.mark.parametrize(
    ("name", "implementation"),
    [(name, each) for name in ("sd", "mugif") for each in ("the same steps with spsolve", PROJECT_NAME)]
    + [(name, each) for name in ("fbs", "tgv", "mujf") for each in ("vectorized NumPy", PROJECT_NAME)],
)
def test_method_matches_reference(time_pair, name):
    actual, expected = time_pair(f"{name}, 640x480", *make_method_and_reference(name), is_peer_slow=name != "fbs")
    assert abs(actual - expected).mean() < 1e-4


@parametrize_implementations("the bare call")
@pytest.mark.parametrize("name", ["fgs", "domain-transform", "weighted-median"])
def test_opencv_wrapper_matches_bare_call(time_pair, name):
    depth, guide = load_noisy_frame()
    module = cv2.ximgproc
    params, peer = {
        "fgs": ({"smoothness": 20}, partial(module.fastGlobalSmootherFilter, guide, depth, 20, 25.5)),
        "domain-transform": ({"sigma_space": 8}, partial(module.dtFilter, guide, depth, 8, 25.5, mode=module.DTF_RF)),
        "weighted-median": ({"radius": 5}, partial(module.weightedMedianFilter, guide, depth, 5, sigma=25.5)),
    }[name]
    project_function = partial(jb.apply, depth, guide, name, sigma_color=0.1, **params)
    assert_closer_to_peer_than_input(*time_pair(f"{name}, 640x480", project_function, peer), depth)


@parametrize_implementations("PyPI's bm3d")
def test_bm3d_matches_psnr_of_pypi_package(time_pair):
    clean, noisy = load_clean_and_noisy_crop(512)
    peer_package = pytest.importorskip("bm3d")
    project_function = partial(jb.apply, noisy, method="bm3d", sigma=25)
    actual, expected = time_pair(
        "bm3d, 512x512", project_function, lambda: 255 * peer_package.bm3d(noisy / 255, 25 / 255), True
    )
    assert cv2.PSNR(actual, clean) > cv2.PSNR(expected.astype(np.float32), clean) - 0.1


@parametrize_implementations("one NumPy SVD per group")
def test_wnnm_matches_psnr_of_reference(time_pair):
    clean, noisy = load_clean_and_noisy_crop(128)
    project_function = partial(jb.apply, noisy, method="wnnm", sigma=25)
    peer = partial(reference_filters.apply_wnnm, noisy, 25, 7, 90, 12, 0.56, 4, match_blocks)
    actual, expected = time_pair("wnnm, 128x128", project_function, peer, is_peer_slow=True)
    assert cv2.PSNR(actual, clean) > cv2.PSNR(expected.astype(np.float32), clean) - 0.05


@parametrize_implementations("plain float32 torch")
@pytest.mark.parametrize("name", ["jcnp", "fwm", "jointnet"])
def test_predictor_matches_error_of_plain_torch(time_pair, name):
    depth, guide = load_frame()
    spec = get_network_spec(name)
    path = spec.select_checkpoint(None)
    metadata = checkpoint.read_metadata(path, name)
    module = spec.build(**metadata.options).eval()
    loading.load_weights(module, checkpoint.read_tensors(path), path)
    network = loading.TrainedNetwork(module, metadata)
    jb.method("plain")(lambda problem: predictor.predict(network, problem, tile_size=DEFAULT_TILE_SIZE, exact=True))
    upsample = partial(jb.apply, depth[7::8, 7::8], guide, sampling="nearest-last", device="cpu")

    def run_plain_torch():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "channels_last", torch.contiguous_format)
            return upsample("plain")

    actual, expected = time_pair(f"{name} x8, 640x480", partial(upsample, name), run_plain_torch)
    assert np.linalg.norm(actual - depth) <= 1.005 * np.linalg.norm(expected - depth)


@parametrize_implementations("jcnp", "fwm")
def test_network_beats_bicubic(time_call, implementation):
    depth, guide = load_frame()
    upsample = partial(jb.apply, depth[7::8, 7::8], guide, sampling="nearest-last", device="cpu")
    name = "jointnet" if implementation == PROJECT_NAME else implementation
    result = time_call("jointnet x8 beside the papers' networks, 640x480", implementation, partial(upsample, name))
    assert np.linalg.norm(result - depth) < np.linalg.norm(upsample("bicubic") - depth)


@parametrize_implementations("a plain h5py and Pillow loop")
def test_benchmark_run_matches_published_rmse(time_call, require_real_data, tmp_path, implementation):
    data = require_real_data("nyu")

    def run_jointbench():
        rows = jb.run("nyu", "bicubic", "bicubic-aa", data=data, results=tmp_path / str(len(list(tmp_path.iterdir()))))
        return rows["rmse"].mean()

    def run_plain_loop():
        errors = []
        with h5py.File(data / "nyu" / "nyu_depth_v2_labeled.mat") as mat:
            for index in range(1000, 1449):
                ground_truth = np.ascontiguousarray(mat["depths"][index].T) * 100
                for scale in (4, 8, 16):
                    samples = Image.fromarray(ground_truth).resize(
                        (640 // scale, 480 // scale), Image.Resampling.BICUBIC
                    )
                    error = np.asarray(samples.resize((640, 480), Image.Resampling.BICUBIC)) - ground_truth
                    errors.append(np.sqrt(np.mean(error[6:-6, 6:-6] ** 2)))
        return np.mean(errors)

    function = run_jointbench if implementation == PROJECT_NAME else run_plain_loop
    mean_rmse = time_call("bicubic on nyu at three scales, bicubic-aa", implementation, function, rounds=3)
    assert mean_rmse == pytest.approx((4.299 + 7.187 + 11.387) / 3, rel=0.01)
