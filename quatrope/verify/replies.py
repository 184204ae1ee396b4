"""Short replies to the questions that come down to grounding: how many, is there, what is on, which way, how far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..answers import id_token
from ..language.questions import Question, read_question
from ..language.tree import SPEAKER, Entity, Parse, Relation
from ..relations import RELATIONS, degree, describe
from ..scenes.canonical import CanonicalScene, unit
from ..scenes.catalog import STRUCTURE
from ..scenes.colors import color_name
from ..scenes.pairs import Pairs
from .candidates import gather
from .decision import members
from .explanation import landmarks
from .pose import to_edges
from .regions import is_room
from .scores import SelectorScores
from .verification import Verification, Verifier, constraint_scorer

SIDES = ("left_of", "right_of", "front_of", "behind")
# As the speaker's own directions, and as they follow "is it left or right of the desk?".
DIRECTIONS = {"left_of": "left", "right_of": "right", "front_of": "forward", "behind": "backward"}
OFFERED = {"front_of": "in front", "behind": "behind", "above": "above", "below": "below"}


class Verdict(NamedTuple):
    """`words` name an object by its id token. `rows` are the objects that they rest on."""

    words: str
    rows: Sequence[int] = ()


def _yes_or_no(holds: bool, rows: list[int]) -> Verdict:
    return Verdict("yes" if holds else "no", rows)


def _metres(*lengths: float) -> str:
    return " x ".join(f"{length:.1f}" if length >= 1 else f"{length:.2f}" for length in lengths) + " m"


@dataclass
class _Asking:
    """One question about `target`. Each kind has a method, which gives None where the room does not show the answer."""

    run: Verification
    question: Question
    target: Entity
    scores: SelectorScores

    @property
    def room(self) -> CanonicalScene:
        return self.run.scorer.room

    def find(self, entity: Entity) -> int | None:
        """The object that is meant. What a question says of it is a guide, and only its name can be missing."""
        decision = self.run.find(replace(entity, plural=False, count=None), self.scores)
        return decision.best if decision.chosen or self.run.scorer.names.has(entity.said) else None

    @cached_property
    def subject(self) -> int | None:
        return self.find(self.target)

    def split(self) -> tuple[int | None, int | None]:
        """The subject and the object that it is compared with, if any, where its last relation only links the two."""
        links = [each for each in self.target.relations if each.type == "proximity" or each.type in SIDES]
        if not links or not links[-1].anchors or links[-1].anchors[0].name == SPEAKER:
            return self.subject, None
        rest = [each for each in self.target.relations if each is not links[-1]]
        anchor = self.run.scorer.resolve(links[-1].anchors[0])
        subject = None if anchor is None else self.find(replace(self.target, relations=rest))
        if subject is None or anchor is None:
            return None, None
        nearness = degree("proximity", Pairs.of(self.room, np.array(subject), np.arange(len(self.room))))
        return subject, int((anchor * (1 + nearness) * (np.arange(len(self.room)) != subject)).argmax())

    def from_speaker(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Each object's offset [R, 2] to the speaker's right and ahead, and its gap [R]. None without a pose."""
        pose = self.run.scorer.pose
        if pose is None:
            return None
        offsets = self.room.centers[rows, :2] - pose.position[:2]
        gaps = np.linalg.norm(to_edges(self.room, pose.position[None, :2], rows)[0], axis=-1).reshape(rows.shape)
        ahead = np.full(2, np.nan) if pose.direction is None else pose.direction
        return offsets @ np.stack([ahead[::-1] * (1, -1), ahead], axis=1), gaps

    def fitting(self) -> list[int] | None:
        """All the objects of which what is said is true."""
        scorer, weights, target = self.run.scorer, self.run.scorer.weights, replace(self.target, plural=True)
        if not any(label and label not in STRUCTURE for label in self.room.labels):
            return None
        if not scorer.names.has(target.said):
            return []
        evidence = gather(scorer, target, np.ones(len(self.room)), 1)
        unchecked = [each.claim for each in evidence.constraints if each.truth is None or each.read_as]
        if unchecked:  # for want of its anchor, nothing fits; for want of a colour or a pose, who knows
            is_false = (isinstance(each, Relation) and self.lacks_anchor(each) for each in unchecked)
            return [] if any(is_false) else None
        holds = members(evidence, self.room, target)
        for each in evidence.constraints:
            holds &= each.truth is None or each.truth > weights.holding_bar
        return evidence.rows[holds].tolist()

    def lacks_anchor(self, relation: Relation) -> bool:
        things = [each for each in relation.anchors if each.name != SPEAKER and not is_room(each)]
        return not relation.negated and any(self.run.scorer.resolve(each) is None for each in things)

    def count(self) -> Verdict | None:
        return None if (rows := self.fitting()) is None else Verdict(str(len(rows)), rows)

    def parity(self) -> Verdict | None:
        return None if (rows := self.fitting()) is None else Verdict("odd" if len(rows) % 2 else "even", rows)

    def whether(self) -> Verdict | None:
        rows = self.fitting()
        return None if rows is None else _yes_or_no(len(rows) >= (self.target.count or 1), rows)

    def which(self) -> Verdict | None:
        if others := self.run.parse.other_targets:
            return self.choice([self.target, *others])
        decision = self.run.find(self.target, self.scores)
        if self.run.scorer.pose is None and any(each.read_as for each in decision.evidence.constraints):
            return None
        if not decision.chosen:
            return Verdict("nothing")
        return Verdict(",".join(map(id_token, decision.chosen)), decision.chosen)

    def choice(self, options: list[Entity]) -> Verdict | None:
        """ "Which is nearer, the desk or the bed?" The first option carries what is compared."""
        compared = [each for option in options for each in option.relations if RELATIONS[each.type].kind == "ordering"]
        compared = compared[:1] or options[0].relations[-1:]
        options = [replace(each, relations=[own for own in each.relations if own not in compared]) for each in options]
        fits = [self.run.scorer.resolve(each) for each in options]
        if not compared or any(each is None for each in fits):
            return None
        fit = np.max(fits, axis=0)  # type: ignore[arg-type]
        self.run.scorer.look(fit)
        rows = np.flatnonzero(fit > self.run.scorer.weights.plural_support)
        found = self.run.scorer.score_constraints(Entity("option", relations=compared), rows, fit[rows])[0]
        if found.truth is None or found.assumed:
            return None
        best = int(rows[found.truth.argmax()])
        return Verdict(id_token(best), [best, *(found.anchors[found.truth.argmax()] if found.anchors else ())])

    def color(self) -> Verdict | None:
        name = None if self.subject is None else color_name(self.room.colors[self.subject])
        return Verdict(name, [self.subject]) if name and self.subject is not None else None

    def measured(self) -> Verdict | None:
        if (row := self.subject) is None:
            return None
        kinds = ("width", "depth", "height") if self.question.kind == "size" else (self.question.kind,)
        return Verdict(_metres(*(RELATIONS[kind].geometry(self.room)[0, row] for kind in kinds)), [row])

    def distance(self) -> Verdict | None:
        row, anchor = self.split()
        if row is not None and anchor is not None:
            return Verdict(_metres(float(Pairs.of(self.room, np.array(row), np.array(anchor)).gap)), [row, anchor])
        seen = None if row is None else self.from_speaker(np.array(row))
        return None if row is None or seen is None else Verdict(_metres(float(seen[1])), [row])

    def direction(self) -> Verdict | None:
        (row, anchor), sides = self.split(), self.question.sides
        if row is None:
            return None
        if anchor is not None:
            offset = Pairs.of(self.room, np.array(row), np.array(anchor), self.run.scorer.view_direction).offset
            offset = offset * (1, -1, 1)  # what is in front of a thing is nearer to the speaker
        elif (seen := self.from_speaker(np.array(row))) is not None and not np.isnan(seen[0]).any():
            offset = np.append(seen[0], 0)
        else:
            return None
        right, front, up = offset * (1, self.run.scorer.weights.forward_share, 1)
        along = {"left_of": -right, "right_of": right, "front_of": front, "behind": -front, "above": up, "below": -up}
        side = max(sides if len(sides) > 1 else SIDES, key=along.__getitem__)
        words = (DIRECTIONS | OFFERED) if anchor is not None or len(sides) > 1 else DIRECTIONS
        return Verdict(words[side], [row] if anchor is None else [row, anchor])

    def where(self) -> Verdict | None:
        if self.subject is None:
            return None
        if self.run.parse.views and (way := self.direction()):
            return way
        found = landmarks(self.room, np.array([self.subject]))
        if not found:
            return None
        relation, anchor = found[0]
        return Verdict(f"{describe(relation, True)} the{id_token(anchor)}", [self.subject, anchor])

    def describe(self) -> Verdict | None:
        if self.subject is None:
            return None
        color, found = color_name(self.room.colors[self.subject]), landmarks(self.room, np.array([self.subject]))
        place = "".join(f" {describe(relation, True)} the{id_token(anchor)}" for relation, anchor in found)
        return Verdict(f"the {color or ''}{id_token(self.subject)}{place}", [self.subject, *(row for _, row in found)])

    def within(self) -> Verdict | None:
        """Whether any such thing is in the speaker's sight, or reach."""
        rows, weights = self.fitting(), self.run.scorer.weights
        seen = self.from_speaker(np.array(rows, int)) if rows is not None else None
        if rows is None or seen is None:
            return Verdict("no") if rows == [] else None
        if self.question.kind == "reachable":
            holds = seen[1] < weights.arm_reach
        elif np.isnan(seen[0]).any():
            return None
        else:
            ahead = unit(seen[0])[:, 1] * (-1 if self.question.turned else 1)
            holds = ahead > np.cos(np.radians(weights.sight_degrees))
        return _yes_or_no(bool(holds.any()), np.array(rows, int)[holds].tolist() or rows)


_METHODS: dict[str, Callable[[_Asking], Verdict | None]] = {
    **{kind: getattr(_Asking, kind) for kind in "count parity whether which color distance direction where".split()},
    **dict.fromkeys(("height", "width", "length", "elevation", "size"), _Asking.measured),
    **dict.fromkeys(("visible", "reachable"), _Asking.within),
    "describe": _Asking.describe,
}


def reply(verifier: Verifier, room: CanonicalScene, text: str, parse: Parse, scores: SelectorScores) -> Verdict | None:
    """What the room's boxes say to a question, or None where they cannot show it.

    `scores` are a selector's, for the thing that the question is about.
    """
    question, target = read_question(text, parse), parse.target
    if target is None or question.kind not in _METHODS:
        return None
    if question.is_entering and not parse.views:
        parse = replace(parse, view=Relation("view_from", [Entity("door")]))
    scorer = constraint_scorer(verifier, room, parse)
    scorer.look(scorer.names.things + np.finfo(float).eps)
    run = Verification(verifier, scorer, text, parse, own_selector=True, alpha=None)
    return _METHODS[question.kind](_Asking(run, question, target, scores))
