"""The sparse solvers and the eigensolver against SciPy and known spectra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import reference_filters

from jointbench.baselines.kernels import colorization
from jointbench.baselines.kernels.linalg import multigrid
from jointbench.baselines.kernels.linalg.eigensolver import compute_top_eigenpairs
from jointbench.baselines.kernels.linalg.graph_solver import create_graph_preconditioner
from jointbench.baselines.kernels.linalg.multigrid import GridSolver


def make_grid_system(shape, min_log_weight, sample_fraction, rng):
    """Return random data weights, edge weights and a right-hand side."""
    edge_weights = (10 ** rng.uniform(min_log_weight, 2, (2, *shape))).astype(np.float32)
    data_weights = (rng.random(shape) < sample_fraction).astype(np.float32)
    data_weights[0, 0] = 1
    return data_weights, edge_weights, data_weights * rng.normal(size=shape)


@pytest.mark.parametrize("seed", range(12))
def test_grid_solver_reaches_tolerance_on_random_weights(seed):
    rng = np.random.default_rng(seed)
    shape = [(1, 1), (1, 300), (200, 1), (2, 2)][seed] if seed < 4 else tuple(rng.integers(3, 120, 2))
    data_weights, edge_weights, rhs = make_grid_system(shape, -seed / 2, 10 ** rng.uniform(-3, 0), rng)
    solution = GridSolver(data_weights, edge_weights).solve(rhs, tolerance=1e-9)
    residual = reference_filters.build_grid_matrix(data_weights, edge_weights) @ solution.ravel() - rhs.ravel()
    assert np.linalg.norm(residual) < 2e-9 * np.linalg.norm(rhs)


def test_grid_solver_needs_few_iterations(monkeypatch):
    """A defect in the preconditioner changes only the number of iterations."""
    data_weights, edge_weights, rhs = make_grid_system((200, 200), -2, 1e-3, np.random.default_rng(0))
    solver = GridSolver(data_weights, edge_weights)
    precondition = solver._precondition
    residuals = []
    monkeypatch.setattr(solver, "_precondition", lambda residual: residuals.append(residual) or precondition(residual))
    solver.solve(rhs)
    assert len(residuals) <= 24


def test_grid_solver_raises_without_convergence(monkeypatch):
    monkeypatch.setattr(multigrid, "_MAX_ITERATIONS", 1)
    data_weights, edge_weights, rhs = make_grid_system((40, 40), -2, 0.01, np.random.default_rng(0))
    with pytest.raises(ArithmeticError, match="tolerance=1e-06"):
        GridSolver(data_weights, edge_weights).solve(rhs)


def test_solve_colorization_raises_without_convergence(monkeypatch):
    monkeypatch.setattr(colorization, "_MAX_RESTARTS", 1)
    rng = np.random.default_rng(0)
    data_weights, _, rhs = make_grid_system((40, 40), 0, 0.01, rng)
    affinities = colorization.build_affinity_matrix(rng.random((40, 40, 1), np.float32), 0.3)
    with pytest.raises(ArithmeticError, match="tolerance=1e-07"):
        colorization.solve_colorization(affinities, data_weights, rhs[..., None], np.zeros((40, 40, 1)))


@pytest.mark.parametrize("seed", range(20))
def test_compute_top_eigenpairs_recovers_known_spectrum(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 48)
    spectrum = np.round(10 ** rng.uniform(0, 4, size), -(seed % 3)) * (rng.random(size) < 0.8)
    basis = np.linalg.qr(rng.normal(size=(size, size)))[0] if seed % 5 else np.eye(size)
    matrix = np.zeros((48, 48), np.float32)
    matrix[:size, :size] = basis * spectrum @ basis.T
    values = np.zeros(48, np.float32)
    vectors = np.zeros((48, 48), np.float32)
    scratch = np.zeros((7, 48), np.float32), np.zeros((2, 48))
    pair_count = compute_top_eigenpairs(matrix, size, np.float32(55.5), values, vectors, *scratch)
    assert_allclose(values[:pair_count], np.sort(spectrum[spectrum > 55.5])[::-1], rtol=2e-4)
    actual_basis = vectors[:pair_count, :size].T
    expected_basis = basis[:, spectrum > 55.5]
    assert_allclose(actual_basis @ actual_basis.T, expected_basis @ expected_basis.T, atol=2e-3)


def test_solve_colorization_needs_few_iterations(monkeypatch):
    calls = []

    def create_counting_preconditioner(graph):
        precondition = create_graph_preconditioner(graph)
        return lambda residual: calls.append(1) or precondition(residual)

    monkeypatch.setattr(colorization, "create_graph_preconditioner", create_counting_preconditioner)
    rng = np.random.default_rng(0)
    data_weights, _, rhs = make_grid_system((100, 100), 0, 0.002, rng)
    affinities = colorization.build_affinity_matrix(rng.random((100, 100, 1), np.float32), 0.6)
    colorization.solve_colorization(affinities, data_weights, rhs[..., None], np.zeros((100, 100, 1)))
    assert len(calls) <= 22
