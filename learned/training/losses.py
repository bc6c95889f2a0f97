"""Training losses, over the valid pixels of the ground truth."""

import torch
from torch import Tensor

from ..crops.batches import TrainingBatch


def compute_loss(prediction: Tensor, batch: TrainingBatch, loss_name: str) -> Tensor:
    """Return the mean over the crops of their MSE ("mse"), or of their weighted RMSE and absolute error ("rmse")."""
    valid_mask = batch.truth.isfinite()
    # A product, unlike `where`, keeps a NaN prediction in a hole, so that the trainer detects it.
    error = (prediction - batch.truth.nan_to_num(0, 0, 0)) * valid_mask
    pixel_counts = valid_mask.sum((1, 2, 3)).clamp_min(1)
    mse = error.square().sum((1, 2, 3)) / pixel_counts
    if loss_name == "mse":
        return mse.mean()
    errors = torch.stack([(mse + 1e-10).sqrt(), error.abs().sum((1, 2, 3)) / pixel_counts], 1)
    return (errors * batch.loss_weights).sum(1).mean()
