"""From a tagger's logits for one sentence to its marked spans."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import softmax

from ..relations import RELATIONS
from ..scenes.catalog import UNNAMED
from .names import name_of
from .spans import NUMBER_TYPES, SENTENCE_KINDS, THE_PREVIOUS, THE_SPEAKER, MarkedSentence, Span
from .tagger import NONE_COLUMN, TAGS

# How much less likely "none" counts as the anchor of a relation that needs one.
ANCHOR_PRIOR = 0.1
ARTICLE = re.compile(r"\b(the|a|an)\s*$")
CONJUNCTION = re.compile(r"\b(and|or|plus|then|also|with|as well as)\b|[&+]")


def tag_runs(tags: Sequence[str]) -> list[tuple[str, slice]]:
    """Each span's role and places. Place 0 is the sentence's own."""
    runs: list[tuple[str, slice]] = []
    for at, tag in enumerate(tags[1:], 1):
        role = "" if tag == "other" else tag.removesuffix("+")
        if runs and runs[-1][0] == role and (tag.endswith("+") or not role):
            runs[-1] = role, slice(runs[-1][1].start, at + 1)
        else:
            runs.append((role, slice(at, at + 1)))
    return runs


def pick_anchors(probs: np.ndarray, choices: list[Span | None], owner: Span | None, prior: float) -> list[Span]:
    """Up to two, from the two anchor pointers' `probs` [2, choices]. `prior` weighs "none" as the first."""
    anchors: list[Span] = []
    for each in probs:
        weights = [
            prior if choice is None and not anchors else choice not in (*anchors, owner or 0) for choice in choices
        ]
        if (best := choices[int(np.argmax(each * weights))]) is None:
            break
        anchors.append(best)
    return anchors


def _attach_adjectives(spans: list[Span]) -> None:
    """What stands between an article and its noun, as in "the left red chair", is said of that noun."""
    words = [span for span in spans if span.role or span.text.strip()]
    for at, noun in enumerate(words):
        start = at
        while start and noun.role == "noun" and words[start - 1].role in ("attribute", "relation"):
            start -= 1
        if 0 < start < at and ARTICLE.search(words[start - 1].text):
            for span in words[start:at]:
                span.owner = noun if span.owner and noun not in span.anchors else span.owner


def _settle_targets(sentence: MarkedSentence, target: Span, flagged: list[Span]) -> None:
    """Other nouns that are `flagged` as asked for are the Y of "X and Y", or else further mentions of the target."""
    spans = sentence.spans
    places = [spans.index(noun) for noun in (target, *flagged)]
    is_list = any(CONJUNCTION.search(span.text) for span in spans[min(places) : max(places)] if not span.role)
    named = [noun for noun in (target, *flagged) if name_of(noun.text) not in UNNAMED]
    asked = flagged if is_list and target in flagged and set(flagged) <= set(named) else [(named or [target])[0]]
    for span in spans:
        span.target = span in asked
        span.owner = asked[0] if span.owner in (target, *flagged) and span.owner not in asked else span.owner


def decode(words: Sequence[re.Match[str]], logits: Mapping[str, np.ndarray], types: Sequence[str]) -> MarkedSentence:
    """The likeliest spans.

    Args:
        words: the sentence's words, as found in its text.
        logits: one row of a `TaggerOutput`, which may be padded.
        types: the tagger's relations.
    """
    text, length = words[0].string, 1 + len(words)
    kind = SENTENCE_KINDS[logits["kinds"].argmax()]
    pointers = softmax(logits["pointers"][:, :length, : NONE_COLUMN + length], axis=-1)
    tags = [TAGS[tag] for tag in logits["tags"][:length].argmax(axis=-1)]
    # The target is a noun, whatever else its word looks like.
    as_target = pointers[0, 0, NONE_COLUMN:]
    is_unsaid = as_target[0] > 1 / 2  # as in "on the left", said in reply to a question
    tagged = as_target[[at for at, tag in enumerate(tags) if at and tag.startswith("noun")]].sum()
    if tagged < as_target[1:].max() and not is_unsaid:
        tags[1 + int(as_target[1:].argmax())] = "noun"
    # So is a word that a relation surely takes for its anchor.
    links = [at for at, tag in enumerate(tags) if not at or tag.startswith("relation")]
    for at in np.flatnonzero(pointers[1, links, NONE_COLUMN:].max(axis=0) > 1 / 2):
        tags[at] = "noun" if at and tags[at] == "other" else tags[at]

    spans, places, end = [], {}, 0
    if is_unsaid:  # it takes the place of the whole sentence, which is the pointers' "none"
        spans.append(Span("one", "noun"))
        places[spans[0]] = slice(0, 1)
    for role, run in tag_runs(tags):
        start, stop = words[run.start - 1].start(), words[run.stop - 2].end()
        spans += [Span(text[end:start]), Span(text[start:stop], role)]
        places[spans[-1]], end = run, stop
    sentence = MarkedSentence(spans, kind)
    nouns = sentence.with_role("noun")
    choices: list[Span | None] = [THE_SPEAKER, THE_PREVIOUS, None, *nouns]
    columns = [slice(at, at + 1) for at in range(NONE_COLUMN + 1)]
    columns += [slice(NONE_COLUMN + places[noun].start, NONE_COLUMN + places[noun].stop) for noun in nouns]
    pointers = np.stack([pointers[..., each].sum(axis=-1) for each in columns], axis=-1)  # [3, W, choices]

    if is_unsaid:
        pointers[1:, :, NONE_COLUMN + 1] = 0

    def owner_of(probs: np.ndarray) -> Span:
        return nouns[int(probs[0, -len(nouns) :].argmax())]

    target = owner_of(pointers[:, 0])
    goal = pick_anchors(pointers[1:, 0], choices, target, 1.0)
    for span, run in places.items():
        probs = pointers[:, run].mean(axis=1)
        flags = (logits["flags"][run].mean(axis=0) > 0) & (run.start > 0)
        span.negated, span.converse, span.plural, span.target = flags.tolist()
        span.owner = owner_of(probs) if span.role in ("attribute", "relation", "number") else None
        if span.role == "number":
            span.type = NUMBER_TYPES[logits["numbers"][run].sum(axis=0).argmax()]
        elif span.role == "relation":
            span.type = types[logits["types"][run].sum(axis=0).argmax()]
            known = RELATIONS[span.type]
            span.owner = None if known.kind == "view" else span.owner
            if known.takes_anchor:
                span.anchors = pick_anchors(probs[1:], choices, span.owner, ANCHOR_PRIOR if known.needs_anchor else 1.0)
            # The words that bring in the destination do not also say where the target is.
            span.role = "" if goal and span.owner is target and span.anchors[:1] == goal[:1] else span.role

    _attach_adjectives(spans)
    anchors = {anchor for span in sentence.with_role("relation") for anchor in span.anchors}.union(goal)
    # A noun that nothing else accounts for is likelier to be the destination.
    is_free = [each is None or (each in nouns and each not in anchors and not each.target) for each in choices]
    if goal := goal or pick_anchors(pointers[1:2, 0] * is_free, choices, target, ANCHOR_PRIOR):
        sentence.destination = Span("", "relation", types[logits["types"][0].argmax()], anchors=goal)
    _settle_targets(sentence, target, [noun for noun in nouns if noun.target and noun not in anchors])
    return sentence
