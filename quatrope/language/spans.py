"""A sentence as marked spans, which is what a tagger gives and learns from, and the tree that those make."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..relations import RELATIONS
from .names import name_of
from .quantities import read_length, read_number, unit_of
from .tree import NOT, PREVIOUS, SPEAKER, Entity, Parse, Relation

SENTENCE_KINDS = ("request", "no_object", "not_english")
NUMBER_TYPES = ("rank", "count", "about", "at_most", "at_least")
# As an anchor, these stand for the target's own name: "the chair beside the one with a bag on it".
_SAME_NAME = ("one", "another", "other")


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

        if not relations:
            continue
        relation = relations[min(relations, key=misfit)]
        if span.type == "rank":
            relation.rank = max(1, round(number or 1))
        else:
            length = read_length(span.text, unit)
            relation.at_least = relation.at_least if span.type == "at_most" else length
            relation.at_most = relation.at_most if span.type == "at_least" else length


def build_parse(sentence: MarkedSentence) -> Parse:
    """The tree of all that can be reached from the targets, without any relation that would close a loop."""
    nouns = sentence.with_role("noun")
    targets = [span for span in nouns if span.target]
    if sentence.kind != "request" or not targets:
        return Parse(None, is_english=sentence.kind != "not_english")
    entities = {span: Entity(name_of(span.text), plural=span.plural, text=span.text) for span in nouns}
    for span, entity in entities.items():
        if entity.name in _SAME_NAME and span is not targets[0]:
            entity.name, entity.text = entities[targets[0]].name, entities[targets[0]].text
    for span in sentence.with_role("attribute"):
        if span.owner:
            entities[span.owner].attributes.append(NOT * span.negated + span.text)
    relations = {}
    for span in sentence.with_role("relation"):
        known = RELATIONS[span.type]
        kind = span.type if span.anchors else known.without_anchor or span.type
        if span.anchors or not RELATIONS[kind].needs_anchor:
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
