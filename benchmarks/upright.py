"""ConstraintScore gravity in the dev clouds, or with `--train` the train clouds, turned in known ways.

`--fit` prints the weights of quatrope/propose/upright.py, fitted on the train clouds and on generated rooms.
"""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np
from common import options, report
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation
from scipy.special import log_softmax

from quatrope import InputError
from quatrope.hub_datasets.synthetic.rooms import generate_room
from quatrope.propose.upright import WEIGHTS, find_frame, main_axes, sample_surfaces, up_features
from quatrope.scenes.boxes import turn
from quatrope.scenes.formats.scans import read_scan
from quatrope.scenes.frames import Frame

TRAIN_FOLDERS = ("clouds/train", "points")
RIGHT_WITHIN = 5.0  # degrees
# The file's up axis, and the degrees that the room leans from it. None is a rotation drawn uniformly.
ORIENTATIONS = {
    "upright": ("z", 0),
    **{f"tilted {degrees}": ("z", degrees) for degrees in (10, 17, 30, 45)},
    "y up": ("y", 0),
    "y up, tilted 15": ("y", 15),
    "x up": ("x", 0),
    "upside down": ("-z", 0),
    "random": None,
}


def clouds(data: Path, *folders: str) -> list[np.ndarray]:
    """[P, 3] each, as published."""
    paths = [path for folder in folders for path in sorted((data / folder).glob("*.ply"))]
    return [read_scan(path).points.astype(float) for path in paths]


def levelled(points: np.ndarray) -> np.ndarray:
    """Some ScanNet clouds lean as they are published, one by 15 degrees."""
    return find_frame(points, "z", 1)[0].points_from_file(points)


def generated(rng: np.random.Generator) -> np.ndarray:
    """[P, 3] on the faces of a generated room's boxes. A scanner seldom sees an underside."""
    parts, undersides = [], rng.random() < 0.3
    for item in generate_room(Random(int(rng.integers(1 << 30))))[0].objects:
        size = np.array(item.size)
        if item.label in ("wall", "floor"):
            size[size.argmin()] = 1e-3
        areas = np.tile(size.prod() / size, 2) * (1, 1, undersides, 1, 1, 1) * (item.label != "ceiling")
        faces = np.repeat(np.arange(6), rng.poisson(150 * areas))
        points = rng.uniform(-0.5, 0.5, (len(faces), 3))
        points[np.arange(len(faces)), faces % 3] = faces // 3 - 0.5
        parts.append(turn(points * size, item.yaw or 0) + item.center)
    points = np.vstack(parts)
    return points + rng.normal(0, 0.005, points.shape)


def with_ceiling(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A ceiling over the whole footprint, which makes it a larger plane than the floor."""
    top = np.quantile(points[:, 2], 0.99)
    cells = np.unique(np.floor(points[:, :2] / 0.25), axis=0)
    count = len(points) // 4
    places = (cells[rng.integers(len(cells), size=count)] + rng.random((count, 2))) * 0.25
    return np.vstack([points[points[:, 2] < top], np.column_stack([places, rng.normal(top, 0.005, count)])])


def cropped(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A partial scan: 2 to 5 m around a point, at times without its upper part."""
    offsets = np.abs(turn(points - points[rng.integers(len(points))], rng.choice((0, rng.uniform(0, 7)))))
    top = np.quantile(points[:, 2], 0.01) + rng.uniform(1.2, 5)
    return points[(offsets[:, :2] < rng.uniform(1, 2.5, 2)).all(axis=1) & (points[:, 2] < top)]


def corner(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What lies within 2 to 3.5 m of the foot of a corner, where two walls are as large as the floor."""
    foot = np.quantile(points, (0.02, 0.98), axis=0)[[*rng.integers(2, size=2), 0], [0, 1, 2]]
    return points[np.linalg.norm((points - foot) * rng.uniform(0.8, 1.3, 3), axis=1) < rng.uniform(2, 3.5)]


def joined(rooms: list[np.ndarray], axis: int, rng: np.random.Generator) -> np.ndarray:
    """Rooms in rows (`axis` 0) or as storeys (2)."""
    parts, place, per_row = [], np.zeros(3), len(rooms) if axis else rng.integers(2, 11)
    for number, room in enumerate(rooms, 1):
        room = room - np.quantile(room, 0.002, axis=0)
        parts.append(room + place)
        place[axis] += max(room[:, axis].max(), 2.5) + 0.2
        if number % per_row == 0:
            place[:2] = 0, place[1] + 8
    return np.vstack(parts)[:: max(sum(map(len, parts)) // 100_000, 1)]


def with_ghosts(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A part of the room, mirrored in a shiny floor."""
    ghosts = cropped(points, rng)[::8] * (1, 1, -1) + (0, 0, 2 * np.quantile(points[:, 2], 0.01))
    return np.vstack([points, ghosts[ghosts[:, 2] > points[:, 2].min() - rng.uniform(0.3, 1)]])


def variants(rooms: list[np.ndarray], rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    for room in rooms:
        yield "whole", room
        yield from (("part", cropped(room, rng)) for _ in range(6))
        yield from (("part", corner(room, rng)) for _ in range(4))
        yield "ceiling", with_ceiling(room, rng)
        yield "part", cropped(with_ceiling(room, rng), rng)
        yield "ghosts", with_ghosts(room, rng)
    for _ in range(len(rooms) // 2):
        some = [rooms[row] for row in rng.integers(len(rooms), size=10)]
        yield "ten rooms", joined(some, 0, rng)
        yield "storeys", joined([with_ceiling(some[0], rng)] * rng.integers(2, 5), 2, rng)


def examples(rooms: list[np.ndarray]) -> Iterator[tuple[np.ndarray, float]]:
    """The features [6, F] of each cloud's directions, with the true one first, and the cloud's weight in the fit."""
    rng = np.random.default_rng(0)
    made = [generated(rng) for _ in range(12)]
    for group in (list(map(levelled, rooms)), made):
        for kind, points in variants(group, rng):
            if (surfaces := sample_surfaces(turn(points, rng.uniform(0, 7)))) is not None:
                axes = main_axes(surfaces.normals)
                features = up_features(surfaces, axes)[np.argsort(-np.append(axes[:, 2], -axes[:, 2]))]
                # A few bare boxes look alike from every side.
                yield features, 0.5 if group is made and kind == "part" else 1.0


def fit(features: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[F] the weights of a softmax over the directions of `features` [N, 6, F], with a standard normal prior."""
    spread = (features - features.mean(axis=1, keepdims=True)).std(axis=(0, 1))

    def loss(weights: np.ndarray) -> float:
        return -log_softmax(features @ weights, axis=1)[:, 0] @ shares + ((weights * spread) ** 2).sum() / 2

    return minimize(loss, np.zeros(features.shape[2])).x


def measure(name: str, rooms: list[np.ndarray], orientation: tuple[str, float] | None, repeats: int) -> None:
    rng = np.random.default_rng(0)
    counts, errors, seconds = Counter(right=0, refused=0, wrong=0), [], []
    for repeat in range(repeats):
        for room in rooms:
            rotation = Rotation.random(random_state=rng).as_matrix()
            if orientation is not None:
                up, degrees = orientation
                rotation = Frame(up, 1, tuple(turn((np.radians(degrees), 0, 0), rng.uniform(0, 7)))).rotation
            # The first time, the walls follow the file's axes.
            points, start = turn(room, repeat and rng.uniform(0, 7)) @ rotation, time.perf_counter()
            try:
                frame, guessed = find_frame(points)
            except InputError:
                counts["refused"] += 1
                continue
            seconds.append(time.perf_counter() - start)
            error = np.degrees(np.arccos(np.clip(frame.rotation[2] @ rotation[2], -1, 1)))
            counts["right" if error < RIGHT_WITHIN else "wrong"] += 1
            if error < RIGHT_WITHIN:
                errors.append(error)
                counts["scale_doubted"] += guessed or frame.scale != 1
    median, most = np.quantile(errors or [np.nan], (0.5, 1))
    report(name, **counts, median_degrees=median, most_degrees=most, seconds=np.median(seconds))


def main() -> None:
    given = options(
        __doc__, fit={"action": "store_true"}, train={"action": "store_true"}, repeats={"type": int, "default": 2}
    )
    if given.fit:
        features, shares = map(np.array, zip(*examples(clouds(given.data, *TRAIN_FOLDERS)), strict=True))
        weights = fit(features, shares)
        report("fitted", clouds=len(features), right_without_prior=np.mean((features @ weights).argmax(axis=1) == 0))
        report("weights", **dict(zip(WEIGHTS, weights.round(1), strict=True)))
        return
    rooms, rng = clouds(given.data, *(TRAIN_FOLDERS if given.train else ["clouds/dev"])), np.random.default_rng(0)
    frames = [find_frame(room)[0] for room in rooms]
    report(
        "as published",
        clouds=len(rooms),
        z_up_in_metres=sum((each.up, each.scale) == ("z", 1) for each in frames),
        tilts=[round(each.tilt_degrees, 1) for each in frames if any(each.tilt)],
    )
    rooms = list(map(levelled, rooms))
    for name, orientation in ORIENTATIONS.items():
        measure(name, rooms, orientation, given.repeats)
    harder = {
        "crops": [cropped(room, rng) for room in rooms for _ in range(given.repeats)],
        "with a ceiling": [with_ceiling(room, rng) for room in rooms],
        "three storeys": [joined([with_ceiling(room, rng)] * 3, 2, rng) for room in rooms],
    }
    for kind, group in harder.items():
        for name in ("upright", "tilted 17", "y up", "upside down"):
            measure(f"{kind}, {name}", group, ORIENTATIONS[name], 1)


if __name__ == "__main__":
    main()
