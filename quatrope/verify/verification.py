"""The one way through Verify: name scores, candidates, constraint scores, fusion, and the decision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit, softmax

from ..answers import Answer, make_answer
from ..language.names import is_part, plain_text
from ..language.spelling import respelled
from ..language.tree import PREVIOUS, SPEAKER, Entity, Parse
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import PRONOUNS, UNNAMED
from ..scenes.scene import to_id
from ..utils.errors import InputError
from .candidates import Evidence, gather
from .constraints import ConstraintScorer
from .decision import Decision, decide
from .denoiser import LabelDenoiser, label_posterior
from .evidence import RelationScorer
from .explanation import explain_relations, question
from .fusion import fuse, is_familiar, is_plain, presence, probabilities, swing
from .guesses import guesses_of
from .refusal import refusal
from .reranker import ResidualReranker
from .scores import SelectorScores

SAME_KIND = ("one", "other", "another")
HELD = ("on", "inside", "from", "above")
# What another of the last answer's kind keeps, against those that it offered.
NOT_OFFERED = 0.1
MOST_SHARE = 0.99  # of our selector, however it is calibrated
NO_PREVIOUS = "the sentence refers to an earlier answer, and none was given"


class Verifier(Protocol):
    """The settings and the learned parts that verifying uses, as a `GVerifierModel` has them."""

    config: Any
    denoiser: LabelDenoiser | None
    reranker: ResidualReranker | None

    def relation_scorer(self, room: CanonicalScene) -> RelationScorer: ...


class Outcome(NamedTuple):
    """`answer()` writes the answer out. `contenders` are as in `Decision`; None stands for every object."""

    answer: Callable[[], Answer]
    contenders: np.ndarray | None = None


def constraint_scorer(verifier: Verifier, room: CanonicalScene, parse: Parse, **options: Any) -> ConstraintScorer:
    """The scorer of one sentence, with the weights for this kind of room. `options` are its own."""
    is_guessed = guesses_of(room).mostly  # a namer's own doubts are better than a denoiser's
    posterior = label_posterior(verifier.denoiser, room) if verifier.denoiser and not is_guessed else None
    weights = verifier.config.scoring_weights(is_guessed)
    return ConstraintScorer(room, verifier.relation_scorer(room), weights, parse.views, posterior=posterior, **options)


def _previous_rows(room: CanonicalScene, previous: Any, key: str) -> list[int]:
    if previous is None:
        return []
    if not isinstance(previous, Mapping) or not isinstance(previous.get("object_ids"), list | tuple):
        raise InputError(f"previous must be the last answer, with its object_ids, not {previous!r:.40}")
    if not isinstance(previous.get(key) or [], list | tuple):
        raise InputError(f"previous must list its {key}, not {previous[key]!r:.40}")
    # The room may have changed since.
    return [room.scene.row(each) for each in map(to_id, previous.get(key) or ()) if each in room.scene]


@dataclass
class Verification:
    """One sentence on its way through. `own_selector` marks the pipeline's scores, as against a caller's."""

    verifier: Verifier
    scorer: ConstraintScorer
    text: str
    parse: Parse
    own_selector: bool
    alpha: float | None

    def evidence(self, target: Entity, probs: np.ndarray, familiar: bool) -> Evidence:
        reranker, count = self.verifier.reranker, self.verifier.config.num_candidates
        if reranker is None or not familiar or is_plain(target) or self.scorer.names.guesses.mostly:
            return gather(self.scorer, target, probs, count)
        return reranker.gather(self.scorer, self.text, target, probs, count)

    def find(self, target: Entity, scores: SelectorScores, allowed: np.ndarray | None = None) -> Decision:
        """What an entity means. `allowed` [N] weighs the objects that it may be."""
        scorer, config, weights = self.scorer, self.verifier.config, self.scorer.weights
        familiar = is_familiar(self.parse, target, scorer.room.viewer_position is not None)
        familiar &= allowed is None and not scorer.previous.any()
        if scores.sure is not None:
            scorer.names.vouch(target.said, scores.sure)
        if allowed is not None:
            scorer.names.restrict(target.said, target.plural, allowed)
        probs = (
            np.full(len(scores.probs), 1 / len(scores.probs)) if self.own_selector and not familiar else scores.probs
        )
        evidence = self.evidence(target, probs, familiar)
        nothing = refusal(target, evidence, scorer.names)

        share = 1 - (config.alpha if self.alpha is None else self.alpha)
        if self.own_selector:
            is_literal = any(each.literal for each in evidence.constraints)
            share = min(share * weights.trust, MOST_SHARE) * (
                1 if familiar and not is_literal else weights.trust_unfamiliar
            )
        probs, priors, contenders = scores.probs, scorer.names.guesses.priors, None
        if (self.own_selector or evidence.has_relation or scores.is_flat) and self.alpha != 0:
            floor = weights.own_selector_floor if self.own_selector else weights.selector_floor
            logits = fuse(probs, evidence, share, floor, priors)
            if self.own_selector and scores.is_flat:
                contenders = np.flatnonzero(logits >= logits.max() - weights.selector_reach * swing(share, floor))
                logits = fuse(softmax(logits / (1 - share)), evidence, share, floor, priors)  # it is taken to agree
            logits /= weights.temperature or config.score_temperature
            is_right = priors**weights.miss_power * presence(target, evidence, scorer.names, int(logits.argmax()))
            probs = probabilities(logits, weights.refused_miss * expit(nothing.logit), is_right)
        decision = decide(scorer.room, target, evidence, probs, scores.probs)
        decision.contenders = contenders
        if nothing.logit > 0:
            return replace(decision, chosen=[], alternatives=[], reason=nothing.reason)
        if not self.own_selector:  # a caller's model may know what the boxes do not show
            least = weights.ambiguity * scores.probs[decision.best]
            decision.alternatives = [row for row in decision.alternatives if scores.probs[row] >= least]
        return decision


def _is_other(target: Entity) -> bool:
    """Whether all that it is called is "the other one", or the like."""
    return target.name in (*SAME_KIND, *UNNAMED) and any(each.type == "other" for each in target.relations)


def _following_up(room: CanonicalScene, target: Entity, offered: list[int]) -> tuple[Entity, np.ndarray | None]:
    """After an answer, "the other one" is of its kind, and "the blue one" is one of those that were offered."""
    to_previous = any(anchor.name in (PREVIOUS, *PRONOUNS) for each in target.relations for anchor in each.anchors)
    if not offered or not (target.name in SAME_KIND or _is_other(target)):
        return target, None
    label = room.labels[offered[0]]
    if len(offered) > 1 and not to_previous:
        allowed = np.isin(np.arange(len(room)), offered) + NOT_OFFERED * np.isin(room.labels, label)
        return replace(target, name="thing", text="one"), allowed
    return (replace(target, name=label, text=label) if label else target), None


def _holder(scorer: ConstraintScorer, parse: Parse, target: Entity) -> Entity | None:
    """What "the lid of the jar" or "put oil in the engine" is about, in a room that has no box for a lid or for oil."""
    if not is_part(target.name) or scorer.names.has(target.said):
        return None
    held = [each for each in (*target.relations, parse.destination) if each and each.anchors and not each.negated]
    return next((each.anchors[0] for each in held if each.type in HELD and each.anchors[0].name != SPEAKER), None)


def _mistyped(room: CanonicalScene, text: str) -> str | None:
    """The label that a lone word is a slip for. Without the room, "chiar" could as well be Romanian."""
    words = plain_text(text).split()
    return respelled(words[0], filter(None, room.groups)) if len(words) == 1 else None


def verify(
    verifier: Verifier,
    room: CanonicalScene,
    text: str,
    parse: Parse,
    scores: SelectorScores,
    anchor_scores: np.ndarray | None = None,
    own_selector: bool = False,
    alpha: float | None = None,
    previous: Any = None,
) -> Outcome:
    """Re-rank a selector's scores for a parsed sentence, and decide what it means.

    Args:
        anchor_scores: [N] a selector's probabilities for the anchor.
        own_selector: whether the scores are the pipeline's. A caller's are kept where there is no relation to check.
        alpha: in place of the config's.
        previous: the last answer, for "the other one" and "what is next to it?".
    """
    scene, flat = room.scene, SelectorScores.from_logits(np.zeros(len(room)))
    last = _previous_rows(room, previous, "object_ids")

    def not_understood(reason: str) -> Outcome:
        answer = partial(make_answer, scene, tie_break=scores.order)
        if not own_selector and not scores.is_flat:  # the caller's model has read it
            return Outcome(partial(answer, scores.probs))
        return Outcome(partial(answer, flat.probs, [], reason=reason, status="not_understood"))

    if not parse.is_english and (meant := _mistyped(room, text)):
        parse = Parse(Entity(meant, text=meant))
    if parse.target is None:
        return not_understood("the sentence asks for no object" if parse.is_english else "the sentence is not English")
    if own_selector:  # ours only weighs the objects that an anchor's name fits
        is_trusted = is_familiar(parse, parse.target, room.viewer_position is not None) and not last
        anchors = {"anchor_priors": anchor_scores if is_trusted else None}
    else:
        anchors = {"anchor_scores": anchor_scores}
    scorer = constraint_scorer(verifier, room, parse, previous=last, **anchors)
    if holder := _holder(scorer, parse, parse.target):
        is_goal = parse.destination is not None and holder is parse.destination.anchors[0]
        parse = replace(parse, target=holder, destination=None if is_goal else parse.destination)
        scores = flat if own_selector else scores
    assert parse.target is not None
    run = Verification(verifier, scorer, text, parse, own_selector, alpha)
    target, allowed = _following_up(room, parse.target, last + _previous_rows(room, previous, "alternatives"))
    if _is_other(target) and not last and len(target.relations) == 1 and not target.attributes:
        return not_understood(NO_PREVIOUS)
    is_bare = target.name in UNNAMED and not (target.attributes or target.relations)
    is_all = target.plural and target.name not in PRONOUNS  # "everything", and not "these"
    if is_bare and target.name in PRONOUNS and last:
        target, allowed = Entity("thing", plural=len(last) > 1), scorer.previous
    elif is_bare and parse.destination and not is_all:
        target = parse.destination.anchors[0]  # what is to be moved is in the speaker's hand
    elif is_bare and not is_all and len(room) > 1:
        return not_understood("the sentence does not say which object")
    decision = run.find(target, scores if target is parse.target or not is_bare else flat, allowed)
    if target.name in UNNAMED and target.relations and not target.attributes and not decision.evidence.has_relation:
        missing = [anchor for each in target.relations for anchor in each.anchors if scorer.resolve(anchor) is None]
        if any(anchor.name in (PREVIOUS, *PRONOUNS) for anchor in missing):
            return not_understood(NO_PREVIOUS)

    for other in (run.find(each, flat) for each in parse.other_targets if decision.chosen):
        decision.chosen += [row for row in other.chosen if row not in decision.chosen]
        decision.alternatives = decision.alternatives or other.alternatives
        decision.probs = (decision.probs + other.probs) / 2 if other.chosen else decision.probs
    destination = None
    if goal := parse.destination:
        elsewhere = 1.0 * ~np.isin(np.arange(len(room)), decision.chosen)
        found = [
            decision.chosen
            if anchor is target
            else last
            if anchor.name == PREVIOUS
            else run.find(anchor, flat, elsewhere).chosen
            for anchor in goal.anchors
        ]
        destination = {"relation": goal.type, "object_ids": [scene.objects[row].id for rows in found for row in rows]}
    return Outcome(partial(_written, scorer, decision, scores, destination), decision.contenders)


def _written(scorer: ConstraintScorer, decision: Decision, scores: SelectorScores, destination: Any) -> Answer:
    room, alternatives = scorer.room, [row for row in decision.alternatives if row not in decision.chosen]
    answer = make_answer(
        room.scene,
        decision.probs,
        decision.chosen,
        explain_relations(scorer, decision.evidence.rows, decision.evidence.constraints, decision.best),
        decision.reason,
        np.where(np.arange(len(room)) == decision.best, np.inf, scores.order),
        alternatives=alternatives,
        question=question(room, [decision.chosen[-1], *alternatives]) if alternatives else None,
        destination=destination,
    )
    answer.speaker = room.in_scene(scorer.pose.position, scorer.pose.direction) if scorer.pose else None
    return answer
