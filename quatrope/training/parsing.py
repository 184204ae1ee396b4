"""The training task for the parser's tagger."""

from collections import Counter
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor

from ..hub_datasets.synthetic import phrases
from ..hub_datasets.synthetic.trees import random_parse
from ..hub_datasets.synthetic.wording import Word, misspell, write
from ..language.tagger import IGNORED, TAGS, TaggerConfig, TaggerModel
from ..language.tree import Entity, Parse, Relation
from .recipe import Recipe

Example = tuple[list[str], list[list[int]]]


def _careless(words: list[Word], rng: Random) -> list[Word]:
    """As people type: slips of spelling, small words and marks left out, and stray words put in."""
    terse, unmarked = rng.random() < 0.06, rng.random() < 0.1
    typed = []
    for word in words:
        if not word.role and ((terse and word.text in ("the", "a", "is", "it")) or (unmarked and word.text in ",.")):
            continue
        if word.text in ("the", "of", "to") and rng.random() < 0.01:
            continue
        if not word.role and rng.random() < 0.012:
            typed.append(Word(rng.choice(phrases.STRAY_WORDS)))
        typed.append(Word(misspell(word.text, rng), word.role, word.part) if rng.random() < 0.015 else word)
    return typed


def word_labels(words: list[Word], parse: Parse, relations: list[str]) -> list[list[int]]:
    """[1 + words, 10] as `TaggerModel.forward` takes them. An entity is pointed at by the last word of its noun."""
    nouns = {id(word.part): at for at, word in enumerate(words, 1) if word.role == "noun"}
    assert parse.target is not None
    roots = [parse.target, *(parse.view.anchors if parse.view else ())]
    owners = {id(relation): entity for root in roots for entity in root.walk() for relation in entity.relations}
    labels = [[IGNORED] * 6 + [0] + [IGNORED] * 3 for _ in range(1 + len(words))]
    for at, (word, before) in enumerate(zip(words, [Word(""), *words], strict=False), 1):
        row, part = labels[at], word.part
        continues = word.role in ("noun", "relation") and before.role == word.role and before.part is part
        row[0] = TAGS.index((word.role or "other") + "+" * continues)
        if isinstance(part, Relation):
            anchors = [nouns[id(anchor)] for anchor in part.anchors] + [0, 0]
            row[1:5] = relations.index(part.type), part.rank - 1, part.negated, part.converse
            row[7:] = nouns[id(owners[id(part)])] if id(part) in owners else 0, *anchors[:2]
        elif isinstance(part, Entity) and word.role == "noun":
            row[5:7] = part.plural, part is parse.target and at == nouns[id(part)]
        elif part is not None:
            row[7] = nouns[id(part)]
    return labels


def _sentence(seed: str, held_out: bool = False) -> tuple[list[Word], Parse]:
    rng = Random(seed)
    parse = random_parse(rng)
    return _careless(write(parse, rng, held_out), rng), parse


class ParseTask:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        if recipe.model:
            self.model = TaggerModel.from_pretrained(recipe.model)
        else:
            sample = range(min(30_000, recipe.total_steps * recipe.batch_size))
            counts = Counter(word.text for index in sample for word in _sentence(f"{recipe.seed} {index}")[0])
            words = sorted(word for word, count in counts.items() if count > len(sample) / 4000)
            self.model = TaggerModel(TaggerConfig(words=words, **recipe.config))
        self.validation = [self._labelled(f"validation {index}", True) for index in range(recipe.validation_rows)]

    def _labelled(self, seed: str, held_out: bool = False) -> Example:
        words, parse = _sentence(seed, held_out)
        return [word.text for word in words], word_labels(words, parse, self.model.config.relations)

    def example(self, index: int) -> Example:
        return self._labelled(f"{self.recipe.seed} {index}")

    def length(self, example: Example) -> int:
        return len(example[0])

    def collate(self, examples: list[Example]) -> dict[str, Tensor]:
        longest = max(len(labels) for _, labels in examples)
        padded = [labels + [[IGNORED] * 10] * (longest - len(labels)) for _, labels in examples]
        return self.model.encode([words for words, _ in examples]) | {"labels": torch.tensor(padded)}

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        """Whether every tag, type and pointer of a sentence is right."""
        guesses = torch.stack(
            [logits.argmax(dim=-1) for logits in (output.tags, output.types, *output.pointers.unbind(1))], -1
        )
        labels = batch["labels"][..., [0, 1, 7, 8, 9]]
        return ((guesses == labels) | (labels == IGNORED)).flatten(1).all(dim=1)

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        self.model.record_training(self.recipe.sources, weights)
        self.model.save_pretrained(folder, state_dict=weights)
