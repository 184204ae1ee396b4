"""A sentence as marked spans, which is what a tagger gives and learns from, and the tree that those make."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..relations import RELATIONS
from ..scenes.catalog import is_plural
from ..scenes.colors import COLOR_WORDS
from .names import is_thing, name_of
from .quantities import read_length, read_number, unit_of
from .tags import split_tag
from .tree import NOT, PREVIOUS, SPEAKER, Entity, Parse, Relation

SENTENCE_KINDS = ("request", "no_object", "not_english")
NUMBER_TYPES = ("rank", "count", "about", "at_most", "at_least")
# As an anchor, these stand for the target's own name: "the chair beside the one with a bag on it".
_SAME_NAME = ("one", "another", "other", "option")


@dataclass(eq=False)
class Span:
    """Some words of a sentence.

    Attributes:
        role: "noun", "attribute", "relation", "number", or "" for any other words.
        type: a relation's name, or one of `NUMBER_TYPES`.
        owner: the noun that an attribute, a relation or a count is said of. A view has none.
        anchors: a relation's nouns, among which may be `THE_SPEAKER` and `THE_PREVIOUS`.
        target: whether the sentence asks for this noun.
    """

    text: str
    role: str = ""
    type: str = ""
    owner: Span | None = None
    anchors: list[Span] = field(default_factory=list)
    negated: bool = False
    converse: bool = False
    plural: bool = False
    target: bool = False


THE_SPEAKER, THE_PREVIOUS = Span(SPEAKER, "noun"), Span(PREVIOUS, "noun")


@dataclass
class MarkedSentence:
    """`spans` cover the sentence in order. `destination` is a relation with no words and no owner."""

    spans: list[Span]
    kind: str = "request"
    destination: Span | None = None

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    def with_role(self, role: str) -> list[Span]:
        return [span for span in self.spans if span.role == role]


def _is_word(span: Span) -> bool:
    """Whether it is more than a space or an adjective."""
    return span.role != "attribute" and bool(span.text.strip(" -"))


def _apply_numbers(sentence: MarkedSentence, entities: dict[Span, Entity], relations: dict[Span, Relation]) -> None:
    """A rank or a length goes with the nearest relation that can take it."""
    places = {span: len("".join(each.text for each in sentence.spans[:at])) for at, span in enumerate(sentence.spans)}
    numbers = sentence.with_role("number")
    # "Between 1 and 2 metres" names its unit once.
    unit = next(filter(None, (unit_of(span.text) for span in reversed(numbers))), 1.0)
    for span in numbers:
        number = read_number(span.text)
        if span.type == "count":
            if span.owner and number:
                entities[span.owner].count = round(number)
            continue

        def misfit(other: Span, span: Span = span) -> tuple[bool, int]:
            kind = RELATIONS[other.type].kind
            unsuited = kind != "ordering" if span.type == "rank" else kind not in ("pair", "measure", "ordering")
            gap = max(places[other] - places[span] - len(span.text), places[span] - places[other] - len(other.text))
            return kind == "view" or (unsuited and gap > 1), gap

        rest = sentence.spans[sentence.spans.index(span) + 1 :]
        noun = next(filter(_is_word, rest), None)
        is_taken = any(misfit(other) <= (False, 1) for other in relations)
        if span.type == "about" and noun in entities and not is_taken:  # "the two metre plank"
            implied = Span("", "relation", "length", noun)
            relations[implied], places[implied] = Relation("length"), places[span] + len(span.text)
        if not relations:
            continue
        relation = relations[min(relations, key=misfit)]
        if span.type == "rank":
            relation.rank = max(1, round(number or 1))
        else:
            length = read_length(span.text, unit)
            relation.at_least = relation.at_least if span.type == "at_most" else length
            relation.at_most = relation.at_most if span.type == "at_least" else length


def _is_tag(text: str) -> bool:
    return not split_tag(text)[0] and bool(split_tag(text)[1])


def _entity(noun: Span, attributes: list[Span]) -> Entity:
    """A tag that stands apart, as in "locker 5, no, 7", joins the name, and a colour that slipped in leaves it."""
    tags = [each for each in attributes if _is_tag(each.text) and not each.negated]
    words = [NOT * each.negated + each.text for each in attributes if each not in tags]
    text = f"{split_tag(noun.text)[0]} {tags[-1].text}" if tags else noun.text
    color, _, rest = text.partition(" ")
    if color in COLOR_WORDS and split_tag(rest)[0] and not is_thing(name_of(text)) and is_thing(name_of(rest)):
        words, text = [color, *words], rest
    return Entity(name_of(text), words, plural=noun.plural, text=text)


def _entities(sentence: MarkedSentence, target: Span) -> dict[Span, Entity]:
    """Each noun's entity, without its relations. "One", or a bare tag, takes the name that it stands for."""
    attributes = sentence.with_role("attribute")
    entities = {
        noun: _entity(noun, [each for each in attributes if each.owner is noun]) for noun in sentence.with_role("noun")
    }
    first = entities[target]
    # "Facing the lockers, the one on the left".
    looked_at = [each for span in sentence.spans if span.type == "view_facing" for each in span.anchors[:1]]
    if first.name in _SAME_NAME and looked_at and is_plural(looked_at[0].text):
        first.name, first.text = name_of(looked_at[0].text), looked_at[0].text
    for entity in entities.values():
        if entity is not first and entity.name in _SAME_NAME:
            entity.name, entity.text = first.name, first.text
        elif entity is not first and _is_tag(entity.text) and split_tag(first.text)[1]:
            entity.name, entity.text = first.name, f"{split_tag(first.text)[0]} {entity.text}"
    return entities


def build_parse(sentence: MarkedSentence) -> Parse:
    """The tree of all that can be reached from the targets, without any relation that would close a loop."""
    targets = [span for span in sentence.with_role("noun") if span.target]
    if sentence.kind != "request" or not targets:
        return Parse(None, is_english=sentence.kind != "not_english")
    entities = _entities(sentence, targets[0])
    relations, seen = {}, set()
    for span in sentence.with_role("relation"):
        known = RELATIONS[span.type]
        kind = span.type if span.anchors else known.without_anchor or span.type
        # A relation may be said in several spans. Only lengths can make two of a kind differ.
        said = kind, span.owner, tuple(span.anchors), span.negated
        if (said not in seen or sentence.with_role("number")) and (span.anchors or not RELATIONS[kind].needs_anchor):
            seen.add(said)
            converse = span.converse and bool(span.anchors and known.inverse)
            relations[span] = Relation(kind, [], span.negated, converse, text=span.text)
    _apply_numbers(sentence, entities, relations)
    arcs = {span: (span.owner, span.anchors) for span in relations}

    def grow(noun: Span, above: tuple[Span, ...]) -> Entity:
        if noun not in entities:
            return Entity(noun.text)
        for span in [span for span, (owner, _) in arcs.items() if owner is noun]:
            if span in arcs and not set(anchors := arcs.pop(span)[1]) & {*above, noun}:
                relations[span].anchors = [grow(anchor, (*above, noun)) for anchor in anchors]
                entities[noun].relations.append(relations[span])
        return entities[noun]

    def rooted(span: Span, relation: Relation) -> Relation:
        relation.anchors = [grow(anchor, tuple(targets)) for anchor in span.anchors]
        return relation

    first, *others = (grow(target, ()) for target in targets)
    # "A lamp stands on the desk", said of the desk, is the desk's relation the other way round.
    for span, (owner, anchors) in list(arcs.items()):
        if anchors == targets[:1] and owner and (inverse := RELATIONS[span.type].inverse):
            relations[span].type, relations[span].converse = inverse, not relations[span].converse
            arcs[span] = targets[0], [owner]
    grow(targets[0], ())
    views = [rooted(span, relations[span]) for span in list(arcs) if span.owner is None and span.anchors != targets[:1]]
    destination = rooted(goal, Relation(goal.type)) if (goal := sentence.destination) else None
    return Parse(first, next(iter(views), None), views[1:], others, destination)
