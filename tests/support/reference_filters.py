"""Each filter's equation in plain NumPy and SciPy: the reference for tests and timings."""

import cv2
import numpy as np
import scipy.sparse as sparse
from scipy.fft import dct
from scipy.ndimage import median_filter, uniform_filter
from scipy.sparse.linalg import spsolve


def compute_box_mean(array, radius):
    return uniform_filter(array, (2 * radius + 1,) * 2 + (1,) * (array.ndim - 2), mode="reflect")


def apply_guided(target, guide, radius, eps):
    guide = np.atleast_3d(guide).astype(float)
    target = target.astype(float)
    guide_mean = compute_box_mean(guide, radius)
    target_mean = compute_box_mean(target, radius)
    variance = (
        compute_box_mean(guide[..., None] * guide[..., None, :], radius)
        - guide_mean[..., None] * guide_mean[..., None, :]
    )
    covariance = compute_box_mean(guide * target[..., None], radius) - guide_mean * target_mean[..., None]
    a = np.linalg.solve(variance + eps * np.eye(guide.shape[2]), covariance[..., None])[..., 0]
    return (compute_box_mean(a, radius) * guide).sum(2) + compute_box_mean(
        target_mean - (a * guide_mean).sum(2), radius
    )


def apply_bilateral(target, guide, radius, sigma_space, sigma_color):
    guide = np.atleast_3d(guide).astype(float)
    (height, width) = target.shape
    padded = np.pad(np.dstack([guide, target]), [(radius, radius)] * 2 + [(0, 0)], "symmetric")
    total = weights = 0
    for dy, dx in np.ndindex(2 * radius + 1, 2 * radius + 1):
        shifted = padded[dy : dy + height, dx : dx + width]
        spatial_cost = ((dy - radius) ** 2 + (dx - radius) ** 2) / sigma_space**2
        weight = np.exp(-(spatial_cost + ((shifted[..., :-1] - guide) ** 2).sum(2) / sigma_color**2) / 2)
        total = total + weight * shifted[..., -1]
        weights = weights + weight
    return total / weights


def apply_jbu(target, guide, scale, offset, radius, sigma_space, sigma_color):
    guide = np.atleast_3d(guide).astype(float)
    out = np.empty(guide.shape[:2])
    i, j = np.indices(target.shape)
    sample_colors = guide[offset::scale, offset::scale]
    for y, x in np.ndindex(out.shape):
        position = (np.array([y, x]) - offset) / scale
        nearest = np.clip(np.floor(position + 0.5), 0, np.array(target.shape) - 1)
        in_window = (abs(i - nearest[0]) <= radius) & (abs(j - nearest[1]) <= radius)
        cost = ((i - position[0]) ** 2 + (j - position[1]) ** 2) / sigma_space**2
        cost = (cost + ((sample_colors - guide[y, x]) ** 2).sum(2) / sigma_color**2)[in_window] / 2
        out[y, x] = np.average(target[in_window], weights=np.exp(cost.min() - cost))
    return out


def compute_differences(image):
    """Return the differences to the right and to the lower neighbor, as 2xHxWxC."""
    image = np.atleast_3d(image).astype(float)
    return np.stack([np.diff(image, axis=1, append=image[:, -1:]), np.diff(image, axis=0, append=image[-1:])])


def build_grid_matrix(data_weights, edge_weights):
    node = np.arange(data_weights.size).reshape(data_weights.shape)
    low = np.r_[node[:, :-1].ravel(), node[:-1].ravel()]
    high = np.r_[node[:, 1:].ravel(), node[1:].ravel()]
    weights = np.r_[edge_weights[0, :, :-1].ravel(), edge_weights[1, :-1].ravel()].astype(float)
    upper = sparse.csr_matrix((weights, (low, high)), shape=(data_weights.size,) * 2)
    return (
        sparse.diags(data_weights.ravel() + np.ravel(upper.sum(0)) + np.ravel(upper.sum(1))) - upper - upper.T
    ).tocsr()


def solve_grid(data_weights, edge_weights, rhs):
    return spsolve(
        build_grid_matrix(data_weights, edge_weights).tocsc(), rhs.reshape(data_weights.size, -1).astype(float)
    ).reshape(rhs.shape)


def scatter_samples(target, shape, scale, offset):
    data_weights = np.zeros(shape[:2])
    rhs = np.zeros(shape[:2])
    data_weights[offset::scale, offset::scale] = 1
    rhs[offset::scale, offset::scale] = target
    return data_weights, rhs


def apply_mrf(data_weights, rhs, guide, smoothness, sigma_color, floor):
    affinities = np.exp(-(compute_differences(guide) ** 2).sum(3) / (2 * sigma_color**2))
    return solve_grid(data_weights, smoothness * (affinities + floor), rhs)


def apply_sd(data_weights, rhs, guide, smoothness, static, dynamic, floor, steps):
    def compute_affinities(image, rate):
        squared = (compute_differences(image) ** 2).sum(3)
        return np.exp(-rate * squared / squared.max())

    if guide.shape[2] == 3:
        guide = cv2.cvtColor(guide.astype(np.float32), cv2.COLOR_RGB2Lab)
    static_weights = compute_affinities(guide, static)
    dynamic_weights = 1
    for _ in range(steps):
        result = solve_grid(data_weights, smoothness * (static_weights * dynamic_weights + floor), rhs)
        dynamic_weights = compute_affinities(result, dynamic)
    return result


def apply_mugif(target, guide, alpha, eps, eps_guide, alpha_guide, steps):
    def compute_weights(result, smoothed_guide):
        return (
            1
            / np.maximum(abs(compute_differences(result)).max(3), eps)
            / np.maximum(abs(compute_differences(smoothed_guide)).max(3), eps_guide)
        )

    ones = np.ones(target.shape)
    result = target
    smoothed_guide = guide
    for step in range(steps):
        if alpha_guide and step:
            smoothed_guide = solve_grid(ones, alpha_guide * compute_weights(result, smoothed_guide), guide)
        result = solve_grid(ones, alpha * compute_weights(result, smoothed_guide), target)
    return result


def apply_mujf(target, guide, radius, eps, eps_guide, fidelity, fidelity_guide, steps):
    t = t0 = median_filter(target, 3, mode="nearest")[..., None]
    g = guide
    target_weight = fidelity / (2 * radius + 1) ** 2
    guide_weight = fidelity_guide / (2 * radius + 1) ** 2
    for _ in range(steps):
        mean_t = compute_box_mean(t, radius)
        mean_g = compute_box_mean(g, radius)
        covariance = compute_box_mean(t * g, radius) - mean_t * mean_g
        a = covariance / (compute_box_mean(g * g, radius) - mean_g**2 + eps_guide)
        b = covariance / (compute_box_mean(t * t, radius) - mean_t**2 + eps)
        a0 = mean_t - a * mean_g
        b0 = mean_g - b * mean_t
        slopes = compute_box_mean(a + b, radius)
        numerator = target_weight * t0 + (slopes * g + compute_box_mean(a0 - b * b0, radius)).mean(2, keepdims=True)
        g = (guide_weight * guide + slopes * t + compute_box_mean(b0 - a * a0, radius)) / (
            guide_weight + 1 + compute_box_mean(a * a, radius)
        )
        t = numerator / (target_weight + 1 + compute_box_mean(b * b, radius).mean(2, keepdims=True))
    return t[..., 0]


def apply_fbs(data_weights, rhs, guide, cell, luma, chroma, smoothness, steps):
    ycc = guide @ np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]).T
    axes = [
        *(np.indices(data_weights.shape) // cell),
        *np.moveaxis(np.add(ycc, (0.5, 128.5, 128.5)) // (luma, chroma, chroma), 2, 0),
    ]
    strides = 4096 ** np.arange(5, dtype=np.int64)
    keys, vertex_indices = np.unique(np.stack(axes, 2).astype(np.int64).reshape(-1, 5) @ strides, return_inverse=True)
    blur = 10 * sparse.identity(len(keys), format="csr")
    for stride in strides:
        neighbor_indices = np.searchsorted(keys, keys + stride).clip(max=len(keys) - 1)
        (low,) = np.nonzero(keys[neighbor_indices] == keys + stride)
        upper = sparse.csr_matrix((np.ones(len(low)), (low, neighbor_indices[low])), shape=blur.shape)
        blur += upper + upper.T
    pixel_counts = np.bincount(vertex_indices)
    n = np.ones(len(keys))
    for _ in range(10):
        n = np.sqrt(n * pixel_counts / (blur @ n))
    confidence = np.bincount(vertex_indices, data_weights.ravel())
    b = np.bincount(vertex_indices, rhs.ravel())
    matrix = sparse.diags(smoothness * n * (blur @ n) + confidence) - smoothness * sparse.diags(
        n
    ) @ blur @ sparse.diags(n)
    x, _ = sparse.linalg.cg(matrix, b, b / confidence, rtol=1e-9, maxiter=steps, M=sparse.diags(1 / matrix.diagonal()))
    return x[vertex_indices].reshape(data_weights.shape)


def apply_tgv(initial, data_weights, rhs, gray, first, second, beta, gamma, rate, steps):
    has_neighbor = np.ones((2, *initial.shape), initial.dtype)
    has_neighbor[0, :, -1] = has_neighbor[1, -1] = 0

    def compute_gradient(a):
        return np.stack([np.diff(a, axis=-1, append=a[..., -1:]), np.diff(a, axis=-2, append=a[..., -1:, :])])

    def compute_divergence(p):
        return np.diff(p[0], axis=-1, prepend=initial.dtype.type(0)) + np.diff(
            p[1], axis=-2, prepend=initial.dtype.type(0)
        )

    gradient_norm = np.hypot(*compute_gradient(gray))
    normal = compute_gradient(gray) / np.maximum(gradient_norm, 1e-10)
    attenuation = 1 - np.exp(-beta * gradient_norm**gamma)

    def apply_tensor(p):
        return p - attenuation * normal * (normal * p).sum(0)

    tau = rate / 12**0.5
    sigma = 1 / (rate * 12**0.5)
    u = initial
    v = np.zeros_like(has_neighbor)
    p = np.zeros_like(has_neighbor)
    u_extrapolated = u
    v_extrapolated = v
    q = compute_gradient(v)
    for _ in range(steps):
        p = p + sigma * apply_tensor(has_neighbor * (compute_gradient(u_extrapolated) - v_extrapolated))
        p /= np.maximum(1, np.sqrt((p * p).sum(0)) / first)
        q = q + sigma * compute_gradient(v_extrapolated)
        q /= np.maximum(1, np.sqrt((q * q).sum((0, 1))) / second)
        r = has_neighbor * apply_tensor(p)
        u_next = (u + tau * (compute_divergence(r) + rhs)) / (1 + tau * data_weights)
        v_next = v + tau * (r + compute_divergence(q))
        u_extrapolated, v_extrapolated = 2 * u_next - u, 2 * v_next - v
        u, v = u_next, v_next
    return u


def apply_domain_transform(target, guide, sigma_space, sigma_color):
    """Run three iterations of the recursive filter, equations 11, 14 and 21 of Gastal and Oliveira."""
    result = target.astype(float)
    distances = 1 + sigma_space / sigma_color * abs(compute_differences(guide)).sum(3)
    for iteration in range(3):
        sigma = sigma_space * 3**0.5 * 2 ** (2 - iteration) / (4**3 - 1) ** 0.5
        feedback = np.exp(-(2**0.5) / sigma * distances)
        for lines, gains in ((result.T, feedback[0].T), (result, feedback[1])):
            for i in range(1, len(lines)):
                lines[i] += gains[i - 1] * (lines[i - 1] - lines[i])
            for i in reversed(range(len(lines) - 1)):
                lines[i] += gains[i] * (lines[i + 1] - lines[i])
    return result


def _iterate_groups(groups):
    for i, j in np.ndindex(groups.counts.shape):
        shifts = groups.shifts[i, j, : groups.counts[i, j]].astype(int)
        yield groups.rows[i] + shifts[:, 0], groups.columns[j] + shifts[:, 1]


def _extract_patches(image, patch_size):
    return np.lib.stride_tricks.sliding_window_view(image, (patch_size, patch_size))


def _add_patches(total, ys, xs, patches):
    offsets = np.arange(patches.shape[1])
    np.add.at(total, (ys[:, None, None] + offsets[:, None], xs[:, None, None] + offsets), patches)


def apply_bm3d_pass(noisy, groups, transform, threshold_or_sigma, pilot=None):
    """Run one pass on `groups`: hard thresholding or, with a `pilot`, Wiener filtering."""
    total = np.zeros(noisy.shape)
    weights = np.zeros(noisy.shape)
    window = np.outer(np.kaiser(8, 2), np.kaiser(8, 2))
    inverse = np.linalg.inv(transform)
    for ys, xs in _iterate_groups(groups):
        haar = np.ones((1, 1))
        while 2 * len(haar) <= len(ys):
            haar = np.vstack([np.kron(haar, [1, 1]), np.kron(np.eye(len(haar)), [1, -1])]) / 2**0.5
        ys, xs = ys[: len(haar)], xs[: len(haar)]
        spectrum, pilot_spectrum = (
            np.tensordot(haar, transform @ _extract_patches(image, 8)[ys, xs] @ transform.T, 1)
            for image in (noisy, noisy if pilot is None else pilot)
        )
        gain = (
            1.0 * (abs(pilot_spectrum) > threshold_or_sigma)
            if pilot is None
            else pilot_spectrum**2 / (pilot_spectrum**2 + threshold_or_sigma**2)
        )
        gain[0, 0, 0] = 1
        estimates = inverse @ np.tensordot(haar.T, gain * spectrum, 1) @ inverse.T
        weight = window / (gain**2).sum()
        _add_patches(total, ys, xs, weight * estimates)
        _add_patches(weights, ys, xs, np.broadcast_to(weight, estimates.shape))
    return total / weights


COSINE = dct(np.eye(8), axis=0, norm="ortho")


def apply_wnnm(noisy, sigma, patch_size, group_size, steps, noise_factor, stride, match_blocks):
    """Run WNNM with one SVD per group. `match_blocks` is the product's block matcher, which has a separate test."""
    estimate = noisy = noisy.astype(float)
    for step in range(steps):
        estimate = estimate + 0.1 * (noisy - estimate)
        if step % 2 == 0:
            group_size -= 10
            groups = match_blocks(
                estimate, patch_size=patch_size, stride=stride, search_radius=30, group_size=group_size
            )
        removed_variance = _extract_patches((noisy - estimate) ** 2, patch_size).mean((2, 3))
        total = np.zeros(noisy.shape)
        counts = np.zeros(noisy.shape)
        patches = _extract_patches(estimate, patch_size)
        for ys, xs in _iterate_groups(groups):
            noise_variance = max(
                abs(sigma**2 - removed_variance[ys[0], xs[0]]) * (noise_factor**2 if step else 1), (sigma / 100) ** 2
            )
            group = patches[ys, xs].reshape(len(ys), -1)
            u, s, vt = np.linalg.svd(group - group.mean(0), full_matrices=False)
            s = np.maximum(
                s
                - (8 * len(ys)) ** 0.5
                * noise_variance
                / (np.sqrt(np.maximum(s * s - len(ys) * noise_variance, 0)) + 1e-16),
                0,
            )
            _add_patches(total, ys, xs, ((u * s) @ vt + group.mean(0)).reshape(-1, patch_size, patch_size))
            _add_patches(counts, ys, xs, np.ones((len(ys), patch_size, patch_size)))
        estimate = total / counts
    return estimate
