"""3D-SpAn: sentences as (target, relation, anchor) triples, with each anchor's instance found by inverse querying."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..language.names import SYNONYM, is_part, match
from ..language.tree import Entity, Parse, Relation
from ..relations import INVERSE, TO_CORE, VIEW_DEPENDENT, degree, describe
from ..scenes import Query, Scene
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import area_of, is_known, normalize
from ..scenes.pairs import Pairs
from ..scenes.scene import room_of
from ..utils.files import PathLike
from ..verify.constraints import ConstraintScorer
from ..verify.evidence import by_geometry
from ..verify.explanation import phrase
from ..verify.weights import ScoringWeights
from .schema import CORE
from .sources import Joiner, placed_queries
from .writing import Build

COLUMNS = CORE | {
    "relation": "string",
    "stated_relation": "string",
    "anchor_ids": ["id"],
    "anchor_labels": ["string"],
    "anchor_phrases": ["string"],
    "anchor_method": "string",
    "inverse_query": "string",
    "confidence": "float32",
}
DESCRIPTION = (
    "Spatial relations between object instances, built by the pipeline of the G-Verifier paper. A row is one relation"
    " that a sentence states of its target. The sentences and targets are the sources' own. `relation`, `anchor_ids`"
    " and `confidence` are **model-labelled**: a parser read the sentence, and the anchor's instance was chosen by"
    " querying the room's geometry from the target. No person has checked them. Rooms are not shared between splits."
)


@dataclass(frozen=True)
class AnchorWeights:
    """How inverse querying weighs an anchor's rivals, and how sure it is of the best. Fitted on the tuning rooms."""

    name_power: float = 1.0
    holding: float = 8.0  # once a relation holds to 1 / this, the name counts for more than how well it holds
    truth_power: float = 0.2
    nearness_power: float = 2.0
    sure_truth: float = 0.4  # the confidence falls where the relation holds less than this,
    false_share: float = 0.3  # down to this share
    sure_nearness: float = 0.5  # and where the anchor is less near than this
    name_confidence: float = 0.5  # the power of its name's fit


WEIGHTS = AnchorWeights()
LEAST_TRUTH = 0.01
AT_A_DISTANCE = ("closest", "farthest", "across", "facing", "between")


@dataclass
class Anchoring:
    """The anchors' rows. `method` is "only_instance" where the phrase left no choice, and else "inverse_query"."""

    rows: list[int]
    confidence: float
    method: str


def scorer_for_target(room: CanonicalScene, parse: Parse, target: int) -> ConstraintScorer:
    """For a sentence whose target is known. It needs no weights."""
    scorer = ConstraintScorer(room, by_geometry, ScoringWeights(), parse.views)
    scorer.look(np.eye(1, len(room), target)[0])
    return scorer


def _is_object(scorer: ConstraintScorer, relation: Relation, anchor: Entity) -> bool:
    """A room, or a part such as the "arms" of "a chair with arms", is no object unless one has that very label."""
    is_owned = relation.converse and relation.type == "proximity" and not is_known(anchor.name)
    is_labelled = scorer.names.best_fit(anchor.said) >= SYNONYM
    return is_labelled or not (is_owned or is_part(anchor.name) or area_of(anchor.name))


def find_anchors(scorer: ConstraintScorer, target: int, relation: Relation) -> Anchoring | None:
    """Which of the objects that bear the anchor's name stands in the inverse relation to the known target.

    The confidence is the winner's share among its rivals, lowered where its name or its geometry fits badly.
    """
    room, kind = scorer.room, TO_CORE.get(relation.type, "proximity")
    phrases = [relation.anchors[0], relation.anchors[-1]] if kind == "between" else relation.anchors[:1]
    priors = []
    for entity in phrases:
        prior = scorer.resolve(entity) if _is_object(scorer, relation, entity) else None
        if prior is None or not np.delete(prior, target).any():
            return None
        priors.append(prior * (np.arange(len(room)) != target))
    choices = [np.flatnonzero(prior > 0.02 * prior.max()) for prior in priors]
    own = np.array(target)
    if kind == "between":
        first, second = (each.flatten() for each in np.meshgrid(*choices))
        # Two of a kind make one pair, not two.
        keep = first < second if phrases[0].name == phrases[1].name else first != second
        options = np.column_stack([first[keep], second[keep]])
        truth = degree(kind, Pairs.spanning(room, own, *options.T))
    else:
        options, view_direction = choices[0][:, None], scorer.view_direction if kind in VIEW_DEPENDENT else None
        if relation.converse and kind in VIEW_DEPENDENT:
            truth = degree(INVERSE[kind], Pairs.of(room, choices[0], own, view_direction))
        elif relation.type in ("closest", "farthest"):
            truth = np.ones(len(options))  # true at any distance
        else:
            truth = degree(relation.type, Pairs.of(room, own, choices[0], view_direction))
    if not len(options):
        return None
    nearness = degree("proximity", Pairs.of(room, own, options)).mean(axis=1)
    fit = np.prod([prior[rows] for prior, rows in zip(priors, options.T, strict=True)], axis=0) ** WEIGHTS.name_power
    truth = truth + LEAST_TRUTH
    fit *= np.tanh(WEIGHTS.holding * truth) ** 2 * truth**WEIGHTS.truth_power
    fit *= nearness ** (WEIGHTS.nearness_power * (relation.type != "farthest"))
    best = int(fit.argmax())
    named = min(match(entity.name, room.labels[row]) for entity, row in zip(phrases, options[best], strict=True))
    holds = np.interp(truth[best], (0, WEIGHTS.sure_truth), (WEIGHTS.false_share, 1))
    near = 1 if relation.type in AT_A_DISTANCE else min(1, nearness[best] / WEIGHTS.sure_nearness)
    confidence = float(fit[best] / fit.sum() * named**WEIGHTS.name_confidence * holds * near)
    return Anchoring(options[best].tolist(), confidence, "only_instance" if len(options) == 1 else "inverse_query")


def _inverse_query(target: str, relation: Relation) -> str:
    anchor, kind = phrase(relation.anchors[0]), TO_CORE[relation.type]
    if kind == "between":
        return f"the {anchor} with the {target} between it and the {phrase(relation.anchors[-1])}"
    inverse = "around" if kind == "surrounded_by" else describe(INVERSE.get(relation.type, "proximity"), True)
    return f"the {anchor} that is {inverse} the {target}"


def _statements(query: Query) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Each sentence with known targets. Each sentence of a caption is about the first objects that it names."""
    if "phrases" not in query.extra:
        yield query.text, query.target_ids or ()
        return
    start = 0
    for sentence in query.text.split("."):
        inside = [each for each in query.extra["phrases"] if start <= each["start"] < start + len(sentence)]
        if inside:
            yield sentence.strip(), tuple(min(inside, key=lambda each: each["start"])["object_ids"])
        start += len(sentence) + 1


class SpanBuilder:
    def __init__(
        self, scenes: Mapping[str, Scene], parser: Callable[[str], Parse], min_confidence: float = 0.5
    ) -> None:
        self.scenes, self.min_confidence = scenes, min_confidence
        self.parser = lru_cache(maxsize=4096)(parser)
        self.room = lru_cache(maxsize=256)(lambda scene_id, viewpoint: CanonicalScene(scenes[scene_id], viewpoint))
        self.stages: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()

    def rows(self, query: Query, source: str) -> Iterator[dict[str, Any]]:
        room = self.room(query.scene_id, query.viewpoint)
        for text, target_ids in _statements(query):
            self.stages["sentences"] += 1
            if not target_ids or any(each not in room.scene for each in target_ids):
                self.dropped["sentence: object missing" if target_ids else "sentence: no target"] += 1
                continue
            parse = self.parser(text)
            relations = [each for each in parse.target.relations if each.anchors] if parse.target else []
            if not relations:
                self.dropped["sentence: no relation to an anchor" if parse.target else "sentence: not parsed"] += 1
            for target in map(room.scene.row, target_ids):
                scorer = scorer_for_target(room, parse, target)
                for relation in relations:
                    if row := self._row(scorer, target, relation):
                        yield row | {"source": source, "scene_id": query.scene_id, "text": text}

    def _row(self, scorer: ConstraintScorer, target: int, relation: Relation) -> dict[str, Any] | None:
        self.stages["relations found"] += 1
        if relation.negated or relation.type not in TO_CORE:
            self.dropped["relation: negated" if relation.negated else "relation: not one of the twelve"] += 1
            return None
        self.stages["mapped to the twelve"] += 1
        found = find_anchors(scorer, target, relation)
        if found is None:
            self.dropped["relation: anchor not in the room"] += 1
            return None
        self.stages["anchor found"] += 1
        if found.confidence < self.min_confidence:
            self.dropped["relation: low confidence"] += 1
            return None
        self.stages["kept"] += 1
        objects = scorer.room.scene.objects
        return {
            "target_ids": [objects[target].id],
            "target_label": objects[target].label,
            "relation": TO_CORE[relation.type],
            "stated_relation": relation.type,
            "anchor_ids": [objects[row].id for row in found.rows],
            "anchor_labels": [objects[row].label for row in found.rows],
            "anchor_phrases": [phrase(anchor) for anchor in relation.anchors[: len(found.rows)]],
            "anchor_method": found.method,
            "inverse_query": _inverse_query(normalize(objects[target].label or "object"), relation),
            "confidence": found.confidence,
        }


def build_span(
    sources: Iterable[PathLike],
    scenes: Mapping[str, Scene],
    parser: Callable[[str], Parse],
    min_confidence: float = 0.5,
) -> Build:
    builder, join = SpanBuilder(scenes, parser, min_confidence), Joiner(scenes, skip=True)
    splits: dict[str, list[dict[str, Any]]] = {"train": [], "validation": [], "test": []}
    for source in sources:
        for scene, query in tqdm(
            join(placed_queries(source, prefer="train")), Path(source).name, unit=" rows", disable=None
        ):
            split = {0: "validation", 1: "test"}.get(zlib.crc32(room_of(scene.scene_id).encode()) % 10, "train")
            splits[split] += builder.rows(query, str(query.extra.get("source") or Path(source).stem))
    left_out = {f"row: {cause}": count for cause, count in join.skipped.items()} | builder.dropped
    return Build(
        "3D-SpAn", DESCRIPTION, COLUMNS, splits, {"yield by stage": builder.stages, "left out, by cause": left_out}
    )
