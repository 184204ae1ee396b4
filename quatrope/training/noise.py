"""Rooms as a classifier or a detector would report them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from random import Random
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..hub_datasets.synthetic.rooms import generate_room
from ..language.names import ALIKE, catalog_match
from ..scenes import Scene
from ..scenes.boxes import iou, sorted_sides
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import STRUCTURE, catalog, kind_of, normalize, plural
from ..scenes.scene import ObjectId, SceneObject

POOL_ROOMS = 500
DETECTED_SHARE, UNLABELLED_SHARE = 0.4, 0.05
SENSES = np.array([1, 1, 1, 1, 0.7])


def _shapes(sizes: ArrayLike, bottoms: np.ndarray) -> np.ndarray:
    """[N, 5] each box's three proportions, then its scale and its height above the floor."""
    sides = np.log(sorted_sides(sizes) + 0.1)
    scale = sides.mean(axis=1, keepdims=True)
    return np.column_stack([sides - scale, 2 * scale, bottoms.clip(0, 2)])


def _redrawn(item: SceneObject, spread: float, rng: Random) -> dict[str, Any]:
    """A box that takes in more or less of the object."""
    size = [side * min(1.4, rng.lognormvariate(-spread / 2, spread)) for side in item.size]
    center = [
        middle + rng.choice((-0.5, 0.5)) * (old - new)
        for middle, old, new in zip(item.center, item.size, size, strict=True)
    ]
    return {"center": center, "size": size}


def originals(shown: Scene, scene: Scene) -> list[int | None]:
    """For each object that `Noise` shows, the row of the one that it stands for; None for a mere part of one."""
    boxes = ([(*item.center, *item.size) for item in each.objects] for each in (shown, scene))
    return [
        scene.row(item.id) if item.id in scene else int(overlaps.argmax()) if overlaps.max() >= 0.5 else None
        for item, overlaps in zip(shown.objects, iou(*boxes), strict=True)
    ]


def _in_two(item: SceneObject, rng: Random) -> list[SceneObject]:
    """A wall as two lengths of it."""
    axis, share, parts = int(item.size[1] > item.size[0]), rng.uniform(0.2, 0.8), []
    for name, length, side in ((item.id, share, -1), (f"{item.id}, rest", 1 - share, 1)):
        center, size = list(item.center), list(item.size)
        center[axis] += side * (1 - length) * size[axis] / 2
        size[axis] *= length
        parts.append(replace(item, id=name, center=tuple(center), size=tuple(size)))
    return parts


@cache
def _narrower(label: str) -> list[str]:
    return [each.label for each in catalog().values() if label and each.parent == normalize(label)]


def _relabelled(label: str, rng: Random) -> str:
    """Another fair label: a wider kind, a narrower one, or the plural."""
    kind = kind_of(normalize(label))
    wider = [kind.parent] * 2 if kind and kind.parent in catalog() else []
    return rng.choice([*wider, *_narrower(label)[:2], plural(label)])


def loosened(scene: Scene, rng: Random, needed: Iterable[ObjectId] = ()) -> Scene:
    """The room as an annotator might box it, in which what a speaker truly said holds only roughly.

    Boxes are drawn anew or take in a neighbour, labels vary, walls come in lengths, and some things have no box.
    """
    needed, objects = set(needed), []
    spread, missed, relabelled = rng.uniform(0.02, 0.16), rng.uniform(0, 0.16), rng.uniform(0, 0.12)
    narrower = {
        label: rng.choice(kinds)
        for label in dict.fromkeys(item.label or "" for item in scene.objects)
        if rng.random() < 0.15 and (kinds := [each for each in _narrower(label) if each.endswith(f" {label}")])
    }
    for item in scene.objects:
        if item.id not in needed and rng.random() < missed:
            continue
        if item.label in STRUCTURE:
            objects += (
                _in_two(item, rng) if item.label == "wall" and item.yaw is None and rng.random() < 0.5 else [item]
            )
            continue
        changes = _redrawn(item, spread * (3 if rng.random() < 0.12 else 1), rng)
        if rng.random() < 0.06:
            axis, extra = rng.randrange(2), rng.uniform(0.3, 1.2) * max(item.size[:2])
            changes["center"][axis] += rng.choice((-0.5, 0.5)) * extra
            changes["size"][axis] += extra
        if item.label in narrower and rng.random() < 0.75:
            changes["label"] = narrower[item.label]
        elif item.label and rng.random() < relabelled:
            changes["label"] = _relabelled(item.label, rng)
        if item.color and rng.random() < 0.2:  # a thing of two colours
            other, share = rng.choice(scene.objects).color or item.color, rng.uniform(0, 0.5)
            changes["color"] = (np.multiply(item.color, 1 - share) + np.multiply(other, share)).round().tolist()
        objects.append(replace(item, **changes))
    return replace(scene, objects=objects or scene.objects)


class Noise:
    """Spoils a share of rooms. A wrong label is that of a look-alike in `scenes`, or in generated rooms.

    So rare kinds are mistaken for common ones more often than the other way round, as by a trained classifier. Of the
    spoiled rooms, the share `scored` has a `score` and calibrated `label_scores`, and then a few have no labels at all.
    """

    def __init__(self, share: float, scenes: Iterable[Scene] = (), scored: float = 0.0) -> None:
        self.share, self.scored = share, scored
        rooms = list(scenes)[:POOL_ROOMS] if share else []
        if share and len(rooms) < 20:
            rooms += [generate_room(Random(f"noise {seed}"), "noise")[0] for seed in range(100)]
        labels = [item.label or "" for scene in rooms for item in scene.objects]
        self.labels, self.codes = np.unique(labels, return_inverse=True)
        self.shapes = np.concatenate(
            [np.zeros((0, 5)), *(_shapes(each.own_sizes, each.bottoms) for each in map(CanonicalScene, rooms))]
        )
        self._alike = lru_cache(maxsize=1024)(self._alike_to)

    def _alike_to(self, label: str) -> np.ndarray:
        return np.array([catalog_match(label, normalize(other)) >= ALIKE for other in self.labels])

    def _guess(self, label: str, shape: np.ndarray, senses: np.ndarray, rng: Random) -> str | None:
        """The label of the most alike of some objects drawn at random; `senses` [5] weigh the parts of a shape."""
        seen = np.random.default_rng(rng.getrandbits(32)).integers(len(self.codes), size=int(10 ** rng.uniform(1, 2.4)))
        unlike = np.abs(self.shapes[seen] - shape) @ senses - rng.random() * self._alike(label)[self.codes[seen]]
        return (str(self.labels[self.codes[seen[unlike.argmin()]]]) or None) if rng.random() < 0.97 else None

    def __call__(self, scene: Scene, rng: Random, needed: Iterable[ObjectId] = ()) -> Scene:
        """The objects whose ids are `needed` stay in the room, though their labels may not."""
        if rng.random() >= self.share:
            return scene
        room, detected = CanonicalScene(scene), rng.random() < DETECTED_SHARE
        if self.scored and rng.random() < self.scored:
            objects = list(self._named(room, rng))
        elif self.scored and rng.random() < UNLABELLED_SHARE:
            objects = [replace(item, label=None) for item in scene.objects]
        else:
            objects = list(self._detected(room, set(needed), rng) if detected else self._classified(room, rng))
        unknown: dict[str, Any] = {
            name: None for name, chance in (("facing", 0.85), ("color", 0.75 * detected)) if rng.random() < chance
        }
        return replace(scene, objects=[replace(item, **unknown) for item in objects] or scene.objects)

    def _classified(self, room: CanonicalScene, rng: Random) -> Iterator[SceneObject]:
        # A classifier that is shown each object alone and at one size knows neither its scale nor its height.
        guessed, senses = rng.uniform(0.15, 0.85), SENSES * (1, 1, 1, *[rng.choice((0, 0.3, 1))] * 2)
        shapes = _shapes(room.own_sizes, room.bottoms)
        for item, label, shape in zip(room.scene.objects, room.labels, shapes, strict=True):
            yield replace(item, label=self._guess(label, shape, senses, rng)) if rng.random() < guessed else item

    def _name_scores(self, true: str | None, shape: np.ndarray, doubt: float, rng: Random) -> dict[str, float]:
        """Several names, each of which is the true one as often as its probability says."""
        probs = np.random.default_rng(rng.getrandbits(32)).dirichlet([doubt] * 3) * 0.9
        right, scores = rng.choices(range(4), [*probs, 0.1])[0], defaultdict[str, float](float)
        for place, prob in enumerate(probs.tolist()):
            scores[
                (true if place == right else self._guess(normalize(true or ""), shape, SENSES, rng)) or "object"
            ] += prob
        return dict(scores)

    def _named(self, room: CanonicalScene, rng: Random) -> Iterator[SceneObject]:
        """A proposer and a namer give each box a score and names, and give parts of things too."""
        doubt, broken, parts = rng.uniform(0.15, 0.8), rng.uniform(0, 0.6), []
        for item, shape in zip(room.scene.objects, _shapes(room.own_sizes, room.bottoms), strict=True):
            box, scores = _redrawn(item, rng.choice((0, 0.12)), rng), self._name_scores(item.label, shape, doubt, rng)
            yield replace(item, label=None, label_scores=scores, score=rng.betavariate(3, 1.5), **box)
            if rng.random() < broken:
                box, scores = _redrawn(item, rng.choice((0.4, 0.7)), rng), self._name_scores(item.label, shape, 2, rng)
                own: dict[str, Any] = {"id": f"{item.id}, part", "label": None, "score": rng.betavariate(1.2, 3)}
                parts.append(replace(item, label_scores=scores, **own, **box))
        yield from parts

    def _detected(self, room: CanonicalScene, needed: set[ObjectId], rng: Random) -> Iterator[SceneObject]:
        """A detector reports no walls, misses some things, and reports others again: under other names, or in part."""
        guessed, repeated, broken = rng.uniform(0.1, 0.5), rng.uniform(0, 0.4), rng.uniform(0, 0.45)
        extras: list[SceneObject] = []
        shapes = _shapes(room.own_sizes, room.bottoms)
        for item, label, shape in zip(room.scene.objects, room.labels, shapes, strict=True):
            if item.id not in needed and (label in STRUCTURE or rng.random() < 0.08):
                continue
            found = replace(item, **_redrawn(item, rng.choice((0, 0.04, 0.12)), rng))
            names = [self._guess(label, shape, SENSES, rng) if rng.random() < guessed else item.label]
            while rng.random() < (repeated if names[0] == item.label and len(names) == 1 else 1.6 * repeated):
                names.append(item.label if rng.random() < 0.4 else self._guess(label, shape, SENSES, rng))
            names = list(dict.fromkeys(names))
            names.sort(key=lambda name: name != item.label)
            yield replace(found, label=names[0])
            extras += [replace(found, label=name) for name in names[1:]]
            while rng.random() < broken:
                part = replace(item, **_redrawn(item, rng.choice((0.4, 0.7, 1.2)), rng))
                if rng.random() < 0.6:
                    part = replace(part, label=self._guess(label, _shapes([part.size], shape[4:])[0], SENSES, rng))
                extras.append(part)
        yield from (replace(item, id=f"{item.id}, again {number}") for number, item in enumerate(extras))
