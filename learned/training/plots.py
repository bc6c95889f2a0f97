"""The training and validation curves of a run."""

from pathlib import Path

from matplotlib.figure import Figure

from jointbench.io.atomic import atomic_write

from ..checkpoint import CheckpointMetadata


def plot_curves(metadata: CheckpointMetadata, path: Path) -> None:
    """Plot the loss and each validation RMSE of `metadata.curve` against the step, and save the figure to `path`."""
    steps = [point["step"] for point in metadata.curve]
    names = [name for name in metadata.curve[0] if name != "step"]
    figure = Figure(figsize=(3 * len(names), 2.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        axes.plot(steps, [point[name] for point in metadata.curve], marker=".")
        axes.set(xlabel="step", title="training loss" if name == "loss" else f"validation RMSE, {name}")
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path)
