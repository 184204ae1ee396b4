"""Kinds of things from many places, with what people call them and use them for."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from ..scenes.catalog import catalog, normalize


@dataclass(frozen=True)
class Thing:
    """A row of `data/things.txt`. `names` begin with its label."""

    names: tuple[str, ...]
    classes: tuple[str, ...]
    uses: tuple[str, ...]


def _lines(name: str) -> list[str]:
    lines = files("quatrope").joinpath("data", name).read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


@cache
def things() -> list[Thing]:
    rows = []
    for line in _lines("things.txt"):
        label, others, classes, uses = ([*filter(None, cell.strip().split(", "))] for cell in line.split("|"))
        rows.append(Thing((*label, *others), tuple(classes), tuple(uses)))
    return rows


@cache
def descriptions() -> dict[str, tuple[str, ...]]:
    """What `data/described.txt` says of common things without naming them, by a normalised name of each."""
    rows = (line.split(" | ") for line in _lines("described.txt"))
    return {normalize(name): tuple(said.split("; ")) for name, said in rows}


@cache
def parts() -> frozenset[str]:
    """The nouns of `data/parts.txt`."""
    return frozenset(normalize(word) for line in _lines("parts.txt") for word in line.split())


class Vocabulary:
    """The things by each of their names, and all that may be said of them: `true_of` has it for each name or class."""

    def __init__(self, rows: list[Thing]) -> None:
        self.rows = rows
        self.named, self.members = defaultdict[str, list[Thing]](list), defaultdict[str, list[Thing]](list)
        for thing in rows:
            for name in thing.names:
                self.named[name].append(thing)
            for key in thing.classes + thing.uses:
                self.members[key].append(thing)
        self.classes = sorted({name for thing in rows for name in thing.classes})
        self.true_of = {name: self._true_of(name) for name in (*self.named, *self.classes)}

    def _true_of(self, name: str) -> set[str]:
        own = self.named.get(name, [])
        # What holds of a parent holds of its kinds, if the parent is the thing of that very label.
        parents = [
            each
            for thing in own
            for wider in thing.classes
            for each in self.named.get(wider, ())
            if each.names[0] == wider
        ]
        return {name}.union(*((*thing.names, *thing.classes, *thing.uses) for thing in own + parents))


@cache
def vocabulary() -> Vocabulary:
    """Of the written things and the catalogue's, with their names and classes normalised."""
    kinds = [Thing((kind.label, *kind.synonyms), (kind.parent,) * bool(kind.parent), ()) for kind in catalog().values()]
    return Vocabulary(
        [
            Thing(tuple(map(normalize, thing.names)), tuple(map(normalize, thing.classes)), thing.uses)
            for thing in things() + kinds
        ]
    )
