"""The default parser: the tagger's guesses, put together as a tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from ..relations import INVERSE, ORDERINGS, PAIR_RELATIONS, RELATIONS, VIEWS
from ..scenes.catalog import STRUCTURE, UNNAMED, normalize
from ..scenes.queries import check_text
from ..utils.hub import BUNDLED, Source
from .names import WORD, plain_text
from .tagger import TAGS, TaggerModel
from .tree import NOT, Entity, Parse, Relation

BATCH = 32
# What may stand between "not" and the attribute that it denies.
FILLERS = ("the", "a", "an", "or", "nor", "-")
# The tagger takes these for attributes when they stand beside one.
NO_ATTRIBUTES = {"not", *FILLERS, *UNNAMED}


@dataclass
class _Arc:
    """A relation, with its owner and anchors as indices of nouns."""

    relation: Relation
    owner: int
    anchors: list[int]


def _spans(tags: list[str], kind: str) -> list[slice]:
    spans: list[slice] = []
    for at, tag in enumerate(tags):
        if tag == f"{kind}+" and spans and spans[-1].stop == at:
            spans[-1] = slice(spans[-1].start, at + 1)
        elif tag.startswith(kind):
            spans.append(slice(at, at + 1))
    return spans


def _denied(words: list[str], tags: list[str], at: int) -> bool:
    """Whether the attribute at `at` is what the thing is not: "not the dark red one", "non-white"."""
    at -= 1
    while words[at] not in ("not", "non", "neither") and not words[at].endswith("n't"):
        if tags[at] != "attribute" and words[at] not in FILLERS:
            return False
        at -= 1
    return True


class Parser:
    """Parses a sentence on a CPU in a few milliseconds, with nothing to download."""

    def __init__(self, model: TaggerModel) -> None:
        self.model = model.eval()

    @classmethod
    def from_pretrained(cls, source: Source = BUNDLED / "parser", **kwargs: Any) -> Parser:
        return cls(TaggerModel.from_pretrained(source, **kwargs))

    def __call__(self, text: str) -> Parse:
        return self.parse_all([text])[0]

    @torch.inference_mode()
    def parse_all(self, texts: Sequence[str]) -> list[Parse]:
        """The same as one at a time, in batches of like length."""
        sentences = [WORD.findall(plain_text(check_text(text))) for text in texts]
        order, parses = sorted(range(len(texts)), key=lambda row: len(sentences[row])), {}
        for rows in (order[start : start + BATCH] for start in range(0, len(order), BATCH)):
            inputs = self.model.encode([sentences[row] for row in rows])
            output = dict(self.model(**{name: tensor.to(self.model.device) for name, tensor in inputs.items()}))
            output |= {name: output[name].softmax(dim=-1) for name in ("pointers", "target")}
            arrays = {name: tensor.cpu().numpy() for name, tensor in output.items()}
            for place, row in enumerate(rows):
                parses[row] = self._read(["", *sentences[row]], {name: each[place] for name, each in arrays.items()})
        return [parses[row] for row in range(len(texts))]

    def _read(self, words: list[str], output: dict[str, np.ndarray]) -> Parse:
        tags = ["other"] + [TAGS[tag] for tag in output["tags"][1 : len(words)].argmax(axis=-1)]
        tags = ["other" if word == "non" else tag for word, tag in zip(words, tags, strict=True)]
        nouns = _spans(tags, "noun")
        if not nouns and "attribute" in tags:  # "something blue"
            nouns = [slice(at, at + 1) for at, word in enumerate(words) if word and word in UNNAMED][:1]
        if not nouns:
            return Parse(None)
        # [1 + nouns, T]: which words belong to "none" and to each noun.
        members = np.zeros((1 + len(nouns), len(output["target"])))
        members[0, 0] = 1
        for number, span in enumerate(nouns, 1):
            members[number, span] = 1
        pointers = output["pointers"] @ members.T
        target = int((members[1:] @ output["target"]).argmax())

        flags = output["flags"]
        entities = [
            Entity(
                normalize(" ".join(words[span])), plural=bool(flags[span.stop - 1, 2] > 0), text=" ".join(words[span])
            )
            for span in nouns
        ]
        for entity in entities:
            if entity.name in ("one", "another", "other"):  # "the chair beside the one with a bag on it"
                entity.name, entity.text = entities[target].name, entities[target].text
        for at, tag in enumerate(tags):
            if tag == "attribute" and words[at] not in NO_ATTRIBUTES:
                entities[pointers[0, at, 1:].argmax()].attributes.append(NOT * _denied(words, tags, at) + words[at])
        arcs: list[_Arc] = []
        for span in _spans(tags, "relation"):
            negated, converse = (flags[span, :2].mean(axis=0) > 0).tolist()
            kind = self.model.config.relations[int(output["types"][span].sum(axis=0).argmax())]
            rank = 1 + int(output["ranks"][span].sum(axis=0).argmax()) if kind in ORDERINGS else 1
            relation = Relation(kind, [], negated, converse and kind in INVERSE, rank, " ".join(words[span]))
            arc = _arc(relation, pointers[:, span].mean(axis=1))
            # In "the lamp on the table by the door", with no comma or "and", it is the table that is by the door.
            before = arcs[-1].anchors[-1] if arcs and arcs[-1].anchors and arcs[-1].owner == arc.owner else None
            follows = before is not None and nouns[before].stop == span.start and before not in arc.anchors
            if before is not None and follows and kind in PAIR_RELATIONS and entities[before].name not in STRUCTURE:
                arc.owner = before
            arcs.append(arc)
        return _tree(entities, arcs, target)


@cache
def _bundled(device: str) -> Parser:
    return Parser(TaggerModel.from_pretrained(BUNDLED / "parser").to(device))


def default_parser(device: torch.device | str = "cpu") -> Parser:
    """The bundled parser, of which there is one on each device."""
    return _bundled(str(device))


def parse(text: str) -> Parse:
    """Parse with the bundled weights."""
    return default_parser()(text)


def _arc(relation: Relation, pointers: np.ndarray) -> _Arc:
    """`pointers` [3, 1 + nouns] are the chances for the owner and the two anchors; column 0 is "none"."""
    owner = -1 if relation.type in VIEWS else int(pointers[0, 1:].argmax())
    anchors: list[int] = []
    for chances in pointers[1:] if RELATIONS[relation.type].takes_anchor else ():
        chances[[1 + taken for taken in (owner, *anchors) if taken >= 0]] = 0
        chances[0] *= 0.1 if RELATIONS[relation.type].needs_anchor and not anchors else 1
        if chances.argmax() == 0:
            break
        anchors.append(int(chances.argmax()) - 1)
    if not anchors:
        relation.type, relation.converse = RELATIONS[relation.type].without_anchor or relation.type, False
    return _Arc(relation, owner, anchors)


def _tree(entities: list[Entity], arcs: list[_Arc], target: int) -> Parse:
    """Attach what can be reached from the target, leaving out any arc that would close a loop."""
    pending = [arc for arc in arcs if arc.anchors or not RELATIONS[arc.relation.type].needs_anchor]

    def grow(index: int, above: tuple[int, ...]) -> Entity:
        own = [arc for arc in pending if arc.owner == index]
        pending[:] = [arc for arc in pending if arc.owner != index]
        for arc in own:
            if not set(arc.anchors) & set(above):
                arc.relation.anchors = [grow(anchor, (*above, index)) for anchor in arc.anchors]
                entities[index].relations.append(arc.relation)
        return entities[index]

    parse = Parse(grow(target, ()))
    # "A lamp stands on the desk", said of the desk, owns its relation the other way round.
    for arc in pending:
        if arc.anchors == [target] and arc.owner >= 0 and arc.relation.type in INVERSE:
            arc.relation.type, arc.relation.converse = INVERSE[arc.relation.type], not arc.relation.converse
            arc.owner, arc.anchors = target, [arc.owner]
    grow(target, ())
    if view := next((arc for arc in pending if arc.owner < 0 and arc.anchors != [target]), None):
        view.relation.anchors = [grow(view.anchors[0], (target,))]
        parse.view = view.relation
    return parse
