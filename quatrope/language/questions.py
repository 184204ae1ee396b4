"""What a question wants to know of the thing that it is about. The parser finds that thing."""

import re
from dataclasses import dataclass
from typing import Literal

from ..scenes.catalog import UNNAMED
from ..scenes.colors import COLOR_WORDS
from .names import is_description, plain_text
from .tree import Parse

Kind = Literal[
    "count", "parity", "color", "distance", "height", "width", "length", "elevation", "size", "direction", "where",
    "describe", "visible", "reachable", "which", "whether", "other",
]  # fmt: skip

_SIDES = {
    "left_of": r"\bleft\b",
    "right_of": r"\bright\b",
    "front_of": r"\b(front|ahead|forwards?)\b",
    "behind": r"\b(behind|back(wards?)?)\b",
    "above": r"\b(above|over)\b",
    "below": r"\b(below|under|beneath)\b",
}
_SIDE = "(left|right|front|ahead|behind|above|over|below|under|beneath)"
_AUXILIARY = "(is|are|am|was|were|do|does|did|has|have|can|could|will|would|should|isn't|aren't)"
# The first that is found in the question counts.
_KINDS: dict[Kind, str] = {
    "parity": r"\b(odd\b.*\beven|even\b.*\bodd)\b",
    "distance": r"\bhow (far|close|near)\b|\bdistance\b"
    r"|\bhow (much|many) \w+ (is |are )?(there |left )?(between|away)\b",
    "count": r"\bhow many\b|\b(what|what's|me|know)\b.*\b(number|amount|total|quantity) of\b|\b(count|tally)\b",
    "color": r"\b(what|which|what's)\b.*\bcolou?rs?\b|\bcolou?r of\b",
    "elevation": r"\bhow high (up|off|above)\b|\bat what height\b",
    "height": r"\bhow (tall|high)\b|\bheight of\b",
    "width": r"\bhow wide\b|\bwidth of\b",
    "length": r"\bhow long (is|are)\b|\blength of\b",
    "size": r"\bhow (big|large|small)\b|\b(size|dimensions) (of|is|are)\b",
    "direction": rf"\b(which|what) (way|direction|side)\b|\b{_SIDE}\b( \w+){{0,2}} or( \w+){{0,3}} {_SIDE}\b"
    r"|\b(where|how) (do|should|would|will|can|must) (i|we)( \w+){0,2} (turn|go|walk|move|head|look|reach|see|get)\b",
    "where": r"\bwhere(abouts|'s)?\b(?! (i am|i'm|i stand|i sit|we are))",
    "describe": r"\bdescribe\b|\btell me about\b",
    "visible": rf"^(?!.*\b(what|which)\b).*\b{_AUXILIARY} (i|we)( \w+)? (see|watch)\b(?! (a|an|any)\b)"
    r"|\b(visible|in sight|in view)\b",
    "reachable": rf"\b{_AUXILIARY} (i|we)( \w+)? (reach|touch|grab)\b|\bwithin (my |arm's )?reach\b",
}
_OPENING = re.compile(rf"\b(what|what's|which|who|{_AUXILIARY}|any)\b")
# Words that add nothing to what a yes-or-no question asks.
_FUNCTION_WORDS = frozenset(
    """a an the any some this that these those there here it its they them i me my we us our you your is are am was were
    be been do does did has have had got can could will would should of to in on at from with and or not than more
    less about room scene anywhere somewhere around see find tell know if whether please located placed positioned
    standing sitting lying hanging kept directly immediately right just really still side one at least either s t
    true exist exists present available""".split()
)


@dataclass(frozen=True)
class Question:
    """What is asked.

    Attributes:
        sides: the relations that it offers to choose from.
        turned: whether it is asked of the view behind the speaker.
        is_entering: whether the speaker says that they have just come in.
    """

    kind: Kind
    sides: tuple[str, ...] = ()
    turned: bool = False
    is_entering: bool = False


def _asking_part(text: str) -> str:
    """Without any sentences before it that set the scene."""
    sentences = [each for each in re.findall(r"(?:[^.!?]|\.(?=\d))+[.!?]*", text) if re.search(r"\w", each)]
    asking = [each for each in sentences if each.rstrip().endswith("?")] or sentences or [text]
    return asking[-1].strip()


def _is_all_parsed(asking: str, parse: Parse) -> bool:
    """Whether nothing is asked but what the parse holds and boxes show, as "open" is in "is the door open?"."""
    assert parse.target is not None
    entities = [each for root in (parse.target, *parse.other_targets) for each in root.walk()]
    said = [each.said for each in entities] + [relation.text for each in entities for relation in each.relations]
    known = {word for each in said for word in re.findall(r"[^\W_]+", each)} | _FUNCTION_WORDS | set(COLOR_WORDS)
    is_measured = any(relation.is_measured or relation.rank > 1 for each in entities for relation in each.relations)
    return is_measured or known.issuperset(re.findall(r"[^\W_]+", asking))


def _unmarked_kind(frame: str, asking: str, parse: Parse) -> Kind:
    """The kind of a question that no set phrase marks: which thing, or whether something holds."""
    assert parse.target is not None
    name, opening = parse.target.name, _OPENING.search(frame)
    if parse.other_targets and re.search(r"\bor\b|\bwhich\b", frame):
        return "which"
    if opening and not re.search(r"\b(what|which|who)\b", frame):
        is_plain = not parse.other_targets and not re.search(r"\b(or|same|am i)\b", frame)
        return "whether" if is_plain and _is_all_parsed(asking, parse) else "other"
    is_asked_for = re.search(r"\b(what|which)( (kind|type|sort|piece)s? of)?( (?!is|are)\w+)? it\b", frame)
    return "which" if name in UNNAMED or is_description(name) or is_asked_for or not opening else "other"


def read_question(text: str, parse: Parse) -> Question:
    """The kind of a question, whose `parse` has what it is about."""
    asking, target = _asking_part(plain_text(text)), parse.target
    if target is None:
        return Question("other")
    # A name such as "counter" is no part of the asking.
    frame = asking if is_description(target.name) or target.name in UNNAMED else asking.replace(target.said, "it")
    matches = ((kind, re.search(pattern, frame)) for kind, pattern in _KINDS.items())
    kind, phrase = next(((kind, found[0]) for kind, found in matches if found), (None, ""))
    return Question(
        kind or _unmarked_kind(frame, asking, parse),
        tuple(side for side, words in _SIDES.items() if re.search(words, phrase)),
        bool(re.search(r"\bturn(ed|ing)? (a?round|back)", frame)),
        bool(re.search(r"\benter(ed|ing)\b|\b(walked|came|come|stepped|walking|coming) in(to)?\b", text.lower())),
    )
