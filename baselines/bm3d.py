"""Block matching and 3-D filtering."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.padding import MIN_NOISE_SIGMA, pad_to_patch_size


@jb.method("bm3d", tasks={"denoise"}, multichannel=True)
def bm3d(
    problem: jb.Problem,
    *,
    threshold: Annotated[float, jb.Range(0, 100, search=(2, 3.5))] = 2.7,
    match_first: Annotated[float, jb.Range(0, 1e9, search=(2.5, 30))] = 8,
    match_second: Annotated[float, jb.Range(0, 1e9, search=(0.2, 10))] = 1,
) -> np.ndarray:
    """BM3D: groups of similar patches are thresholded and then Wiener-filtered in 3-D. It ignores the guide.

    Patches are 8x8, 3 apart, from a 39x39 search. The first pass has groups of 16 and the bior1.5 wavelet, the
    second groups of 32 and the DCT; both have Haar across the group. Channels are decorrelated by a DCT and share
    the groups of their mean. Unlike the paper, one setting serves all noise levels, with matching limits
    proportional to sigma^2, and a group's mean is never shrunk.

    threshold: of the first pass, in units of sigma.
    match_first, match_second: the largest mean squared difference within a group, in units of sigma^2.

    Dabov, Foi, Katkovnik and Egiazarian, "Image denoising by sparse 3-D transform-domain collaborative
    filtering", TIP 2007.
    """
    from scipy.fft import dct

    from .kernels.bm3d import PATCH_SIZE, denoise_bm3d

    if problem.noise < MIN_NOISE_SIGMA:
        return problem.target
    color_transform = dct(np.eye(problem.target.shape[2], dtype=np.float32), axis=0, norm="ortho")
    noisy = np.einsum("kc,yxc->kyx", color_transform, pad_to_patch_size(problem.target, PATCH_SIZE))
    denoised = denoise_bm3d(noisy, problem.noise, threshold, (match_first, match_second))
    return np.einsum("kc,kyx->yxc", color_transform, denoised[:, : problem.shape[0], : problem.shape[1]])
