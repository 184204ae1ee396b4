"""Vary a marked sentence without changing its structure, so that a parser learns roles and not nouns."""

import itertools
import re
from functools import cache
from random import Random

from ...language.names import is_thing
from ...language.spans import MarkedSentence, Span
from ...language.vocabulary import descriptions, things, vocabulary
from ...scenes.catalog import PRONOUNS, STRUCTURE, UNNAMED, normalize, plural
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
# What is said before and after a thing's name.
_COMMANDS = (
    ("(turn|switch|put|leave|keep|get|power|shut)", "(on|off|on|off|up|down|back on|off again)"),
    ("(pick|tidy|lift|hang|fill|wipe|plug|throw|take|bring|put|hand|roll)", "(up|away|out|in|over|back|here|down)"),
    ("(leave|keep|get|is|make sure of|have)", "(open|shut|closed|alone|running|ready|clean|going|locked|charged)"),
    (
        "(open|close|clean|check|inspect|fetch|grab|move|push|pull|press|start|stop|reset|unplug|charge|empty|fill|scan"
        "|dust|water|lock|unlock|fix|replace|measure|count|follow|avoid|highlight|photograph|turn on|turn off|switch on"
        "|pick up|go to|head for|look at|take me to|show me|hand me|where is|where's|wait by|dim|mute|play|call|set)",
        "",
    ),
)
_LOOKS = (
    "(is a|is a|is a|looks like a|is shaped like a|is a plain|is a bulky)",
    "(rectangle|box|square|cylinder|object|rectangular (box|prism|shape)|shape|circle|oval|block|slab|one|cube)(.|)",
)
# The relation of a thing to its neighbour, and the words that say where the neighbour is.
_NEIGHBOURS = (
    ("left_of", "(to the right of|on the right of|right of)"),
    ("right_of", "(to the left of|on the left of|left of)"),
    ("behind", "in front of"),
    ("front_of", "behind"),
    ("below", "(above|over)"),
    ("above", "(below|under|beneath)"),
    ("supporting", "(on|atop|on top of)"),
    ("proximity", "(next to|beside|near)"),
)
# A description that starts with one of these, or has a pronoun in it, is a clause, and takes no article.
_CLAUSE_OPENERS = ("what", "where", "something", "somewhere", "you", "people")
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
    thing = rng.choice(vocabulary().rows)
    name = thing.names[0] if rng.random() < 0.5 else rng.choice(thing.names + thing.classes)
    if many:
        return plural(name)
    return f"{name} {random_tag(rng)}" if rng.random() < 0.05 else name


def _swapped(span: Span, rng: Random) -> str:
    """Other words for the same slot."""
    if span.role == "noun":
        if re.match(r"some(thing|where) to ", span.text):
            thing = rng.choice(things())
            return by_use(thing, rng.choice(thing.uses or ("use",)), rng)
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


@cache
def _all_descriptions() -> list[str]:
    return [each for said in descriptions().values() for each in said]


def described(sentence: MarkedSentence, rng: Random) -> MarkedSentence:
    """A sentence whose target is described and not named: "the [appliance for keeping food cold] by the door"."""
    said = rng.choice(_all_descriptions())
    is_clause = said.startswith(_CLAUSE_OPENERS) or not {*PRONOUNS - {"that"}, "here"}.isdisjoint(said.split())
    targets = [span for span in sentence.spans if span.target]
    if len(targets) == 1 and not is_clause and _is_swappable(normalize(targets[0].text)) and rng.random() < 0.7:
        targets[0].text, targets[0].plural = said, False
        return sentence
    if is_clause and rng.random() < 0.3:
        sentence = read_marked(rng.choice(_placing_lines()))
        sentence.spans[1].text = said
        sentence.spans.insert(2, Span(choose("(. it|, it|, and it|. this)", rng)))
        return sentence
    return read_marked(f"{'' if is_clause else choose('(the|the|a|this|) ', rng)}[{said}]1*")


@cache
def _placing_lines() -> list[str]:
    return [line for line in written_lines() if line.lower().startswith("[it]1*")]


def with_afterword(sentence: MarkedSentence, rng: Random) -> MarkedSentence:
    """The sentence, changed in place. One that has placed its subject sometimes goes on about its looks or a neighbour.

    The nouns of such a remark are not asked for, though they come last.
    """
    target = next(iter(sentence.with_role("noun")), None)
    is_placed = any(span.owner is target and span.anchors for span in sentence.with_role("relation"))
    is_statement = re.match(r"(the|this|there is) [^.?]*\b(is|are|sits|stands)\b[^?]*$", sentence.text)
    if not (target and target.target and is_placed and is_statement) or sentence.destination or rng.random() > 0.45:
        return sentence
    spans, stop = sentence.spans, "" if sentence.text.rstrip().endswith(".") else "."
    it = f"the {target.text}" if rng.random() < 0.75 else "it"
    if rng.random() < 0.5:
        color = Span(rng.choice(list(COLOR_WORDS)), "attribute", owner=target)
        spans += [Span(f"{stop} {it} {choose(_LOOKS[0], rng)} "), color, Span(f" {choose(_LOOKS[1], rng)}")]
        return sentence
    kind, words = rng.choice(_NEIGHBOURS)
    other = Span(random_name(rng), "noun")
    link = Span(choose(words, rng), "relation", kind, target, [other], converse=kind != "supporting")
    if rng.random() < 0.5:
        spans += [Span(f"{stop} "), link, Span(f" {it} {choose('(is|there is|sits|stands) (a|the)', rng)} "), other]
    else:
        spans += [
            Span(f"{stop} {choose('(there is a|a|you can see a)', rng)} "),
            other,
            Span(" "),
            link,
            Span(f" {it}"),
        ]
    return sentence


def _is_phrase(sentence: MarkedSentence) -> bool:
    """Whether it is only a noun phrase."""
    fillers = "".join(span.text for span in sentence.with_role(""))
    goes_on = sentence.destination or re.search(r"[.,;:?]|\b(is|are|has|it)\b", fillers)
    return sentence.kind == "request" and sentence.text.startswith("the ") and not goes_on


def without_noun(sentence: MarkedSentence, rng: Random) -> MarkedSentence:
    """The sentence, changed in place. "The cup by the door" sometimes becomes "by the door"."""
    words = [span for span in sentence.spans if span.text.strip()]
    if len(words) > 2 and _is_phrase(sentence) and words[1].target:
        is_anchor = any(words[1] in span.anchors for span in words)
        is_placed = words[2].role == "relation" and words[2].owner is words[1] and not words[2].converse
        if is_placed and not is_anchor and sum(span.target for span in words) == 1 and rng.random() < 0.2:
            words[0].text, words[1].text = choose("(||||||right |just |no, |um |over )", rng), ""
    return sentence


def as_command(sentence: MarkedSentence, rng: Random) -> MarkedSentence:
    """The sentence, changed in place. A noun phrase is sometimes made the object of a verb."""
    if _is_phrase(sentence) and rng.random() < 0.3:
        before, after = (choose(each, rng) for each in rng.choice(_COMMANDS))
        sentence.spans = [Span(f"{before} "), *sentence.spans, Span(f" {after}")]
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
    for before, span in itertools.pairwise(sentence.spans):
        if before.text in ("what", "it", "that") and rng.random() < 0.4:
            span.text = re.sub(r"^ is\b", "'s", span.text)
    for span in sentence.spans:
        if not span.role:
            span.text = re.sub(dropped, " ", span.text) if dropped else span.text
            span.text += f" {rng.choice(phrases.STRAY_WORDS)} " if rng.random() < 0.006 else ""
        if span.role != "number":
            span.text = re.sub(
                r"[a-z]+", lambda word: _slipped(word[0], rng) if rng.random() < slips else word[0], span.text
            )
    return sentence
