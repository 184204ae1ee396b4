"""Rooms as a classifier or a detector would report them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..hub_datasets.synthetic.rooms import generate_room
from ..language.names import ALIKE, catalog_match
from ..scenes import Scene
from ..scenes.boxes import iou, sorted_sides
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import STRUCTURE, normalize
from ..scenes.scene import ObjectId, SceneObject

POOL_ROOMS = 500
DETECTED_SHARE = 0.4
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


class Noise:
    """Spoils a share of rooms. A wrong label is that of a look-alike in `scenes`, or in generated rooms.

    So rare kinds are mistaken for common ones more often than the other way round, as by a trained classifier.
    """

    def __init__(self, share: float, scenes: Iterable[Scene] = ()) -> None:
        self.share = share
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
