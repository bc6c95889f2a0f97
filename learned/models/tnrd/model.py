"""Trainable nonlinear reaction diffusion (Chen and Pock 2017)."""

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor, nn
from torch.nn import functional

from ...inputs import Inputs

_KERNEL_SIZE = 7
_FILTER_COUNT = 48
_GAUSSIAN_COUNT = 63
# The influence functions are tabulated at _KNOT_COUNT responses in ±_MAX_RESPONSE, in units of the noise.
_MAX_RESPONSE = 12.0
_KNOT_COUNT = 249


class DiffusionStage(nn.Module):
    """u - sum_i k_i' * phi_i(k_i * u) - lambda (u - f), initialized to a shrinkage of the sliding cosine transform."""

    basis: Tensor
    gaussians: Tensor

    def __init__(self, threshold: float) -> None:
        super().__init__()
        dct_matrix = dct(np.eye(_KERNEL_SIZE), axis=0, norm="ortho")
        basis = torch.tensor(np.kron(dct_matrix, dct_matrix)[1:], dtype=torch.float32)
        self.register_buffer("basis", basis, persistent=False)
        centers = torch.linspace(-_MAX_RESPONSE, _MAX_RESPONSE, _GAUSSIAN_COUNT)
        knots = torch.linspace(-_MAX_RESPONSE, _MAX_RESPONSE, _KNOT_COUNT)
        gaussians = (((knots - centers[:, None]) / (centers[1] - centers[0])).square() / -2).clamp_min(-20).exp()
        self.register_buffer("gaussians", gaussians / gaussians.sum(0), persistent=False)
        self.filters = nn.Parameter(torch.eye(_FILTER_COUNT))
        self.influence = nn.Parameter((centers * (-(centers / threshold).square()).exp()).repeat(_FILTER_COUNT, 1))
        self.pull = nn.Parameter(torch.tensor(0.1))

    def forward(self, u: Tensor, noisy: Tensor) -> Tensor:
        kernels = functional.normalize(self.filters) @ self.basis
        batch_size, _, height, width = u.shape
        margin = _KERNEL_SIZE - 1
        patches = functional.unfold(functional.pad(u, (margin,) * 4, mode="replicate"), _KERNEL_SIZE)
        knots_per_unit = (_KNOT_COUNT - 1) / (2 * _MAX_RESPONSE)
        positions = (kernels * knots_per_unit @ patches + knots_per_unit * _MAX_RESPONSE).clamp(0, _KNOT_COUNT - 1)
        indices = positions.detach().long().clamp_(0, _KNOT_COUNT - 2)
        table = self.influence @ self.gaussians
        values, slopes = (tensor.expand(batch_size, -1, -1).gather(2, indices) for tensor in (table, table.diff()))
        flux = torch.addcmul(values, slopes, positions - indices)
        padded_size = (height + 2 * margin, width + 2 * margin)
        diffusion = functional.fold(kernels.T / _KERNEL_SIZE**2 @ flux, padded_size, _KERNEL_SIZE)
        return u - diffusion[..., margin:-margin, margin:-margin] - self.pull * (u - noisy)


class TNRD(nn.Module):
    """Five stages of diffusion, in float32."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(DiffusionStage(threshold) for threshold in (2.5, 0.6, 0.4, 0.4, 0.3))

    def forward(self, inputs: Inputs) -> Tensor:
        u = noisy = 2 * inputs.target[:, 3:4]
        with torch.autocast(u.device.type, enabled=False):
            for stage in self.stages:
                u = stage(u, noisy)
        return inputs.base + inputs.spread * (u - noisy)
