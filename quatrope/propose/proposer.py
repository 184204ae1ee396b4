"""Find and name the objects of an upright cloud.

cloud -> rooms -> patches -> candidate groups -> views -> appearances -> names -> the groups that are whole objects
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.special import expit, logsumexp, softmax

from ..errors import InputError
from ..image_text import image_tower
from ..saving import BUNDLED
from ..scenes.boxes import bounding_box, turn
from ..scenes.scan import Photo
from ..scenes.scene import MAX_OBJECTS, Cloud, SceneObject
from .appearance import VIEWS, embed_groups, room_size, take_views
from .candidates import Groups, candidate_groups, choose, shape_signs
from .naming import Vocabulary, context_terms, name_terms, vocabulary
from .rooms import Room, find_rooms
from .structure import find_structure

Weights = Mapping[str, Mapping[str, float]]

LEAST_POINTS = 150
MOST_OBJECTS = 100  # in a room of the usual size
LEAST_SHAPE_SCORE = 0.015  # a group under this is not looked at
LEAST_VIEWED, LEAST_SCORE, SURE = 0.08, 0.05, 0.4  # to be aimed at, to be kept, and to be no part of a wall
MOST_SCORES, LEAST_LABEL_SCORE = 20, 0.002  # of an object's `label_scores`


@cache
def fitted_weights() -> Weights:
    """The weights of the linear models, which `benchmarks/fit_proposer.py` writes."""
    return json.loads((BUNDLED / "proposer/weights.json").read_text(encoding="utf-8"))


def weighted(terms: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    return np.asarray(sum(weight * terms[name] for name, weight in weights.items()))


@dataclass(frozen=True)
class Examined:
    """A room's candidate `groups`, with their `signs` [G] of being whole and, once looked at, `embeddings` [G, D]."""

    room: Room
    groups: Groups
    signs: dict[str, np.ndarray]
    embeddings: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Examined":
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return Examined(
            self.room, self.groups[rows], {name: each[rows] for name, each in self.signs.items()}, embeddings
        )

    def shape_scores(self, weights: Weights) -> np.ndarray:
        return expit(weighted(self.signs, weights["shape"]))

    def likeliest(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the groups that are likely to be objects by their shapes, and their scores."""
        scores, most = self.shape_scores(weights), int(VIEWS * room_size(self.room))
        return choose(self.groups, self.room.patches.areas, scores, LEAST_VIEWED, most)

    def name_terms(self, words: Vocabulary, weights: Weights) -> dict[str, np.ndarray]:
        assert self.embeddings is not None
        return name_terms(self.groups, self.embeddings, self.shape_scores(weights), words)

    def context_terms(self, words: Vocabulary, weights: Weights) -> dict[str, np.ndarray]:
        assert self.embeddings is not None
        logits = weighted(self.name_terms(words, weights), weights["names"])
        return context_terms(self.groups, self.embeddings, logits, *self.likeliest(weights), words)

    def name_logits(self, words: Vocabulary, weights: Weights) -> np.ndarray:
        """[G, V]"""
        return weighted(self.context_terms(words, weights), weights["context"])

    def named_signs(self, weights: Weights) -> dict[str, np.ndarray]:
        """What the catalogue's names add to `signs`: a whole object looks like its kind, and has its usual size."""
        words = vocabulary()
        terms, probs = self.name_terms(words, weights), softmax(self.name_logits(words, weights), axis=1)
        looks = terms["cosine"] - terms["room_cosine"]
        return {
            "bias": self.signs["bias"],
            "shape": weighted(self.signs, weights["shape"]),
            "large": self.signs["large"],
            "structure": probs[:, words.structure].sum(axis=1),
            "size_misfit": (probs * terms["size"]).sum(axis=1),
            "resemblance": (probs * looks).sum(axis=1) - logsumexp(looks, axis=1) + np.log(looks.shape[1]),
        }


def examine(room: Room) -> Examined:
    groups = candidate_groups(room)
    return Examined(room, groups, shape_signs(room, groups))


def look_at(found: Examined, photos: Sequence[Photo], weights: Weights) -> Examined:
    """The groups that are worth a look, with their embeddings. The views are aimed at the likeliest."""
    found = found[np.flatnonzero(found.shape_scores(weights) > LEAST_SHAPE_SCORE)]
    room, groups = found.room, found.groups
    rows = found.likeliest(weights)[0]
    views = take_views(room, photos, groups.members[rows], groups.boxes[rows])
    return replace(found, embeddings=embed_groups(views, groups.members))


def _names(found: Examined, labels: Sequence[str], weights: Weights, structure: bool) -> Iterator[dict[str, Any]]:
    """The `label`, `label_scores` and `appearance` of each group. With `structure`, one may be a wall."""
    assert found.embeddings is not None
    words = vocabulary(tuple(labels))
    logits = found.name_logits(words, weights)
    probs = softmax(logits if structure else np.where(words.structure, -np.inf, logits), axis=1)
    allowed = np.flatnonzero((np.arange(len(words.labels)) < (len(labels) or np.inf)) | (words.structure & structure))
    for row, embedding in zip(probs, found.embeddings, strict=True):
        best, *others = allowed[np.argsort(-row[allowed], kind="stable")[:MOST_SCORES]]
        kept = [best, *(each for each in others if row[each] >= LEAST_LABEL_SCORE)]
        yield {
            "label": words.labels[best],
            "label_scores": {words.labels[each]: np.floor(row[each] * 1e4) / 1e4 for each in kept},
            "appearance": None if np.isnan(embedding[0]) else embedding,
        }


def _object(
    room: Room, patches: np.ndarray, center: np.ndarray, size: np.ndarray, yaw: float, **fields: Any
) -> SceneObject:
    """`center` and `yaw` are in the room's frame."""
    color = None
    if room.surfels.colors is not None:
        color = room.surfels.colors[np.isin(room.numbers, patches)].mean(axis=0).round()
    place = tuple(room.to_scan(center).round(3))
    return SceneObject(0, place, tuple(size.round(3)), color=color, yaw=round(room.yaw + yaw, 4) or None, **fields)


def choose_objects(found: Examined, labels: Sequence[str], weights: Weights, most: int) -> list[SceneObject]:
    """At most `most` objects, best first and then the room's shell. They are named if they were looked at."""
    room, named = found.room, found.embeddings is not None and len(found.groups) > 0
    scores = expit(weighted(found.named_signs(weights), weights["whole"])) if named else found.shape_scores(weights)
    rows, scores = choose(found.groups, room.patches.areas, scores, LEAST_SCORE, most)
    groups, shell = found.groups[rows], []
    for label, patches, yaw in find_structure(room, groups.members.T @ (scores > SURE) > 0):
        center, size = bounding_box(turn(room.surfels.points[np.isin(room.numbers, patches)], -yaw))
        shell.append(_object(room, patches, turn(center, yaw), size, yaw, label=label))
    names = list(_names(found, labels, weights, structure=False)) if named else [{}] * len(found.groups)
    objects = []
    for number, (box, voted) in enumerate(zip(groups.boxes, groups.voted, strict=True)):
        low, high = np.split(box + weights["box"]["voted"] * (voted - box), 2)
        fields = names[rows[number]] | {"score": round(scores[number], 3)}
        objects.append(_object(room, groups.members[[number]].indices, (low + high) / 2, high - low, 0.0, **fields))
    return objects[: max(most - len(shell), 1)] + shell


def _name_masks(
    room: Room, masks: Sequence[np.ndarray], photos: Sequence[Photo], labels: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """The `label`, `label_scores` and `appearance` of each of `masks`, which are rows of the room's points."""
    patches, weights = room.numbers[room.owners], fitted_weights()
    numbers, columns = np.repeat(np.arange(len(masks)), list(map(len, masks))), patches[np.concatenate(masks)]
    shares = (1 / np.bincount(patches)[columns]).astype(np.float32)
    members = coo_array((shares, (numbers, columns)), (len(masks), len(room.patches))).tocsr()
    boxes = np.array([[*room.points[rows].min(axis=0), *room.points[rows].max(axis=0)] for rows in masks])
    groups = Groups.of(room, members, boxes)
    embeddings = embed_groups(take_views(room, photos, members, boxes), members)
    signs = dict.fromkeys(weights["shape"], np.zeros(len(masks)))  # a given mask is as whole as any other
    return _names(Examined(room, groups, signs, embeddings), labels, weights, structure=True)


def name_instances(
    cloud: Cloud, masks: Sequence[np.ndarray], photos: Sequence[Photo] = (), labels: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The `label`, `label_scores` and `appearance` of each of `masks`, which are rows of the cloud's points."""
    image_tower()  # a model that cannot be fetched fails before the work, not after it
    names: list[dict[str, Any]] = [{}] * len(masks)
    most = np.zeros(len(masks))
    for room in find_rooms(cloud.points, cloud.colors):
        places = np.full(len(cloud.points), -1)
        places[room.rows] = np.arange(len(room.rows))
        parts = [places[rows][places[rows] >= 0] for rows in masks]
        # A mask that spans several rooms is named in the one that has most of it.
        own = [number for number, rows in enumerate(parts) if len(rows) > most[number]]
        for number, fields in (
            zip(own, _name_masks(room, [parts[each] for each in own], photos, labels), strict=True) if own else ()
        ):
            names[number], most[number] = fields, len(parts[number])
    return names


def propose(
    cloud: Cloud, photos: Sequence[Photo] = (), labels: Sequence[str] = (), names: bool = True
) -> list[SceneObject]:
    """The objects of a cloud in metres with z up, and then its floor, ceiling and walls.

    Args:
        photos: posed in the cloud's frame. Without them, objects are looked at in renders.
        labels: the names to choose among; by default, the catalogue's.
        names: without it, only the floor, the ceiling and the walls get labels, and nothing is downloaded.

    Returns:
        Objects whose `score` is about the chance that the box is a whole object's. A few of low score overlap others.
    """
    if len(cloud.points) < LEAST_POINTS:
        raise InputError(f"the scan has only {len(cloud.points)} points, too few to find objects in")
    if names:
        image_tower()  # a model that cannot be fetched fails before the work, not after it
    weights, objects = fitted_weights(), []
    for room in find_rooms(cloud.points, cloud.colors):
        found = look_at(examine(room), photos, weights) if names else examine(room)
        objects += choose_objects(found, labels, weights, int(MOST_OBJECTS * room_size(room)))
    if all(item.score is None for item in objects):
        raise InputError("the scan has no objects: nothing stands out from its floor and walls")
    if len(objects) > MAX_OBJECTS:
        raise InputError(
            f"the scan has {len(objects):,} objects, and the limit is {MAX_OBJECTS:,}; split it into rooms"
        )
    objects.sort(key=lambda item: -(item.score or 0))
    return [replace(item, id=number) for number, item in enumerate(objects)]
