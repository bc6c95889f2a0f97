"""The commands of this plugin: argument parsing and printing only."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jointbench as jb
from jointbench.cli.options import Data, Device, Force, SamplingName, check_output_path

RunDirectory = Annotated[Path | None, Option("--output", "-o", help="The run directory. By default under runs/.")]
Steps = Annotated[int | None, Option(min=1, help="Replaces the recipe's steps.")]
Minutes = Annotated[float | None, Option(min=0.001, help="A time limit, to which the learning rate schedule adapts.")]
InitialCheckpoint = Annotated[
    str | None, Option("--start", help="Fine-tune from a checkpoint, or from pretrained weights by their name.")
]
Resume = Annotated[bool, Option("--resume", help="Continue from the state in the run directory.")]


@jb.command
def train(
    recipe_names: Annotated[
        list[str], Argument(metavar="RECIPE...", help="A packaged recipe, such as jcnp or fwm:paper, or a TOML file.")
    ],
    output_directory: RunDirectory = None,
    steps: Steps = None,
    minutes: Minutes = None,
    initial_checkpoint: InitialCheckpoint = None,
    resume: Resume = False,
    data: Data = None,
    device: Device = "auto",
) -> None:
    """Train a network by a recipe.

    The run directory receives the weights, the validation curves, and the whole state every two minutes and on Ctrl-C.
    Of several recipes, each starts from the weights of the previous one, and has its own directory.
    """
    from .recipe import load_recipe

    recipes = {
        Path(output_directory or "runs", Path(name.replace(":", "-")).stem): load_recipe(name, steps=steps)
        for name in recipe_names
    }
    network_name, *other_networks = {recipe.network for recipe in recipes.values()}
    if len(recipes) < len(recipe_names) or other_networks:
        raise jb.InputError(f"the recipes {recipe_names} must have different names, and all be for one network")
    if output_directory and len(recipes) == 1:
        recipes = {output_directory: recipes.popitem()[1]}
    from .training.trainer import train_stages

    weights_path = train_stages(
        recipes,
        initial_checkpoint=initial_checkpoint,
        minutes=minutes,
        data_directory=data,
        device=device,
        resume=resume,
    )
    if weights_path:
        print(f"use it with: -m {network_name}:weights={weights_path}")


@jb.command
def finetune(
    suite_name: Annotated[
        str, Argument(metavar="DIRECTORY", help="Has target/ (the sensor's maps), guide/ and truth/.")
    ],
    output_directory: RunDirectory = None,
    network_name: Annotated[str, Option("--network", help="The network to fine-tune.")] = "jointnet",
    initial_checkpoint: InitialCheckpoint = None,
    holdout_fraction: Annotated[
        float, Option("--holdout", min=0.001, max=0.9, help="The last fraction of the frames, which is only scored.")
    ] = 0.2,
    minutes: Minutes = 10,
    steps: Annotated[int, Option(min=1, help="The maximum number of steps.")] = 5000,
    resume: Resume = False,
    data: Data = None,
    device: Device = "auto",
) -> None:
    """Fine-tune a network on your sensor's maps, and score held-out frames before and after."""
    from .training.finetuning import create_finetuning_recipe, score_held_out_samples
    from .training.trainer import train_stages

    recipe = create_finetuning_recipe(
        suite_name,
        network_name=network_name,
        initial_checkpoint=initial_checkpoint,
        holdout_fraction=holdout_fraction,
        steps=steps,
        data_directory=data,
    )
    run_directory = output_directory or Path("runs", Path(suite_name).resolve().name)
    weights_path = train_stages(
        {run_directory: recipe}, minutes=minutes, data_directory=data, device=device, resume=resume
    )
    if weights_path is None:
        return
    scores = score_held_out_samples(recipe, weights_path, data, device)
    print(f"RMSE of the held-out frames, in the truth's unit:\n{scores.to_string(float_format='{:.4g}'.format)}")
    if scores["after"].iloc[-1] >= scores["before"].iloc[-1]:
        print("fine-tuning did not reduce the mean RMSE; add frames or --minutes")
    print(f"use it, adding --no-clip to apply, with: -m {network_name}:weights={weights_path}")


@jb.command
def explain(
    target: Annotated[Path, Argument(help="A low-resolution depth map, or another single-channel target.")],
    guide: Annotated[Path, Option("--guide", "-g", help="Its guide image.")],
    pixel: Annotated[tuple[int, int], Option(help="X and Y on the guide.")],
    output: Annotated[Path, Option("--output", "-o", help="A PNG, PDF or SVG file.")],
    weights: Annotated[str | None, Option(help="A checkpoint of fwm. By default, the pretrained one.")] = None,
    sampling: SamplingName = None,
    force: Force = False,
) -> None:
    """Plot fwm's weight matrix around one pixel."""
    check_output_path(output, inputs=[target, guide, weights], force=force)
    images = jb.read(target), jb.read(guide)
    from .explain import plot_weight_matrix

    plot_weight_matrix(*images, pixel, output, weights=weights, sampling_mode=sampling)
