"""The training task for the name encoder: what people call things, against the labels of related things."""

import zlib
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor

from ..hub_datasets.synthetic import phrases
from ..hub_datasets.synthetic.vocabulary import by_use
from ..language.name_encoder import NameEncoder, NameEncoderConfig
from ..language.vocabulary import Thing, Vocabulary, descriptions, vocabulary
from ..scenes.catalog import normalize
from .recipe import Recipe

WRITTEN = "model-written names and uses of things"
# Neighbouring examples come from one class, so that a batch holds the things that are hardest to tell apart.
RUN = 4
DESCRIBED_SHARE = 0.14  # of the examples
# The label of a pair whose label is only the phrase's wider class, as a "chair" may or may not be an "armchair".
WIDER, UNKNOWN = 0.6, -1.0
# The saved weights lie this far from the pretrained encoder towards the trained one (WiSE-FT), for unlisted things.
KEPT_CHANGE = 0.7
MODIFIERS = "small large metal plastic wooden steel portable electric old spare main wall mobile industrial".split()

# A phrase, the name, class or use that it stands for, and a label with its plain name.
Example = tuple[str, str, str, str]


@cache
def _kindred(key: str) -> set[str]:
    """Lists of uses are never complete, so a thing that shares one use with another may share a second."""
    return {use for thing in vocabulary().members.get(key, ()) if key in thing.uses for use in thing.uses}


@cache
def _described() -> dict[str, str]:
    """The name that each description stands for."""
    return {each: name for name, said in descriptions().items() for each in said}


def _label(key: str, name: str) -> float:
    """How far the name, class or use `key` may mean an object that is labelled `name`."""
    true_of = vocabulary().true_of
    if described := _described().get(key):
        is_akin = not true_of[name].isdisjoint(use for thing in vocabulary().named[described] for use in thing.uses)
        return _label(described, name) or UNKNOWN * is_akin
    if key in true_of[name]:
        return 1.0
    if name in true_of.get(key, ()):
        return WIDER
    return UNKNOWN if _kindred(key) & true_of[name] or name.endswith(f" {key}") else 0.0


class NameTask:
    def __init__(self, recipe: Recipe, frozen_dtype: torch.dtype = torch.float32) -> None:
        self.recipe = recipe
        self.model = (
            NameEncoder.from_pretrained(recipe.model)
            if recipe.model
            else NameEncoder.from_encoder(NameEncoderConfig(**recipe.config))
        ).with_frozen_dtype(frozen_dtype)
        rows = vocabulary().rows
        held_out = (
            [each for each in rows if zlib.crc32(each.names[0].encode()) % 12 == 0] if recipe.validation_rows else []
        )
        self.seen = Vocabulary([each for each in rows if each not in held_out])
        self.described = [(said, name) for said, name in _described().items() if name in self.seen.named]
        rng = Random(0)
        self.validation = [self._example(rng.choice(held_out), rng) for _ in range(recipe.validation_rows)]

    @staticmethod
    def _example(thing: Thing, rng: Random) -> Example:
        name = thing.names[0] if rng.random() < 0.6 else rng.choice(thing.names)
        others = tuple(each for each in thing.names if each != name)
        key = rng.choice(
            rng.choice([each for each in (others, others, thing.classes, thing.uses) if each] or [thing.names])
        )
        phrase = normalize(by_use(thing, key, rng)) if key in thing.uses else key
        if thing.classes and rng.random() < 0.05:
            name = rng.choice(thing.classes)
        if key not in thing.uses and rng.random() < 0.05:
            phrase = rng.choice((f"{rng.choice(MODIFIERS)} {phrase}", f"{phrase} {rng.choice(phrases.VAGUE_HEADS)}"))
        return phrase, key, f"{rng.choice(MODIFIERS)} {name}" if rng.random() < 0.08 else name, name

    def example(self, index: int) -> Example:
        shared, rng = Random(f"{self.recipe.seed} run {index // RUN}"), Random(f"{self.recipe.seed} {index}")
        if rng.random() < DESCRIBED_SHARE:
            said, name = rng.choice(self.described)
            label = rng.choice(rng.choice(vocabulary().named[name]).names) if rng.random() < 0.5 else name
            return normalize(said), said, label, label
        classes = shared.choice(self.seen.rows).classes
        related = self.seen.members[shared.choice(classes)] if classes and index % RUN else self.seen.rows
        return self._example(rng.choice(related), rng)

    def length(self, example: Example) -> int:
        return len(example[0])

    def collate(self, examples: list[Example]) -> dict[str, Tensor]:
        said, keys, labels, names = zip(*examples, strict=True)
        return {
            "phrase_ids": self.model.tokenize(said)["input_ids"],
            "label_ids": self.model.tokenize(labels)["input_ids"],
            "labels": torch.tensor([[_label(key, name) for name in names] for key in keys]),
        }

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        """Whether a phrase's best label in the batch is one that it may mean."""
        return batch["labels"].gather(1, output.logits.argmax(dim=1, keepdim=True))[:, 0] != 0

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        changes = [name for name in weights if "lora_B" in name or name == "projections"]
        weights = weights | {name: KEPT_CHANGE * weights[name] for name in changes}
        weights = {name: tensor.half() for name, tensor in weights.items()} if self.recipe.half else weights
        self.model.record_training([WRITTEN], weights)
        self.model.save_pretrained(folder, state_dict=weights)
