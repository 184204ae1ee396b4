"""Check a reply to a question that comes down to grounding: how many, is there, what is on, which way, how far."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..answers import CANNOT_TELL, id_token, in_metres
from ..language.names import BROADER, SYNONYM, is_part, is_thing, mentions
from ..language.questions import POLAR_KINDS, Question
from ..language.tree import PREVIOUS, SPEAKER, Entity, Parse, Relation
from ..relations import RELATIONS, describe, measure
from ..scenes.boxes import sorted_sides
from ..scenes.canonical import CanonicalScene, unit
from ..scenes.catalog import STRUCTURE, UNNAMED
from ..scenes.colors import likely_color
from ..scenes.pairs import Pairs, seen_along
from .candidates import gather
from .decision import members
from .explanation import landmarks
from .pose import KNEE_HEIGHT, to_edges
from .regions import is_room, is_room_of_kind, room_kind
from .scores import SelectorScores
from .verification import Verification, Verifier, constraint_scorer

# Each as a reply, and as right and ahead.
DIRECTIONS = {"left_of": "left", "right_of": "right", "front_of": "forward", "behind": "backward"}
HEADINGS = {"left_of": (-1, 0), "right_of": (1, 0), "front_of": (0, 1), "behind": (0, -1)}
# As they follow "is it left or right of the desk?".
OFFERED = DIRECTIONS | {"front_of": "in front", "behind": "behind", "above": "above", "below": "below"}
COMPARED = {"taller": "tallest", "shorter": "least_tall", "larger": "largest", "smaller": "smallest"}


class Verdict(NamedTuple):
    """`words` name an object by its id token. `rows` are the objects that they rest on."""

    words: str
    rows: Sequence[int] = ()


@dataclass(frozen=True)
class Reading:
    """What the model makes of a question.

    Attributes:
        kinds: the probability of each of `QUESTION_KINDS`.
        scores: for the things that it is about.
        anchor_scores: [N] from 0 to 1, for the thing that those are compared with.
    """

    kinds: Mapping[str, float]
    scores: SelectorScores
    anchor_scores: np.ndarray

    @property
    def kind(self) -> str:
        return max(self.kinds, key=self.kinds.__getitem__)


def situated(verifier: Verifier, room: CanonicalScene, question: Question, parse: Parse) -> CanonicalScene:
    """The room as the speaker sees it from where they say that they are. A given viewpoint comes before that."""
    views = [Relation(question.at_door, [Entity("door")])] if question.at_door else []
    views += [each for each in parse.views if each.anchors and not is_room(each.anchors[0])]
    if room.viewer_position is not None or not views:
        return room
    scorer = constraint_scorer(verifier, room, replace(parse, view=views[0], other_views=views[1:]))
    scorer.look(scorer.names.things + np.finfo(float).eps)
    return room.seen_from(scorer.pose.position, scorer.pose.direction) if scorer.pose else room


def _is_around(relation: Relation) -> bool:
    return (
        relation.type == "proximity"
        and not relation.is_measured
        and [each.name for each in relation.anchors] == [SPEAKER]
    )


@dataclass
class _Asking:
    """One question. Each kind has a method, which gives None where the room does not show the answer."""

    run: Verification
    question: Question
    reading: Reading

    def __post_init__(self) -> None:
        self.scorer, self.room, self.weights = self.run.scorer, self.run.scorer.room, self.run.scorer.weights
        self.target = self.run.parse.target or Entity("thing")
        if self.scorer.pose is None:  # "around me" is then the whole room
            self.target = replace(
                self.target, relations=[each for each in self.target.relations if not _is_around(each)]
            )
        self.entities = [each for root in (self.target, *self.run.parse.other_targets) for each in root.walk()]
        self.mentioned = [name for name, _ in mentions(self.question.asking, self.room.labels)]

    def yes_or_no(self, holds: object, rows: Sequence[int] = ()) -> Verdict:
        return Verdict((("no", "yes"), ("false", "true"))[self.question.wants_truth][bool(holds)], rows)

    # The things that it is about

    @cached_property
    def named(self) -> np.ndarray:
        """[M, N] how well each object fits each name in the question that the room has."""
        names = {*self.mentioned, *(each.said for each in self.entities if each.name not in (*UNNAMED, SPEAKER))}
        scores = [self.scorer.names.name_scores(name) for name in names if self.scorer.names.has(name)]
        return np.array([np.zeros(len(self.room)), *(each for each in scores if each is not None)])

    def pick(self, scores: np.ndarray, taken: Sequence[int] = ()) -> int | None:
        """The model's choice among the objects of those names that stand for none of the rows `taken`."""
        fits = self.named[:, list(taken)]
        left = self.named[~((fits == fits.max(axis=0)) & (fits > 0)).any(axis=1)].max(axis=0)
        left[list(taken)] = 0
        return int((scores * left**2).argmax()) if (scores * left).any() else None

    def things(self, subjects: int, anchors: int = 0, twins: bool = False) -> list[int] | None:
        """The objects that are compared and then their anchor; None if the room lacks one. `twins` may share a name."""
        rows: list[int] = []
        for scores in [self.reading.scores.probs] * subjects + [self.reading.anchor_scores] * anchors:
            row = self.pick(scores, rows)
            if row is None and twins and self.has_all:
                row = self.pick((scores + self.reading.scores.probs) * ~np.isin(np.arange(len(scores)), rows))
            if row is None:
                return None
            rows.append(row)
        return rows

    @property
    def is_placed_roughly(self) -> bool:
        """Whether the speaker's place rests on their words, and so may be off by a step or a half turn of the head."""
        return bool(self.run.parse.views)

    @property
    def has_all(self) -> bool:
        """Whether the room has every thing that is named. If one to compare with is then lacking, it is the speaker."""
        named = [each.said for each in self.entities if each.name not in (*UNNAMED, SPEAKER)]
        return all(map(self.scorer.names.has, (*self.mentioned, *named)))

    @property
    def is_misnamed(self) -> bool:
        """Whether the words that were parsed as the target's name are no name of a thing."""
        name = self.target.name
        return name in UNNAMED or not (is_thing(name) or self.scorer.names.best_fit(self.target.said) >= SYNONYM)

    @cached_property
    def subject(self) -> int | None:
        """The one object that is meant. What a question says of it is a guide, and only its name can be missing."""
        if self.is_misnamed or not self.scorer.names.has(self.target.said):
            is_absent = is_thing(self.target.name) and not is_part(self.target.name) and self.target.name not in UNNAMED
            row = None if is_absent else self.pick(self.reading.scores.probs)
            if row is not None or not self.scorer.names.has(self.target.said) or self.target.name in UNNAMED:
                return row
        return self.run.find(replace(self.target, plural=False, count=None), self.reading.scores).best

    def from_speaker(self, rows: Sequence[int]) -> tuple[np.ndarray, np.ndarray] | None:
        """Each object's offset [R, 2] to the speaker's right and ahead, and its gap [R]. None without a pose."""
        pose, places = self.scorer.pose, np.array(rows, int)
        if pose is None:
            return None
        gaps = np.linalg.norm(to_edges(self.room, pose.position[None, :2], places)[0], axis=-1)
        ahead = np.full(2, np.nan) if pose.direction is None else pose.direction
        return seen_along(self.room.centers[places, :2] - pose.position[:2], ahead), gaps

    def fitting(self, target: Entity, is_presumed: bool = False) -> list[int] | None:
        """All the objects of which what is said is true. If some are presumed, those that come near it will do."""
        scorer, target = self.scorer, replace(target, plural=True)
        if not any(label and label not in STRUCTURE for label in self.room.labels):
            return None
        if not scorer.names.has(target.said):
            return []
        evidence = gather(scorer, target, np.ones(len(self.room)), 1)
        unchecked = [each.claim for each in evidence.constraints if each.truth is None or each.read_as]
        if unchecked:  # for want of its anchor, nothing fits; for want of a colour or a pose, who knows
            is_false = (isinstance(each, Relation) and self.lacks_anchor(each) for each in unchecked)
            return [] if any(is_false) else None
        likely = members(evidence, self.room, target)
        truths = np.min(
            [1.0 * likely, *(each.truth for each in evidence.constraints if each.truth is not None)], axis=0
        )
        holds = truths > self.weights.holding_bar
        if is_presumed and not holds.any():
            holds = truths > max(self.weights.presumed_bar, truths.max() * self.weights.plural_support)
        return evidence.rows[holds].tolist()

    def lacks_anchor(self, relation: Relation) -> bool:
        things = [each for each in relation.anchors if each.name != SPEAKER and not is_room(each)]
        return not relation.negated and any(self.scorer.resolve(each) is None for each in things)

    @property
    def is_parsed(self) -> bool:
        """Whether the parse holds each thing in the room that the question names."""
        said = " ".join(each.name for each in self.entities)
        present = [
            name for name in self.mentioned if self.scorer.names.best_fit(name) > BROADER and name not in UNNAMED
        ]
        refers_back = any(
            each.name == PREVIOUS for each in self.entities
        )  # to nothing, as a question has no last answer
        return self.run.parse.target is not None and not refers_back and all(name in said for name in present)

    # Counts, and whether something holds

    def count(self) -> Verdict | None:
        rows = self.fitting(self.target, self.is_placed_roughly)
        return None if rows is None else Verdict(str(len(rows)), rows)

    def parity(self) -> Verdict | None:
        if (rows := self.fitting(self.target, self.is_placed_roughly)) is None:
            return None
        parity, asked = ("even", "odd")[len(rows) % 2], set(re.findall(r"\b(?:odd|even)\b", self.question.asking))
        return self.yes_or_no(parity in asked, rows) if self.question.is_polar and asked else Verdict(parity, rows)

    def whether(self) -> Verdict | None:
        rows = self.fitting(self.target)
        return None if rows is None else self.yes_or_no(len(rows) >= (self.target.count or 1), rows)

    def more(self) -> Verdict | None:
        if (rows := self.things(1, 1)) is None:
            return None
        first, second = (self.room.groups[self.room.labels[row]].tolist() for row in rows)
        return self.yes_or_no(len(first) > len(second), first + second)

    def room_kind(self) -> Verdict | None:
        return Verdict(kind) if (kind := room_kind(self.room)) else None

    def in_room(self) -> Verdict | None:
        holds = is_room_of_kind(self.room, self.question.asking)
        return None if holds is None else self.yes_or_no(holds)

    # Which thing

    def which(self) -> Verdict | None:
        """The model's choice stands if it is sure, and nothing that is said is false of it."""
        scores, target = self.reading.scores, self.target
        if self.is_misnamed and target.relations and not self.scorer.names.has(target.said):
            target = replace(target, name="thing", text="thing")
        decision = self.run.find(target, scores)
        evidence, own = decision.evidence, int(scores.probs.argmax())
        if self.scorer.pose is None and any(each.read_as for each in evidence.constraints):
            return None
        if len(decision.chosen) == 1 and scores.probs[own] > self.weights.sure_reply and own in evidence.rows:
            place = evidence.rows == own
            truths = [each.truth[place][0] for each in evidence.constraints if each.truth is not None]
            is_named = self.is_misnamed or evidence.name_scores[place][0] > self.weights.plural_name
            if is_named and truths and min(truths) > self.weights.reply_bar:
                return Verdict(id_token(own), [own])
        return Verdict(",".join(map(id_token, decision.chosen)) or "nothing", decision.chosen)

    def by_distance(self, sign: int, from_speaker: bool) -> Verdict | None:
        """Which of two things is nearer or farther."""
        if (rows := self.things(2, not from_speaker)) is None:
            return self.by_distance(sign, True) if not from_speaker and self.has_all else None
        seen = self.from_speaker(rows)
        if from_speaker and seen is None:
            return None
        gaps = seen[1] if from_speaker and seen else Pairs.of(self.room, np.array(rows[:2]), np.array(rows[2])).distance
        best = rows[int((sign * gaps).argmax())]
        return Verdict(id_token(best), [best, *rows[2:]])

    def by_size(self) -> Verdict | None:
        if (rows := self.things(2)) is None:
            return None
        best = rows[measure(COMPARED[self.reading.kind], self.room, np.array(rows), np.ones(2), np.zeros(2)).argmax()]
        return Verdict(id_token(best), [best])

    # What a thing is like

    def color_of(self, row: int) -> str | None:
        return likely_color(self.room.colors[row], self.room.labels[row])

    def color(self) -> Verdict | None:
        name = None if self.subject is None else self.color_of(self.subject)
        return Verdict(name, [self.subject]) if name and self.subject is not None else None

    def same_color(self) -> Verdict | None:
        rows = self.things(1, 1, twins=True) or []
        names = [self.color_of(row) for row in rows]
        return self.yes_or_no(names[0] == names[1], rows) if names and all(names) else None

    def same_size(self) -> Verdict | None:
        if (rows := self.things(1, 1, twins=True)) is None:
            return None
        first, second = np.log(sorted_sides(self.room.own_sizes[rows]) + 0.1)
        return self.yes_or_no(np.abs(first - second).max() < self.weights.same_size, rows)

    def shape(self) -> Verdict | None:
        """A box shows that a thing is oblong. One that is not may be square or round, unless its label says."""
        if (row := self.subject) is None:
            return None
        if stated := re.search(r"\b(round|square|oval)\b", self.room.labels[row]):
            return Verdict(stated[0], [row])
        sides, footprint = np.sort(self.room.own_sizes[row]), np.sort(self.room.own_sizes[row, :2])
        short, long = sides[1:] if 3 * sides[0] < sides[1] else footprint
        word = "rectangle" if "rectangle" in self.question.asking else "rectangular"
        return Verdict(word, [row]) if long > self.weights.oblong * short else None

    def measured(self) -> Verdict | None:
        if (row := self.subject) is None:
            return None
        kinds = ("width", "depth", "height") if self.reading.kind == "size" else (self.reading.kind,)
        return Verdict(in_metres(*(RELATIONS[kind].geometry(self.room)[0, row] for kind in kinds)), [row])

    # Where it is

    def distance(self) -> Verdict | None:
        rows = self.things(1, 1)
        if rows is None:
            return self.distance_me() if self.has_all else None
        return Verdict(in_metres(float(Pairs.of(self.room, *np.array(rows)).gap)), rows)

    def distance_me(self) -> Verdict | None:
        seen = None if self.subject is None else self.from_speaker([self.subject])
        return None if seen is None or self.subject is None else Verdict(in_metres(seen[1][0]), [self.subject])

    def _side(self, right: float, front: float, up: float = 0.0) -> str:
        front *= self.weights.forward_share
        along = {"left_of": -right, "right_of": right, "front_of": front, "behind": -front, "above": up, "below": -up}
        usual = ("left_of", "right_of") if re.search(r"\b(which|what) side\b", self.question.asking) else DIRECTIONS
        return max(self.question.offered if len(self.question.offered) > 1 else usual, key=along.__getitem__)

    def side(self) -> Verdict | None:
        if (rows := self.things(1, 1)) is None:
            return self.way()
        right, ahead, up = Pairs.of(self.room, *np.array(rows)).offset
        return Verdict(OFFERED[self._side(right, -ahead, up)], rows)  # what is in front of a thing is nearer

    def way(self) -> Verdict | None:
        seen = None if self.subject is None else self.from_speaker([self.subject])
        if self.subject is None or seen is None or np.isnan(seen[0]).any():
            return None
        side = self._side(*seen[0][0])
        is_place = len(self.question.offered) == 2 and DIRECTIONS.get(side, side) not in self.question.asking
        return Verdict(OFFERED[side] if is_place else DIRECTIONS.get(side, side), [self.subject])

    def where(self) -> Verdict | None:
        if self.subject is None:
            return None
        if self.run.parse.views and (way := self.way()):
            return way
        found = landmarks(self.room, np.array([self.subject]))
        return Verdict(_placed(found), [self.subject, found[0][1]]) if found else None

    def describe(self) -> Verdict | None:
        if self.subject is None:
            return None
        found = landmarks(self.room, np.array([self.subject]))
        words = f"the {self.color_of(self.subject) or ''}{id_token(self.subject)} {_placed(found)}"
        return Verdict(words, [self.subject, *(row for _, row in found)])

    def within(self) -> Verdict | None:
        """Whether such a thing is in the speaker's sight, or reach."""
        if self.scorer.pose is None:
            return None
        if self.subject is None:
            return self.yes_or_no(False) if is_thing(self.target.name) else None
        is_any = not self.target.relations and not self.target.attributes
        rows = self.room.groups[self.room.labels[self.subject]] if is_any else np.array([self.subject])
        offsets, gaps = self.from_speaker(rows.tolist()) or ()  # type: ignore[misc]
        if self.reading.kind == "reachable":
            holds = gaps < self.weights.arm_reach
        elif np.isnan(offsets).any():
            return None
        else:
            ahead = unit(offsets)[:, 1] * (-1 if self.reading.kind == "visible_behind" else 1)
            holds = ahead > np.cos(np.radians(self.weights.sight_degrees))
        return self.yes_or_no(holds.any(), rows[holds].tolist() or rows.tolist())

    def clear(self) -> Verdict | None:
        """Whether nothing stands within a few steps of the speaker, in a direction."""
        pose, room = self.scorer.pose, self.room
        if pose is None or pose.direction is None:
            return None
        right, ahead = next((HEADINGS[each] for each in self.question.sides if each in HEADINGS), (0, 1))
        direction = ahead * pose.direction + right * pose.direction[::-1] * (1, -1)
        path = pose.position[:2] + np.linspace(0.5, 1, 3)[:, None] * self.weights.free_way * direction
        standing = (room.bottoms < pose.position[2]) & (room.tops - room.floor_levels > KNEE_HEIGHT / 2)
        rows = np.flatnonzero(standing & ~np.isin(room.labels, ("floor", "ceiling")))
        blocking = rows[(np.linalg.norm(to_edges(room, path, rows), axis=-1) < self.weights.body_radius).any(axis=0)]
        return self.yes_or_no(not len(blocking) and (np.abs(path) < room.reach).all(), blocking.tolist())


def _placed(found: list[tuple[str, int]]) -> str:
    return "".join(f"{describe(relation, True)} the{id_token(anchor)}" for relation, anchor in found)


# The kinds that are checked against the parse. The others need only the objects that the model points to.
_BY_PARSE = ("count", "parity", "whether", "which")
_OWN = "more color shape same_color same_size side way distance distance_me in_room clear where describe".split()
_METHODS: dict[str, Callable[[_Asking], Verdict | None]] = {
    **{kind: getattr(_Asking, kind) for kind in (*_BY_PARSE, *_OWN)},
    **dict.fromkeys(("height", "width", "length", "elevation", "size"), _Asking.measured),
    **dict.fromkeys(("visible", "visible_behind", "reachable"), _Asking.within),
    **dict.fromkeys(COMPARED, _Asking.by_size),
    **{
        kind + "_me" * own: partial(_Asking.by_distance, sign=sign, from_speaker=own)
        for kind, sign in (("nearer", -1), ("farther", 1))
        for own in (False, True)
    },
    "room": _Asking.room_kind,
}


def reply(
    verifier: Verifier, room: CanonicalScene, question: Question, parse: Parse, reading: Reading
) -> Verdict | None:
    """What the boxes say to a question, which may be that they cannot tell. None where it cannot be checked.

    `room` is `situated` already.
    """
    if question.is_polar:
        reading = replace(reading, kinds={kind: reading.kinds.get(kind, 0) for kind in POLAR_KINDS})
    if reading.kind not in _METHODS:
        return None
    scorer = constraint_scorer(verifier, room, replace(parse, view=None))
    asking = _Asking(Verification(verifier, scorer, question.asking, parse, True, None), question, reading)
    if reading.kind in _BY_PARSE and not asking.is_parsed:
        return None
    return _METHODS[reading.kind](asking) or Verdict(CANNOT_TELL)
