"""Seeded rooms, furnished from the catalogue and then roughened as a scan would leave them."""

import math
from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np

from ...scenes.boxes import aligned_size
from ...scenes.catalog import Kind, catalog, lineage, normalize
from ...scenes.colors import COLORS, PALETTES
from ...scenes.scene import Scene, SceneObject

# By the catalogue's room letters: how often such a room comes, and the range of its sides in metres.
ROOM_TYPES = {
    "b": (4, 3.0, 5.5),
    "l": (3, 3.5, 7.0),
    "k": (2, 2.8, 5.5),
    "t": (2, 1.8, 4.0),
    "o": (4, 3.0, 7.5),
    "c": (2, 4.5, 9.0),
    "u": (1, 2.5, 5.5),
    "h": (1, 3.5, 9.0),
}
# The share of the height at which things rest, where that is not the top.
SURFACES = {"couch": 0.52, "chair": 0.52, "bed": 0.72}
QUARTER = math.pi / 2


@dataclass
class Thing:
    kind: Kind
    center: tuple[float, float, float]
    size: tuple[float, ...]  # width, depth, height
    facing: float
    color: str

    def __post_init__(self) -> None:
        cos, sin = abs(math.cos(self.facing)), abs(math.sin(self.facing))
        width, depth, height = self.size
        self.extent = (depth * cos + width * sin, depth * sin + width * cos, height)

    def beside(self, ahead: float, aside: float, z: float) -> tuple[float, float, float]:
        cos, sin = math.cos(self.facing), math.sin(self.facing)
        return self.center[0] + ahead * cos - aside * sin, self.center[1] + ahead * sin + aside * cos, z

    def hits(self, other: "Thing") -> bool:
        return all(
            abs(self.center[axis] - other.center[axis]) < 0.43 * (self.extent[axis] + other.extent[axis])
            for axis in range(3)
        )


@cache
def _stock(room_type: str) -> tuple[list[Kind], list[float]]:
    kinds = [kind for kind in catalog().values() if kind.rooms]
    return kinds, [14 if room_type.upper() in kind.rooms else 1 if room_type in kind.rooms else 0.05 for kind in kinds]


class Room:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.type = rng.choices(list(ROOM_TYPES), [weight for weight, _, _ in ROOM_TYPES.values()])[0]
        self.sides = [rng.uniform(*ROOM_TYPES[self.type][1:]) for _ in range(2)]
        self.height = rng.uniform(2.3, 3.0)
        self.things: list[Thing] = []

    def furnish(self) -> None:
        rng = self.rng
        kinds = list(dict.fromkeys(rng.choices(*_stock(self.type), k=rng.randint(8, 30))))
        for kind in kinds[:]:
            if kind.parent in catalog() and rng.random() < 0.12:
                kinds.append(catalog()[kind.parent])
        # Hosts come before what they carry.
        kinds.sort(key=lambda kind: (kind.places[0] not in ("wall", "free"), -math.prod(kind.size)))
        for kind in dict.fromkeys(kinds):
            count = rng.randint(1, kind.most) if rng.random() < 0.75 else rng.randint(1, 2)
            size = color = place = last = None
            for _ in range(count):
                if size is None or rng.random() < 0.45:
                    scale = rng.lognormvariate(0, 0.13)
                    size = tuple(side * scale * rng.lognormvariate(0, 0.1) for side in kind.size)
                if color is None or rng.random() < 0.4:
                    color = rng.choice(PALETTES[kind.palette])
                if place is None or rng.random() < 0.3:
                    place, last = rng.choice((kind.places[0], *kind.places)), None
                last = self.add(kind, size, color, place, last) or self.add(kind, size, color, kind.places[-1], None)

    def add(self, kind: Kind, size: tuple[float, ...], color: str, place: str, last: Thing | None) -> Thing | None:
        how, _, where = place.partition(" ")
        wanted = {normalize(name) for name in where.split(",")}
        hosts = [thing for thing in self.things if wanted & lineage(normalize(thing.kind.label))]
        for attempt in range(8):
            host = None
            if how in ("wall", "free", "hung", "ceiling"):
                if last and attempt < 3 and self.rng.random() < 0.55:
                    step = (last.size[0] + size[0]) / 2 + self.rng.expovariate(4)
                    z = last.center[2] + (size[2] - last.size[2]) / 2
                    center, facing = last.beside(0, self.rng.choice((-step, step)), z), last.facing
                else:
                    center, facing = self._in_room(how, where, size)
            elif hosts:
                host = self.rng.choice(hosts[:2] if self.rng.random() < 0.5 else hosts)
                center, facing = self._by_host(how, host, size)
            else:
                return None
            thing = Thing(kind, center, size, facing, color)
            within = all(abs(center[axis]) + thing.extent[axis] / 2 < self.sides[axis] / 2 + 0.15 for axis in (0, 1))
            if within and not any(other is not host and thing.hits(other) for other in self.things):
                self.things.append(thing)
                return thing
        return None

    def _in_room(self, how: str, height: str, size: tuple[float, ...]) -> tuple[tuple[float, float, float], float]:
        rng = self.rng
        quarter = rng.randrange(4)
        if how in ("free", "ceiling"):
            x, y = (rng.uniform(-0.33, 0.33) * side for side in self.sides)
            z = size[2] / 2 if how == "free" else self.height - size[2] / 2
            return (x, y, z), quarter * QUARTER + (rng.gauss(0, 0.4) if rng.random() < 0.2 else 0)
        room = max(self.sides[1 - quarter % 2] - size[0], 0) / 2
        along = rng.choice((-room, room)) if rng.random() < 0.2 else rng.uniform(-room, room)
        back = (self.sides[quarter % 2] - size[1]) / 2 - (rng.expovariate(20) if how == "wall" else 0)
        back = -back if quarter < 2 else back
        z = size[2] / 2 if how == "wall" else max(size[2] / 2, rng.gauss(float(height), 0.17))
        return ((along, back, z) if quarter % 2 else (back, along, z)), quarter * QUARTER

    def _by_host(self, how: str, host: Thing, size: tuple[float, ...]) -> tuple[tuple[float, float, float], float]:
        rng = self.rng
        width, depth, height = host.size
        bottom, standing = host.center[2] - height / 2, size[2] / 2
        aside = rng.uniform(-0.5, 0.5) * max(width - size[0], 0.05)
        ahead = rng.uniform(-0.5, 0.5) * max(depth - size[1], 0.05)
        backed = (size[1] - depth) / 2
        if how == "on":
            kinds = lineage(normalize(host.kind.label))
            surface = next((share for name, share in SURFACES.items() if name in kinds), 1.0)
            ahead = -abs(ahead) if surface < 1 else ahead
            return host.beside(ahead, aside, bottom + surface * height + standing), host.facing
        if how == "in":
            z = rng.uniform(0.2, 0.85) * height if height > 1.1 else height - standing + 0.03
            return host.beside(ahead, aside, bottom + max(z, standing)), host.facing
        if how == "under":
            return host.beside(backed if bottom > 0.5 else ahead, aside, standing), host.facing
        if how == "above":
            return host.beside(backed, aside, bottom + height + rng.uniform(0.1, 0.7) + standing), host.facing
        if how == "beside":
            aside = rng.choice((-1, 1)) * ((width + size[0]) / 2 + rng.expovariate(8))
            return host.beside(backed + rng.expovariate(8), aside, standing), host.facing
        if how == "front":
            return host.beside((depth + size[1]) / 2 + rng.uniform(0.05, 0.6), aside, standing), host.facing
        side = 0 if host.kind.label == "desk" else rng.choice((0, 0, 2, 2, 1, 3))
        out = ((depth, width)[side % 2] + size[1]) / 2 + rng.uniform(-0.3, 0.25)
        ahead, aside = ((out, aside), (ahead, out), (-out, aside), (ahead, -out))[side]
        return host.beside(ahead, aside, standing), host.facing + (side + 2) * QUARTER + rng.gauss(0, 0.3)

    def enclose(self) -> None:
        """Add the structure, of which a scan often misses a part."""
        rng, kinds = self.rng, catalog()
        paint = rng.choice(PALETTES["white"])
        for quarter in range(4):
            if rng.random() < 0.85:
                length, height = self.sides[1 - quarter % 2], self.height * rng.uniform(0.7, 1)
                back = (self.sides[quarter % 2] / 2 + 0.04) * (-1 if quarter < 2 else 1)
                center = (0.0, back, height / 2) if quarter % 2 else (back, 0.0, height / 2)
                size = (length, rng.uniform(0.05, 0.25), height)
                self.things.append(Thing(kinds["wall"], center, size, quarter * QUARTER, paint))
        for label, z, chance in (("floor", 0.0, 0.9), ("ceiling", self.height, 0.2)):
            if rng.random() < chance or not self.things:
                size = (self.sides[1], self.sides[0], rng.uniform(0.02, 0.25))
                self.things.append(Thing(kinds[label], (0, 0, z), size, 0, rng.choice(PALETTES[kinds[label].palette])))


def generate_room(rng: Random, scene_id: str = "room") -> tuple[Scene, list[str]]:
    """A room, and the name of each object's true colour."""
    room = Room(rng)
    room.furnish()
    room.enclose()
    rng.shuffle(room.things)

    noise = np.random.default_rng(rng.getrandbits(32))
    exposure, warmth = rng.uniform(0.62, 1.0), rng.uniform(0, 0.12)
    turned_boxes, known_fronts = rng.random() < 0.15, rng.choice((0, 0.3, 0.5, 1))
    names = {
        label: rng.choice(catalog()[normalize(label)].synonyms or (label,)) if rng.random() < 0.1 else label
        for label in dict.fromkeys(thing.kind.label for thing in room.things)
    }
    objects = []
    for number, thing in enumerate(room.things):
        structure = thing.kind.places == ("structure",)
        size = np.array([thing.size[1], thing.size[0], thing.size[2]])
        size = size if turned_boxes else aligned_size(size, thing.facing)
        center = thing.center + noise.normal(0, 0.02, 3)
        if not structure:
            size = size * noise.lognormal(0, 0.06, 3) + noise.uniform(0, 0.04, 3)
            if rng.random() < 0.15:  # the scanner saw only a part of it
                axis, lost = rng.randrange(3), rng.uniform(0.1, 0.45)
                center[axis] += size[axis] * lost / 2 * (1 if axis == 2 else rng.choice((-1, 1)))
                size[axis] *= 1 - lost
        color = np.array(COLORS[thing.color], dtype=float)
        color += (color.mean() - color) * rng.uniform(0, 0.55)
        color += (118 - color) * rng.uniform(0, 0.3)
        color = color * exposure * rng.uniform(0.85, 1.15) * (1 + warmth, 1, 1 - 1.4 * warmth) + noise.normal(0, 3, 3)
        has_front = not structure and min(thing.size) > 0.2 and rng.random() < known_fronts
        objects.append(
            SceneObject(
                id=number,
                label=names[thing.kind.label],
                center=center.round(3).tolist(),
                size=size.round(3).tolist(),
                color=color.clip(0, 255).round().tolist(),
                yaw=round(thing.facing, 3) if turned_boxes else None,
                facing=round(thing.facing, 3) if has_front else None,
            )
        )
    return Scene(scene_id, objects), [thing.color for thing in room.things]
