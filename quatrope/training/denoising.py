"""The training task for the denoiser: rooms with corrupted labels, and what their objects really are."""

from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_outputs import TokenClassifierOutput

from ..hub_datasets.synthetic.rooms import generate_room
from ..metrics.evaluation import Row
from ..scenes import Scene
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import STRUCTURE, catalog
from ..verify.denoiser import FRAGMENT, MOST_OBJECTS, LabelDenoiser
from .examples import askew
from .noise import Noise, loosened, originals
from .parts import load_pipeline, padded, save_pipeline
from .recipe import Recipe
from .stream import Stream

USES_A_ROOM = 3


def _sketched(scene: Scene, rng: Random) -> Scene:
    """The room as a person might type it in: rightly labelled, with rough sizes and heights."""
    spread, cube, level = rng.uniform(0.2, 0.7), rng.choice((None, None, 0.5, 1.0)), rng.choice((None, None, 0.0, 0.5))
    objects = []
    for item in scene.objects:
        size = tuple(cube or (side + 0.05) * rng.lognormvariate(0, spread) for side in item.size)
        height = item.center[2] + rng.gauss(0, spread / 2) if level is None else level
        objects.append(replace(item, size=size, center=(*item.center[:2], height)))
    return Scene(scene.scene_id, objects)


def _thinned(scene: Scene, rng: Random) -> Scene:
    """Rightly labelled rooms lack walls, colours or most of their objects too, so none of that must rouse doubt."""
    objects = list(scene.objects)
    if rng.random() < 0.3:
        objects = [item for item in objects if item.label not in STRUCTURE] or objects
    if rng.random() < 0.15 or len(objects) > MOST_OBJECTS:
        objects = rng.sample(objects, rng.randint(1, min(len(objects), MOST_OBJECTS)))
    colorless = rng.random() < 0.25
    return Scene(scene.scene_id, [replace(item, color=None) for item in objects] if colorless else objects)


class _Learner(nn.Module):
    def __init__(self, denoiser: LabelDenoiser) -> None:
        super().__init__()
        self.denoiser = denoiser

    def forward(self, labels: Tensor, corrupted: Tensor, **inputs: Tensor) -> TokenClassifierOutput:
        """`logits` are the chances of each object's class, its own label's among them."""
        room, doubts, classes = self.denoiser(**inputs)
        given, mask = inputs["label_ids"], inputs["mask"]
        unlabelled = given == classes.shape[-1] + FRAGMENT
        wrong = (given != labels) | unlabelled
        judged = mask & corrupted[:, None] & ~unlabelled
        losses = F.binary_cross_entropy_with_logits(doubts, wrong.float(), reduction="none") * judged
        losses = losses + F.cross_entropy(classes.transpose(1, 2), labels, reduction="none") * (mask & wrong)
        loss = losses.sum(dim=1).mean() / 20 + 0.3 * F.binary_cross_entropy_with_logits(room, corrupted.float())
        floor = (doubts.sigmoid() * room.sigmoid()[:, None]).masked_fill(unlabelled, 1)[..., None]
        probs = (floor * classes.softmax(dim=-1)).scatter_add(-1, given[..., None], 1 - floor)
        return TokenClassifierOutput(loss, probs)


class DenoiseTask:
    def __init__(self, recipe: Recipe, rows: list[Row], held_out: list[Row]) -> None:
        self.recipe, self.held_out = recipe, held_out
        self.pipe = load_pipeline(recipe)
        self.verifier = self.pipe.verifier
        if self.verifier.denoiser is None:
            self.verifier.config.denoiser = {"kinds": [kind for kind in catalog() if kind != "object"]}
            self.verifier.denoiser = LabelDenoiser(**self.verifier.config.denoiser)
        self.model = _Learner(self.verifier.denoiser)
        scenes, held = ({scene.scene_id: scene for scene, _ in each}.values() for each in (rows, held_out))
        self.noise = Noise(recipe.label_noise, scenes)
        self.stream = Stream(recipe, list(scenes), lambda seed: [generate_room(Random(seed), "room")[0]], USES_A_ROOM)
        rooms = self.stream.validation(list(held))
        self.validation = [self._example(scene, Random(number)) for number, scene in enumerate(rooms)]

    def _example(self, scene: Scene, rng: Random) -> dict[str, Any]:
        if rng.random() < self.recipe.box_noise:
            scene = loosened(scene, rng)
        scene, denoiser = askew(_thinned(scene, rng), (), rng), self.model.denoiser
        shown = self.noise(scene, rng)
        corrupted, draw = shown is not scene, rng.random()
        sources = originals(shown, scene)
        if not corrupted and draw < 0.3:
            shown = _sketched(scene, rng)
        elif not corrupted and draw < 0.45:
            share = rng.choice((0.2, 1))
            shown = replace(
                scene, objects=[replace(item, label=None) if rng.random() < share else item for item in scene.objects]
            )
        room, truth = CanonicalScene(shown), CanonicalScene(scene).labels
        fragment = len(denoiser.kinds) + 2 + FRAGMENT
        labels = [fragment if row is None else denoiser.number(truth[row] or "object") for row in sources]
        return denoiser.encode(room, np.arange(len(room))) | {
            "labels": np.array(labels),
            "corrupted": np.array(corrupted),
        }

    def example(self, index: int) -> dict[str, Any]:
        return self._example(self.stream[index], Random(f"{self.recipe.seed} {index}"))

    def length(self, example: dict[str, Any]) -> int:
        return len(example["labels"])

    def collate(self, examples: list[dict[str, Any]]) -> dict[str, Tensor]:
        return padded(examples)

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        """The share of each room's objects that get their true kind."""
        right = (output.logits.argmax(dim=-1) == batch["labels"]) & batch["mask"]
        return right.sum(dim=1) / batch["mask"].sum(dim=1)

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        self.model.load_state_dict(weights)
        save_pipeline(self.pipe, self.recipe, folder, self.held_out)
