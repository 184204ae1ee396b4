"""What a question wants to know. The model reads its kind, and the parser the things that it is about."""

import re
from dataclasses import dataclass

from .names import plain_text

# `verify/replies.py` checks each. "Other" is what boxes cannot show. A saved model has its own copy of this list.
QUESTION_KINDS = tuple(
    """other count parity whether which more color shape same_color same_size side way distance distance_me nearer
    farther nearer_me farther_me taller shorter larger smaller height width length size elevation room in_room visible
    visible_behind reachable clear where describe""".split()
)
POLAR_KINDS = tuple(
    "other whether parity more same_color same_size in_room visible visible_behind reachable clear".split()
)
_SIDES = {
    "left_of": r"\bleft(wards?)?\b",
    "right_of": r"\bright(wards?)?\b",
    "front_of": r"\b(front|ahead|forwards?|straight)\b",
    "behind": r"\b(behind|back(wards?)?)\b",
    "above": r"\b(above|over)\b",
    "below": r"\b(below|under|beneath)\b",
}
_SIDE = "(left|right|front|forward|ahead|behind|back|backward|above|over|below|under|beneath)"
_OFFER = re.compile(rf"\b({_SIDE}, )*{_SIDE}\b( \w+){{0,2}},? or( \w+){{0,3}} {_SIDE}\b")
_POLAR = re.compile(r"(is|are|am|does|can i|do i)\b")
_ENTERING = re.compile(r"\benter(ed|ing)\b|\b(walked|came|come|stepped|walking|coming) in(to)?\b")
_LEAVING = re.compile(r"\b(exiting|leaving|walking out|going out|on my way out)\b")


@dataclass(frozen=True)
class Question:
    """A question's words.

    Attributes:
        asking: the sentence that asks, without any before it that set the scene.
        sides: the directions that it names, as relations. `offered` are those that it offers to choose from.
        at_door: the view of the door, where the speaker says that they are coming in or going out.
        wants_truth: whether it is to be answered by "true" or "false".
    """

    asking: str
    sides: tuple[str, ...] = ()
    offered: tuple[str, ...] = ()
    at_door: str | None = None
    wants_truth: bool = False

    @property
    def is_polar(self) -> bool:
        """Whether its form allows only a yes or a no."""
        return bool(_POLAR.match(self.asking)) and not re.search(r"\b(or|how|what|which)\b|[.?!] ", self.asking)


def _sides(text: str) -> tuple[str, ...]:
    return tuple(side for side, words in _SIDES.items() if re.search(words, text))


def read_question(text: str, is_situated: bool) -> Question:
    """`is_situated` says that the parser found the speaker's place in the text."""
    text = plain_text(text)
    at_door = "view_from" if _ENTERING.search(text) else "view_facing" if _LEAVING.search(text) else None
    sentences = [each.strip() for each in re.findall(r"(?:[^.!?]|\.(?=\d))+[.!?]*", text) if re.search(r"\w", each)]
    first = next((at for at, each in enumerate(sentences) if each.endswith("?")), len(sentences) - 1)
    is_scene_set = first > 0 and (is_situated or at_door or re.search(r"\bi( am|'m)\b|^\w+ing\b", sentences[0]))
    asking = " ".join(sentences[first:]) if is_scene_set else text
    offer = _OFFER.search(asking)
    return Question(asking, _sides(asking), _sides(offer[0]) if offer else (), at_door, "true or false" in asking)
