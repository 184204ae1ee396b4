"""How well each candidate fits each part of a description: its name, its colours and its relations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..colors import COLOR_WORDS, color_fit, sigmoid
from ..lexicon import UNNAMED, area_of
from ..parsing.tree import NOT, Entity, Relation
from ..relations import (
    INVERSE,
    ORDERINGS,
    PLACES,
    SIDES,
    VIEW_DEPENDENT,
    Pairs,
    area_degree,
    degree,
    distance_measure,
    measure,
    pairwise_gaps,
    place_degree,
    rank_probability,
    stated_sight,
)
from ..scenes.layout import STRUCTURE, Layout
from .names import Beliefs, Names

# (relation, anchor's name, pairs, target rows, anchor rows) -> how far the relation holds for each pair, from 0 to 1.
Judge = Callable[[str, str, Pairs, np.ndarray, np.ndarray], np.ndarray]

# For each candidate, a relation is checked against this many of the nearest anchors; "between" against each end's.
NEAREST_ANCHORS, SPAN_ANCHORS = 32, 20
# Of a table with more pairs than the first, the judge sees for each candidate only those that geometry ranks highest.
MANY_PAIRS, JUDGED_PAIRS = 20_000, 4
# Among more rivals than this, near ties are the rule, and an ordering is taken more and more literally.
CROWD = 20
# A candidate is itself the anchor where no other object fits the anchor's phrase this well.
OTHER_ANCHOR = 0.2
# What is left of a candidate's weight when a statement is false of it: speakers, parsers and boxes all err.
DOUBT = 0.04
VIEW_DOUBT = 0.08
COLOR_DOUBT = 0.1
# A colour's weight is raised to this power where no name is given, since it then has to single out one of a whole room.
UNNAMED_COLOR = 3
EVEN_SHAPES = ("square", "round", "circular", "cube")
MATERIALS = ("wood", "wooden")  # colour words that say more than a colour
LONG_SHAPES = ("rectangular", "rectangle", "oblong", "oval")
# After an anchor, these may be meant of the target: "the chair at the table closest to the door".
COMPARING = ("closest", "farthest", *SIDES, "middle", "end", "corner", "center")


def by_geometry(relation: str, anchor_name: str, pairs: Pairs, targets: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The judge that needs no weights: the definitions in `relations`."""
    return degree(relation, pairs)


@dataclass
class Finding:
    """One statement, checked for R candidates.

    Attributes:
        claim: the relation, or the colour word.
        truth: [R] from 0 to 1; None where it cannot be checked, as when the room has no such anchor.
        weight: [R] what it multiplies a candidate's likelihood by.
        anchors: for each candidate, the rows of the anchors that bear it out best.
    """

    claim: Relation | str
    truth: np.ndarray | None = None
    weight: np.ndarray | float = 1.0
    anchors: list[list[int]] = field(default_factory=list)


def top_rows(weights: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` greatest weights, and any that tie with the last, so that order never decides."""
    bar = np.sort(weights)[-min(count, len(weights))]
    rows = np.flatnonzero((weights >= bar) & (weights > 0))
    return rows[np.argsort(-weights[rows], kind="stable")]


def rows_above(weights: np.ndarray, bar: float) -> np.ndarray:
    """The rows whose weight is above `bar`, the greatest first."""
    return top_rows(weights * (weights > bar), len(weights))


def _strictness(group: np.ndarray) -> float:
    """How much finer than usual an ordering's differences count, among the rivals `group` [R]."""
    return max(1.0, float(group.sum()) / CROWD) ** 3


def _ranked(values: np.ndarray, group: np.ndarray, rank: int = 1) -> np.ndarray:
    return rank_probability(values * _strictness(group), group, rank)


def placed_in(relation: Relation) -> str | None:
    """The kind of room that a relation such as "in the kitchen" puts its subject in."""
    placing = relation.type in ("inside", "on", "proximity", "closest") and relation.anchors
    return area_of(relation.anchors[0].name) if placing else None


def _hedged(truth: np.ndarray, group: np.ndarray, doubt: float) -> np.ndarray:
    """Where a statement fits nobody well, the speaker meant whoever it fits best."""
    return doubt + (1 - doubt) * (truth / ((truth * group).max() + 0.05)).clip(max=1)


class Examiner:
    """Checks the entities of one sentence against one room.

    Args:
        view: where the sentence says that the speaker stands.
        anchor_scores: [N] from 0 to 1, a selector's belief in each object as an anchor.
        beliefs: a recognizer's doubts about the labels.
    """

    def __init__(
        self,
        layout: Layout,
        judge: Judge,
        num_candidates: int,
        view: Relation | None = None,
        anchor_scores: np.ndarray | None = None,
        beliefs: Beliefs | None = None,
    ) -> None:
        self.layout, self.judge, self.num_candidates = layout, judge, num_candidates
        self.view, self.anchor_scores, self.names = view, anchor_scores, Names(layout, beliefs)
        self.sight: np.ndarray | None = None
        # By an anchor's `id`: the rows that were checked for it, and what was found.
        self.examined: dict[int, tuple[np.ndarray, list[Finding]]] = {}
        self._resolved: dict[int, np.ndarray | None] = {}

    def look(self, subject: np.ndarray) -> None:
        """Settle the line of sight from the stated view. A given viewpoint comes before it."""
        if self.view and self.view.anchors and self.layout.eye is None:
            anchor = self.resolve(self.view.anchors[0])
            if anchor is not None:
                if not self.view.anchors[0].plural:
                    rows = np.flatnonzero(anchor)
                    apart = Pairs.of(self.layout, top_rows(subject, self.num_candidates)[:, None], rows).distance
                    anchor = np.eye(
                        1, len(anchor), rows[(anchor[rows] * (1 + 0.2 / (1 + apart.mean(axis=0)))).argmax()]
                    )[0]
                self.sight = stated_sight(self.view.type, self.layout, anchor, subject)

    def resolve(self, entity: Entity, scores: np.ndarray | None = None) -> np.ndarray | None:
        """[N] how well each object fits an anchor's whole phrase, the best being 1."""
        if id(entity) not in self._resolved:
            weights = self.names.named(entity.name, entity.plural)
            if scores is not None:
                weights = scores if weights is None else scores * (weights + 0.05)
            if weights is not None:
                rows = rows_above(weights, 0.01 * weights.max())
                fit = weights[rows]
                self.examined[id(entity)] = rows, self.examine(entity, rows, weights[rows] / weights.max())
                for finding in self.examined[id(entity)][1]:
                    fit = fit * finding.weight
                weights = np.zeros(len(weights))
                weights[rows] = fit / fit.max()
            self._resolved[id(entity)] = weights
        return self._resolved[id(entity)]

    def examine(self, entity: Entity, rows: np.ndarray, group: np.ndarray, top: bool = False) -> list[Finding]:
        """Check each statement about `entity` for `rows`; `group` [R] says how far each is of its kind.

        Colours and pair relations narrow the group first. Orderings then compare what is left of it.
        """
        findings = self.colors(entity, rows, group) + self._shapes(entity, rows) + self._looks(entity, rows, group)
        for finding in findings:
            group = group * finding.weight
        sight = self.sight
        for relation in sorted(
            entity.relations + self._lifted(entity), key=lambda each: (each.type in ORDERINGS, each.type in SIDES)
        ):
            group = group / group.max()
            anchors = [self.resolve(anchor, self.anchor_scores if top else None) for anchor in relation.anchors]
            known = [
                (anchor, weights)
                for anchor, weights in zip(relation.anchors, anchors, strict=True)
                if weights is not None
            ]
            if relation.type in PLACES:
                finding = Finding(relation, place_degree(relation.type, self.layout)[rows])
            elif area := not known and placed_in(relation):
                finding = Finding(relation, area_degree(area, self.layout, rows))
            elif relation.type in ORDERINGS:
                finding = self._ordering(relation, rows, group, known, sight)
            elif relation.type == "between" and len(known) == len(anchors):
                finding = self._between(relation, rows, known)
            else:
                finding = self._pair(relation, rows, known)
            if relation.anchors and not known and relation.converse:
                # "With a green lid": a part is not an object of its own, but it tints the whole.
                for part in self.colors(relation.anchors[0], rows, group):
                    finding.weight = np.power(part.weight, -0.3 if relation.negated else 0.5)
            if finding.truth is not None:
                doubt = VIEW_DOUBT if relation.type in VIEW_DEPENDENT else DOUBT
                doubt /= _strictness(group) if relation.type in ORDERINGS else 1
                finding.weight = _hedged(finding.truth, group, doubt)
                if relation.negated:
                    finding.truth, finding.weight = 1 - finding.truth, 1 + 2 * doubt - finding.weight
                elif sight is None and relation.type in ("on", "above", "under", "inside") and finding.anchors:
                    # "The left pillow on the bed" is seen as the bed is.
                    host = finding.anchors[int((group * finding.weight).argmax())][0]
                    sight = None if self.layout.labels[host] == "floor" else self.layout.sights[host]
            group = group * finding.weight
            findings.append(finding)
        return findings

    def _lifted(self, entity: Entity) -> list[Relation]:
        """Relations that were parsed as an anchor's, though it needs no telling apart: they are the entity's.

        In "the box on the floor by the door", it is the box that is by the door.
        """
        lifted = []
        for anchor in (anchor for relation in entity.relations if not relation.negated for anchor in relation.anchors):
            named = self.names.named(anchor.name, anchor.plural) if anchor.relations else None
            backdrop = named is None or anchor.name in STRUCTURE
            if backdrop or (named is not None and (named > 0.3).sum() == 1):
                lifted += [
                    each
                    for each in anchor.relations
                    if (not each.converse if each.type in COMPARING else backdrop and each.anchors)
                ]
        return lifted

    def _shapes(self, entity: Entity, rows: np.ndarray) -> list[Finding]:
        """A box shows only how long a thing is for its width, so shape sways a choice and is never false."""
        sides = np.sort(self.layout.own_sizes[rows] + 0.02, axis=1)
        footprint = np.sort(self.layout.own_sizes[rows, :2] + 0.02, axis=1)
        flat = sides[:, 0] < 0.3 * sides[:, 1]
        even = np.where(flat, sides[:, 1] / sides[:, 2], footprint[:, 0] / footprint[:, 1])
        words = [word for word in entity.attributes if word in EVEN_SHAPES + LONG_SHAPES]
        return [Finding(word, weight=0.1 + (even**3 if word in EVEN_SHAPES else 1 - even**2)) for word in words[:1]]

    def _looks(self, entity: Entity, rows: np.ndarray, group: np.ndarray) -> list[Finding]:
        """Words that only a picture can bear out, such as "striped". They sway a choice and are never false."""
        findings, guesses = [], self.names.guesses
        for said in entity.attributes if guesses.seen.any() else ():
            word = said.removeprefix(NOT)
            if word not in COLOR_WORDS or word in MATERIALS:
                fits = guesses.attribute_fit(word, entity.name if entity.name not in UNNAMED else "object")[rows]
                fits = (fits - np.average(fits, weights=group + 1e-9)) * (-1 if said.startswith(NOT) else 1)
                findings.append(Finding(said, weight=_hedged(sigmoid(fits), group, COLOR_DOUBT)))
        return findings

    def colors(self, entity: Entity, rows: np.ndarray, group: np.ndarray) -> list[Finding]:
        words = [word for word in entity.attributes if word in COLOR_WORDS]
        hues = [word for word in words if COLOR_WORDS[word] not in ("dark", "light")]
        findings = []
        group, power = (self.names.things[rows], UNNAMED_COLOR) if entity.name in UNNAMED else (group, 1)
        # A thing of two colours has neither as its mean, so such words are taken together.
        for said in filter(None, (hues, [word for word in words if word not in hues][:1])):
            fit = np.max([color_fit(COLOR_WORDS[word], self.layout.colors[rows]) for word in said], axis=0)
            finding = Finding(" and ".join(said))
            if not np.isnan(fit).all():
                finding.truth = np.nan_to_num(fit, nan=0.5)
                finding.weight = _hedged(finding.truth, group, COLOR_DOUBT * len(said)) ** power
            findings.append(finding)
        # "Not the red one by the door" may deny more than the colour, so a denial sways a choice and is never false.
        for word in (each.removeprefix(NOT) for each in entity.attributes if each.startswith(NOT)):
            if word in COLOR_WORDS and word not in words:
                fit = np.nan_to_num(color_fit(COLOR_WORDS[word], self.layout.colors[rows]))
                findings.append(Finding(NOT + word, weight=_hedged((1 - fit) ** 2, group, DOUBT)))
        return findings

    def _candidates(
        self, weights: np.ndarray, rows: np.ndarray, count: int = NEAREST_ANCHORS
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each of `rows`, the `count` nearest rows [R, A] that may be its anchor, and their weights [R, A].

        Nothing is its own anchor.
        """
        anchors = rows_above(weights, 0.02)
        if len(anchors) > count:
            closeness = weights[anchors] / (1 + pairwise_gaps(self.layout, rows, anchors)) * (rows[:, None] != anchors)
            anchors = anchors[np.sort(np.argpartition(-closeness, count, axis=1)[:, :count], axis=1)]
        anchors = np.broadcast_to(anchors, (len(rows), anchors.shape[-1]))
        return anchors, weights[anchors] * ~self.layout.same_box(rows[:, None], anchors)

    def _judged(
        self, kind: str, name: str, pairs_of: Callable[..., Pairs], prior: np.ndarray, *rows: np.ndarray
    ) -> np.ndarray:
        """[R, A] how far a relation holds for `pairs_of(*rows)`, times `prior`. Each of `rows` is [R, A]."""
        if prior.size <= MANY_PAIRS:
            return self.judge(kind, name, pairs_of(*rows), rows[0], rows[1]) * prior
        likeliest = np.argsort(-degree(kind, pairs_of(*rows)) * prior, axis=1, kind="stable")[:, :JUDGED_PAIRS]
        rows = tuple(np.take_along_axis(each, likeliest, axis=1) for each in rows)
        table = np.zeros(prior.shape)
        np.put_along_axis(table, likeliest, self.judge(kind, name, pairs_of(*rows), rows[0], rows[1]), axis=1)
        return table * prior

    def _pair(self, relation: Relation, rows: np.ndarray, known: list[tuple[Entity, np.ndarray]]) -> Finding:
        kind = "proximity" if relation.type == "between" else relation.type
        pairs_of = partial(Pairs.of, self.layout, sight=self.sight if kind in VIEW_DEPENDENT else None)
        truths, best = [], []
        for entity, weights in known:
            anchors, prior = self._candidates(weights, rows)
            targets = np.broadcast_to(rows[:, None], anchors.shape)
            if relation.converse and kind in VIEW_DEPENDENT:
                table = self._judged(INVERSE[kind], "object", pairs_of, prior, anchors, targets)
            else:
                table = self._judged(kind, entity.name, pairs_of, prior, targets, anchors)
            order = np.argsort(-table, axis=1, kind="stable")[:, : 3 if kind == "surrounded_by" else 1]
            truths.append(np.take_along_axis(table, order, axis=1).mean(axis=1))
            best.append(np.take_along_axis(anchors, order, axis=1))
        if not truths:
            return Finding(relation)
        return Finding(relation, np.prod(truths, axis=0) ** (1 / len(truths)), anchors=np.hstack(best).tolist())

    def _between(self, relation: Relation, rows: np.ndarray, known: list[tuple[Entity, np.ndarray]]) -> Finding:
        (first, first_prior), (second, second_prior) = (
            self._candidates(known[side][1], rows, SPAN_ANCHORS) for side in (0, -1)
        )
        spans = np.broadcast_arrays(rows[:, None, None], first[:, :, None], second[:, None])
        targets, starts, stops = (each.reshape(len(rows), -1) for each in spans)
        prior = (first_prior[:, :, None] * second_prior[:, None]).reshape(len(rows), -1) * (starts != stops)
        table = self._judged(
            "between", known[0][0].name, partial(Pairs.spanning, self.layout), prior, targets, starts, stops
        )
        ends = np.stack([starts, stops], axis=-1)
        return Finding(relation, table.max(axis=1), anchors=ends[np.arange(len(rows)), table.argmax(axis=1)].tolist())

    def _ordering(
        self,
        relation: Relation,
        rows: np.ndarray,
        group: np.ndarray,
        known: list[tuple[Entity, np.ndarray]],
        sight: np.ndarray | None,
    ) -> Finding:
        if relation.type in ("closest", "farthest"):
            return self._by_distance(relation, rows, group, known)
        finding, near = Finding(relation), np.ones(len(rows))
        if known:
            # "At the end of the table" compares those that are at the table.
            finding = self._pair(Relation("proximity"), rows, known[:1])
            finding.claim = relation
            assert finding.truth is not None
            near = _hedged(finding.truth, group, DOUBT)
            group = group * near / (group * near).max()
            hosts = np.array(finding.anchors)[:, 0]
            if relation.type in ("middle", "end"):
                offset = np.abs(self.layout.centers[rows] - self.layout.centers[hosts])[:, :2]
                along = (offset / self.layout.sizes[hosts, :2].clip(0.1))[
                    np.arange(len(rows)), self.layout.sizes[hosts, :2].argmax(axis=1)
                ]
                finding.truth = near * _ranked(along / (0.05 if relation.type == "end" else -0.05), group)
                return finding
            sight = self.layout.sights[hosts[group.argmax()]] if sight is None else sight
        if sight is None:
            members = np.zeros(len(self.layout))
            members[rows] = group**2
            sight = self.layout.group_sight(members)
        values = measure(relation.type, self.layout, rows, group, sight)
        finding.truth = near * _ranked(values, group, relation.rank)
        return finding

    def _by_distance(
        self, relation: Relation, rows: np.ndarray, group: np.ndarray, known: list[tuple[Entity, np.ndarray]]
    ) -> Finding:
        if not known:
            return Finding(relation)
        distances, best, is_anchor = [], [], np.zeros(len(rows), bool)
        for _, weights in known:
            anchors, prior = self._candidates(weights, rows)
            # From the nearest of the anchors that fit; one that fits less counts as further off.
            table = Pairs.of(self.layout, rows[:, None], anchors).distance + 0.3
            table = table / prior.clip(1e-3) ** (1 if relation.type == "closest" else 3)
            distances.append(table.min(axis=1) - 0.3)
            best.append(anchors[np.arange(len(rows)), table.argmin(axis=1)])
            is_anchor |= prior.max(axis=1) < OTHER_ANCHOR
        values = distance_measure(relation.type, np.mean(distances, axis=0))
        truth = _ranked(values, group * ~is_anchor, relation.rank) * ~is_anchor
        return Finding(relation, truth, anchors=np.column_stack(best).tolist())
