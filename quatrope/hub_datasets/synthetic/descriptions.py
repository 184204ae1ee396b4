"""Choose what to say of an object in a room, so that it is true and tells the object from its like."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

import numpy as np

from ...language.names import BROADER, catalog_match
from ...language.tree import Entity, Parse, Relation
from ...relations import (
    INVERSE,
    ORDERINGS,
    PAIR_RELATIONS,
    PLACES,
    SIDES,
    VIEW_DEPENDENT,
    degree,
    distance_measure,
    measure,
    place_degree,
    stated_view_direction,
)
from ...scenes.canonical import CanonicalScene
from ...scenes.catalog import STRUCTURE, kind_of, kinds_of, normalize
from ...scenes.colors import COLOR_WORDS
from ...scenes.pairs import Pairs

# How often each kind of statement is tried. Those that seldom hold are tried more often than they come out.
WEIGHTS = {
    "closest": 10, "farthest": 7, "proximity": 11, "left_of": 5, "right_of": 5, "front_of": 4, "behind": 3.5,
    "above": 14, "on": 10, "under": 14, "below": 9, "inside": 8, "between": 7, "surrounded_by": 8, "supporting": 24,
    "containing": 8, "against": 2, "facing": 2, "across": 1.5, "leftmost": 6, "rightmost": 6, "frontmost": 0.7,
    "backmost": 0.7, "middle": 14, "end": 1.5, "highest": 14, "lowest": 14, "largest": 12, "smallest": 10, "tallest": 6,
    "shortest": 4, "longest": 5, "alone": 6, "corner": 4, "center": 5, "color": 5,
}  # fmt: skip
TRUE, FALSE = 0.55, 0.3
CONVERSABLE = ("left_of", "right_of", "front_of", "behind", "above", "below", "proximity")


@dataclass
class Statement:
    """A relation or a colour word, the rows that it holds for, and the rows of its anchors."""

    claim: Relation | str
    holds: np.ndarray
    anchors: list[int] = field(default_factory=list)
    mentioned: list[int] = field(default_factory=list)


@dataclass
class Description:
    """`targets`, `anchors` (of the first relation that has any) and `mentioned` are rows of the room."""

    parse: Parse
    targets: list[int]
    anchors: list[int]
    mentioned: list[int]
    statements: list[Statement]


class Describer:
    def __init__(
        self, room: CanonicalScene, colors: list[str], rng: Random, relations: list[str] | None = None
    ) -> None:
        self.room, self.colors, self.rng = room, colors, rng
        self.weights = {name: WEIGHTS[name] for name in relations or WEIGHTS}
        self.simple = relations is not None
        self.rows = np.arange(len(room))
        self.things = [row for row, label in enumerate(room.labels) if label not in (*STRUCTURE, "object", "")]
        self.pairs = Pairs.of(room, self.rows[:, None], self.rows[None])
        self.salience = room.sizes.max(axis=1).clip(0.3, 1.2) / [
            len(self.group(row)) ** 1.5 for row in range(len(room))
        ]
        self._degrees: dict[str, np.ndarray] = {}
        self._view: Relation | None = None
        self._view_direction: np.ndarray | None = None

    def describe(self, unnamed: bool = False, plural: bool = False) -> Description | None:
        """A description of one object, or with `plural` of several; None where this attempt finds none."""
        rng = self.rng
        crowded = [row for row in self.things if len(self.group(row)) > 1]
        if not self.things:
            return None
        target = rng.choice(crowded if crowded and not unnamed and rng.random() < 0.93 else self.things)
        rivals = np.array(self.things) if unnamed else self.group(target)
        entity = Entity("object" if unnamed else self.name(target), plural=plural)
        self._view = self._view_direction = None
        viewed = self._choose_view(target) if not self.simple and rng.random() < 0.14 else []

        statements: list[Statement] = []
        for _ in range(14):
            kind = rng.choices(list(self.weights), list(self.weights.values()))[0]
            if self._view and rng.random() < 0.6:
                kind = rng.choice(("leftmost", "rightmost") * 3 + VIEW_DEPENDENT)
            if (plural or unnamed) and kind in ORDERINGS and (plural or kind in (*SIDES, "middle", "end", "alone")):
                continue
            if any(_kind(said) == kind and (kind != "proximity" or rng.random() < 0.7) for said in statements):
                continue
            statement = self.state(kind, target, rivals)
            if statement is None or (len(statement.holds) == len(rivals) > 1 and (statements or rng.random() < 0.95)):
                continue
            if (self.simple or len(statements) == 2) and len(statement.holds) > 1:
                continue
            statements.append(statement)
            rivals = statement.holds
            if plural or len(rivals) == 1:
                break
        if not statements or (len(rivals) > 1) != plural:
            return None
        if not (self.simple or plural) and len(statements) < 3 and rng.random() < 0.25:
            statements += self._aside(target, statements)

        for statement in statements:
            if isinstance(statement.claim, str):
                entity.attributes.append(statement.claim)
            else:
                entity.relations.append(statement.claim)
        anchors = next((statement.anchors for statement in statements if statement.anchors), [])
        mentioned = viewed + [row for statement in statements for row in statement.anchors + statement.mentioned]
        return Description(Parse(entity, self._view), rivals.tolist(), anchors, mentioned, statements)

    def group(self, row: int) -> np.ndarray:
        return self.room.groups[self.room.labels[row]]

    def name(self, row: int) -> str:
        """The label, or another name that fits no other object in the room better."""
        label = self.room.labels[row]
        name = self.room.scene.objects[row].label or "object"
        if self.rng.random() < 0.25 and kinds_of(label):
            kind = kind_of(label)
            other = self.rng.choice((kind.label, *kind.synonyms, kind.parent or name)) if kind else name
            fits = {each: catalog_match(normalize(other), each) for each in self.room.groups}
            if fits.pop(label) > max([BROADER - 0.01, *fits.values()]):
                return other
        return name

    def color_word(self, row: int) -> str:
        color = self.colors[row]
        words = [word for word, meant in COLOR_WORDS.items() if meant == color]
        return color if self.rng.random() < 0.7 else self.rng.choice(words)

    def degrees(self, relation: str) -> np.ndarray:
        """[N, N] targets by anchors, in the stated view if there is one."""
        if self._view_direction is not None and relation in VIEW_DEPENDENT:
            pairs = Pairs.of(self.room, self.rows[:, None], self.rows[None], self._view_direction)
            return degree(relation, pairs) * (1 - np.eye(len(self.rows)))
        if relation not in self._degrees:
            self._degrees[relation] = degree(relation, self.pairs) * (1 - np.eye(len(self.rows)))
        return self._degrees[relation]

    def state(self, kind: str, target: int, rivals: np.ndarray) -> Statement | None:
        """Something of this kind that is clearly true of `target`, and clearly true or false of each rival."""
        if kind == "color":
            if not self.colors[target]:
                return None
            same = np.array([self.colors[row] == self.colors[target] for row in rivals])
            return Statement(self.color_word(target), rivals[same])
        if kind in PLACES:
            return self._split(Relation(kind), place_degree(kind, self.room)[rivals], target, rivals)
        if kind == "between":
            return self._between(target, rivals)
        if kind in PAIR_RELATIONS:
            return self._paired(kind, target, rivals)
        return self._ordered(kind, target, rivals) if len(rivals) > 1 else None

    def _split(self, relation: Relation, degrees: np.ndarray, target: int, rivals: np.ndarray) -> Statement | None:
        own = degrees[rivals == target][0]
        if own < FALSE and degrees.max() > TRUE and not self.simple and self.rng.random() < 0.12:
            relation.negated = True
            return Statement(relation, rivals[degrees < TRUE])
        if own < (0.35 if relation.type in VIEW_DEPENDENT else TRUE) or degrees.max() > own + 0.15:
            return None
        return Statement(relation, rivals[degrees > own * FALSE / TRUE])

    def _anchor(self, row: int) -> tuple[Entity, np.ndarray, list[int]]:
        """A phrase for an anchor, the rows that it may mean, and the rows that it mentions in turn."""
        entity, meant = Entity(self.name(row)), self.group(row)
        if self.simple or self.room.labels[row] in STRUCTURE:
            return entity, meant, []
        if self.rng.random() < 0.15 and self.colors[row]:
            entity.attributes.append(self.color_word(row))
            meant = np.array([other for other in meant if self.colors[other] == self.colors[row]])
        if self.rng.random() < (0.3 if len(meant) > 1 else 0.04):
            kind = self.rng.choice(("proximity", "supporting", "on", "largest", "smallest", "corner", "below", "above"))
            self.simple = True
            inner = self.state(kind, row, meant)
            self.simple = False
            if inner and isinstance(inner.claim, Relation):
                entity.relations.append(inner.claim)
                return entity, inner.holds, inner.anchors
        return entity, meant, []

    def _others(self, target: int) -> np.ndarray:
        return np.array(
            [label not in (self.room.labels[target], "object", "", "ceiling") for label in self.room.labels]
        )

    def _pick(self, chances: np.ndarray) -> int | None:
        """People pick landmarks that are large and have no twin."""
        weights = chances * self.salience
        return self.rng.choices(range(len(weights)), weights.tolist())[0] if weights.sum() > 0 else None

    def _paired(self, kind: str, target: int, rivals: np.ndarray) -> Statement | None:
        converse = kind in CONVERSABLE and not self.simple and self.rng.random() < 0.13
        table = self.degrees(INVERSE[kind]).T if converse else self.degrees(kind)
        allowed = self._others(target)
        for label, relations in (("floor", ("on",)), ("wall", ("on", "against", "proximity", "facing"))):
            if kind not in relations or converse or (len(rivals) == 1 and self.rng.random() < 0.7):
                allowed[self.room.groups.get(label, [])] = False
        basis = target if self.simple or self.rng.random() < 0.85 else self.rng.choice(rivals.tolist())
        row = self._pick(allowed * table[basis] * (table[basis] > 0.35))
        if row is None:
            return None
        anchor, meant, mentioned = self._anchor(row)
        if kind == "surrounded_by":  # by all of a kind, so none is singled out
            anchor, meant, mentioned = Entity(anchor.name), np.setdiff1d(self.group(row), rivals), []
        degrees = table[np.ix_(rivals, meant)]
        if kind == "surrounded_by":
            if len(meant) < 3:
                return None
            anchor.plural, degrees = True, np.sort(degrees, axis=1)[:, :-2]
        elif (table[target, meant] > TRUE).sum() > 1 and self.room.labels[row] != "wall":
            anchor.plural = self.rng.random() < 0.7
        statement = self._split(Relation(kind, [anchor], converse=converse), degrees.max(axis=1), target, rivals)
        if statement:
            statement.anchors = [row if basis != target else int(meant[table[target, meant].argmax()])]
            statement.mentioned = mentioned + (meant.tolist() if anchor.plural else [])
        return statement

    def _between(self, target: int, rivals: np.ndarray) -> Statement | None:
        allowed = self._others(target) & np.isin(self.rows, self.things)
        first = self._pick(allowed / (0.5 + self.pairs.gap[target]))
        if first is None:
            return None
        degrees = degree("between", Pairs.spanning(self.room, np.array(target), np.array(first), self.rows))
        second = self._pick(allowed * (degrees > TRUE))
        if second is None:
            return None
        anchors = [Entity(self.name(first)), Entity(self.name(second))]
        if self.room.labels[first] == self.room.labels[second]:
            anchors = [Entity(anchors[0].name, plural=True)]
        spans = Pairs.spanning(self.room, rivals[:, None, None], self.group(first)[:, None], self.group(second)[None])
        statement = self._split(Relation("between", anchors), degree("between", spans).max(axis=(1, 2)), target, rivals)
        if statement:
            statement.anchors = [first, second]
        return statement

    def _ordered(self, kind: str, target: int, rivals: np.ndarray) -> Statement | None:
        relation, anchors = Relation(kind), []
        mentioned: list[int] = []
        if kind in ("closest", "farthest"):
            allowed = self._others(target) & np.isin(self.rows, self.things)
            table = distance_measure(kind, self.pairs.distance)
            leads = table[target] - table[rivals[rivals != target]].max(axis=0)
            row = self._pick(allowed * np.where(leads > 0, 1, 0.03))
            if row is None:
                return None
            anchor, meant, mentioned = self._anchor(row)
            reduce: Callable[..., np.ndarray] = np.max if kind == "closest" else np.min
            values = reduce(table[np.ix_(rivals, meant)], axis=1)
            relation.anchors, anchors = [anchor], [int(meant[self.pairs.distance[target, meant].argmin()])]
        else:
            if kind in ("middle", "end", "alone") and len(rivals) < 3:
                return None
            members = np.isin(self.rows, rivals).astype(float)
            view_direction = (
                self.room.group_view_direction(members) if self._view_direction is None else self._view_direction
            )
            values = measure(kind, self.room, rivals, members[rivals], view_direction)
        lead = values[rivals != target] - values[rivals == target]
        relation.rank = 1 + int((lead > 0).sum())
        countable = kind in ("closest", "leftmost", "rightmost", "highest", "lowest") and not self.simple
        if np.abs(lead).min() < 2.2 or relation.rank > (
            min(3, len(rivals) - 2) if countable and len(rivals) > 3 else 1
        ):
            return None
        return Statement(relation, np.array([target]), anchors, mentioned)

    def _aside(self, target: int, said: list[Statement]) -> list[Statement]:
        """Something true that the listener did not need."""
        for kind in self.rng.sample(
            ("color", "color", "proximity", "on", "against", "supporting", "below", "corner"), 3
        ):
            if kind not in map(_kind, said) and (statement := self.state(kind, target, np.array([target]))):
                return [statement]
        return []

    def _choose_view(self, target: int) -> list[int]:
        single = [len(self.group(row)) == 1 and self.room.sizes[row].max() > 0.7 for row in range(len(self.rows))]
        row = self._pick(self._others(target) & np.isin(self.rows, self.things) & single)
        if row is None or self.room.viewer_position is not None:
            return []
        view = self.rng.choices(("view_facing", "view_from", "view_back_to"), (8, 2, 1))[0]
        self._view = Relation(view, [Entity(self.name(row))])
        subject = np.isin(self.rows, self.group(target)).astype(float)
        self._view_direction = stated_view_direction(view, self.room, (self.rows == row).astype(float), subject)
        return [row]


def _kind(statement: Statement) -> str:
    return "color" if isinstance(statement.claim, str) else statement.claim.type
