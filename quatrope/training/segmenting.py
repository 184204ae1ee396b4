"""The training task for the segmenter, on generated rooms that are scanned virtually."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..hub_datasets.synthetic.interiors import Interior
from ..hub_datasets.synthetic.scanner import scan_room
from ..propose.graph import encode
from ..propose.patches import Patches, describe_patches, map_boxes
from ..propose.segmenter import Segmenter, SegmenterConfig
from ..propose.surface import bounds, to_patches, to_surfels
from ..scenes.boxes import turn
from ..scenes.catalog import STRUCTURE, normalize
from .recipe import Recipe

MOST_PATCHES = 550  # a larger room is cropped
# Scanning a room takes several times as long as a step on it, so a new one joins only every so many examples.
FIRST_ROOMS, EXAMPLES_A_ROOM = 300, 9
ROOMS_A_SEED, VALIDATION_SEED = 10**6, 10**9


@dataclass(frozen=True)
class LabelledPatches:
    """`instances` [N] index `boxes` [I, 6] and `labels`. `purity` [N] is the share of a patch that is its object's."""

    patches: Patches
    instances: np.ndarray
    purity: np.ndarray
    boxes: np.ndarray
    labels: list[str]


@cache
def labelled_patches(seed: int) -> LabelledPatches:
    scan, rng = scan_room(Interior(Random(seed)), seed), np.random.default_rng(seed)
    points = turn(scan.points, rng.uniform(0, 7) if rng.random() < 0.08 else rng.normal(0, 0.02))
    surfels, owners = to_surfels(points, scan.colors)
    numbers = to_patches(surfels)
    patches = describe_patches(surfels, numbers)
    ids, instances = np.unique(scan.instances, return_inverse=True)
    votes = np.bincount(numbers[owners] * len(ids) + instances, minlength=len(patches) * len(ids)).reshape(-1, len(ids))
    purity, labels = votes.max(axis=1) / votes.sum(axis=1), [scan.labels[each] for each in ids]
    return LabelledPatches(patches, votes.argmax(axis=1), purity, bounds(instances, points), labels)


def _augmented(room: LabelledPatches, rng: np.random.Generator) -> LabelledPatches:
    """Cropped, mirrored, turned by quarters, stretched, and with other colours."""
    centers = room.patches.centers[:, :2]
    rows = np.sort(np.argsort(np.linalg.norm(centers - rng.choice(centers), axis=1))[:MOST_PATCHES])
    scale = np.append(rng.choice((-1, 1), 2), 1) * rng.lognormal(0, (0.07, 0.07, 0.03)) * rng.lognormal(0, 0.04)
    move = rng.random() < 0.5, scale, rng.normal(0, 0.02)
    patches = room.patches.subset(rows).mapped(*move)

    colored, contrast = patches.shades[:, :1].any(), rng.lognormal(0.1, 0.3)
    shades = patches.shades * np.tile([1, *rng.lognormal(0, 0.3, 2)], 2) * np.repeat([1, contrast], 3)
    shades[:, :3] += colored * rng.normal(0, rng.uniform(0, 0.04), (len(rows), 3))
    shades[:, 0] = colored * (shades[:, 0] * rng.uniform(0.8, 1.15)).clip(0.1, 1)
    areas, borders = patches.areas * rng.lognormal(0, 0.1), patches.borders * (1, contrast, 1)
    patches = replace(patches, areas=areas, shades=shades, borders=borders)
    return LabelledPatches(patches, room.instances[rows], room.purity[rows], map_boxes(room.boxes, *move), room.labels)


class SegmentTask:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.model = (
            Segmenter.from_pretrained(recipe.model) if recipe.model else Segmenter(SegmenterConfig(**recipe.config))
        )
        self.kinds = {kind: number for number, kind in enumerate(self.model.config.kinds)}
        self.validation = [
            self._example(VALIDATION_SEED + each, np.random.default_rng(each)) for each in range(recipe.validation_rows)
        ]

    def _example(self, seed: int, rng: np.random.Generator) -> dict[str, Tensor]:
        room = _augmented(labelled_patches(seed), rng)
        instances, areas = room.instances, room.patches.areas
        shell = np.isin(room.labels, STRUCTURE)[instances]
        # Between counting each square metre alike and counting each object alike.
        weights = room.purity**2 * areas**0.6 / (np.bincount(instances, areas)[instances] + 0.2) ** 0.3
        targets = {
            "labels": np.array([self.kinds[normalize(label)] for label in room.labels])[instances],
            "instances": instances,
            "boxes": room.boxes[instances].astype(np.float32),
            "weights": np.column_stack([weights * (1 - 0.4 * shell), weights * ~shell]).astype(np.float32),
        }
        return encode(room.patches, rng) | {name: torch.from_numpy(each) for name, each in targets.items()}

    def example(self, index: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self.recipe.seed, index])
        rooms = min(index + 1, FIRST_ROOMS) + index // EXAMPLES_A_ROOM
        room = int(rooms * rng.random() ** 0.7)  # the newer rooms have had fewer turns
        return self._example(self.recipe.seed * ROOMS_A_SEED + room, rng)

    def length(self, example: dict[str, Tensor]) -> int:
        return len(example["patches"])

    def collate(self, examples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        starts = np.cumsum([0, *map(self.length, examples)])
        shifted = [
            each | {"neighbors": each["neighbors"] + start} for each, start in zip(examples, starts, strict=False)
        ]
        return {name: torch.cat([each[name] for each in shifted]) for name in examples[0]}

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        """Whether each pair of neighbours is rightly joined or parted."""
        return (output.affinities > 0) == (batch["instances"][:, None] == batch["instances"][batch["neighbors"]])

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        self.model.record_training(["generated rooms, scanned virtually"], weights)
        self.model.save_pretrained(folder, state_dict=weights)
