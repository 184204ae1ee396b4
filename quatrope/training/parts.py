"""What the tasks share that train one part of a model's verifier and leave the rest of the model as it is."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..metrics.evaluation import Row
from ..pipelines import GroundingPipeline, pipeline
from .calibration import calibrate_for
from .recipe import Recipe


def load_pipeline(recipe: Recipe) -> GroundingPipeline:
    """The recipe's model, with a verifier that is its own to change."""
    pipe = pipeline(None if recipe.model == "bundled" else recipe.model, device="cpu", dtype=torch.float32)
    pipe.verifier = copy.deepcopy(pipe.verifier)  # the bundled one is shared
    # Loading the bundled parts draws random numbers, but only the first time, and new weights must not depend on that.
    torch.manual_seed(recipe.seed)
    return pipe


def save_pipeline(pipe: GroundingPipeline, recipe: Recipe, folder: Path, held_out: Sequence[Row]) -> None:
    pipe.verifier.record_training(recipe.sources)
    pipe.save_pretrained(folder)
    if not pipe.model.generative:
        calibrate_for(recipe, folder, held_out)


def padded(examples: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
    """A batch, with zeros after each array on every axis."""
    batch = {}
    for name, first in examples[0].items():
        shape = np.max([example[name].shape for example in examples], axis=0).astype(int)
        filled = np.zeros((len(examples), *shape), first.dtype)
        for row, example in enumerate(examples):
            filled[row, ...][tuple(map(slice, example[name].shape))] = example[name]
        tensor = torch.from_numpy(filled)
        batch[name] = tensor.float() if tensor.is_floating_point() else tensor
    return batch
