"""What a generative model learns besides finding one object: finding none, answering questions, and captioning.

The wording is in `data/questions.txt`. An answer is read off the room by a wide margin, and not from the verifier.
"""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.resources import files
from operator import methodcaller
from random import Random
from typing import Any

import numpy as np

from ...answers import CANNOT_TELL, ID_TOKEN, id_token, in_metres
from ...language.names import ALIKE, catalog_match
from ...language.spans import MarkedSentence, Span
from ...language.tree import Entity, Parse, Relation
from ...language.vocabulary import vocabulary
from ...relations import RELATIONS
from ...scenes import Query, Scene
from ...scenes.boxes import sorted_sides
from ...scenes.canonical import unit
from ...scenes.catalog import catalog, is_known, normalize, plural
from ...scenes.colors import COLORS
from ...scenes.pairs import seen_along
from ...verify.regions import ROOM_NAMES, room_kind
from .augmentation import carelessly
from .descriptions import FALSE, TRUE, Describer
from .samples import furnished, generate
from .wording import choose, join, write

RELATION_WORDS = {
    "on": "(on|on top of)", "under": "(under|beneath|underneath)", "above": "(above|over)",
    "left_of": "(left of|to the left of|on the left of)", "right_of": "(right of|to the right of|on the right of)",
    "proximity": "(next to|beside|near|close to|by)", "front_of": "in front of", "behind": "behind",
}  # fmt: skip
# By the reply that names each: its words, and its direction as right and ahead.
DIRECTIONS = {
    "left": ("((on|to|to|towards) my (left|left|left side|immediate left)|at my (9|nine) o'clock)", (-1, 0)),
    "right": ("((on|to|to|towards) my (right|right|right side|far right)|on my (3|three) o'clock)", (1, 0)),
    "forward": ("((in front of|in front of|directly in front of|ahead of) me|at my 12 o'clock)", (0, 1)),
    "backward": ("((behind|behind|right behind) me|at my back|in my (6|six) o'clock direction)", (0, -1)),
}
# The kinds of question that turn on how things lie to one another or to the speaker, and those that need a speaker.
SPATIAL_KINDS = ("nearer", "farther", "side", "holds", "what", "closest", "way", "toward", "nearer_me")
POSED_KINDS = tuple(
    """way toward count_toward what_toward what_first what_for nearer_me farther_me distance_me visible visible_behind
    reachable clear""".split()
)
# The verifier's kind of each kind of template that has another name.
CHECKED_AS = {"either_place": "nearer", "unknown": "other"}
CHECKED_AS |= dict.fromkeys(("count_related", "count_toward", "count_colored"), "count")
CHECKED_AS |= dict.fromkeys(("exists", "holds", "toward", "colored", "has"), "whether")
CHECKED_AS |= dict.fromkeys(
    "what what_toward what_first what_for what_colored what_kind closest support".split(), "which"
)
OTHER_PLACES = ("garden", "library", "garage", "gym", "park", "shop", "cellar", "street")
CARELESS_SHARE = 0.4
ANSWER_SHARE = 0.75  # of the selector's target, where it is one of two that are offered
QUALIFIED_SHARE = 0.3  # of the names, those with more words that are true of the thing
HELD_OUT = 6  # one template in this many is kept from training
MARGIN = 0.7  # metres


@cache
def templates(held_out: bool) -> dict[str, list[str]]:
    _, *sections = files("quatrope").joinpath("data/questions.txt").read_text("utf-8").split("\n## ")
    kinds = {kind: list(filter(None, lines)) for kind, *lines in map(str.splitlines, sections)}
    return {
        kind: [line for line in lines if (zlib.crc32(line.encode()) % HELD_OUT == 0) == held_out]
        for kind, lines in kinds.items()
    }


@dataclass
class Asked:
    """`slots` fill a template, each with words or with a row. `subjects` and `anchors` are rows."""

    answer: str
    subjects: list[int]
    anchors: list[int] = field(default_factory=list)
    slots: dict[str, int | str] = field(default_factory=dict)


def _yes_or_no(holds: object) -> str:
    return "yes" if holds else "no"


class Asker:
    """Each kind of question has a method, which gives None where its draw has no plain answer."""

    def __init__(self, describer: Describer) -> None:
        self.describer, self.rng, self.room = describer, describer.rng, describer.room
        self.things, labels = np.array(describer.things, int), self.room.labels
        # A name must fit nothing else, as "chair" fits an office chair.
        present = [*self.room.groups]
        plain = {label for label in present if sum(catalog_match(label, other) >= ALIKE for other in present) == 1}
        self.kinds = [row for row in describer.things if labels[row] in plain]
        self.single = [row for row in self.kinds if len(describer.group(row)) == 1]

    def _absent(self) -> str:
        while True:
            label = self.rng.choice(list(catalog().values())).label
            if label != "object" and all(catalog_match(normalize(label), each) < ALIKE for each in self.room.groups):
                return label

    def _group(self) -> list[int]:
        return self.describer.group(self.rng.choice(self.kinds)).tolist()

    def _related(self, rows: list[int]) -> tuple[np.ndarray, dict[str, int | str]] | None:
        """A relation and an anchor of which some of `rows` hold, and how far each does."""
        relation = self.rng.choice(list(RELATION_WORDS))
        table = self.describer.degrees(relation)[rows]
        anchors = [row for row in self.single if table[:, row].max() > TRUE]
        if not anchors:
            return None
        anchor = self.rng.choice(anchors)
        return table[:, anchor], {"REL": RELATION_WORDS[relation], "B": anchor}

    def _seen(self, rows: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Each object's direction [R, 2] from the speaker, as right and ahead, and its gap [R]."""
        assert self.room.viewer_position is not None and self.room.viewer_direction is not None
        offsets = self.room.centers[rows, :2] - self.room.viewer_position
        gaps = np.linalg.norm((np.abs(offsets) - self.room.sizes[rows, :2] / 2).clip(0), axis=1)
        return seen_along(unit(offsets), self.room.viewer_direction), gaps

    def _toward(self, rows: list[int]) -> tuple[np.ndarray, str]:
        """The cosine [R] of each object with a direction, and that direction's words."""
        words, direction = self.rng.choice(list(DIRECTIONS.values()))
        return self._seen(rows)[0] @ direction, words

    def count(self) -> Asked:
        if self.rng.random() < 0.1:
            return Asked("0", [], slots={"A": self._absent()})
        rows = self._group()
        return Asked(str(len(rows)), rows, slots={"A": rows[0]})

    def _counted(self, rows: list[int], holds: np.ndarray, fails: np.ndarray, **slots: int | str) -> Asked | None:
        if not (holds | fails).all() or slots.get("B") in rows:
            return None
        anchors = [int(slots["B"])] if "B" in slots else []
        return Asked(str(holds.sum()), np.array(rows)[holds].tolist(), anchors, {"A": rows[0], **slots})

    def count_related(self) -> Asked | None:
        found = self._related(rows := self._group())
        return found and self._counted(rows, found[0] > TRUE, found[0] < FALSE / 2, **found[1])

    def count_toward(self) -> Asked | None:
        cosines, words = self._toward(rows := self._group())
        return self._counted(rows, cosines > 0.6, cosines < 0, DIR=words)

    def count_colored(self) -> Asked | None:
        colors = np.array(self.describer.colors)[rows := self._group()]
        color = self.rng.choice(colors.tolist())
        return self._counted(rows, colors == color, colors != color, COLOR=color)

    def exists(self) -> Asked:
        rows = self._group() if self.rng.random() < 0.5 else []
        return Asked(_yes_or_no(rows), rows, slots={"A": rows[0] if rows else self._absent()})

    def holds(self) -> Asked | None:
        if (found := self._related(self.single)) is None:
            return None
        (degrees, slots), is_true = found, self.rng.random() < 0.5
        rows = np.array(self.single)[degrees > TRUE if is_true else degrees < FALSE / 3].tolist()
        if not (rows := [row for row in rows if row != slots["B"]]):
            return None
        row = self.rng.choice(rows)
        return Asked(_yes_or_no(is_true), [row], [int(slots["B"])], slots | {"A": row})

    def toward(self) -> Asked | None:
        (cosine,), words = self._toward(rows := [self.rng.choice(self.single)])
        is_plain = cosine > 0.7 or (cosine < -0.1 and self.rng.random() < 0.55)
        return Asked(_yes_or_no(cosine > 0), rows, slots={"A": rows[0], "DIR": words}) if is_plain else None

    def colored(self) -> Asked:
        row = self.rng.choice(self.single)
        color = self.describer.colors[row] if self.rng.random() < 0.5 else self.rng.choice(list(COLORS))
        return Asked(_yes_or_no(color == self.describer.colors[row]), [row], slots={"A": row, "COLOR": color})

    def _the_one(self, values: np.ndarray, share: float, **slots: int | str) -> Asked | None:
        """The thing with the greatest of `values`, if no other has this share of it."""
        rows = self.things[values > share * values.max()].tolist()
        anchors = [int(slots["B"])] if "B" in slots else []
        return Asked(id_token(rows[0]), rows, anchors, slots) if len(rows) == 1 else None

    def what(self) -> Asked | None:
        found = self._related(self.things.tolist())
        return found and self._the_one(found[0], 0.6, **found[1])

    def what_toward(self) -> Asked | None:
        cosines, words = self._toward(self.things.tolist())
        values = (cosines > 0.3) * cosines**4 / (0.5 + self._seen(self.things.tolist())[1])
        return self._the_one(values, 0.55, DIR=words) if cosines[values.argmax()] > 0.85 else None

    def closest(self) -> Asked | None:
        anchor = self.rng.choice(self.single)
        nearness = (self.things != anchor) / (0.5 + self.describer.pairs.distance[self.things, anchor])
        return self._the_one(nearness, 0.75, B=anchor)

    def color(self) -> Asked:
        row = self.rng.choice(self.single)
        return Asked(self.describer.colors[row], [row], slots={"A": row})

    def side(self) -> Asked | None:
        side, anchor = self.rng.choice(("left", "right")), self.rng.choice(self.single)
        rows = [row for row in self.single if self.describer.degrees(f"{side}_of")[row, anchor] > TRUE]
        return Asked(side, rows[:1], [anchor], {"A": rows[0], "B": anchor}) if rows else None

    def way(self) -> Asked | None:
        (direction,), (gap,) = self._seen(rows := [self.rng.choice(self.single)])
        ways = [name for name, (_, along) in DIRECTIONS.items() if direction @ along > 0.88]
        return Asked(ways[0], rows, slots={"A": rows[0]}) if ways and gap else None

    def _either(
        self, values: Callable[[list[int], int], np.ndarray], margin: float, anchored: bool = False
    ) -> Asked | None:
        """Which of two things has the greater value."""
        *rows, anchor = self.rng.sample(self.single, 3)
        lead = float(np.subtract(*values(rows, anchor)))
        slots: dict[str, int | str] = {"A": rows[0], "B": rows[1], "C": anchor}
        best = rows[lead < 0]
        return Asked(id_token(best), rows, [anchor] * anchored, slots) if abs(lead) > margin else None

    def nearer(self, sign: int = -1) -> Asked | None:
        return self._either(lambda rows, anchor: sign * self.describer.pairs.distance[rows, anchor], MARGIN, True)

    def nearer_me(self, sign: int = -1) -> Asked | None:
        return self._either(lambda rows, _: sign * self._seen(rows)[1], MARGIN)

    def either_place(self) -> Asked | None:
        row, *others = self.rng.sample(self.single, 3)
        others[0] = min(
            (each for each in self.single if each != row), key=self.describer.pairs.distance[row].__getitem__
        )
        near, far = self.describer.pairs.gap[row, others]
        first, second = self.rng.sample(others, 2)
        slots: dict[str, int | str] = {"A": row, "B": first, "C": second}
        return Asked(id_token(others[0]), others, [row], slots) if near < 0.1 and far > MARGIN else None

    def taller(self, sign: int = 1) -> Asked | None:
        return self._either(lambda rows, _: sign * np.log(self.room.own_sizes[rows, 2]), 0.3)

    def larger(self, sign: int = 1) -> Asked | None:
        return self._either(lambda rows, _: sign * np.log(self.room.own_sizes[rows] + 0.1).sum(axis=1), 0.9)

    def distance(self) -> Asked:
        row, anchor = self.rng.sample(self.single, 2)
        return Asked(in_metres(self.describer.pairs.gap[row, anchor]), [row], [anchor], {"A": row, "B": anchor})

    def distance_me(self) -> Asked:
        rows = [self.rng.choice(self.single)]
        return Asked(in_metres(self._seen(rows)[1][0]), rows, slots={"A": rows[0]})

    def measured(self, *kinds: str) -> Asked:
        row = self.rng.choice(self.single)
        lengths = (RELATIONS[kind].geometry(self.room)[0, row] for kind in kinds)
        return Asked(in_metres(*lengths), [row], slots={"A": row})

    def parity(self) -> Asked:
        rows = self._group()
        return Asked("odd" if len(rows) % 2 else "even", rows, slots={"A": rows[0]})

    def shape(self) -> Asked | None:
        row = self.rng.choice(self.single)
        thinnest, short, long = np.sort(self.room.own_sizes[row])
        is_oblong = long > 1.5 * short and (4 * thinnest < short or self.room.own_sizes[row, 2] < long)
        is_oblong &= bool(np.ptp(np.log(self.room.own_sizes[row, :2])) > 0.4)
        return Asked("rectangular", [row], slots={"A": row}) if is_oblong else None

    def same_size(self) -> Asked | None:
        row, other = self.rng.sample(self.single, 2)
        unlike = np.ptp(np.log(sorted_sides(self.room.own_sizes[[row, other]]) + 0.1), axis=0).max()
        is_plain = unlike < 0.2 or (unlike > 0.5 and self.rng.random() < 0.1)
        return Asked(_yes_or_no(unlike < 0.2), [row], [other], {"A": row, "B": other}) if is_plain else None

    def in_room(self) -> Asked | None:
        kind = room_kind(self.room)
        asked = self.rng.choice([*ROOM_NAMES.values(), *OTHER_PLACES]) if self.rng.random() < 0.6 else kind
        return Asked(_yes_or_no(asked == kind), [], slots={"ROOM": str(asked)}) if kind and kind != "hall" else None

    def visible(self, sign: int = 1) -> Asked | None:
        ((_, ahead),), _ = self._seen(rows := [self.rng.choice(self.single)])
        return Asked(_yes_or_no(sign * ahead > 0), rows, slots={"A": rows[0]}) if abs(ahead) > 0.55 else None

    def reachable(self) -> Asked | None:
        _, (gap,) = self._seen(rows := [self.rng.choice(self.single)])
        is_plain = gap < 0.55 or (gap > 1.2 and self.rng.random() < 0.25)
        return Asked(_yes_or_no(gap < 1), rows, slots={"A": rows[0]}) if is_plain else None

    def clear(self) -> Asked | None:
        way = self.rng.choice(list(DIRECTIONS))
        rows = np.flatnonzero((self.room.bottoms < 1.6) & (self.room.tops > 0.3)).tolist()
        directions, gaps = self._seen(rows)
        cosines = directions @ DIRECTIONS[way][1]
        is_blocked, is_free = ((cosines > 0.95) & (gaps < 0.7)).any(), not ((cosines > 0) & (gaps < 1.2)).any()
        return Asked(_yes_or_no(is_free), [], slots={"WAY": way}) if is_blocked or is_free else None

    def support(self) -> Asked | None:
        row = self.rng.choice(self.single)
        degrees = self.describer.degrees("on")[row, self.things]
        asked = self._the_one(degrees, 0.5, A=row) if degrees.max() > TRUE else None
        return asked and replace(asked, anchors=[row])

    def has(self) -> Asked | None:
        row, host = self.rng.sample(self.single, 2)
        if self.rng.random() < 0.5:
            host = max(self.single, key=self.describer.degrees("on")[row].__getitem__)
        holds, gap = self.describer.degrees("on")[row, host] > TRUE, self.describer.pairs.gap[row, host]
        return Asked(_yes_or_no(holds), [row], [host], {"A": row, "B": host}) if holds or gap > 1.5 else None

    def what_for(self) -> Asked | None:
        row = self.rng.choice(self.single)
        uses = [use for thing in vocabulary().named.get(self.room.labels[row], ()) for use in thing.uses]
        if not uses or (words := self._direction(row)) is None:
            return None
        return Asked(id_token(row), [row], slots={"USE": self.rng.choice(uses), "DIR": words})

    def what_colored(self) -> Asked | None:
        if (found := self._related(self.things.tolist())) is None:
            return None
        color = self.describer.colors[self.things[found[0].argmax()]]
        fits = np.array(self.describer.colors)[self.things] == color
        return self._the_one(found[0] * fits, 0.5, COLOR=color, **found[1])

    def what_kind(self) -> Asked | None:
        row = self.rng.choice(self.single)
        start, _, head = self.room.labels[row].rpartition(" ")
        return Asked(id_token(row), [row], slots={"A": head}) if start and is_known(head) else None

    def more(self) -> Asked | None:
        rows, others = self._group(), self._group()
        slots: dict[str, int | str] = {"A": rows[0], "B": others[0]}
        return Asked(_yes_or_no(len(rows) > len(others)), rows, others, slots) if rows != others else None

    def same_color(self) -> Asked | None:
        (row, other), colors = self.rng.sample(self.single, 2), self.describer.colors
        if colors[row] != colors[other] and self.rng.random() < 0.8:
            return None
        return Asked(_yes_or_no(colors[row] == colors[other]), [row], [other], {"A": row, "B": other})

    def room_kind(self) -> Asked | None:
        kind = room_kind(self.room)
        return Asked(kind, []) if kind else None

    def where(self, caption: bool = False) -> Asked:
        row = self.rng.choice(self.single)
        others = self.things[self.things != row]
        neighbor = int(others[self.describer.pairs.distance[row, others].argmin()])
        links = (name for name in ("on", "under", "above") if self.describer.degrees(name)[row, neighbor] > TRUE)
        place = f"{next(links, 'near')} the{id_token(neighbor)}"
        answer = f"the {self.describer.colors[row]}{id_token(row)} {place}" if caption else place
        return Asked(answer, [row], [neighbor], {"A": row})

    def unknown(self) -> Asked:
        row, anchor = self.rng.sample(self.single, 2)
        words = self.rng.choice([*RELATION_WORDS.values()]), self.rng.choice([*DIRECTIONS.values()])[0]
        return Asked(CANNOT_TELL, [], slots={"A": row, "B": anchor, "REL": words[0], "DIR": words[1]})

    def _direction(self, row: int) -> str | None:
        """Words for where a thing is from the speaker, if there is one."""
        if self.room.viewer_direction is None:
            return None
        (seen,), _ = self._seen([row])
        return max(DIRECTIONS.values(), key=lambda each: seen @ each[1])[0]

    def _phrase(self, row: int, kind: str) -> str:
        """A thing's name, now and then with its colour or its place, as people give more than is needed."""
        name, draw = self.describer.name(row), self.rng.random() / QUALIFIED_SHARE
        if draw < 0.2 and "color" not in kind and kind != "describe":
            return f"{self.describer.color_word(row)} {name}"
        if draw < 1.5 and kind not in POSED_KINDS[:2] and (words := self._direction(row)):
            return f"{name} (|||that is) {words}"
        others = [each for each in self.single if each != row and self.describer.pairs.gap[row, each] < 0.3]
        if draw < 0.6 and others and kind in ("color", "unknown", "height", "way", "shape", "distance_me"):
            return f"{name} (by|next to|near) the {self.describer.name(self.rng.choice(others))}"
        return name

    def ask(self, kind: str, held_out: bool) -> tuple[str, Asked] | None:
        """A question of this kind, in words."""
        method = _VARIANTS.get(kind) or getattr(Asker, kind)
        if len(self.single) < 3 or not (asked := next(filter(None, (method(self) for _ in range(10))), None)):
            return None
        template = self.rng.choice(templates(held_out)[kind])
        if kind in ("holds", "toward") and "$A" not in template and asked.answer == "no":
            return None  # "is there anything ...?" may hold of another thing

        def filled(slot: re.Match[str]) -> str:
            is_plural = slot[1] in ("AS", "BS")
            value = asked.slots[slot[1][0] if is_plural else slot[1]]
            if isinstance(value, str):
                return plural(value) if is_plural else value
            is_bare = is_plural or (slot[1] == "A" and CHECKED_AS.get(kind) == "whether")
            name = self.describer.name(value) if is_bare else self._phrase(value, kind)
            return plural(name) if is_plural else name

        text = " ".join(choose(re.sub(r"\$([A-Z]+)", filled, template), self.rng).split())
        if "true or false" in text:
            asked.answer = {"yes": "true", "no": "false"}.get(asked.answer, asked.answer)
        text = re.sub(r"\ba (?=[aeiou])", "an ", text)
        if not held_out and self.rng.random() < CARELESS_SHARE:
            text = " ".join(carelessly(MarkedSentence([Span(text)]), self.rng).text.split())
        return text, asked


_VARIANTS: dict[str, Callable[[Asker], Asked | None]] = {
    "room": Asker.room_kind,
    "what_first": Asker.what_toward,
    "describe": partial(Asker.where, caption=True),
    "farther": partial(Asker.nearer, sign=1),
    "farther_me": partial(Asker.nearer_me, sign=1),
    "shorter": partial(Asker.taller, sign=-1),
    "smaller": partial(Asker.larger, sign=-1),
    "visible_behind": partial(Asker.visible, sign=-1),
    "size": lambda asker: asker.measured("width", "depth", "height"),
    **{kind: methodcaller("measured", kind) for kind in ("height", "width", "length", "elevation")},
}
# How often each kind is asked, against 2 for the others. A length is learned only roughly.
_WEIGHTS = {
    "unknown": 10,
    "side": 5,
    "holds": 7,
    "what": 6,
    "what_toward": 5,
    "way": 5,
    "nearer": 3,
    "color": 4,
    "toward": 4,
    "describe": 0,
}
_WEIGHTS |= dict.fromkeys("distance distance_me height width length size elevation room shape what_kind".split(), 1)


def questions(
    seed: int | str, count: int, kinds: tuple[str, ...] | None = None, held_out: bool = False
) -> list[tuple[Scene, Query]]:
    """Up to `count` questions about one room. Each has `answers`, and its kind as `relation`.

    Args:
        kinds: ask these, equally often. By default, any but requests for a caption.
        held_out: use only wording that no training sees.
    """
    is_posed = Random(f"posed {seed}").random() < 0.45
    describer, viewpoint = furnished(seed, posed=is_posed)
    asker, scene = Asker(describer), describer.room.scene
    rows: list[tuple[Scene, Query]] = []
    possible = [kind for kind in kinds or templates(held_out) if is_posed or kind not in POSED_KINDS]
    weights = [(1 if kinds else _WEIGHTS.get(kind, 2)) * (1 + (kind in POSED_KINDS)) for kind in possible]
    for kind in describer.rng.choices(possible, weights, k=2 * count) if possible else ():
        if len(rows) < count and (found := asker.ask(kind, held_out)):
            text, asked = found
            mentioned = [each for each in asked.slots.values() if isinstance(each, int)]
            extra: dict[str, Any] = {"answers": [asked.answer], "relation": kind, "mentioned_ids": mentioned}
            extra["question_kind"] = CHECKED_AS.get(kind, kind)
            if len(asked.subjects) == 2 and ID_TOKEN.fullmatch(asked.answer):
                shares = {
                    row: ANSWER_SHARE if id_token(row) == asked.answer else 1 - ANSWER_SHARE for row in asked.subjects
                }
                extra["target_probs"] = shares
            query = Query(scene.scene_id, text, tuple(asked.subjects), tuple(asked.anchors), viewpoint, extra)
            rows.append((scene, query))
    return rows


def captions(seed: int | str, count: int) -> list[tuple[Scene, Query]]:
    """Requests to describe an object that has no twin, answered by its colour and its nearest neighbour."""
    return questions(seed, count, ("describe",))


def groundings(seed: int | str, count: int, relations: list[str] | None = None) -> list[tuple[Scene, Query]]:
    """Sentences with one target or several, and now and then one about a thing that the room does not have."""
    rows = []
    for sample in generate(seed, count, relations=relations, unnamed=0 if relations else 0.03, plural=0.05):
        query, rng = sample.query, Random(f"{seed} {sample.query.text}")
        absent = rng.choice(list(catalog().values())).label
        fits = (catalog_match(normalize(absent), normalize(item.label or "")) for item in sample.scene.objects)
        target = sample.description.parse.target
        if target and rng.random() < 0.04 and absent != "object" and max(fits) < ALIKE:
            wanted = Entity(
                absent, relations=[Relation(each.type, each.anchors) for each in target.relations if each.anchors][:1]
            )
            query = replace(query, text=join(write(Parse(wanted), rng)), target_ids=(), anchor_ids=())
        if rng.random() < 0.15:  # a description, put as a question, asks which thing
            query = replace(query, extra={**query.extra, "question_kind": "which"})
        rows.append((sample.scene, query))
    return rows
