import json
from pathlib import Path

import pytest
from support.factories import write_scene_directory

TINY_NETWORK_SOURCE = '''
import torch
from jointbench.learned import network

@network("tiny", tasks=["upsample", "denoise"])
class Tiny(torch.nn.Module):
    """Three layers."""

    def __init__(self, width=16, informed=False):
        super().__init__()
        self.informed = informed
        conv, relu = torch.nn.Conv2d, torch.nn.ReLU()
        self.layers = torch.nn.Sequential(conv(18, width, 1), relu, conv(width, width, 1), relu, conv(width, 1, 1))

    def forward(self, inputs):
        return inputs.base + inputs.spread * self.layers(torch.cat([inputs.target, inputs.guide], 1))
'''
RECIPE_FIELDS = {
    "network": "tiny.py",
    "sets": ["scenes"],
    "validation": "scenes",
    "crop": 32,
    "batch": 2,
    "steps": 6,
    "warmup": 2,
    "synthetic": 0.3,
    "scales": {"4": 1},
}


@pytest.fixture
def write_recipe():
    """Write a directory of scenes and a network file. Return a function that writes `mine.toml` with given fields."""
    write_scene_directory(size=(64, 80))
    Path("tiny.py").write_text(TINY_NETWORK_SOURCE)

    def write_fields(**fields):
        lines = (f"{key}={json.dumps(value, separators=',=')}\n" for key, value in (RECIPE_FIELDS | fields).items())
        Path("mine.toml").write_text("".join(lines))
        return "mine.toml"

    return write_fields
