"""Sentences with their marks, for the parser to learn from: the written ones, and the generator's.

A written sentence marks a span as `[words]CODE`; `data/sentences/README.md` defines the codes.
"""

import itertools
import re
from functools import cache
from importlib.resources import files

from ...language.spans import THE_PREVIOUS, THE_SPEAKER, MarkedSentence, Span
from ...language.tree import Entity, Parse, Relation
from ...relations import RELATIONS
from ...scenes.catalog import STRUCTURE
from . import phrases
from .wording import Word

_MARK = re.compile(r"\[([^\[\]]+)\](\d\*?\+?|!?a\d|#\d|[!~>]*[a-z_]+\([\w,]+\)|[\^=<>])")
_KINDS = {"NONE": "no_object", "FOREIGN": "not_english"}
_NUMBERS = {"^": "rank", "#": "count", "=": "about", "<": "at_most", ">": "at_least"}
_ORDINALS = set(re.findall(r"\w+", " ".join(phrases.ORDINALS.values())))
_COUNTS = set(re.findall(r"\w+", phrases.COUNTS)) - {"several"}
# The generator says "on your left" and "closest to you" of these orderings, which are relations to the speaker.
_TO_SPEAKER = {"leftmost": "left_of", "rightmost": "right_of", "frontmost": "closest", "backmost": "farthest"}


def read_marked(line: str) -> MarkedSentence:
    """A written sentence."""
    first, _, rest = line.partition(" ")
    if first in _KINDS:
        return MarkedSentence([Span(rest)], _KINDS[first])
    pieces = _MARK.split(line)
    sentence = MarkedSentence([Span(text) for at, text in enumerate(pieces) if at % 3 != 2])
    marked = list(zip(sentence.spans[1::2], pieces[2::3], strict=True))
    nouns = {"me": THE_SPEAKER, "prev": THE_PREVIOUS} | {code[0]: span for span, code in marked if code[0].isdigit()}
    for span, code in marked:
        if code[0].isdigit():
            span.role, span.target, span.plural = "noun", "*" in code, "+" in code
        elif found := re.fullmatch(r"([!~>]*)(\w+)\((.*)\)", code):
            signs, kind, things = found[1], found[2], [nouns[name] for name in found[3].split(",")]
            if ">" in signs:
                sentence.destination = Span("", "relation", kind, anchors=things)
                continue
            span.owner = None if RELATIONS[kind].kind == "view" else things.pop(0)
            span.role, span.type, span.anchors = "relation", kind, things
            span.negated, span.converse = "!" in signs, "~" in signs
        elif code[0] in _NUMBERS:
            span.role, span.type, span.owner = "number", _NUMBERS[code[0]], nouns.get(code[1:])
        else:
            span.role, span.owner, span.negated = "attribute", nouns[code[-1]], code[0] == "!"
    return sentence


@cache
def written_lines(folder: str = "") -> list[str]:
    """The written sentences of the parser, or of a `folder` among them, as `read_marked` takes them."""
    paths = sorted(files("quatrope").joinpath("data/sentences", folder).iterdir(), key=lambda path: path.name)
    lines = (line for path in paths if path.name.endswith(".txt") for line in path.read_text("utf-8").splitlines())
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def _role(word: Word, ranked: bool) -> tuple[str, Entity | Relation | None]:
    if ranked and word.text in _ORDINALS and word.role != "noun":
        return "number", None
    return (
        ("relation", Relation("other")) if (word.role, word.text) == ("attribute", "other") else (word.role, word.part)
    )


def marked_from_words(words: list[Word], parse: Parse) -> MarkedSentence:
    """A generated sentence."""
    assert parse.target is not None
    entities = [each for root in (parse.target, *(parse.view.anchors if parse.view else ())) for each in root.walk()]
    owners = {id(relation): entity for entity in entities for relation in entity.relations}
    ranked = any(relation.rank > 1 for entity in entities for relation in entity.relations)
    runs: list[tuple[Span, Entity | Relation | None]] = []
    for word in words:
        role, part = _role(word, ranked)
        if role == "relation" and word.role == "attribute":
            owners[id(part)] = word.part  # type: ignore[assignment]
        if runs and role in ("noun", "relation") and runs[-1][0].role == role and runs[-1][1] is part:
            runs[-1][0].text += f" {word.text}"
        else:
            runs.append((Span(word.text, role, "rank" * (role == "number")), part))
    nouns = {id(part): span for span, part in runs if span.role == "noun"}

    for at, (span, part) in enumerate(runs):
        if isinstance(part, Relation):
            span.type, span.negated, span.converse = part.type, part.negated, part.converse
            span.owner, span.anchors = nouns.get(id(owners.get(id(part)))), [nouns[id(each)] for each in part.anchors]
            if part.type in _TO_SPEAKER and {"you", "your", "me"} & set(span.text.split()):
                span.type, span.anchors = _TO_SPEAKER[part.type], [THE_SPEAKER]
        elif span.role == "noun":
            span.plural, span.target = part.plural, part is parse.target  # type: ignore[union-attr]
        elif span.role == "attribute":
            span.owner = nouns[id(part)]
        elif span.text in _COUNTS:
            following = next((each for each in runs[at + 1 :] if each[0].role != "attribute"), (span, None))
            if following[0].role == "noun" and following[1].plural:  # type: ignore[union-attr]
                span.role, span.type, span.owner = "number", "count", following[0]
    return MarkedSentence([each for span, _ in runs for each in (span, Span(" "))])


def attaches_to_the_far_noun(sentence: MarkedSentence) -> bool:
    """Whether a relation follows an anchor with no mark and is not that anchor's, which is not how people are read.

    In "the lamp on the table by the door" it is the table that is by the door, but a floor or a wall owns nothing.
    """
    spans = [span for span in sentence.spans if span.text.strip()]
    return any(
        noun.role == "noun" and noun.text not in STRUCTURE and not noun.target and span.role == "relation"
        and span.owner not in (noun, None) and RELATIONS[span.type].kind == "pair" and not span.converse
        and span.anchors[:1] != [noun] and noun not in span.anchors
        for noun, span in itertools.pairwise(spans)
    )  # fmt: skip
