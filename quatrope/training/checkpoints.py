"""Checkpoints that survive a kill at any moment.

The order of the data, the learning rate and every random draw are functions of the recipe and the step. So the
trained weights, the optimiser's state, the recipe and the step are a run's whole state.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    get_optimizer_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
)

from ..utils.errors import InputError
from ..utils.writing import atomic_folder
from .recipe import Recipe

_WHOLE = StateDictOptions(full_state_dict=True, cpu_offload=True, ignore_frozen_params=True, strict=False)


def whole_weights(model: nn.Module) -> dict[str, Any]:
    """All weights under their plain names, gathered on the main process however the model is wrapped or sharded."""
    return get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))


class Checkpoints:
    """`OUT/checkpoint/` holds the recipe and the last good state of a run, until the model is written to `OUT`."""

    def __init__(self, recipe: Recipe, accelerator: Accelerator) -> None:
        self.recipe, self.accelerator = recipe, accelerator
        self.out = Path(recipe.out)
        self.folder = self.out / "checkpoint"
        self.state = self.folder / "state.pt"
        claim = self.folder / "recipe.json"
        if (self.out / "config.json").exists():
            raise InputError(f"{self.out} holds a model already; pass another --out")
        if claim.exists():
            earlier = json.loads(claim.read_text(encoding="utf-8"))
            changed = [key for key, value in recipe.identity().items() if earlier.get(key, value) != value]
            if changed and (self.state.exists() or any(self.folder.glob("stage-*/config.json"))):
                raise InputError(f"{self.out} holds a stopped run with another {changed[0]}; pass another --out")
        elif self.out.is_file() or (self.out.exists() and set(os.listdir(self.out)) - {"checkpoint"}):
            raise InputError(f"{self.out} is not empty; pass another --out")

    def claim(self) -> None:
        """Note whose the folder is."""
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "partial").write_text(json.dumps(self.recipe.identity(), indent=2), encoding="utf-8")
            (self.folder / "partial").replace(self.folder / "recipe.json")

    def resume(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Load the last good state, if there is one. Returns the number of steps done."""
        self.claim()
        if not self.state.exists():
            return 0
        state = torch.load(self.state, map_location="cpu", weights_only=True)
        if strays := set(state["model"]) - set(self.accelerator.unwrap_model(model).state_dict()):
            raise InputError(
                f"{self.out} holds a stopped run of a model with other parts, such as {min(strays)};"
                " finish it on the model that it started from, or pass another --out"
            )
        set_model_state_dict(model, state["model"], options=_WHOLE)
        set_optimizer_state_dict(model, optimizer, state["optimizer"], options=_WHOLE)
        return state["step"]

    def save(self, model: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
        state = {
            "model": get_model_state_dict(model, options=_WHOLE),
            "optimizer": get_optimizer_state_dict(model, optimizer, options=_WHOLE),
            "step": step,
        }
        if self.accelerator.is_main_process:
            with open(self.folder / "partial", "wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            (self.folder / "partial").replace(self.state)

    def finish(self, write: Any) -> None:
        """`write(folder)` saves the model, whose `config.json` marks the run as finished."""
        with atomic_folder(self.out) as staged:
            write(staged)
        shutil.rmtree(self.folder)
