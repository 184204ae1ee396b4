"""Rooms as crowded as lived-in ones, where things touch: chairs at tables, fitted kitchens, desks with clutter."""

import math
from random import Random

from ...scenes.catalog import catalog, lineage, normalize
from .rooms import PALETTES, QUARTER, Room, Thing

# By the catalogue's room letters: what such a room mostly starts with.
STAPLES = {
    "b": "bed, bed, nightstand, desk, dresser, wardrobe, shelf, cabinet, curtain, mini fridge, backpack, chair, lamp",
    "l": "couch, couch, armchair, coffee table, table, end table, tv stand, tv, bookshelf, cabinet, ottoman, curtain",
    "k": "refrigerator, table, cabinet, trash can, recycling bin, stool",
    "t": "toilet, bathroom vanity, sink, bathtub, shower curtain, mirror, towel, towel, trash can, bathroom stall",
    "o": "desk, desk, table, file cabinet, cabinet, bookshelf, shelf, whiteboard, couch, box, radiator, copier",
    "c": "table, table, conference table, round table, whiteboard, blackboard, chair, tv, cabinet, radiator",
    "u": "washing machine, shelf, cabinet, copier, table, box, recycling bin",
    "h": "armchair, armchair, couch, round table, coffee table, end table, table, chair, bookshelf, bench",
}
# And what it often has besides, each with a chance of `EXTRA_CHANCE`.
EXTRAS = {
    "b": "tv, clothes, shoes, laundry basket, suitcase, poster, mirror, box, radiator, blanket, storage bin, towel",
    "l": "plant, floor lamp, lamp, picture, piano, shelf, backpack, rug, blanket, stool, fireplace, box",
    "k": "microwave, coffee maker, paper towel dispenser, plant, water cooler, shelf, towel, range hood, bag",
    "t": "toilet paper, toilet paper dispenser, paper towel dispenser, soap dispenser,"
    " cabinet, shower, bath mat, shelf",
    "o": "computer tower, backpack, printer, plant, poster, jacket, bulletin board, blinds, recycling bin, tv, bag",
    "c": "projector screen, podium, clock, poster, blinds, recycling bin, bulletin board, backpack, box, plant",
    "u": "laundry basket, bulletin board, printer, sink, counter, bucket, storage bin, cart, sign",
    "h": "plant, tv, floor lamp, ottoman, vending machine, column, bulletin board, railing, stool, stairs, sign",
}
EXTRA_CHANCE = 0.3
# The chance of a row of things that stand side by side.
ROWS = {
    "o": {"file cabinet": 0.3, "bookshelf": 0.2, "desk": 0.3, "chair": 0.2, "trash can": 0.2},
    "c": {"table": 0.5, "chair": 0.5, "window": 0.3, "trash can": 0.3, "cabinet": 0.2},
    "h": {"chair": 0.4, "armchair": 0.4, "bookshelf": 0.35, "window": 0.3, "recycling bin": 0.2, "picture": 0.3},
    "u": {"washing machine": 0.4, "clothes dryer": 0.3, "cabinet": 0.3},
    "b": {"picture": 0.3, "closet door": 0.25},
    "l": {"picture": 0.4, "bookshelf": 0.2},
    "t": {"sink": 0.15},
}
CLUTTER = "book, paper, box, bottle, cup, bag, object, object, laptop, telephone, lamp, plant, printer, container"


class Interior(Room):
    """A `Room` with whole walls, and with its furniture in sets."""

    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.paint = rng.choice(PALETTES["white"] * 2 + PALETTES["cloth"][:9])
        for _ in range(rng.choice((0, 0, 1, 1, 2, 3))):  # pillars, alcoves and the notch of an L
            size = (rng.uniform(0.12, 0.3 * min(self.sides)), rng.uniform(0.12, 0.3 * min(self.sides)), self.height)
            self.add(catalog()["wall"], size, self.paint, "wall", None)
        if rng.random() < 0.25:  # a beam, or a ledge along a wall
            size, level = (
                (0.95 * min(self.sides), rng.uniform(0.08, 0.4), rng.uniform(0.1, 0.5)),
                rng.choice((0, 2.3, 2.3)),
            )
            self.add(catalog()["wall"], size, self.paint, f"hung {level}", None)
        if self.type == "k" or rng.random() < 0.08:
            for quarter in rng.sample(range(4), rng.choice((1, 2))):
                self._kitchen(quarter)
        wanted = STAPLES[self.type].split(", ")
        for label in ["door", *wanted[:1], "window", "door", *wanted[1:], "picture", "trash can", "doorway"]:
            if rng.random() < (0.8 if label in ("door", wanted[0]) else 0.5):
                self._several(label)
        for label, chance in ROWS.get(self.type, {}).items():
            if rng.random() < chance:
                self._row(label)
        for host in self.things[:]:
            self._dress(host)
        for label in EXTRAS[self.type].split(", "):
            if rng.random() < EXTRA_CHANCE:
                self._several(label, most=2)
        if rng.random() < 0.6:
            self.furnish()
        self._shell()

    def _size(self, label: str) -> tuple[float, ...]:
        """Widths vary much, and the heights of things that people sit at or walk through hardly."""
        kind, rng = catalog()[normalize(label)], self.rng
        kinds = lineage(normalize(label))
        wide = 0.3 if kinds & {"table", "cabinet", "shelf", "window", "curtain", "picture", "board"} else 0.12
        tall = 0.35 if label in ("cabinet", "shelf", "picture") else 0.06 if kinds & {"table", "door"} else 0.13
        spreads = (wide, 0.16, tall)
        size = [side * rng.lognormvariate(0, spread) for side, spread in zip(kind.size, spreads, strict=True)]
        if label == "door" and rng.random() < 0.12:  # a double one
            size[0] *= 1.85
        if label == "picture" and rng.random() < 0.4:
            size = [side * 0.6 for side in size]
        if kinds & {"picture", "board"}:
            size[1] = rng.uniform(0.01, 0.05)
        if label in ("window", "curtain", "table", "cabinet", "shelf", "whiteboard") and rng.random() < 0.15:
            size[0] *= 1.9
        return min(size[0], max(self.sides) - 0.1), size[1], min(size[2], self.height - 0.05)

    def _several(self, label: str, place: str | None = None, most: int | None = None) -> None:
        kind, rng, last = catalog()[normalize(label)], self.rng, None
        size, color = self._size(label), rng.choice(PALETTES[kind.palette])
        if label in ("door", "window", "radiator", "cabinet") and rng.random() < 0.25:
            color = self.paint
        place = place or rng.choice((kind.places[0], *kind.places))
        for _ in range(rng.randint(1, most or (1 if label == "door" else kind.most))):
            last = self.add(kind, size, color, place, last)
        if last and label == "door" and rng.random() < 0.3:  # it stands open
            swing = rng.uniform(0.6, 1.7)
            last.center = last.beside(size[0] / 2 * math.sin(swing), size[0] / 2 * (1 - math.cos(swing)), size[2] / 2)
            last.facing, last.size = last.facing + swing, (size[0], 0.05, size[2])

    def _row(self, label: str) -> None:
        kind, rng = catalog()[normalize(label)], self.rng
        size, color, gap = self._size(label), rng.choice(PALETTES[kind.palette]), rng.choice((0.01, 0.05, 0.15))
        place = "free" if label in ("table", "chair", "bookshelf") and rng.random() < 0.4 else None
        first = self.add(
            kind,
            size,
            color,
            place or ("hung .8" if label == "sink" else "wall" if "wall" in kind.places else kind.places[0]),
            None,
        )
        for step in rng.sample((1, -1, 2, -2, 3), rng.randint(2, 5)) if first else ():
            assert first is not None
            self._fit(Thing(kind, first.beside(0, step * (size[0] + gap), first.center[2]), size, first.facing, color))

    def _fit(self, thing: Thing, host: Thing | None = None) -> bool:
        """Add `thing` where it lies within the room, and runs into nothing but its `host`."""
        within = all(abs(thing.center[axis]) + thing.extent[axis] / 2 < self.sides[axis] / 2 + 0.03 for axis in (0, 1))
        fits = within and not any(each is not host and thing.hits(each) for each in self.things)
        self.things += [thing] * fits
        return fits

    def _put(self, label: str, center: tuple[float, ...], size: tuple[float, ...], facing: float, color: str) -> Thing:
        x, y, z = center
        self.things.append(Thing(catalog()[normalize(label)], (x, y, z), size, facing, color))
        return self.things[-1]

    def _kitchen(self, quarter: int) -> None:
        """Along one wall: cabinets under a counter, with appliances among them and cabinets above."""
        rng, length = self.rng, self.sides[1 - quarter % 2]
        wall = Thing(catalog()["wall"], (0, 0, 0), (1, 1, 1), quarter * QUARTER, "white")
        back, along, wood = -self.sides[quarter % 2] / 2, rng.uniform(0, 0.7) - length / 2, rng.choice(PALETTES["wood"])
        top, others = rng.choice(PALETTES["plain"]), rng.sample(["stove", "refrigerator", "dishwasher"], 3)
        for label in ("kitchen cabinet", others[0], "kitchen cabinet", others[1])[rng.randrange(2) :]:
            fitted = label == "kitchen cabinet"
            size = (min(rng.uniform(0.5, 2.8), length / 2 - along), 0.58, 0.86) if fitted else self._size(label)
            middle, along = along + size[0] / 2, along + size[0]
            color = wood if fitted else rng.choice(PALETTES["steel"])
            center = wall.beside(back + size[1] / 2, middle, size[2] / 2)
            thing = Thing(catalog()[label], center, size, wall.facing, color)
            if size[0] < 0.3 or not self._fit(thing):
                continue
            if label in ("kitchen cabinet", "dishwasher"):
                counter = thing.beside(0.02, 0, size[2] + 0.025)
                self._put("kitchen counter", counter, (size[0], 0.63, 0.05), wall.facing, top)
                if size[0] > 1 and rng.random() < 0.6:
                    sink = thing.beside(0.02, rng.uniform(-0.5, 0.5) * (size[0] - 0.8), size[2] - 0.04)
                    self._put("sink", sink, (rng.uniform(0.45, 0.8), 0.48, 0.2), wall.facing, "gray")
            if rng.random() < 0.8:
                low = rng.uniform(1.35, 1.5) if fitted else max(1.7, size[2] + 0.05)
                if low < 2:
                    center = wall.beside(back + 0.17, middle, (low + 2.2) / 2)
                    self._put("kitchen cabinet", center, (size[0], 0.34, 2.2 - low), wall.facing, wood)

    def _dress(self, host: Thing) -> None:
        rng, label = self.rng, host.kind.label
        kinds = lineage(normalize(label))
        if "table" in kinds and host.size[2] > 0.65 and rng.random() < 0.85:
            self._seat(host)
        if label == "desk" and rng.random() < 0.7:
            for each in ("monitor", "keyboard"):
                self._several(each, "on desk", 2)
        if kinds & {"bed", "couch"} and rng.random() < 0.7:
            self._several("pillow" if "bed" in kinds else "cushion", f"on {label}", 4)
        if label in ("window", "bathtub") and rng.random() < 0.35:
            width, low = host.size[0] * rng.uniform(0.25, 1.15), rng.choice((0.05, 0.3, 0.8 * (label == "window")))
            center = host.beside(
                host.size[1] / 2 + 0.03, rng.choice((-0.5, 0.5)) * (host.size[0] - width), (2.2 + low) / 2
            )
            drape, color = "curtain" if label == "window" else "shower curtain", rng.choice(PALETTES["cloth"])
            self._put(drape, center, (width, rng.uniform(0.08, 0.25), 2.2 - low), host.facing, color)
        if label == "toilet" and rng.random() < 0.6:
            center = host.beside(
                rng.uniform(-0.25, 0.2), rng.choice((-1, 1)) * rng.uniform(0.35, 0.5), rng.uniform(0.5, 0.8)
            )
            self._fit(Thing(catalog()["toilet paper"], center, self._size("toilet paper"), host.facing, "white"))
        if label in ("stove", "refrigerator") and rng.random() < 0.3:
            self._several(
                "microwave" if label == "stove" else "box", f"{'above' if label == 'stove' else 'on'} {label}", 1
            )
        if label == "bathroom vanity":
            center = host.beside(0, 0, host.size[2] - 0.08)
            self._put("sink", center, (0.6 * host.size[0], 0.85 * host.size[1], 0.2), host.facing, "white")
        if kinds & {"table", "counter", "cabinet"} and rng.random() < 0.6:
            for each in rng.choices(
                CLUTTER.split(", ") + ["microwave"] * 3 * ("counter" in kinds), k=rng.randint(1, 6)
            ):
                self._several(each, f"on {label}", 1)

    def _seat(self, table: Thing) -> None:
        """Chairs of one make, most of them pushed in."""
        rng, (width, depth, _) = self.rng, table.size
        label = rng.choice(
            ("chair", "chair", "office chair", "office chair" if "desk" in table.kind.label else "chair")
        )
        size, color, tidy = self._size(label), rng.choice(PALETTES["cloth"]), rng.uniform(0.03, 0.5)
        for side in (0,) if table.kind.label == "desk" else (0, 2, 1, 3)[: rng.choice((2, 2, 4))]:
            length, reach = (width, depth) if side % 2 == 0 else (depth, width)
            count = 1 if table.kind.label == "desk" else max(1, int(length / (size[0] + rng.uniform(0.03, 0.3))))
            for number in range(count):
                out = reach / 2 + rng.uniform(-0.12, 0.15) + tidy * rng.random()
                along = ((number + 0.5) / count - 0.5) * length + rng.gauss(0, 0.03)
                ahead, aside = ((out, along), (along, out), (-out, along), (along, -out))[side]
                facing = table.facing + (side + 2) * QUARTER + rng.gauss(0, 1.5 * tidy)
                chair = Thing(catalog()[label], table.beside(ahead, aside, size[2] / 2), size, facing, color)
                if rng.random() < 0.9:
                    self._fit(chair, table)

    def _shell(self) -> None:
        rng = self.rng
        for thing in self.things[:]:  # doors and windows are let into the wall
            if thing.kind.label in ("window", "door", "doorway", "closet door") and thing.facing % QUARTER < 1e-6:
                if thing.kind.label == "doorway" or rng.random() < 0.1:  # a glimpse of the next room
                    beyond = rng.uniform(1.0, 2.0)
                    self._put(
                        "floor", thing.beside(-0.3 - beyond / 2, 0, -0.01), (2.5, beyond, 0.02), thing.facing, "gray"
                    )
                    self._put("wall", thing.beside(-0.3 - beyond, 0, 1.2), (2.5, 0.04, 2.4), thing.facing, self.paint)
                thing.center = thing.beside(-thing.size[1] * rng.uniform(0.7, 1), 0, thing.center[2])
        for quarter in range(4):
            back = (self.sides[quarter % 2] / 2 + 0.02) * (-1 if quarter < 2 else 1)
            center = (0.0, back, self.height / 2) if quarter % 2 else (back, 0.0, self.height / 2)
            self._put("wall", center, (self.sides[1 - quarter % 2], 0.04, self.height), quarter * QUARTER, self.paint)
        size = (self.sides[1] + 0.6, self.sides[0] + 0.6, 0.02)
        self._put("floor", (0, 0, -0.01), size, 0, rng.choice(PALETTES["wood"] + PALETTES["cloth"][:6]))
        if rng.random() < 0.3:
            self._put("ceiling", (0, 0, self.height), size, 0, "white")
