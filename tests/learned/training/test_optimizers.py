import pytest
import torch

from jointbench.learned.training.optimizers import Muon, MuonWithAdamW


@pytest.mark.parametrize("shape", [(32, 16, 3, 3), (64, 16, 1, 1)])
def test_muon_matches_torch_muon(shape):
    torch.manual_seed(0)
    kernel = torch.zeros(shape, requires_grad=True)
    matrix = torch.zeros(shape).flatten(1).requires_grad_()
    optimizer = Muon([kernel], torch.tensor(0.1))
    reference = torch.optim.Muon([matrix], 0.1, 0.05, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(4, *shape):
        kernel.grad = gradient
        matrix.grad = gradient.flatten(1)
        optimizer.step()
        reference.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.03 * matrix.norm()


def test_muon_updates_each_kernel_by_its_orthogonalized_gradient():
    torch.manual_seed(0)
    module = torch.nn.Sequential(*(torch.nn.Conv2d(16, out_channels, 2) for out_channels in (32, 32, 96)))
    initial_weights = [layer.weight.detach().clone() for layer in module]
    for layer in module:
        layer.weight.grad = torch.randn_like(layer.weight)
    gradients = [layer.weight.grad.flatten(1) for layer in module]
    optimizer = MuonWithAdamW(module, use_muon=True)
    optimizer.set_learning_rate(0.1)
    optimizer.step()
    for layer, initial_weight, gradient in zip(module, initial_weights, gradients, strict=True):
        left, _, right = torch.linalg.svd(gradient, full_matrices=False)
        update = (initial_weight * 0.995 - layer.weight.detach()).flatten(1) / (0.02 * max(gradient.shape) ** 0.5)
        # Five Newton-Schulz steps leave singular values from about 0.7 to 1.15.
        assert torch.linalg.matrix_norm(update - left @ right, 2) < 0.35
