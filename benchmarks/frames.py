"""Working out the frame of the dev rooms' boxes, or with `--train` the train rooms', written in known ways.

`--fit` prints the weights of quatrope/scenes/frame_inference.py, fitted on the train rooms and on generated scenes.
"""

import csv
import json
import logging
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np
from common import options, report
from scipy.optimize import minimize
from scipy.special import log_softmax

from quatrope import InputError, Scene, SceneObject, read_scene
from quatrope.hub_datasets.synthetic.rooms import generate_room
from quatrope.scenes.boxes import turn
from quatrope.scenes.catalog import catalog, normalize
from quatrope.scenes.frame_features import BoxSample, scale_features, up_features
from quatrope.scenes.frame_inference import infer_frame
from quatrope.scenes.frames import Frame, FrameOptions

Room = list[SceneObject]
FEET, INCHES = 0.3048, 0.0254
RIGHT_WITHIN = 3.0  # degrees
WEIGHT_DECAY = 1.0
# Bounds on weights, so that in scenes unlike any of these a fit is never held against a reading, nor a misfit for it.
SIGNS = dict.fromkeys(("shares_level", "supported", "usual_length", "usual_height"), (0, None))
SIGNS |= dict.fromkeys(("shape_misfit", "oversize", "undersize"), (None, 0))


@dataclass(frozen=True)
class Writing:
    """A way to write a room. A box that leans is written as the upright box around it, unless `own_sizes`."""

    up: str = "z"
    scale: float = 1.0
    degrees: float = 0.0
    own_sizes: bool = False
    bottom_centers: bool = False
    labels: bool = True
    as_json: bool = False
    level: bool | None = None


WRITINGS = {
    "as they are": Writing(),
    "y up": Writing("y"),
    "feet": Writing(scale=FEET),
    "inches": Writing(scale=INCHES),
    "cm": Writing(scale=0.01),
    "mm": Writing(scale=0.001),
    "y up, feet": Writing("y", FEET),
    "x up": Writing("x"),
    "y down": Writing("-y"),
    "bottom centres": Writing(bottom_centers=True),
    "tilted 10": Writing(degrees=10),
    "tilted 10, --level": Writing(degrees=10, level=True),
    "tilted 20": Writing(degrees=20),
    "tilted 20, own sizes": Writing(degrees=20, own_sizes=True),
    "JSON": Writing(as_json=True),
    "JSON, y up": Writing("y", as_json=True),
    "JSON, feet": Writing(scale=FEET, as_json=True),
    "no labels": Writing(labels=False),
    "no labels, y up": Writing("y", labels=False),
    "no labels, feet": Writing(scale=FEET, labels=False),
    "no labels, inches": Writing(scale=INCHES, labels=False),
    "no labels, cm": Writing(scale=0.01, labels=False),
    "no labels, mm": Writing(scale=0.001, labels=False),
    "no labels, bottom centres": Writing(bottom_centers=True, labels=False),
    "no labels, tilted 20": Writing(degrees=20, labels=False),
}
AS_PUBLISHED = ("as they are", "JSON", "no labels")
OTHER_FILES = (
    "scenes_dev_predicted_labels",
    "scenes_dev_detected",
    "scenes_asr",
    "scenes_asr_predicted_labels",
    "scenes_train",
)


def rooms_of(path: Path) -> list[Room]:
    """As the file has them, with nothing worked out."""
    return [list(Scene.from_dict(json.loads(line)).objects) for line in path.read_text().splitlines()]


def written(room: Room, writing: Writing, rng: np.random.Generator) -> tuple[Room, Frame]:
    """The room in a file's own numbers, and the frame that leads back."""
    x, y, z = turn((np.radians(writing.degrees), 0, 0), rng.uniform(0, 7))
    frame = Frame(writing.up, writing.scale, (x, y, z))
    centers, sizes = np.array([item.center for item in room]), np.array([item.size for item in room])
    centers[:, 2] -= sizes[:, 2] / 2 * writing.bottom_centers
    sizes = frame.sizes_to_file(sizes) if writing.own_sizes else sizes @ np.abs(frame.rotation) / frame.scale
    return [
        SceneObject(item.id, center, size, item.label if writing.labels else None, yaw=item.yaw)
        for item, center, size in zip(room, frame.points_to_file(centers), sizes, strict=True)
    ], frame


def _standing(label: str, x: float, y: float, size: np.ndarray, level: float = 0.0) -> SceneObject:
    return SceneObject(0, (x, y, level + size[2] / 2), tuple(size), label)


def _shell(width: float, depth: float, height: float, rng: np.random.Generator) -> Room:
    """A floor and four walls, some of them, or none."""
    floor = [SceneObject(0, (width / 2, depth / 2, 0), (width, depth, 0.05), "floor")]
    walls = [_standing("wall", width / 2, y, np.array([width, 0.2, height])) for y in (0, depth)]
    walls += [_standing("wall", x, depth / 2, np.array([0.2, depth, height])) for x in (0, width)]
    return floor * int(rng.random() < 0.5) + walls[: rng.choice((0, 0, 2, 4))]


def _scattered(
    kinds: list[tuple[str, tuple[float, ...]]], most: int, area: np.ndarray, rng: np.random.Generator
) -> Room:
    count = rng.integers(most + 1)
    return [
        _standing(kinds[row][0], *rng.uniform(0, area), kinds[row][1] * rng.lognormal(0, 0.1, 3))
        for row in rng.integers(len(kinds), size=count)
    ]


def warehouse(rng: np.random.Generator) -> Room:
    """Rows of racks 3 to 9 m high, some loaded, with things on the floor between them."""
    rack, label = rng.uniform((1.8, 0.8, 3), (8, 1.4, 9)), rng.choice(("rack", "shelf", "pallet rack", "shelving"))
    bays, rows, noise = rng.integers(1, 7), rng.integers(1, 6), rng.choice((0, 0.03))
    step, loaded, room = rack[:2] + rng.uniform((0, 2), (1, 4)), rng.choice((0, 0.3)), []
    for bay, row in np.ndindex(bays, rows):
        x, y = step * (bay + 0.5, row + 0.5)
        room.append(_standing(label, x, y, rack * rng.lognormal(0, noise, 3)))
        levels = [level for level in np.arange(0.2, rack[2] - 1, 1.5) if rng.random() < loaded]
        room += [_standing("box", x, y, rng.uniform(0.6, 1.2, 3), level) for level in levels]
    others = [
        ("pallet", (1.2, 0.8, 0.15)),
        ("pallet", (1.2, 1, 1.4)),
        ("forklift", (2.6, 1.2, 2.2)),
        ("crate", (1.2, 1.1, 1)),
        ("box", (0.8, 0.6, 0.7)),
        ("door", (3.5, 0.2, 4)),
        ("machine", (3, 2, 2.4)),
        ("column", (0.5, 0.5, rack[2] + 1)),
        ("workbench", (2.2, 0.9, 0.9)),
    ]
    area = step * (bays, rows)
    return room + _scattered(others, 12, area, rng) + _shell(*area, rack[2] + rng.uniform(0.5, 3), rng)


def hall(rng: np.random.Generator) -> Room:
    """Rows of one model of chair, on a flat floor or a raked one."""
    chair, rake = rng.uniform((0.4, 0.4, 0.75), (0.6, 0.6, 1)), rng.choice((0, 0, 0.1, 0.3))
    seats, rows = rng.integers(2, 25, 2)
    room = [_standing("chair", 0.7 * seat, 3 + row, chair, rake * row) for seat, row in np.ndindex(seats, rows)]
    others = [("door", (0.9, 0.1, 2)), ("stage", (8, 3, 1)), ("podium", (0.6, 0.5, 1.2)), ("table", (1.6, 0.8, 0.75))]
    shell = _shell(0.7 * seats, rows + 3, rake * rows + rng.uniform(3, 9), rng)
    return room + _scattered(others, 4, np.array([0.7 * seats, 2]), rng) + shell


def tabletop(rng: np.random.Generator) -> Room:
    """Small things on a table, which may itself be left out."""
    kinds = [(kind.label, kind.size) for kind in catalog().values() if kind.places[0].startswith("on ")]
    kinds = [kind for kind in kinds if max(kind[1]) < 0.4] + [("block", (0.05, 0.05, 0.05))] * 10
    area, level = rng.uniform(0.4, 1.4, 2), rng.choice((0, 0.75))
    things = [_standing("cup", 0.2, 0.2, np.array([0.08, 0.08, 0.1])), *_scattered(kinds, 15, area, rng)]
    table = [_standing("table", *area / 2, np.append(area, 0.75), level - 0.75)] * int(rng.random() < 0.5)
    return table + moved(things, (0, 0, level))


def typed(rng: np.random.Generator) -> Room:
    """One to five things in round numbers, with rough sizes or all as cubes, and at times all at one level."""
    labels = ("chair", "table", "desk", "sofa", "bed", "lamp", "door", "window", "cabinet", "box", "cup", "tv", "plant")
    cube, level, room = rng.choice((0, 0, 0, 0.5, 1)), rng.choice((np.nan, np.nan, np.nan, 0.5, 1)), []
    for label in rng.choice(labels, rng.integers(1, 6)):
        size = np.array(catalog()["couch" if label == "sofa" else label].size) * rng.lognormal(0, 0.25, 3)
        size = np.full(3, cube) if cube else size[[*rng.permutation(2), 2]].round(1).clip(0.1)
        z = size[2] / 2 + 0.8 * (label in ("lamp", "window", "cup", "tv")) if np.isnan(level) else level
        room.append(SceneObject(0, (*rng.integers(0, 5, 2) * (1, rng.integers(2)), round(z, 1)), tuple(size), label))
    return room


def generated(rng: np.random.Generator) -> Room:
    return list(generate_room(Random(int(rng.integers(1 << 30))))[0].objects)


def moved(room: Room, shift: np.ndarray | tuple[float, ...]) -> Room:
    return [replace(item, center=np.add(item.center, shift)) for item in room]


def house(rooms: list[Room], rng: np.random.Generator) -> Room:
    """Two to four storeys of one to four rooms."""
    places = np.ndindex(*rng.integers((1, 1, 2), (3, 3, 5)))
    return [item for place in places for item in moved(rooms[rng.integers(len(rooms))], np.multiply(place, (6, 6, 3)))]


def makers(rooms: list[Room]) -> dict[str, Callable[[np.random.Generator], Room]]:
    return {
        "generated rooms": generated,
        "warehouses": warehouse,
        "halls": hall,
        "tabletops": tabletop,
        "typed scenes": typed,
        "houses": lambda rng: house(rooms, rng),
    }


def detected(furniture: Room, rng: np.random.Generator) -> Room:
    """As a detector has them: labels in the singular, some things missed, and others in several fragments."""
    found = []
    for item in furniture:
        for _ in range(rng.choice((0, 1, 1, 1, 1, 2, 3))):
            size = item.size * np.where(rng.random(3) < 0.25, rng.uniform(0.3, 1, 3), 1)
            center = item.center + (item.size - size) * rng.uniform(-0.5, 0.5, 3)
            found.append(SceneObject(0, center, size, normalize(item.label or "")))
    return found or furniture


def degraded(room: Room, labels: list[str | None], rng: np.random.Generator) -> Iterator[Room]:
    """A room as people and detectors give it: whole, without its shell, in part, mislabelled, detected and leaning."""
    furniture = [item for item in room if item.label not in ("floor", "wall", "ceiling")] or room
    yield room
    yield furniture
    yield [furniture[row] for row in rng.permutation(len(furniture))[: rng.integers(1, 11)]]
    yield [replace(item, label=labels[rng.integers(len(labels))]) if rng.random() < 0.35 else item for item in room]
    yield detected(furniture, rng)
    yield written(room, Writing(degrees=rng.uniform(3, 20), own_sizes=rng.random() < 0.3), rng)[0]


def examples(rooms: list[Room]) -> Iterator[BoxSample]:
    """Scenes in metres with z up. The features are symmetric, so no other way of writing them would add anything."""
    rng, labels = np.random.default_rng(0), [item.label for room in rooms for item in room]
    scenes = [each for room in rooms + [generated(rng) for _ in range(400)] for each in degraded(room, labels, rng)]
    scenes += [make(rng) for make in makers(rooms).values() for _ in range(400)]
    scenes += [make(rng) for make in (warehouse, typed) for _ in range(800)]
    for scene in scenes:
        # Many files have their origin at a camera.
        scene = moved(scene, rng.uniform(-3, 3, 3)) if rng.random() < 0.4 else scene
        for each in (scene, [replace(item, label=None) for item in scene]):
            if boxes := BoxSample.of(each, height_last=rng.random() < 0.1):
                yield boxes


def fit(samples: list[BoxSample]) -> dict[str, list[float]]:
    """The weights of a softmax over every reading, of which the first is the true one."""
    # Any unit may be the true one, so the rivals are the ratios between units.
    scales = np.array([1, *(ratio**sign for ratio in (2.54, 1 / FEET, 10, 40, 100, 1000) for sign in (1, -1))])
    groups = [[up_features(each) for each in samples], [scale_features(each, scales) for each in samples]]
    by_up, by_scale = (np.array([np.concatenate(list(each.values()), axis=-1) for each in group]) for group in groups)
    split = by_up.shape[-1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (by_up @ weights[:split])[..., None] + (by_scale @ weights[split:])[:, :, None]
        log_probs = log_softmax(logits, axis=(1, 2, 3))
        errors = np.exp(log_probs)
        errors[:, 0, 0, 0] -= 1
        gradient = np.append(np.tensordot(errors.sum(axis=3), by_up, 3), np.tensordot(errors.sum(axis=2), by_scale, 3))
        return WEIGHT_DECAY * weights @ weights / 2 - log_probs[:, 0, 0, 0].sum(), gradient + WEIGHT_DECAY * weights

    features = groups[0][0] | groups[1][0]
    bounds = [SIGNS.get(name, (None, None)) for name, values in features.items() for _ in range(values.shape[-1])]
    weights = iter(minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x.round(1) + 0.0)
    return {name: [float(next(weights)) for _ in range(values.shape[-1])] for name, values in features.items()}


def save(room: Room, folder: Path, as_json: bool) -> Path:
    path = folder / ("room.json" if as_json else "room.csv")
    with open(path, "w", newline="") as file:
        if as_json:
            json.dump({"objects": [item.to_dict() | {"id": row} for row, item in enumerate(room)]}, file)
        else:
            rows = [(row, item.label, *item.center, *item.size, item.yaw or 0) for row, item in enumerate(room)]
            csv.writer(file).writerows([("id", "label", "x", "y", "z", "size_x", "size_y", "size_z", "yaw"), *rows])
    return path


def measure(name: str, rooms: list[Room], writing: Writing) -> None:
    """A room is right if its unit and centres are, and its vertical is within `RIGHT_WITHIN`, or exact if level."""
    rng, counts, seconds = np.random.default_rng(0), Counter(right=0, refused=0, misread=0), []
    with tempfile.TemporaryDirectory() as folder:
        for room in rooms:
            objects, true = written(room, writing, rng)
            try:
                scene = read_scene(save(objects, Path(folder), writing.as_json), level=writing.level)
            except InputError:
                counts["refused"] += 1
                continue
            start = time.perf_counter()
            found = infer_frame(
                objects, FrameOptions(level=writing.level), "z" if writing.as_json else None, writing.as_json
            )
            seconds.append(time.perf_counter() - start)
            error = np.degrees(np.arccos(np.clip(scene.frame.rotation[2] @ true.rotation[2], -1, 1)))
            right = (scene.frame.scale, found.bottom_centers) == (true.scale, writing.bottom_centers)
            level = error <= RIGHT_WITHIN if writing.degrees else not any(scene.frame.tilt) and not error
            warned = writing.degrees and found.slope_degrees
            counts["right" if right and level else "warned_of_slope" if right and warned else "misread"] += 1
    report(name, **counts, milliseconds=1000 * np.median(seconds or [np.nan]))


def main() -> None:
    given = options(__doc__, fit={"action": "store_true"}, train={"action": "store_true"})
    logging.disable(logging.WARNING)
    if given.fit:
        samples = list(examples(rooms_of(given.data / "scenes_train.jsonl")))
        report("fitted", scenes=len(samples))
        report("weights", **fit(samples))
        return
    rooms = rooms_of(given.data / ("scenes_train.jsonl" if given.train else "scenes_dev.jsonl"))[: given.rows]
    for name, writing in WRITINGS.items():
        measure(name, rooms, writing)
    rng = np.random.default_rng(1)
    others = {} if given.train else {name: rooms_of(given.data / f"{name}.jsonl") for name in OTHER_FILES}
    others |= {name: [make(rng) for _ in range(200)] for name, make in makers(rooms).items()}
    for kind, group in others.items():
        for name in AS_PUBLISHED:
            measure(f"{kind}, {name}", group, WRITINGS[name])


if __name__ == "__main__":
    main()
