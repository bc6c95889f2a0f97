"""Muon (Jordan et al. 2024) for the hidden convolutions and AdamW for all other parameters."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from ..ops.precision import has_bfloat16

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.05
_NS_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NS_STEPS = 5
# A convolution with fewer input or output channels is an input or output layer, which AdamW optimizes.
_MIN_HIDDEN_CHANNELS = 16


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Return the stack of `matrices` with their singular values near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    a, b, c = _NS_COEFFICIENTS
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(_NS_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Muon for 4-D kernels. `torch.optim.Muon` rejects them, and always uses bfloat16, which is slow if emulated."""

    def __init__(self, kernels: list[nn.Parameter], learning_rate: Tensor) -> None:
        super().__init__(kernels, {"lr": learning_rate})

    def _get_momentum_buffer(self, kernel: nn.Parameter, gradient: Tensor) -> Tensor:
        if not self.state[kernel]:
            self.state[kernel]["momentum_buffer"] = torch.zeros_like(gradient)
        return self.state[kernel]["momentum_buffer"]

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Update the kernels, with one batched orthogonalization for each shape."""
        (group,) = self.param_groups
        kernels_by_shape = defaultdict(list)
        for kernel in group["params"]:
            if kernel.grad is not None:
                kernels_by_shape[kernel.shape].append(kernel)
        for (out_channels, in_channels, height, width), kernels in kernels_by_shape.items():
            gradients = [kernel.grad.permute(0, 2, 3, 1).flatten(1) for kernel in kernels]
            momenta = [self._get_momentum_buffer(*pair) for pair in zip(kernels, gradients, strict=True)]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            updates = _orthogonalize(torch.stack(gradients).lerp_(torch.stack(momenta), _MOMENTUM)).float()
            # This factor matches the RMS of AdamW's updates, so that one learning rate serves both.
            updates = updates * (group["lr"] * (0.2 * max(updates.shape[1:]) ** 0.5))
            updates = updates.reshape(-1, out_channels, height, width, in_channels).permute(0, 1, 4, 2, 3)
            torch._foreach_mul_(kernels, 1 - _WEIGHT_DECAY * group["lr"])
            torch._foreach_sub_(kernels, updates.unbind())


def _is_hidden_kernel(parameter: nn.Parameter) -> bool:
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= _MIN_HIDDEN_CHANNELS


class MuonWithAdamW:
    """The optimizers of `module`. If `use_muon` is false, Adam optimizes every parameter."""

    def __init__(self, module: nn.Module, use_muon: bool) -> None:
        self._module = module
        parameters = list(module.parameters())
        muon_parameters = [parameter for parameter in parameters if use_muon and _is_hidden_kernel(parameter)]
        adam_parameters = [parameter for parameter in parameters if not (use_muon and _is_hidden_kernel(parameter))]
        # A captured CUDA graph reads the learning rate from device memory.
        learning_rate = torch.zeros((), device=parameters[0].device)
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(
                adam_parameters, learning_rate, betas=(0.9, 0.99), weight_decay=0, capturable=learning_rate.is_cuda
            )
        ]
        if muon_parameters:
            self._optimizers.append(Muon(muon_parameters, learning_rate))

    def set_learning_rate(self, learning_rate: float) -> None:
        """Set the learning rate of the following steps."""
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"].fill_(learning_rate)

    def step(self) -> None:
        """Apply the gradients and clear them."""
        for optimizer in self._optimizers:
            optimizer.step()
        self._module.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the moments and step counts, keyed by "OPTIMIZER_INDEX.PARAMETER_INDEX.NAME"."""
        return {
            f"{optimizer_index}.{parameter_index}.{name}": value
            for optimizer_index, optimizer in enumerate(self._optimizers)
            for parameter_index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        """Restore the state that `state_dict` returned."""
        states = [optimizer.state_dict() for optimizer in self._optimizers]
        for key, value in tensors.items():
            optimizer_index, parameter_index, name = key.split(".")
            states[int(optimizer_index)]["state"].setdefault(int(parameter_index), {})[name] = value
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict(state)
