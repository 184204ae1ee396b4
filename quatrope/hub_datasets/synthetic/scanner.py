"""A generated room as a hand-held depth camera would leave it: seen in part, smoothed, warped and unevenly lit."""

from dataclasses import dataclass
from random import Random

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from ...scenes.boxes import turn
from ...scenes.catalog import STRUCTURE
from ...scenes.colors import COLORS
from .furniture import FULL, TALL, Block, blocks_of
from .rooms import Room, Thing

SPACING = 0.026
# What makes an opening in what.
OPENINGS = {
    **dict.fromkeys(("window", "door", "doorway", "closet door"), ("wall",)),
    "sink": ("counter", "kitchen counter", "bathroom counter", "bathroom vanity", "kitchen cabinet"),
}


@dataclass(frozen=True)
class LabelledScan:
    """`points` and `colors` are [P, 3]. `instances` [P] index `labels`."""

    points: np.ndarray
    colors: np.ndarray | None
    instances: np.ndarray
    labels: list[str]


def _waves(points: np.ndarray, length: float, noise: np.random.Generator, channels: int = 3) -> np.ndarray:
    """[P, channels] smooth noise of about unit size, which changes over about `length` metres."""
    phases = points.astype(np.float32) @ noise.normal(0, 2.5 / length, (3, 8)).astype(np.float32)
    return np.sin(phases + noise.uniform(0, 7, 8).astype(np.float32)) @ noise.normal(0, 0.5, (8, channels))


def _surface(block: Block, size: np.ndarray, noise: np.random.Generator, front: bool) -> tuple[np.ndarray, np.ndarray]:
    """Points and outward normals [P, 3] on a block, in metres in its thing's frame. `front` leaves out the back."""
    low, high = np.array(block.spans).T * size
    half, faces = np.abs(high - low) / 2 + 1e-4, []
    for axis, sign in ((0, -1), (0, 1), (1, -1), (1, 1), (2, -1), (2, 1)):
        if (block.hollow and (axis, sign) == (2, 1)) or (front and (axis, sign) == (1, -1)):
            continue
        first, second = (axis + 1) % 3, (axis + 2) % 3
        rows, columns = (max(1, round(2 * half[each] / SPACING)) for each in (first, second))
        face = np.full((rows, columns, 3), float(sign))
        face[..., first] = (np.arange(rows)[:, None] + noise.uniform(0.2, 0.8, (rows, columns))) * 2 / rows - 1
        face[..., second] = (np.arange(columns) + noise.uniform(0.2, 0.8, (rows, columns))) * 2 / columns - 1
        faces.append(face.reshape(-1, 3))
    points, radii = np.concatenate(faces) * half, np.minimum(block.radii, half)
    core = points.clip(radii - half, half - radii)
    normals = (points - core) / radii
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    points = core + normals * radii
    rise = points[:, 2] / (2 * half[2]) + 0.5
    points[:, :2] *= 1 + (block.taper - 1) * rise[:, None]
    points[:, 1] += block.lean * size[1] * rise
    if block.folds:
        points[:, 1] += block.folds * np.sin(points[:, 0] * noise.uniform(20, 50) + _waves(points, 0.8, noise, 1)[:, 0])
    if block.lumps:
        points += block.lumps * _waves(points, 0.25, noise)
    # The inside of a hollow thing can be seen too.
    return points + (low + high) / 2, normals * (not block.hollow)


def _sample(thing: Thing, seed: int, plain: bool, noise: np.random.Generator) -> np.ndarray:
    """[P, 9] points, normals and colours in the room. Things of one kind, size and colour are of one make."""
    label, size = thing.kind.label, np.array(thing.size)
    style = Random(f"{seed} {label} {thing.size} {thing.center if label == 'wall' else ''}")
    blocks = [Block((FULL, FULL, TALL))] if plain or label in STRUCTURE else blocks_of(label, thing.size, style)
    paint = Random(f"{seed} {thing.color} {label if label == 'wall' or style.random() < 0.8 else ''}")

    def shade(name: str) -> np.ndarray:
        color = np.array(COLORS[name], float)
        color += (color.mean() - color) * paint.uniform(0, 0.65)
        return (color + (125 - color) * paint.uniform(0, 0.3)) * paint.uniform(0.75, 1.1)

    materials = [shade(name) for name in (thing.color, paint.choice(("gray", "black", "brown", "beige", thing.color)))]
    materials += [shade("black"), shade("white")]
    pieces = []
    for block in blocks:
        points, normals = _surface(block, size, noise, label == "wall" and size[1] < 0.1)
        color = materials[block.material] if block.material < len(materials) else shade(paint.choice(list(COLORS)))
        colors = np.tile(color, (len(points), 1))
        if block.patterned or (label == "floor" and not plain and style.random() < 0.3):
            pattern = np.tanh(2 * _waves(points, noise.uniform(0.08, 0.4), noise))
            colors += (pattern * 0.4 + pattern[:, :1]) * noise.uniform(5, 45)
        if label == "wall" and not plain and Random(seed).random() < 0.6:  # a skirting board, or tiles
            colors[points[:, 2] < Random(seed + 1).choice((0.1, 0.1, 0.13, 1.1))] *= Random(seed + 2).uniform(0.3, 1.2)
        if label in STRUCTURE and not plain and style.random() < 0.3:  # another paint, or another flooring
            across = points[:, 2 if label == "wall" and style.random() < 0.5 else 0]
            colors[across > style.uniform(across.min(), across.max())] = shade(paint.choice(list(COLORS)))
        pieces.append(np.hstack([points, normals, colors]))
    values = np.concatenate(pieces)
    values[:, :3] = turn(values[:, :3] - (0, 0, size[2] / 2), thing.facing - np.pi / 2) + thing.center
    values[:, 3:6] = turn(values[:, 3:6], thing.facing - np.pi / 2)
    return values[values[:, 5] > -0.5] if label == "floor" else values


@njit(cache=True, fastmath=True)
def _seen(points: np.ndarray, normals: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """[P] the last of the `cameras` [C, 5] (position, heading, pitch) that sees each point, or -1."""
    size, focal = 110, 90.0
    seen, pixels, ranges = np.full(len(points), -1), np.empty(len(points), np.int64), np.empty(len(points))
    for number, (cx, cy, cz, heading, pitch) in enumerate(cameras):
        depths = np.full(size * size, 9.0)
        cos, sin, level, rise = np.cos(heading), np.sin(heading), np.cos(pitch), np.sin(pitch)
        for row in range(len(points)):
            x, y, z = points[row, 0] - cx, points[row, 1] - cy, points[row, 2] - cz
            ahead, pixels[row] = (cos * x + sin * y) * level + z * rise, -1
            if not 0.35 < ahead < 4.2:
                continue
            u = focal * (sin * x - cos * y) / ahead + size / 2
            v = focal * (z * level - (cos * x + sin * y) * rise) / ahead + size / 2
            if not (0 <= u < size and 0 <= v < size):
                continue
            if normals[row, 0] * x + normals[row, 1] * y + normals[row, 2] * z <= 0:
                pixels[row], ranges[row] = int(v) * size + int(u), ahead
            reach = 0.55 * SPACING * focal / ahead
            for j in range(max(0, int(v - reach)), min(size, int(v + reach) + 1)):
                for i in range(max(0, int(u - reach)), min(size, int(u + reach) + 1)):
                    depths[j * size + i] = min(depths[j * size + i], ahead)
        for row in range(len(points)):
            if pixels[row] >= 0 and ranges[row] < depths[pixels[row]] + 0.04 + 0.025 * ranges[row]:
                seen[row] = number
    return seen


def _cameras(room: Room, noise: np.random.Generator) -> np.ndarray:
    """[C, 5] where someone who walks among the furniture holds the camera. Some scan only a part of the room."""
    places = noise.uniform(-0.5, 0.5, (300, 2)) * (np.array(room.sides) - 0.6)
    blocked = np.zeros(len(places))
    for thing in room.things:
        if thing.kind.label not in ("floor", "ceiling") and thing.center[2] + thing.size[2] / 2 > 0.6:
            blocked += (np.abs(places - thing.center[:2]) < np.array(thing.extent[:2]) / 2 + 0.1).all(axis=1)
    count = int(noise.uniform(0.7, 1.8) * (22 + np.prod(room.sides)))
    places = places[np.argsort(blocked > 0, kind="stable")[:count]]
    headings = noise.uniform(-1, 1, count) * noise.choice((np.pi, np.pi, np.pi, 1.7)) + noise.uniform(0, 7)
    pitches = noise.normal(noise.uniform(-0.65, -0.25), 0.25, count)
    return np.column_stack([places, noise.uniform(1.15, 1.75, count), headings, pitches])


def scan_room(room: Room, seed: int, clean: bool | None = None) -> LabelledScan:
    """The cloud of a room, such as an `Interior`.

    A `clean` one is whole, exact and coloured, as if sampled from a model. By default that is left to chance, and some
    are thinned or have no colour.
    """
    noise, varied = np.random.default_rng(seed), clean is None
    plain = varied and noise.random() < 0.04
    clean = plain or noise.random() < 0.05 if clean is None else clean
    samples = [_sample(thing, seed, plain, noise) for thing in room.things]
    for cutter in room.things:
        for number, thing in enumerate(room.things):
            if thing.kind.label in OPENINGS.get(cutter.kind.label, ()):
                reach = np.array(cutter.size)[[1, 0, 2]] / 2 + (0.06 * (thing.kind.label == "wall"), 0, 0) - 0.01
                inside = np.abs(turn(samples[number][:, :3] - cutter.center, -cutter.facing)) < reach
                samples[number] = samples[number][~inside.all(axis=1)]
    instances, values = np.repeat(np.arange(len(samples)), list(map(len, samples))), np.concatenate(samples)
    points, normals, colors = (np.ascontiguousarray(each) for each in np.split(values, 3, axis=1))

    if not clean:
        cameras = _cameras(room, noise)
        seen = _seen(points, normals, cameras)
        # Dark and shiny surfaces return no depth.
        lost = _waves(points, 0.4, noise, 1)[:, 0] > 1.3 + colors.mean(axis=1) / 60
        kept = (seen >= 0) & ~lost
        points, normals, colors, instances = points[kept], normals[kept], colors[kept], instances[kept]
        distances, nearest = KDTree(points, balanced_tree=False).query(points, 7)
        points = points + noise.uniform(0.3, 1) * (points[nearest].mean(axis=1) - points)
        points += normals * noise.uniform(0, 0.01) + noise.normal(0, noise.uniform(0.001, 0.004), points.shape)
        # Tracking drifts, which bends and tilts the room; and some parts come out much rougher than others.
        points += _waves(points, 3.5, noise) * noise.exponential(0.015)
        points[:, 2] += points[:, :2] @ noise.normal(0, noise.choice((0.004, 0.004, 0.02)), 2)
        rough = noise.exponential(0.0035) * np.exp(0.7 * _waves(points, 1.0, noise, 1))
        points += (_waves(points, 0.12, noise) + _waves(points, 0.3, noise)) * rough.clip(max=0.025)
        light = (
            _waves(points, 1.5, noise, 1) * noise.uniform(0.05, 0.35)
            + normals @ noise.normal((0, 0, 0.12), 0.08)[:, None]
        )
        light += _waves(points, 0.2, noise, 1) * noise.uniform(0.01, 0.12) + _waves(
            points, 0.6, noise, 1
        ) * noise.uniform(0, 0.15)
        light += noise.normal(0, noise.uniform(0, 0.1), (len(cameras), 1))[seen[kept]]  # the exposure changes
        # What few cameras see lies in shadow.
        light -= (
            noise.uniform(0, 0.5)
            * (_seen(points, normals, np.add(cameras[::3], (0, 0, 0.7, 0, -0.2))) < 0)[:, None]
            * 0.6
        )
        stains = np.tanh(3 * _waves(points, noise.uniform(0.1, 0.5), noise, 1)) * (_waves(points, 1.2, noise, 1) > 0.5)
        light += stains * noise.exponential(0.15)
        warmth = noise.uniform(-0.03, 0.18) + _waves(points, 1.5, noise, 1) * noise.uniform(0.01, 0.06)
        colors = colors * np.exp(light + warmth * (1, 0, -1.4)) * noise.uniform(0.6, 1.15)
        # The colour camera is never quite in step with the depth, so colours bleed across edges.
        drift = np.einsum("pkd,pd->pk", points[nearest] - points[:, None], _waves(points, 1.0, noise))
        colors = colors[nearest[np.arange(len(points)), drift.argmax(axis=1)]] if noise.random() < 0.6 else colors
        colors = colors[nearest[:, : noise.integers(2, 8)]].mean(axis=1) + noise.normal(0, 2, colors.shape)
        # Fusion drops what is thin and on its own.
        kept = distances[:, -1] < 2.6 * SPACING
        points, colors, instances = points[kept], colors[kept], instances[kept]
    kept = noise.random(len(points)) < noise.choice((1, 1, 1, 0.7, 0.5, 0.3) if varied else (1,)) * (
        0.4 if plain else 1
    )
    painted = noise.random() > 0.1 * varied
    labels = [thing.kind.label for thing in room.things]
    return LabelledScan(points[kept], colors[kept].clip(0, 255) if painted else None, instances[kept], labels)
