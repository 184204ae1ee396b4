"""What a sentence says: a target, its attributes, and relations to anchors that have their own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

NOT = "not "
# The names of the two anchors that are not found by a label.
SPEAKER, PREVIOUS = "me", "previous answer"


@dataclass
class Entity:
    """A thing that a sentence speaks of.

    Attributes:
        name: normalised, and so singular and without its number. `text` is as it was said.
        attributes: one word each, with `NOT` before it where it is denied.
        plural: whether all that fit are meant, not one of them. `count` is how many, if the sentence says.
    """

    name: str
    attributes: list[str] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    plural: bool = False
    count: int | None = None
    text: str = field(default="", compare=False)

    @property
    def said(self) -> str:
        """The name as the sentence has it, where that is known."""
        return self.text or self.name

    def walk(self) -> Iterator[Entity]:
        """This entity and every anchor below it."""
        yield self
        for relation in self.relations:
            for anchor in relation.anchors:
                yield from anchor.walk()


@dataclass
class Relation:
    """One of `relations.RELATIONS`, read as "the entity is `type` the anchors".

    Attributes:
        converse: whether it was said the other way round ("with a lamp behind it"), so that left and right are the
            entity's own.
        rank: 2 for "second from the left".
        at_least, at_most: a stated distance or size, in metres. "About two metres" has both at 2.
    """

    type: str
    anchors: list[Entity] = field(default_factory=list)
    negated: bool = False
    converse: bool = False
    rank: int = 1
    text: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_measured(self) -> bool:
        return self.at_least is not None or self.at_most is not None


@dataclass
class Parse:
    """A sentence.

    Attributes:
        target: what it asks for; None where it asks for no object, or could not be read.
        view: where the speaker says that they stand or look. `other_views` say more of that.
        other_targets: the Y of "X and Y".
        destination: the "on Y" of "put X on Y".
        is_english: false for a sentence in another language, which has no target.
    """

    target: Entity | None
    view: Relation | None = None
    other_views: list[Relation] = field(default_factory=list)
    other_targets: list[Entity] = field(default_factory=list)
    destination: Relation | None = None
    is_english: bool = True

    @property
    def views(self) -> list[Relation]:
        return [self.view, *self.other_views] if self.view else []

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
