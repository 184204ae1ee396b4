"""The training task for G-Verifier: true triples, each with the paper's hard negatives (HSC)."""

from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..configuration import GVerifierConfig
from ..hub_datasets.synthetic.samples import furnished
from ..modeling_gverifier import GVerifierModel, relation_phrase
from ..relations import INVERSE, ROSE_RELATIONS, degree
from ..scenes import Query, Scene
from ..scenes.canonical import CanonicalScene
from ..scenes.pairs import Pairs
from ..utils.hub import BUNDLED
from ..verify.features import instance_features, pair_features
from .recipe import Recipe
from .stream import Stream

TRIPLES_A_ROOM = 64
OTHER_PAIRS, OTHER_TYPES = 4, 2


class Room:
    """The features and degrees of all of a room's pairs, worked out once."""

    def __init__(self, layout: CanonicalScene, feature_size: int | None = None) -> None:
        self.layout = layout
        self.rows = np.arange(len(layout))
        self.instances = instance_features(layout, feature_size)
        pairs = Pairs.of(layout, self.rows[:, None], self.rows)
        self.features = pair_features(pairs)
        self.degrees = {name: degree(name, pairs) for name in ROSE_RELATIONS if name != "between"}
        self.nearness = 1 / (0.3 + pairs.gap) * (1 - np.eye(len(layout))) + 1e-9

    def spanning(self, anchors: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each object's features [N, ...] and degree [N] for lying between two anchors."""
        pairs = Pairs.spanning(self.layout, self.rows, np.array(anchors[0]), np.array(anchors[1]))
        return pair_features(pairs), degree("between", pairs)


@dataclass
class Triple:
    """Rows of a room. `truth` is None where the geometry defines it, as in generated rooms."""

    room: Room
    relation: str
    target: int
    anchors: tuple[int, ...]
    truth: float | None = None


def generated_triples(seed: str, count: int = TRIPLES_A_ROOM) -> list[Triple]:
    """True triples of one generated room, with the relations about equally common."""
    describer, _ = furnished(seed)
    rng, room = describer.rng, Room(describer.room)
    size, triples = len(room.rows), []
    true_pairs = {name: np.argwhere(table * (1 - np.eye(size)) > 0.5).tolist() for name, table in room.degrees.items()}
    for _ in range(3 * count if size > 3 else 0):
        relation = rng.choice(ROSE_RELATIONS)
        if relation == "between":
            anchors = tuple(rng.sample(range(size), 2))
            if targets := [row for row in np.flatnonzero(room.spanning(anchors)[1] > 0.5) if row not in anchors]:
                triples.append(Triple(room, relation, int(rng.choice(targets)), anchors))
        elif true_pairs[relation]:
            target, anchor = rng.choice(true_pairs[relation])
            triples.append(Triple(room, relation, target, (anchor,)))
        if len(triples) == count:
            break
    return triples


def labelled_triples(rows: list[tuple[Scene, Query]], feature_size: int | None) -> list[Triple]:
    """The triples of rows that have a `relation` and `anchor_ids`, as 3D-SpAn's do."""
    rooms: dict[str, Room] = {}
    triples = []
    for scene, query in rows:
        relation, anchors = query.extra.get("relation"), tuple(map(scene.row, query.anchor_ids))
        if relation in ROSE_RELATIONS and query.target_ids and len(anchors) >= 1 + (relation == "between"):
            if scene.scene_id not in rooms:
                rooms[scene.scene_id] = Room(CanonicalScene(scene), feature_size)
            anchors = anchors[: 1 + (relation == "between")]
            triples.append(Triple(rooms[scene.scene_id], relation, scene.row(query.target_ids[0]), anchors, 1.0))
    return triples


def with_negatives(triple: Triple, rng: Random) -> list[tuple[str, int, int, np.ndarray, float]]:
    """The triple, then its inverse, other types and other pairs: each (relation, target, anchor, features, truth)."""
    room, relation, target, anchor = triple.room, triple.relation, triple.target, triple.anchors[0]

    def paired(name: str, first: int, second: int) -> tuple[str, int, int, np.ndarray, float]:
        return name, first, second, room.features[first, second], room.degrees[name][first, second]

    # Near misses teach more than pairs from across the room, so half of the other targets come from close by.
    others = rng.choices(range(len(room.rows)), room.nearness[anchor].tolist(), k=OTHER_PAIRS // 2)
    others += rng.choices(range(len(room.rows)), k=OTHER_PAIRS - len(others))
    if relation == "between":
        features, degrees = room.spanning(triple.anchors)
        rows = [(relation, row, anchor, features[row], degrees[row]) for row in (target, *others)]
    else:
        rows = [paired(relation, row, anchor) for row in (target, *others[:-1])]
        rows.append(paired(relation, others[-1], rng.randrange(len(room.rows))))
    types = [name for name in room.degrees if name != relation]
    inverse = INVERSE.get(relation, relation)
    swapped = [inverse if inverse != relation else rng.choice(types), *rng.sample(types, OTHER_TYPES)]
    if triple.truth is not None:
        rows[0] = (*rows[0][:4], triple.truth)
    return rows + [paired(name, target, anchor) for name in swapped]


class VerifyTask:
    def __init__(self, recipe: Recipe, rows: list[tuple[Scene, Query]], held_out: list[tuple[Scene, Query]]) -> None:
        self.recipe = recipe
        if recipe.model:
            source = BUNDLED / "verifier" if recipe.model == "bundled" else recipe.model
            self.model = GVerifierModel.from_pretrained(source, **recipe.config)
        else:
            self.model = GVerifierModel(GVerifierConfig(**recipe.config))
        for part in filter(None, (self.model.denoiser, self.model.reranker)):
            part.requires_grad_(False)
        triples, held = (labelled_triples(each, self.model.config.feature_size) for each in (rows, held_out))
        self.stream = Stream(recipe, triples, generated_triples, per_room=TRIPLES_A_ROOM)
        self.validation = [self._example(triple, Random(0)) for triple in self.stream.validation(held)]

    def _example(self, triple: Triple, rng: Random) -> dict[str, Any]:
        relations, targets, anchors, features, truths = zip(*with_negatives(triple, rng), strict=True)
        room = triple.room
        # Some phrases name no anchor, as the verifier must also judge those that it has no word for.
        names = [(room.layout.labels[row] or "object") if rng.random() < 0.7 else "object" for row in anchors]
        return {
            "targets": room.instances[list(targets)],
            "anchors": room.instances[list(anchors)],
            "pairs": np.stack(features),
            "relation_ids": np.array([self.model.config.relations.index(name) for name in relations]),
            "labels": np.array(truths, np.float32),
            "phrases": list(map(relation_phrase, relations, names)),
        }

    def example(self, index: int) -> dict[str, Any]:
        return self._example(self.stream[index], Random(f"{self.recipe.seed} {index}"))

    def length(self, example: dict[str, Any]) -> int:
        return 0

    def collate(self, examples: list[dict[str, Any]]) -> dict[str, Tensor]:
        batch = {
            name: torch.from_numpy(np.stack([each[name] for each in examples]))
            for name in examples[0]
            if name != "phrases"
        }
        phrases = self.model.encode_phrases([phrase for each in examples for phrase in each["phrases"]])
        return batch | {"phrases": phrases.unflatten(0, (len(examples), -1))}

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        """Whether the true triple outranks all of its negatives that are false."""
        return ((output.logits[:, 1:] < output.logits[:, :1]) | (batch["labels"][:, 1:] > 0.3)).all(dim=1)

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        self.model.record_training(self.recipe.sources, weights)
        self.model.save_pretrained(folder, state_dict=weights)
