"""Vary a marked sentence without changing its structure, so that a parser learns roles and not nouns."""

import re
from functools import cache
from random import Random

from ...language.names import is_thing
from ...language.spans import MarkedSentence, Span
from ...language.vocabulary import things
from ...scenes.catalog import STRUCTURE, UNNAMED, normalize, plural
from ...scenes.colors import COLOR_WORDS
from . import phrases
from .annotated import read_marked, written_lines
from .vocabulary import by_use, random_tag
from .wording import choose, misspell

_OPENINGS = (
    "(hey|ok|okay|hi|yo|excuse me|) (robot|computer|alexa|siri|google|assistant|buddy|jarvis|spot|rover|unit 4) (,|,|)",
    "(um|uh|er|so|right|well|okay|now|actually|quick|hmm|oh|listen|sorry|and|next|then|alright|please) (,||)",
)
_CLOSINGS = "(,||) (please|thanks|thank you|for me|now|right now|quickly|if you can|will you|ok|when you get a chance)"
_RANKS = (
    "second third fourth fifth sixth seventh eighth ninth tenth twelfth twentieth 2nd 3rd 4th 7th 11th 21st".split()
)
_COUNTS = "two three four five six eight ten 2 3 4 5 12".split()
_LENGTHS = (
    "(1|2|3|5|10|1.5|0.8|2.25|one|two|three|six|twelve|one point five|two and a half|half a) (m|metres|meters|meter)",
    "(5|20|30|45|75|120|ten|forty|eighty five|two hundred) (cm|centimetres|centimeters|inches|mm)",
    "(2|3|6|10|two|four|a couple of|a few|fifteen) (feet|ft|foot|yards)",
    "(a metre and a half|a foot and a half|a meter|a metre)",
    "(1|2|1.2|3.5)m",
    "(30|50|90|150)cm",
)


@cache
def _written_attributes() -> list[str]:
    return [span.text.lower() for line in written_lines() for span in read_marked(line).with_role("attribute")]


def _is_swappable(name: str) -> bool:
    return is_thing(name) and name not in (*UNNAMED, *STRUCTURE)


def random_name(rng: Random, many: bool = False) -> str:
    thing = rng.choice(things())
    name = thing.names[0] if rng.random() < 0.5 else rng.choice(thing.names + thing.classes)
    if many:
        return plural(name)
    return f"{name} {random_tag(rng)}" if rng.random() < 0.05 else name


def _swapped(span: Span, rng: Random) -> str:
    """Other words for the same slot."""
    if span.role == "noun":
        if re.match(r"some(thing|where) to ", span.text):
            return by_use(rng.choice(rng.choice(things()).uses or ("use",)), rng)
        if re.fullmatch(r"[a-z ]+ \d+", span.text) and not re.match("floor|level|room", span.text):
            return f"{rng.choice(things()).names[0]} {random_tag(rng)}"
        is_plural = normalize(span.text) != span.text
        return random_name(rng, is_plural) if _is_swappable(normalize(span.text)) else span.text
    if span.role == "attribute":
        return rng.choice(list(COLOR_WORDS) if span.text in COLOR_WORDS else _written_attributes())
    if span.role == "number" and span.text not in ("next", "both", "first"):
        if span.type in ("rank", "count"):
            return rng.choice(_RANKS if span.type == "rank" else _COUNTS)
        return choose(rng.choice(_LENGTHS), rng) if re.search(r"[a-z]", span.text) and " " in span.text else span.text
    return span.text


def reworded(sentence: MarkedSentence, rng: Random, share: float) -> MarkedSentence:
    """The sentence, changed in place, with about this `share` of its nouns, attributes and numbers swapped."""
    for span in sentence.spans:
        span.text = span.text.lower()
    for span in list(sentence.spans):
        if span.role and rng.random() < share and (new := _swapped(span, rng)) != span.text:
            # A noun may be said again, unmarked, and must then stay the same noun.
            for other in sentence.with_role("") if span.role == "noun" else ():
                other.text = re.sub(rf"\b{re.escape(span.text)}\b", lambda _, new=new: new, other.text)  # type: ignore[misc]
            span.text = new
    return sentence


def _slipped(word: str, rng: Random) -> str:
    return word[0] + word[:0:-1] if len(word) == 3 else misspell(word, rng)


def carelessly(sentence: MarkedSentence, rng: Random) -> MarkedSentence:
    """The sentence, changed in place, as people speak and type it: with fillers and slips, and without small words."""
    if rng.random() < 0.08:
        sentence.spans.insert(0, Span(f"{choose(rng.choice(_OPENINGS), rng)} "))
    if rng.random() < 0.05:
        sentence.spans.append(Span(f" {choose(_CLOSINGS, rng)}"))
    dropped = r"[,.?!;:]" if rng.random() < 0.15 else r"\b(the|a|is|it)\b" if rng.random() < 0.05 else None
    slips = 0.6 if len(sentence.text) < 50 and rng.random() < 0.06 else 0.01
    for span in sentence.spans:
        if not span.role:
            span.text = re.sub(dropped, " ", span.text) if dropped else span.text
            span.text += f" {rng.choice(phrases.STRAY_WORDS)} " if rng.random() < 0.006 else ""
        if span.role != "number":
            span.text = re.sub(
                r"[a-z]+", lambda word: _slipped(word[0], rng) if rng.random() < slips else word[0], span.text
            )
    return sentence
