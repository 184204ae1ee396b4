"""A small network that tells, from a room's boxes, which labels are wrong and what those objects are."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..scenes.boxes import sorted_sides
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import UNNAMED, catalog_name, kind_of, normalize, usual_size
from ..scenes.colors import opponent
from ..scenes.pairs import Pairs, stacked
from .features import batch_of_one
from .names import LabelPosterior

OBJECT_SIZE, NEIGHBOR_SIZE = 17, 11
HEADS = 4
MOST_OBJECTS = 160  # that are looked at together
# Two more classes follow the kinds: a thing that is none of them, and a box that is no whole thing.
OTHER, FRAGMENT = -2, -1
# Taken from the logit of "these labels are guesses": the labels that a user gives deserve the benefit of the doubt.
TRUST = 2.0


def _parts(room: CanonicalScene, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The rows, halved across the longer side until each part is small."""
    if len(rows) <= MOST_OBJECTS:
        yield rows
        return
    places = room.centers[rows, :2]
    order = rows[np.lexsort(places.T[np.argsort(np.ptp(places, axis=0))])]
    for half in np.array_split(order, 2):
        yield from _parts(room, half)


class _Block(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.write = nn.Linear(size, size)
        self.think = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size))

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        query, key, value = self.read(states).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        states = states + self.write(F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2))
        return states + self.think(states)


class LabelDenoiser(nn.Module):
    """Objects attend to one another, by how their boxes lie. `kinds` are the normalised labels that it tells apart."""

    def __init__(self, kinds: list[str], size: int = 96, layers: int = 2) -> None:
        super().__init__()
        self.kinds = tuple(map(catalog_name, kinds))
        self.numbers = {kind: number for number, kind in enumerate(self.kinds)}
        self.labels = nn.Embedding(len(kinds) + 2, size)
        self.labels.weight.data.mul_(0.2)
        self.boxes = nn.Sequential(nn.Linear(OBJECT_SIZE, size), nn.GELU(), nn.Linear(size, size))
        self.biases = nn.Linear(NEIGHBOR_SIZE, layers * HEADS)
        self.blocks = nn.ModuleList(_Block(size) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 2 + len(kinds) + 2))

    def number(self, label: str) -> int:
        """The class of a normalised label. As an input, the last class stands for no label."""
        kind = kind_of(label)
        if label in UNNAMED or kind is None:
            return len(self.kinds) + 2 + (OTHER if label else FRAGMENT)
        return self.numbers.get(normalize(kind.label), len(self.kinds) + 2 + OTHER)

    def encode(self, room: CanonicalScene, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The inputs for some of a room's objects. None of them changes when the room is turned."""
        labels = [room.labels[row] for row in rows]
        sizes = np.log(sorted_sides(room.own_sizes[rows]) + 0.08)
        usual = np.array([usual_size(label) or (np.nan,) * 3 for label in labels])
        misfit = np.nan_to_num(sizes - np.log(sorted_sides(usual) + 0.08))
        color, bottoms = opponent(room.colors[rows]), room.bottoms[rows].clip(-0.5, 3)
        objects = np.column_stack(
            [
                sizes + 0.5,
                2 * misfit,
                np.linalg.norm(misfit, axis=1),
                bottoms,
                room.tops[rows].clip(-0.5, 3.5) - 1,
                2 * np.exp(-bottoms.clip(0) / 0.15),
                2 * np.exp(-3 * np.sort(room.wall_gaps[rows])),
                np.nan_to_num((color - (0.4, 0, 0)) * 3),
                np.isnan(color[:, 0]),
                np.full(len(rows), np.log(min(len(rows), 60)) - 3),
            ]
        )
        pairs, numbers = Pairs.of(room, rows[:, None], rows), np.array([self.number(label) for label in labels])
        over, within = pairs.covered[..., :2].prod(axis=-1), pairs.covered.prod(axis=-1)
        resting = over * (pairs.offset[..., 2] > 0) * np.exp(-4 * pairs.rise.clip(0))
        alike = np.exp(-2 * np.abs(sizes[:, None] - sizes).sum(axis=-1) - 3 * np.abs(bottoms[:, None] - bottoms))
        neighbors = stacked(
            np.exp(-4 * pairs.gap),
            -np.log1p(pairs.gap),
            *(over, over.T, within, within.T, resting, resting.T, alike),
            numbers[:, None] == numbers,
            np.eye(len(rows)),
        )
        return {
            "label_ids": numbers,
            "objects": objects.astype(np.float32),
            "neighbors": neighbors.astype(np.float32),
            "mask": np.ones(len(rows), bool),
        }

    def forward(
        self, label_ids: Tensor, objects: Tensor, neighbors: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Logits: [B] the labels are guesses; if so, [B, N] this one is wrong; if so, [B, N, K + 2] the class."""
        states = self.labels(label_ids) + self.boxes(objects)
        biases = (4 * self.biases(neighbors)).masked_fill(~mask[:, None, :, None], -1e4).permute(0, 3, 1, 2)
        for block, bias in zip(self.blocks, biases.split(HEADS, dim=1), strict=True):
            states = block(states, bias)
        outputs = self.head(states).float()
        # Each object adds its evidence, so that a small room seldom proves its labels unreliable.
        return (outputs[..., 0] * mask).sum(dim=1) / 4, outputs[..., 1], outputs[..., 2:]


@lru_cache(maxsize=64)
@torch.inference_mode()
def label_posterior(denoiser: LabelDenoiser, room: CanonicalScene) -> LabelPosterior:
    parts, wrong, probs = [], np.zeros(len(room)), np.zeros((len(room), len(denoiser.kinds)))
    for rows in _parts(room, np.arange(len(room))):
        guessed, doubts, classes = denoiser(**batch_of_one(denoiser.encode(room, rows), denoiser.labels.weight))
        parts.append(float((guessed - TRUST).sigmoid()))
        wrong[rows], probs[rows] = doubts[0].sigmoid().cpu(), classes[0].softmax(dim=-1)[:, :OTHER].cpu()
    unreliable = float(np.mean(parts))
    unlabelled = np.array([not label for label in room.labels])
    return LabelPosterior(unreliable, np.where(unlabelled, 1, unreliable * wrong), probs, denoiser.kinds)
