"""What a sentence says: a target, its attributes, and relations to anchors that have their own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

NOT = "not "


@dataclass
class Entity:
    """A thing that a sentence speaks of. `plural` means all that fit, not one of them.

    Each attribute is one word, with `NOT` before it where it is denied. `name` is singular, and `text` is as said.
    """

    name: str
    attributes: list[str] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    plural: bool = False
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

    `converse` marks one that was said the other way round ("with a lamp behind it"), so that left and right are the
    entity's own. `rank` is 2 for "second from the left".
    """

    type: str
    anchors: list[Entity] = field(default_factory=list)
    negated: bool = False
    converse: bool = False
    rank: int = 1
    text: str = ""


@dataclass
class Parse:
    """`target` is None where the sentence could not be read. `view` is where the speaker says that they stand."""

    target: Entity | None
    view: Relation | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
