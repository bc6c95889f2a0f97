"""The choice between bfloat16, Winograd and plain float32 convolutions."""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from .winograd import WinogradMode


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` computes bfloat16 natively. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    if not hasattr(torch.cpu, "get_capabilities"):  # Older releases of torch have only the private query.
        return torch.cpu._is_avx512_bf16_supported()
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def use_fast_convolutions(device: torch.device, enabled: bool = True) -> AbstractContextManager[Any]:
    """Return the context in which to call a network: bfloat16 autocast if native, or else Winograd on a CPU.

    Args:
        device: The device of the network.
        enabled: If false, the context selects torch's float32 convolutions.
    """
    # A dispatch mode such as `FlopCounterMode` cannot observe numba kernels.
    if enabled and device.type == "cpu" and not has_bfloat16(device) and not is_in_torch_dispatch_mode():
        return WinogradMode()
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_bfloat16(device))
