"""The reranker's inputs: a sentence's words, its likeliest candidates, and how each bears out each constraint.

A constraint is here a statement that the parser found, or any thing that the sentence names.
"""

import zlib
from dataclasses import dataclass

import numpy as np

from ..language.names import SYNONYM, WORD, match, mentions, plain_text
from ..language.tree import Entity, Relation
from ..relations import SIDES, distance_measure, measure, place_degree, rank_probability
from ..scenes.canonical import CanonicalScene, unit
from ..scenes.catalog import UNNAMED, kind_of, stem
from ..scenes.colors import COLOR_WORDS, opponent
from ..scenes.pairs import Pairs, stacked
from .candidates import FAINT, Evidence, gather
from .constraints import ConstraintScorer
from .evidence import top_rows
from .features import PAIR_SIZE, pair_features

SHORTLIST = 14
MOST_TIES = 256  # of the candidates that the rules cannot tell from the last on the shortlist
MAX_CONSTRAINTS, MOST_INSTANCES = 6, 32
BUCKETS = 1 << 13
LARGEST = 10  # of any input, so that an anchor in another room looks like one at the far end of this
WORD_FLAGS, CANDIDATE_SIZE, CONSTRAINT_SIZE = 3, 93, PAIR_SIZE + 26
TRAITS = ("largest", "tallest", "longest", "highest", "alone", "middle")


@dataclass
class _Constraint:
    """`word` is its place in the sentence, `anchors` [K, A] are rows, and `facts` are eight numbers or [K] each."""

    kind: str
    word: int
    anchors: np.ndarray | None
    facts: tuple[np.ndarray | float, ...]


def bucket(word: str) -> int:
    """A word's embedding; 0 is padding."""
    return 1 + zlib.crc32(stem(word).encode(errors="replace")) % (BUCKETS - 1)


def _label_buckets(room: CanonicalScene, rows: np.ndarray) -> np.ndarray:
    labels = (room.labels[row] for row in rows.flat)
    kinds = [f"a {kind.label}" if (kind := kind_of(label)) else "a thing" for label in labels]
    return np.array(list(map(bucket, kinds)), int).reshape(rows.shape)


def _rank_features(values: np.ndarray, membership: np.ndarray) -> np.ndarray:
    """[V, K, 3] from `values` [V, K] in just noticeable steps: the chances of being first and last, and the lead."""
    lead = np.arcsinh((values - (values @ membership / membership.sum())[:, None]) / 3)
    return stacked(2 * rank_probability(values, membership), 2 * rank_probability(-values, membership), lead)


def _view_directions(scorer: ConstraintScorer, rows: np.ndarray, membership: np.ndarray) -> np.ndarray:
    """[4, 2] the ways that a speaker may look at the group: as stated, from mid-room, from the door, at its fronts."""
    room, members = scorer.room, np.zeros(len(scorer.room))
    members[rows] = membership**2
    usual = room.group_view_direction(members) if scorer.view_direction is None else scorer.view_direction
    if room.viewer_position is not None:
        return np.tile(usual, (4, 1))
    middle, doors = members @ room.centers[:, :2] / members.sum(), np.fmax(scorer.names.fits("door"), 0) ** 4
    entrance = doors @ room.centers[:, :2] / doors.sum() if doors.max() > 0.1 else middle - usual
    return unit(np.stack([usual, middle, middle - entrance, 0.05 * usual - members @ room.fronts]))


def _candidates(
    scorer: ConstraintScorer,
    target: Entity,
    evidence: Evidence,
    kept: np.ndarray,
    narrowed: np.ndarray,
    view_directions: np.ndarray,
) -> np.ndarray:
    """[K, CANDIDATE_SIZE] each candidate's name, its box and its standing among its like."""
    room, names, rows, membership = scorer.room, scorer.names, evidence.rows[kept], evidence.membership[kept]
    fits, sizes = np.nan_to_num(evidence.name_fits[rows]), np.log(room.own_sizes[rows] + 0.05)
    footprint, color = np.sort(sizes[:, :2]), np.nan_to_num(opponent(room.colors[rows]) - (0.4, 0, 0))
    naming = [
        np.log(evidence.name_scores[kept] + 0.003) / 2,
        membership,
        narrowed,
        np.log(evidence.support[kept] + 1e-5) / 3,
    ]
    naming += [fits, fits == 1, fits == fits.max(), names.doubts[rows], names.mislabelled(target.name)[rows]]
    naming += [names.size_fits(target.name)[rows], np.log([len(room.groups[room.labels[row]]) for row in rows])]
    naming += [room.plural[rows], room.plural[rows] == target.plural]
    sentence = [names.unreliable, target.name in UNNAMED, np.log(membership.sum()), np.log(narrowed.sum())]
    sentence += [scorer.view_direction is not None]

    others = Pairs.of(room, rows[:, None], np.flatnonzero(names.things))
    apart = ~room.same_box(rows[:, None], np.flatnonzero(names.things))
    over = others.swapped().covered[..., :2].prod(axis=-1) * (others.offset[..., 2] < 0) * (others.gap < 0.15)
    peers = Pairs.of(room, rows[:, None], rows).covered.prod(axis=-1) * ~room.same_box(rows[:, None], rows) * membership
    counts = [(~apart).sum(axis=1), (over * apart).sum(axis=1), ((others.gap < 0.3) * apart).sum(axis=1)]
    box = [*footprint.T, sizes[:, 2], room.bottoms[rows].clip(-1, 3), room.tops[rows].clip(-1, 3)]
    box += [*np.exp(-2 * np.sort(room.wall_gaps[rows])).T, *np.log1p(counts), peers.max(axis=1), peers.max(axis=0)]
    box += [place_degree(place, room)[rows] for place in ("corner", "center")]
    box += [*(3 * color).T, np.isnan(room.colors[rows, 0]), ~np.isnan(room.facings[rows])]
    box += [(room.fronts[rows] * unit(room.centers[rows, :2])).sum(axis=1), room.fronts[rows] @ view_directions[0]]

    traits = [measure(name, room, rows, narrowed, view_directions[0]) for name in TRAITS]
    traits += [(footprint[:, 1] - footprint[:, 0]) / 0.1, color[:, 0] / 0.03, room.bottoms[rows] / 0.06]
    traits += [measure("rightmost", room, rows, narrowed, view_direction) for view_direction in view_directions]
    traits += [measure("backmost", room, rows, narrowed, view_direction) for view_direction in view_directions[::2]]
    standings = [
        *_rank_features(np.array(traits), narrowed),
        *_rank_features(np.array([traits[0], traits[9]]), membership),
    ]
    tints = 6 * (color - membership @ color / membership.sum())
    return np.column_stack([*naming, np.tile(sentence, (len(rows), 1)), *box, *standings, tints])


def _is_new(claim: Relation | str) -> bool:
    """A reranker has no embedding for "the other", which is nothing to check without an earlier answer."""
    return isinstance(claim, Relation) and claim.type == "other"


def _stated(evidence: Evidence, kept: np.ndarray, words: list[str]) -> list[_Constraint]:
    constraint_features = []
    for constraint in [each for each in evidence.constraints if not _is_new(each.claim)][:MAX_CONSTRAINTS]:
        claim = constraint.claim
        said = (claim if isinstance(claim, str) else claim.text).split()
        word = next((at for at in range(len(words)) if words[at : at + len(said)] == said), -1) + 1
        truth = np.full(len(kept), 0.5) if constraint.truth is None else constraint.truth[kept]
        weight = (constraint.weight * np.ones(len(evidence.rows)))[kept]
        flags = (claim.negated, claim.converse, claim.rank > 1) if isinstance(claim, Relation) else (0, 0, 0)
        facts = (constraint.truth is not None, 2 * truth, np.log(truth + 0.01) / 2, np.log(weight + 1e-3), *flags, 0)
        anchors = np.array(constraint.anchors)[kept] if constraint.anchors else None
        kind = (
            constraint.read_as or claim.type
            if isinstance(claim, Relation)
            else "color"
            if claim.split()[-1] in COLOR_WORDS
            else "shape"
        )
        constraint_features.append(_Constraint(f"stated {kind}", word, anchors, facts))
    return constraint_features


def _mentioned(
    scorer: ConstraintScorer, rows: np.ndarray, name: str, word: int, plural: bool, weights: np.ndarray
) -> _Constraint:
    """The constraint of a thing that is named: its anchor is the nearest other object of that name."""
    room, instances = scorer.room, top_rows(weights * (weights > 0.1), MOST_INSTANCES)
    prior = weights[instances] * ~room.same_box(rows[:, None], instances)
    fits = np.nan_to_num(scorer.names.fits(name))
    # A statement's anchor is read loosely, so this one is read to the letter.
    literal = np.where(fits == 1, np.where(room.plural == plural, 1, 0.1), 0.05 + scorer.names.unreliable / 2)
    distance = Pairs.of(room, rows[:, None], instances).distance
    nearest = (prior**2 * literal[instances] / (0.3 + distance)).argmax(axis=1)
    anchor = (prior[np.arange(len(rows)), nearest], fits[instances[nearest]], np.log(weights.sum()))
    facts = (0, 0, *anchor, np.log(weights[rows] + 0.01) / 2, fits[rows], fits[rows] == 1)
    return _Constraint("named", word, instances[nearest, None], facts)


def _relative_geometry(
    room: CanonicalScene, rows: np.ndarray, anchors: np.ndarray, membership: np.ndarray, view_direction: np.ndarray
) -> np.ndarray:
    """[C, K, CONSTRAINT_SIZE - 8] how the candidates lie to their `anchors` [C, K], from each likely side."""
    pairs = Pairs.of(room, rows, anchors)
    seen = [
        Pairs.of(room, rows, anchors, each).offset[..., :2] for each in (view_direction, room.view_directions[rows])
    ]
    labels = 2 * room.label_numbers[rows] + room.plural[rows]
    closest = distance_measure("closest", pairs.distance)
    # Among the objects of a candidate's very label, too, as a speaker who tells "chair" from "armchair" compares.
    alike = (labels[:, None] == labels) & ~np.eye(len(rows), dtype=bool)
    behind = closest[:, None] - closest[:, :, None]
    leads = [np.tanh(np.where(alike, sign * behind, -20).max(axis=-1) / 4) for sign in (1, -1)]
    return np.concatenate(
        [
            pair_features(pairs),
            np.arcsinh(3 * np.concatenate(seen, axis=-1)) / 2,
            _rank_features(closest, membership),
            _rank_features(pairs.offset[..., 0] / 0.1, membership),
            _rank_features(room.sizes[anchors].max(axis=-1) / 0.1, membership),
            stacked(*leads, ~np.isnan(room.facings[anchors]), room.viewer_position is not None, 1),
        ],
        axis=-1,
    )


def encode(
    scorer: ConstraintScorer, text: str, target: Entity, probs: np.ndarray, count: int
) -> tuple[Evidence, np.ndarray, dict[str, np.ndarray]]:
    """The evidence, the places [K] of the shortlist among its rows, and the inputs. Word 0 opens the sentence."""
    room, text = scorer.room, plain_text(text)
    found = list(WORD.finditer(text))
    words, ends = [each[0] for each in found], {each.end() - 1: at for at, each in enumerate(found, 1)}
    things = [(name, ends[last]) for name, last in mentions(text, room.labels) if last in ends]
    plurals = [False, *(stem(word) != word for word in words)]
    present = [
        (name, word, plurals[word], weights)
        for name, word in things
        if name not in UNNAMED and (weights := scorer.names.name_scores(name, plurals[word])) is not None
    ][:MAX_CONSTRAINTS]

    # The parser may have taken the wrong thing for the target, so the other things that are named compete too.
    rivals = 0.1 * np.max([np.zeros(len(room)), *(weights * scorer.names.things for *_, weights in present)], axis=0)
    evidence = gather(scorer, target, probs, count, rivals)
    plausibility = np.maximum(evidence.name_scores, rivals[evidence.rows])
    kept = top_rows(plausibility * (plausibility > FAINT * plausibility.max()) * evidence.support**0.3, SHORTLIST)[
        :MOST_TIES
    ]
    rows, narrowed = evidence.rows[kept], evidence.membership.copy()
    for constraint in evidence.constraints:
        if isinstance(constraint.claim, str) or (constraint.read_as or constraint.claim.type) not in SIDES:
            narrowed *= constraint.weight
    narrowed = narrowed[kept] / narrowed[kept].max()
    view_directions = _view_directions(scorer, rows, narrowed)

    constraint_features = _stated(evidence, kept, words) + [_mentioned(scorer, rows, *each) for each in present]
    constraint_features = constraint_features or [_Constraint("nothing", 0, None, (0,) * 8)]
    anchors = np.array([rows if item.anchors is None else item.anchors[:, 0] for item in constraint_features])
    anchored = np.array([item.anchors is not None for item in constraint_features])[:, None] & (anchors != rows)
    geometry = (
        _relative_geometry(room, rows, anchors, evidence.membership[kept], view_directions[0]) * anchored[..., None]
    )
    for item, geometry_row in zip(constraint_features, geometry, strict=True):
        if item.kind == "stated between" and item.anchors is not None and item.anchors.shape[1] == 2:
            geometry_row[:, :PAIR_SIZE] = pair_features(Pairs.spanning(room, rows, *item.anchors.T))
    facts = np.array([stacked(np.zeros(len(rows)), *item.facts)[:, 1:] for item in constraint_features])

    flags = np.zeros((1 + len(words), WORD_FLAGS))
    for name, word in things:
        flags[word, :2] = 1, match(name, target.name) >= SYNONYM
    flags[[item.word for item in constraint_features if item.kind != "named"], 2] = 1
    inputs = {
        "word_ids": np.array([bucket(word) for word in ["<start>", *words]]),
        "word_flags": flags.astype(np.float16),
        "label_ids": _label_buckets(room, rows),
        "candidates": _candidates(scorer, target, evidence, kept, narrowed, view_directions).astype(np.float16),
        "prior": np.log(evidence.likelihood[kept] / evidence.likelihood.max() + 1e-6).astype(np.float32),
        "membership": evidence.membership[kept].astype(np.float32),
        "constraint_ids": np.array([bucket(item.kind) for item in constraint_features]),
        "constraint_words": np.array([item.word for item in constraint_features]),
        "anchor_ids": _label_buckets(room, anchors) * anchored,
        "constraint_features": np.concatenate([facts, geometry], axis=-1).clip(-LARGEST, LARGEST).astype(np.float16),
    }
    return evidence, kept, inputs
