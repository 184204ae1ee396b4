"""The shapes of things, as rounded blocks in random styles.

A thing's own frame has x along its width and y from its back to its front, both from -0.5 to 0.5, and z from 0 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from ...scenes.catalog import catalog, normalize

Span = tuple[float, float]
FULL, TALL = (-0.5, 0.5), (0.0, 1.0)
MAIN, TRIM, DARK, WHITE, ANY = range(5)
SOFT, ROUND, BALL = (0.06, 0.06, 0.06), (9.0, 9.0, 0.01), (9.0, 9.0, 9.0)


@dataclass(frozen=True)
class Block:
    """`spans` are in the thing's own frame, and `radii` round its edges, in metres.

    Its top is moved forwards by `lean` and is `taper` times as wide as its bottom. `folds` and `lumps` are metres.
    """

    spans: tuple[Span, Span, Span]
    material: int = MAIN
    radii: tuple[float, float, float] = (0.008, 0.008, 0.008)
    lean: float = 0.0
    taper: float = 1.0
    hollow: bool = False
    folds: float = 0.0
    lumps: float = 0.0
    patterned: bool = False


@dataclass
class Shape:
    """Builds one thing of `size` (width, depth, height) in metres."""

    label: str
    size: tuple[float, ...]
    rng: Random
    blocks: list[Block] = field(default_factory=list)

    def put(self, x: Span = FULL, y: Span = FULL, z: Span = TALL, material: int = MAIN, **style: object) -> None:
        self.blocks.append(Block((x, y, z), material, **style))  # type: ignore[arg-type]

    def share(self, metres: float) -> tuple[float, ...]:
        """A length as a share of the width, of the depth and of the height."""
        return tuple(min(0.45, metres / side) for side in self.size)

    def maybe(self, chance: float) -> bool:
        return self.rng.random() < chance

    def between(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def sides(self, width: float, *others: object, **style: object) -> None:
        """The same block at the left and at the right."""
        for x in ((-0.5, width - 0.5), (0.5 - width, 0.5)):
            self.put(x, *others, **style)  # type: ignore[arg-type]

    def legs(self, top: float, material: int = TRIM, inset: float = 0.0) -> None:
        x, y, _ = self.share(self.between(0.025, 0.07))
        for left in (inset - 0.5, 0.5 - x - inset):
            for back in (inset - 0.5, 0.5 - y - inset):
                self.put((left, left + x), (back, back + y), (0, top), material)

    def pedestal(self, top: float, material: int = TRIM, reach: float = 0.45) -> None:
        x, y, z = self.share(self.between(0.03, 0.05))
        self.put((-x, x), (-y, y), (0, top), material)
        self.put((-reach, reach), (-y, y), (0, 1.6 * z), material)
        self.put((-x, x), (-reach, reach), (0, 1.6 * z), material)

    def frame(self, metres: float, material: int = TRIM, sill: bool = True) -> None:
        x, _, z = self.share(metres)
        self.sides(x, FULL, TALL, material)
        for span in ((1 - z, 1), (0, z))[: 1 + sill]:
            self.put(FULL, FULL, span, material)

    def chair(self) -> None:
        padded = self.label in ("armchair", "recliner") or self.maybe(0.1)
        if padded and self.maybe(0.75):
            return self.couch()
        rolling = self.label in ("office chair", "wheelchair") or self.maybe(0.25)
        seat, (x, y, z) = min(0.7, self.between(0.43, 0.52) / self.size[2]), self.share(self.between(0.035, 0.08))
        arms, lean = self.maybe(0.7 if rolling else 0.3), self.between(0.05, 0.2)
        span, corner = (-0.42, 0.42) if arms else FULL, self.between(0.02, 0.15)
        self.put(span, (lean - 0.5, 0.5), (seat - z, seat), radii=(corner, corner, 0.03))
        start, back = seat + (1 - seat) * self.rng.choice((0, 0, 0.25, 0.45)), (lean - 0.5, lean - 0.5 + y)
        self.put(span, back, (start, 1), self.rng.choice((MAIN, MAIN, TRIM)), radii=(corner, 0.03, corner), lean=-lean)
        if rolling:
            self.pedestal(seat - z, DARK)
            self.put((-x, x), back, (seat - z, start + z), DARK)
        else:
            self.legs(seat - z, inset=0.03)
            if self.maybe(0.2):  # runners, or rungs
                level = self.rng.choice((0, 0.2))
                self.sides(0.08, FULL, (level, level + 0.035), TRIM)
            self.sides(0.07, back, (seat, start + z), TRIM)
        if arms:
            rest = seat + (1 - seat) * 0.45
            self.sides(0.1, (-0.3, 0.35), (rest - 0.04, rest), TRIM)
            self.sides(0.07, (0.2, 0.3), (seat - z, rest), TRIM)

    def couch(self) -> None:
        (x, y, _), seat, foot = self.share(self.between(0.12, 0.27)), self.between(0.46, 0.56), self.between(0, 0.2)
        soft, arms = (self.between(0.03, 0.12),) * 3, self.maybe(0.85)
        front = -0.5 + 0.9 / self.size[1] if self.label == "sectional" else 0.5
        self.legs(foot)
        self.put(FULL, (-0.5, front), (foot, seat - 0.12), radii=SOFT)
        self.put(FULL, (-0.45, y - 0.45), (foot, self.between(0.85, 1)), radii=soft, lean=-0.05)
        count, inner = max(1, round(self.size[0] / self.between(0.65, 1.2))), 0.5 - x * arms
        for number in range(count):
            span = (-inner + 2 * inner * number / count, -inner + 2 * inner * (number + 1) / count)
            self.put(span, (y - 0.5, 0.5 if number == 0 else front), (foot, seat), radii=soft, lumps=0.008)
            self.put(span, (y - 0.45, 1.7 * y - 0.45), (seat, 1), radii=soft, lean=-0.6 * y, lumps=0.012)
        if arms:
            self.sides(x, (-0.5, front), (foot, self.between(0.65, 0.9)), self.rng.choice((0, 0, 0, TRIM)), radii=soft)

    def table(self) -> None:
        x, y, z = self.share(self.between(0.03, 0.06))
        circular = self.label == "round table" or (self.label != "desk" and self.maybe(0.2))
        self.put(z=(1 - z, 1), radii=ROUND if circular else (0.02, 0.02, 0.01))
        if self.label == "desk" and self.maybe(0.12):  # the wing of an L
            wing = self.rng.choice(((-0.5, -0.15), (0.15, 0.5)))
            self.put(wing, (0.5, 1.5), (1 - z, 1))
            self.put(wing, (1.5 - y, 1.5), (0, 1))
        if self.label == "desk" and self.maybe(0.15):  # a hutch
            self.sides(x, (-0.5, -0.1), (1, 1.8))
            self.put(y=(-0.5, -0.1), z=(1.8 - z, 1.8))
            self.put(y=(-0.5, y - 0.5), z=(1, 1.8))
        material, style = self.rng.choice((MAIN, MAIN, TRIM, DARK)), self.rng.random()
        if self.size[2] < 0.65 and self.maybe(0.2):
            self.put((-0.46, 0.46), (-0.46, 0.46), (0, 1 - z), radii=ROUND if circular else (0.01,) * 3)
        elif style < (0.55 if circular else 0.1):
            self.pedestal(1 - z, material, 0.3)
        elif style < (0.6 if self.label == "desk" else 0.2) and not circular:
            self.sides(x, FULL, (0, 1 - z), material)
            self.put(FULL, (-0.5, y - 0.5), (self.between(0, 0.6), 1 - z), material)
            for span in self.rng.sample([(-0.5, -0.2), (0.2, 0.5)], self.rng.choice((0, 1, 1, 2))):
                self.put(span, (-0.5, 0.47), (self.between(0, 0.3), 1 - z), material)
        else:
            self.legs(1 - z, material, 0.17 if circular else self.between(0, 0.08))
            if not circular and self.maybe(0.5):
                self.put((-0.46, 0.46), (-0.46, 0.46), (1 - 3 * z, 1 - z), material)
            if self.size[2] < 0.65 and self.maybe(0.4):
                self.put((-0.45, 0.45), (-0.45, 0.45), (0.25, 0.25 + z))

    def cabinet(self) -> None:
        (x, y, z), foot = self.share(0.02), self.rng.choice((0, 0, 0.08))
        self.put(y=(-0.5, 0.5 - y), z=(foot, 1), radii=(self.between(0.005, 0.03),) * 3)
        if self.maybe(0.3):
            self.put(z=(1 - 2 * z, 1.001), material=TRIM)
        columns = max(1, round(self.size[0] / self.between(0.4, 0.9)))
        rows, material = self.rng.choice((1, 1, 2, 3, 4)), self.rng.choice((MAIN, MAIN, MAIN, MAIN, TRIM))
        for column in range(columns):
            for row in range(rows):
                left, low = column / columns - 0.5, foot + (1 - foot) * row / rows
                right, high = left + 1 / columns, low + (1 - foot) / rows
                self.put((left + x / 2, right - x / 2), (0.5 - y, 0.5), (low + z / 2, high - z / 2), material)
                middle = (left + right) / 2
                self.put((middle - 2 * x, middle + 2 * x), (0.5, 0.5 + y), (high - 5 * z, high - 4 * z), DARK)

    def appliance(self) -> None:
        _, y, z = self.share(0.03)
        panel = self.label in ("stove", "washing machine", "clothes dryer") and self.maybe(0.6)
        top = 0.85 if panel else 1
        self.put(z=(0, top), radii=(0.025,) * 3)
        if panel:
            self.put(y=(-0.5, -0.35), z=(top, 1), material=self.rng.choice((MAIN, DARK)))
        if self.label == "stove":
            self.put((-0.45, 0.45), (-0.35, 0.45), (top, top + z), DARK, patterned=True)
        if self.label in ("copier", "printer", "coffee maker"):
            self.put((-0.4, 0.4), (0.3, 0.51), (0.6, 0.75), DARK)
            self.put((-0.45, 0.3), (-0.4, 0.3), (1, 1 + 2 * z), TRIM, lumps=0.02)
        elif "fridge" in self.label or self.label == "refrigerator":
            self.put((0.3, 0.36), (0.5, 0.5 + y), (0.4, 0.85), TRIM)
            self.put(y=(0.4, 0.505), z=(0.66, 0.67), material=DARK)
        elif self.maybe(0.7):
            radii = (9, 0.01, 9) if "dryer" in self.label or "washing" in self.label else (0.01,) * 3
            self.put((-0.36, 0.33), (0.45, 0.51), (0.25, 0.7), DARK, radii=radii)

    def shelf(self) -> None:
        (x, y, z), count = self.share(0.03), max(1, round(self.size[2] / self.between(0.28, 0.45)))
        if self.maybe(0.75):
            self.sides(x)
            self.put(y=(-0.5, y - 0.5))
        else:
            self.legs(1, MAIN)
        full = self.between(0.5 if "book" in self.label else 0.1, 1)
        for level in range(count + 1):
            low, left = level / count * (1 - z), x - 0.5
            self.put(z=(low, low + z))
            while level < count and (right := left + self.between(0.08, 0.35) / self.size[0]) < 0.5:
                if self.maybe(full):
                    height = (low + z, low + self.between(0.4, 0.9) / count)
                    self.put((left, right), (-0.4, self.between(0.1, 0.48)), height, ANY, patterned=True)
                left = right

    def bed(self) -> None:
        top, y = (0.3 if self.label == "bunk bed" else self.between(0.6, 0.76)), self.share(0.06)[1]
        self.legs(0.3)
        self.put(z=(self.between(0, 0.5 * top), 0.6 * top), material=self.rng.choice((MAIN, TRIM)))
        self.put(z=(0.45 * top, top), radii=(0.1,) * 3, material=self.rng.choice((MAIN, WHITE)), lumps=0.012)
        cover = (self.between(-0.45, 0), self.between(0.3, 0.51))
        lumps = self.rng.choice((0.01, 0.02, 0.05))
        self.put((-0.51, 0.51), cover, (0.4 * top, top + 0.04), radii=SOFT, lumps=lumps, patterned=self.maybe(0.4))
        if self.maybe(0.7):
            self.put(y=(-0.5, y - 0.5), z=(0, self.between(1, 1.4)), material=TRIM)
        if self.maybe(0.25):
            self.put(y=(0.5 - y, 0.52), z=(0, self.between(0.7, 1)), material=TRIM)
        if self.label == "bunk bed":
            self.legs(1)
            self.put(z=(0.75, 0.9), radii=SOFT, lumps=0.02)

    def stool(self) -> None:
        z = self.share(self.between(0.04, 0.12))[2]
        self.put(z=(1 - z, 1), radii=ROUND if self.size[0] < 0.6 and self.maybe(0.6) else (0.03,) * 3)
        self.legs(1 - z, inset=0.08)

    def toilet(self) -> None:
        self.put((-0.3, 0.3), (-0.4, 0.3), (0, 0.35), radii=ROUND)
        self.put((-0.45, 0.45), (-0.25, 0.5), (0.28, 0.56), radii=(9, 0.25, 0.05), hollow=self.maybe(0.5))
        if self.maybe(0.8):
            self.put(y=(-0.5, -0.2), z=(0.48, 1), radii=(0.04,) * 3)
        else:
            self.put((-0.08, 0.08), (-0.5, -0.25), (0.4, 0.9), TRIM)

    def basin(self) -> None:
        x, y, _ = self.share(self.between(0.04, 0.09))
        self.put((x - 0.5, 0.5 - x), (y - 0.5, 0.5 - y), (0.1, 1), radii=(0.2, 0.2, 0.12), hollow=True)
        self.sides(1.5 * x, FULL, (0.9, 1))
        self.put(y=(-0.5, 2 * y - 0.5), z=(0.9, 1))
        self.put(y=(0.5 - 1.5 * y, 0.5), z=(0 if self.label == "bathtub" else 0.7, 1))
        if self.label == "sink":
            self.put((-0.04, 0.04), (-0.5, -0.2), (1, 1.5), TRIM)

    def bin(self) -> None:
        radii = ROUND if self.maybe(0.4) else (0.05, 0.05, 0.01)
        taper, lid = self.between(0.98, 1.3), self.maybe(0.3)
        span = (-0.5 / taper, 0.5 / taper)
        self.put(span, span, radii=radii, taper=taper, hollow=not lid)
        if self.maybe(0.5):
            self.put(z=(0.85, 1.01), material=self.rng.choice((DARK, WHITE)), radii=radii, hollow=not lid, lumps=0.008)
        self.put(span, span, (0, self.between(0.05, 0.8)), ANY, radii=radii, lumps=0.02)

    def screen(self) -> None:
        y, foot = self.share(0.025)[1], 0.0 if self.label == "tv" and self.maybe(0.5) else self.between(0.1, 0.28)
        self.put(y=(-y, y), z=(foot, 1))
        self.put((-0.46, 0.46), (0, 1.2 * y), (foot + 0.05, 0.95), DARK)
        if foot:
            self.put((-0.07, 0.07), (-3 * y, -y), (0, 0.6))
            self.put((-0.22, 0.22), FULL, (0, 0.04))

    def laptop(self) -> None:
        self.put(z=(0, 0.1))
        self.put(y=(-0.35, -0.28), material=DARK, lean=-0.15)

    def lamp(self) -> None:
        start = 1 - self.share(self.between(0.18, 0.3))[2]
        self.put(z=(start, 1), material=self.rng.choice((WHITE, MAIN)), radii=ROUND, taper=self.between(0.5, 1))
        waist = self.between(0.05, 0.22)
        self.put((-waist, waist), (-waist, waist), (0, start), TRIM, radii=ROUND)
        self.put((-0.3, 0.3), (-0.3, 0.3), (0, 0.04), TRIM, radii=ROUND)

    def plant(self) -> None:
        self.put((-0.22, 0.22), (-0.22, 0.22), (0, 0.35), ANY, radii=ROUND, taper=1.3)
        for _ in range(self.rng.randint(5, 22)):
            x, y, z = self.between(-0.5, 0.2), self.between(-0.5, 0.2), self.between(0.3, 0.8)
            self.put(
                (x, x + 0.3), (y, y + 0.3), (z, z + 0.2), radii=BALL, lumps=self.between(0.01, 0.06), patterned=True
            )

    def door(self) -> None:
        x, y, z = self.share(0.04)
        if self.label != "doorway":
            front = self.between(y - 0.5, 0.4)
            self.put(y=(front - y, front))
            self.put((0.3, 0.42), (front, front + 1.5 * y), (0.47, 0.47 + 1.5 * z), TRIM)
            if self.maybe(0.25):
                self.put((-0.25, self.between(-0.1, 0.25)), (front - y, front + 0.02), (0.55, 0.85), ANY)
        if self.label == "doorway" or self.maybe(0.75):
            self.frame(self.between(0.04, 0.1), self.rng.choice((MAIN, TRIM, WHITE)), sill=False)
        if self.label == "closet door":
            self.put((-x / 4, x / 4), (0.3, 0.45), material=DARK)

    def window(self) -> None:
        x, y, z = self.share(0.03)
        self.frame(self.between(0.02, 0.1), self.rng.choice((MAIN, WHITE)))
        if self.maybe(0.35):
            self.put(y=(-0.5, self.between(0.6, 1.1)), z=(-z, z))
        for place in ((), (0.0,), (-0.17, 0.17))[self.rng.randrange(3)]:
            self.put((place - x, place + x), (-0.5, -0.1))
        if self.maybe(0.5):
            self.put(y=(-0.5, -0.1), z=(0.5 - z, 0.5 + z))
        if self.maybe(0.6):  # glass mostly leaves a hole, or a rough sheet
            material = self.rng.choice((DARK, WHITE, ANY))
            self.put(y=(-0.5, y - 0.5), material=material, lumps=self.between(0, 0.03), patterned=True)
        if self.maybe(0.4):
            self.put(y=(0, y), z=(self.between(0, 0.7), 1), material=WHITE, lumps=0.006)

    def curtain(self) -> None:
        y = self.share(0.008)[1]
        self.put(y=(-y, y), folds=self.size[1] * self.between(0.1, 0.45), lumps=0.015, patterned=self.maybe(0.3))

    def picture(self) -> None:
        plain = self.label in ("whiteboard", "blackboard", "projector screen", "board", "blinds")
        self.put(
            y=(-0.5, 0.3), material=MAIN if plain else ANY, patterned=not plain, lumps=0.02 * ("mirr" in self.label)
        )
        if self.maybe(0.65):
            self.frame(self.between(0.02, 0.06))

    def radiator(self) -> None:
        self.put(z=(self.between(0, 0.2), 1), radii=(0.03,) * 3, folds=self.between(0, 0.012))

    def soft(self) -> None:
        lean = -self.between(0, 0.5) if self.label in ("pillow", "cushion") else self.between(-0.15, 0.15)
        radii, lumps = (self.between(0.08, 0.2),) * 3, self.between(0.008, 0.035)
        self.put(radii=radii, lumps=lumps, lean=lean, patterned=self.maybe(0.3))
        if self.label == "backpack":
            self.put((-0.35, 0.35), (0.2, 0.65), (0.05, 0.6), self.rng.choice((MAIN, TRIM)), radii=SOFT, lumps=lumps)

    def counter(self) -> None:
        """Mostly a slab alone, since what stands under it has a name of its own."""
        _, y, z = self.share(0.04)
        self.put(z=(1 - 2 * z, 1) if self.size[2] > 0.3 and self.maybe(0.5) else TALL, patterned=self.maybe(0.3))
        if self.maybe(0.5):  # an upstand at the wall
            self.put(y=(-0.5, y - 0.5), z=(1, 1 + self.between(0.04, 0.12) / self.size[2]))

    def cylinder(self) -> None:
        self.put(radii=ROUND, taper=self.between(0.6, 1.2), patterned=self.maybe(0.4))

    def block(self) -> None:
        radii = SOFT if self.label in ("ottoman", "suitcase", "mattress") else (self.between(0.005, 0.03),) * 3
        hollow = "box" in self.label and self.maybe(0.2)
        self.put(radii=radii, patterned=self.maybe(0.3), hollow=hollow)

    def anything(self) -> None:
        """A few blocks that hang together, for the kinds with no shape of their own."""
        if self.maybe(0.4):
            return self.block()
        for _ in range(self.rng.randint(2, 5)):
            x, y = ((-self.between(0.05, 0.5), self.between(0.05, 0.5)) for _ in range(2))
            z = (0 if not self.blocks else self.between(0, 0.5), self.between(0.55, 1))
            self.put(x, y, z, self.rng.choice((MAIN, MAIN, TRIM)), radii=self.rng.choice((SOFT, ROUND, BALL)))


# A kind that is not listed has the shape of the kind that it is a kind of.
_KINDS: dict[Callable[[Shape], None], str] = {
    Shape.chair: "chair, seat, wheelchair",
    Shape.couch: "couch",
    Shape.table: "table, stand, ironing board, keyboard piano",
    Shape.cabinet: "cabinet, nightstand, tv stand, closet, kitchen island, piano, fireplace, chest",
    Shape.appliance: "appliance, machine",
    Shape.shelf: "shelf, rack, cart, display case, ladder",
    Shape.bed: "bed",
    Shape.stool: "stool, bench",
    Shape.toilet: "toilet",
    Shape.basin: "sink, bathtub, bidet, urinal, water fountain",
    Shape.bin: "trash can, recycling bin, basket, bucket, storage bin, crate, pot, bowl, dish rack",
    Shape.screen: "monitor, tv",
    Shape.laptop: "laptop",
    Shape.lamp: "lamp, fan, coat rack",
    Shape.plant: "plant",
    Shape.door: "door, doorway, elevator",
    Shape.window: "window",
    Shape.curtain: "curtain, towel",
    Shape.picture: "picture, board, mirror, sign, calendar, tapestry, banner, projector screen, blinds",
    Shape.radiator: "radiator",
    Shape.counter: "counter",
    Shape.soft: "pillow, blanket, clothes, bag, shoes, bean bag, stuffed animal, hat, ball, animal",
    Shape.cylinder: "bottle, cup, can, jar, vase, candle, paper towel roll, toilet paper, fire extinguisher, barrel,"
    " water heater, pipe, kettle",
    Shape.block: "box, book, paper, ottoman, case, rug, keyboard, computer tower, dispenser, mattress, column,"
    " partition, windowsill, range hood, safe, headboard, wall, floor, ceiling, bathroom stall, shower, towel rack",
}
_BUILDERS = {normalize(label): build for build, labels in _KINDS.items() for label in labels.split(", ")}


def blocks_of(label: str, size: tuple[float, ...], rng: Random) -> list[Block]:
    """A thing of the catalogue's kind `label`, in a style that `rng` draws."""
    name, shape = normalize(label), Shape(label, size, rng)
    while name not in _BUILDERS and name in catalog():
        name = catalog()[name].parent
    _BUILDERS.get(name, Shape.anything)(shape)
    return shape.blocks
