"""The weigher's inputs: a sentence's words, its likeliest candidates, and how each bears out each clue.

A clue is a statement that the parser found, or any thing that the sentence names, whatever the parser made of it.
"""

import zlib
from dataclasses import dataclass

import numpy as np

from ..colors import COLOR_WORDS, opponent
from ..lexicon import SYNONYM, UNNAMED, WORD, kind_of, match, mentions, plain_text, singular
from ..parsing.tree import Entity, Relation
from ..relations import SIDES, Pairs, distance_measure, measure, place_degree, rank_probability, stacked
from ..scenes.layout import Layout, unit
from .candidates import FAINT, Evidence, gather
from .evidence import Examiner, top_rows
from .features import PAIR_SIZE, pair_features

SHORTLIST = 14
MOST_TIES = 256  # of the candidates that the rules cannot tell from the last on the shortlist
MOST_CLUES, MOST_INSTANCES = 6, 32
BUCKETS = 1 << 13
LARGEST = 10  # of any input, so that an anchor in another room looks like one at the far end of this
WORD_FLAGS, CANDIDATE_SIZE, CLUE_SIZE = 3, 93, PAIR_SIZE + 26
TRAITS = ("largest", "tallest", "longest", "highest", "alone", "middle")


@dataclass
class _Clue:
    """`word` is its place in the sentence, `anchors` [K, A] are rows, and `facts` are eight numbers or [K] each."""

    kind: str
    word: int
    anchors: np.ndarray | None
    facts: tuple[np.ndarray | float, ...]


def bucket(word: str) -> int:
    """A word's embedding; 0 is padding."""
    return 1 + zlib.crc32(singular(word).encode(errors="replace")) % (BUCKETS - 1)


def _label_buckets(layout: Layout, rows: np.ndarray) -> np.ndarray:
    labels = (layout.labels[row] for row in rows.flat)
    kinds = [f"a {kind.label}" if (kind := kind_of(label)) else "a thing" for label in labels]
    return np.array(list(map(bucket, kinds)), int).reshape(rows.shape)


def _standings(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """[V, K, 3] from `values` [V, K] in just noticeable steps: the chances of being first and last, and the lead."""
    lead = np.arcsinh((values - (values @ group / group.sum())[:, None]) / 3)
    return stacked(2 * rank_probability(values, group), 2 * rank_probability(-values, group), lead)


def _sights(examiner: Examiner, rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """[4, 2] the ways that a speaker may look at the group: as stated, from mid-room, from the door, at its fronts."""
    layout, members = examiner.layout, np.zeros(len(examiner.layout))
    members[rows] = group**2
    usual = layout.group_sight(members) if examiner.sight is None else examiner.sight
    if layout.eye is not None:
        return np.tile(usual, (4, 1))
    middle, doors = members @ layout.centers[:, :2] / members.sum(), np.fmax(examiner.names.fits("door"), 0) ** 4
    entrance = doors @ layout.centers[:, :2] / doors.sum() if doors.max() > 0.1 else middle - usual
    return unit(np.stack([usual, middle, middle - entrance, 0.05 * usual - members @ layout.fronts]))


def _candidates(
    examiner: Examiner, target: Entity, evidence: Evidence, kept: np.ndarray, narrowed: np.ndarray, sights: np.ndarray
) -> np.ndarray:
    """[K, CANDIDATE_SIZE] each candidate's name, its box and its standing among its like."""
    layout, names, rows, group = examiner.layout, examiner.names, evidence.rows[kept], evidence.group[kept]
    fits, sizes = np.nan_to_num(evidence.name_fits[rows]), np.log(layout.own_sizes[rows] + 0.05)
    footprint, color = np.sort(sizes[:, :2]), np.nan_to_num(opponent(layout.colors[rows]) - (0.4, 0, 0))
    naming = [np.log(evidence.named[kept] + 0.003) / 2, group, narrowed, np.log(evidence.support[kept] + 1e-5) / 3]
    naming += [fits, fits == 1, fits == fits.max(), names.doubts[rows], names.mislabelled(target.name)[rows]]
    naming += [names.size_fits(target.name)[rows], np.log([len(layout.groups[layout.labels[row]]) for row in rows])]
    naming += [layout.plural[rows], layout.plural[rows] == target.plural]
    sentence = [names.unreliable, target.name in UNNAMED, np.log(group.sum()), np.log(narrowed.sum())]
    sentence += [examiner.sight is not None]

    others = Pairs.of(layout, rows[:, None], np.flatnonzero(names.things))
    apart = ~layout.same_box(rows[:, None], np.flatnonzero(names.things))
    over = others.swapped().covered[..., :2].prod(axis=-1) * (others.offset[..., 2] < 0) * (others.gap < 0.15)
    peers = Pairs.of(layout, rows[:, None], rows).covered.prod(axis=-1) * ~layout.same_box(rows[:, None], rows) * group
    counts = [(~apart).sum(axis=1), (over * apart).sum(axis=1), ((others.gap < 0.3) * apart).sum(axis=1)]
    box = [*footprint.T, sizes[:, 2], layout.bottoms[rows].clip(-1, 3), layout.tops[rows].clip(-1, 3)]
    box += [*np.exp(-2 * np.sort(layout.wall_gaps[rows])).T, *np.log1p(counts), peers.max(axis=1), peers.max(axis=0)]
    box += [place_degree(place, layout)[rows] for place in ("corner", "center")]
    box += [*(3 * color).T, np.isnan(layout.colors[rows, 0]), ~np.isnan(layout.facings[rows])]
    box += [(layout.fronts[rows] * unit(layout.centers[rows, :2])).sum(axis=1), layout.fronts[rows] @ sights[0]]

    traits = [measure(name, layout, rows, narrowed, sights[0]) for name in TRAITS]
    traits += [(footprint[:, 1] - footprint[:, 0]) / 0.1, color[:, 0] / 0.03, layout.bottoms[rows] / 0.06]
    traits += [measure("rightmost", layout, rows, narrowed, sight) for sight in sights]
    traits += [measure("backmost", layout, rows, narrowed, sight) for sight in sights[::2]]
    standings = [*_standings(np.array(traits), narrowed), *_standings(np.array([traits[0], traits[9]]), group)]
    tints = 6 * (color - group @ color / group.sum())
    return np.column_stack([*naming, np.tile(sentence, (len(rows), 1)), *box, *standings, tints])


def _stated(evidence: Evidence, kept: np.ndarray, words: list[str]) -> list[_Clue]:
    clues = []
    for finding in evidence.findings[:MOST_CLUES]:
        claim = finding.claim
        said = (claim if isinstance(claim, str) else claim.text).split()
        word = next((at for at in range(len(words)) if words[at : at + len(said)] == said), -1) + 1
        truth = np.full(len(kept), 0.5) if finding.truth is None else finding.truth[kept]
        weight = (finding.weight * np.ones(len(evidence.rows)))[kept]
        flags = (claim.negated, claim.converse, claim.rank > 1) if isinstance(claim, Relation) else (0, 0, 0)
        facts = (finding.truth is not None, 2 * truth, np.log(truth + 0.01) / 2, np.log(weight + 1e-3), *flags, 0)
        anchors = np.array(finding.anchors)[kept] if finding.anchors else None
        kind = claim.type if isinstance(claim, Relation) else "color" if claim.split()[-1] in COLOR_WORDS else "shape"
        clues.append(_Clue(f"stated {kind}", word, anchors, facts))
    return clues


def _mentioned(examiner: Examiner, rows: np.ndarray, name: str, word: int, plural: bool, weights: np.ndarray) -> _Clue:
    """The clue of a thing that is named: its anchor, for each candidate, is the nearest other object of that name."""
    layout, instances = examiner.layout, top_rows(weights * (weights > 0.1), MOST_INSTANCES)
    prior = weights[instances] * ~layout.same_box(rows[:, None], instances)
    fits = np.nan_to_num(examiner.names.fits(name))
    # A statement's anchor is read loosely, so this one is read to the letter.
    literal = np.where(fits == 1, np.where(layout.plural == plural, 1, 0.1), 0.05 + examiner.names.unreliable / 2)
    distance = Pairs.of(layout, rows[:, None], instances).distance
    nearest = (prior**2 * literal[instances] / (0.3 + distance)).argmax(axis=1)
    anchor = (prior[np.arange(len(rows)), nearest], fits[instances[nearest]], np.log(weights.sum()))
    facts = (0, 0, *anchor, np.log(weights[rows] + 0.01) / 2, fits[rows], fits[rows] == 1)
    return _Clue("named", word, instances[nearest, None], facts)


def _bearings(
    layout: Layout, rows: np.ndarray, anchors: np.ndarray, group: np.ndarray, sight: np.ndarray
) -> np.ndarray:
    """[C, K, CLUE_SIZE - 8] how the candidates lie to their `anchors` [C, K], from each side that may be meant."""
    pairs = Pairs.of(layout, rows, anchors)
    seen = [Pairs.of(layout, rows, anchors, each).offset[..., :2] for each in (sight, layout.sights[rows])]
    labels = 2 * layout.label_numbers[rows] + layout.plural[rows]
    closest = distance_measure("closest", pairs.distance)
    # Among the objects of a candidate's very label, too, as a speaker who tells "chair" from "armchair" compares.
    alike = (labels[:, None] == labels) & ~np.eye(len(rows), dtype=bool)
    behind = closest[:, None] - closest[:, :, None]
    leads = [np.tanh(np.where(alike, sign * behind, -20).max(axis=-1) / 4) for sign in (1, -1)]
    return np.concatenate(
        [
            pair_features(pairs),
            np.arcsinh(3 * np.concatenate(seen, axis=-1)) / 2,
            _standings(closest, group),
            _standings(pairs.offset[..., 0] / 0.1, group),
            _standings(layout.sizes[anchors].max(axis=-1) / 0.1, group),
            stacked(*leads, ~np.isnan(layout.facings[anchors]), layout.eye is not None, 1),
        ],
        axis=-1,
    )


def encode(
    examiner: Examiner, text: str, target: Entity, chances: np.ndarray
) -> tuple[Evidence, np.ndarray, dict[str, np.ndarray]]:
    """The evidence, the places [K] of the shortlist among its rows, and the inputs. Word 0 opens the sentence."""
    layout, text = examiner.layout, plain_text(text)
    found = list(WORD.finditer(text))
    words, ends = [each[0] for each in found], {each.end() - 1: at for at, each in enumerate(found, 1)}
    things = [(name, ends[last]) for name, last in mentions(text, layout.labels) if last in ends]
    plurals = [False, *(singular(word) != word for word in words)]
    present = [
        (name, word, plurals[word], weights)
        for name, word in things
        if name not in UNNAMED and (weights := examiner.names.named(name, plurals[word])) is not None
    ][:MOST_CLUES]

    # The parser may have taken the wrong thing for the target, so the other things that are named compete too.
    rivals = 0.1 * np.max(
        [np.zeros(len(layout)), *(weights * examiner.names.things for *_, weights in present)], axis=0
    )
    evidence = gather(examiner, target, chances, rivals)
    hopes = np.maximum(evidence.named, rivals[evidence.rows])
    kept = top_rows(hopes * (hopes > FAINT * hopes.max()) * evidence.support**0.3, SHORTLIST)[:MOST_TIES]
    rows, narrowed = evidence.rows[kept], evidence.group.copy()
    for finding in evidence.findings:
        if isinstance(finding.claim, str) or finding.claim.type not in SIDES:
            narrowed *= finding.weight
    narrowed = narrowed[kept] / narrowed[kept].max()
    sights = _sights(examiner, rows, narrowed)

    clues = _stated(evidence, kept, words) + [_mentioned(examiner, rows, *each) for each in present]
    clues = clues or [_Clue("nothing", 0, None, (0,) * 8)]
    anchors = np.array([rows if clue.anchors is None else clue.anchors[:, 0] for clue in clues])
    anchored = np.array([clue.anchors is not None for clue in clues])[:, None] & (anchors != rows)
    bearings = _bearings(layout, rows, anchors, evidence.group[kept], sights[0]) * anchored[..., None]
    for clue, bearing in zip(clues, bearings, strict=True):
        if clue.kind == "stated between" and clue.anchors is not None and clue.anchors.shape[1] == 2:
            bearing[:, :PAIR_SIZE] = pair_features(Pairs.spanning(layout, rows, *clue.anchors.T))
    facts = np.array([stacked(np.zeros(len(rows)), *clue.facts)[:, 1:] for clue in clues])

    flags = np.zeros((1 + len(words), WORD_FLAGS))
    for name, word in things:
        flags[word, :2] = 1, match(name, target.name) >= SYNONYM
    flags[[clue.word for clue in clues if clue.kind != "named"], 2] = 1
    inputs = {
        "word_ids": np.array([bucket(word) for word in ["<start>", *words]]),
        "word_flags": flags.astype(np.float16),
        "label_ids": _label_buckets(layout, rows),
        "candidates": _candidates(examiner, target, evidence, kept, narrowed, sights).astype(np.float16),
        "prior": np.log(evidence.likelihood[kept] / evidence.likelihood.max() + 1e-6).astype(np.float32),
        "group": evidence.group[kept].astype(np.float32),
        "clue_ids": np.array([bucket(clue.kind) for clue in clues]),
        "clue_words": np.array([clue.word for clue in clues]),
        "anchor_ids": _label_buckets(layout, anchors) * anchored,
        "clues": np.concatenate([facts, bearings], axis=-1).clip(-LARGEST, LARGEST).astype(np.float16),
    }
    return evidence, kept, inputs
