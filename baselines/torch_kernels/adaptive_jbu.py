"""Joint bilateral completion in torch. The windows are found on the CPU."""

import torch
from torch import Tensor

from jointbench.tensors import Batch

from ..kernels.adaptive_jbu import find_windows


def complete_bilateral(batch: Batch, radius: int, sigma_space: float, sigma_color: float) -> Tensor:
    """Compute `kernels.adaptive_jbu.complete_bilateral` followed by `restore_samples`, with gradients."""
    results = []
    for target, guide, confidence in zip(
        batch.target.flatten(2), batch.guide.flatten(2), batch.confidence, strict=True
    ):
        result = target
        for windows in find_windows(confidence[0].numpy(force=True), radius, sigma_space):
            pixels = torch.as_tensor(windows.pixel_indices, device=target.device)
            samples = torch.as_tensor(windows.sample_indices, device=target.device)
            color_costs = (guide[:, samples] - guide[:, pixels, None]).square().sum(0) / (2 * sigma_color**2)
            costs = target.new_tensor(windows.spatial_costs) + color_costs
            weights = torch.softmax(confidence.flatten()[samples].log() - costs, 1)
            result = result.index_copy(1, pixels, (weights * target[:, samples]).sum(2))
        results.append(result)
    return torch.lerp(torch.stack(results).view_as(batch.target), batch.target, batch.confidence)
