"""The training task for the parser's tagger: generated sentences, written ones, and ALFRED's."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..hub_datasets.synthetic.annotated import attaches_to_the_far_noun, marked_from_words, read_marked, written_lines
from ..hub_datasets.synthetic.augmentation import (
    as_command,
    carelessly,
    described,
    reworded,
    with_afterword,
    without_noun,
)
from ..hub_datasets.synthetic.trees import random_parse
from ..hub_datasets.synthetic.wording import write
from ..language.names import plain_text
from ..language.spans import NUMBER_TYPES, SENTENCE_KINDS, THE_PREVIOUS, THE_SPEAKER, MarkedSentence, Span
from ..language.tagger import (
    FLAGS,
    IGNORED,
    NONE_COLUMN,
    POINTERS,
    PREVIOUS_COLUMN,
    SPEAKER_COLUMN,
    TAGS,
    WORD,
    TaggerConfig,
    TaggerModel,
)
from .alfred import CREDIT, Instruction, read_alfred
from .parts import padded
from .recipe import Recipe

WRITTEN = "model-written sentences with their parses"
# The shares of the examples; the rest are generated.
WRITTEN_SHARE, DESCRIBED_SHARE, ALFRED_SHARE = 0.54, 0.05, 0.08
KIND, TAG, TYPE, NUMBER = range(4)


@dataclass
class Example:
    """`labels` and `pointers` are one row of `TaggerModel.forward`'s."""

    words: list[str]
    labels: np.ndarray
    pointers: np.ndarray

    @classmethod
    def unlabelled(cls, words: list[str], kind: str) -> "Example":
        size = 1 + len(words)
        labels = np.full((size, 4 + len(FLAGS)), IGNORED)
        labels[0, KIND] = SENTENCE_KINDS.index(kind)
        return cls(words, labels, np.zeros((len(POINTERS), size, NONE_COLUMN + size), bool))


def labelled(sentence: MarkedSentence, types: list[str]) -> Example:
    """A noun is pointed at by any of its words, and a target that has none by "none"."""
    words: list[str] = []
    places = {}
    for span in sentence.spans:
        start = 1 + len(words)
        words += WORD.findall(plain_text(span.text))
        places[span] = np.arange(start, 1 + len(words))
    example = Example.unlabelled(words, sentence.kind)
    if sentence.kind != "request":
        return example
    columns: dict[Span | None, Any] = {
        span: NONE_COLUMN + at if len(at) else [NONE_COLUMN] for span, at in places.items()
    }
    columns |= {THE_SPEAKER: [SPEAKER_COLUMN], THE_PREVIOUS: [PREVIOUS_COLUMN], None: [NONE_COLUMN]}
    target = next(span for span in sentence.spans if span.target)
    goal = sentence.destination
    whole = Span("", "relation", goal.type if goal else "", target, goal.anchors if goal else [])

    for span, at in [*places.items(), (whole, np.arange(1))]:
        labels = example.labels
        if span is not whole:
            labels[at, TAG] = TAGS.index(span.role or "other")
            labels[at[1:], TAG] += span.role in ("noun", "relation", "number")
        flags = {"noun": ("plural", "target"), "attribute": ("negated",), "relation": ("negated", "converse")}
        for name in flags.get(span.role, ()) if span is not whole else ():
            labels[at, 4 + FLAGS.index(name)] = getattr(span, name)
        if span.type:
            labels[at, NUMBER if span.role == "number" else TYPE] = (
                NUMBER_TYPES if span.role == "number" else types
            ).index(span.type)
        pointed = (
            [span.owner, *span.anchors, None, None][:3] if span.role == "relation" else [span.owner] * bool(span.owner)
        )
        for pointer, noun in enumerate(pointed):
            example.pointers[pointer][np.ix_(at, columns[noun])] = True
    return example


def _from_alfred(instruction: Instruction) -> Example:
    example = Example.unlabelled(instruction.words, "request")
    for pointer, places in enumerate((instruction.thing, instruction.destination)):
        if places is not None:
            example.pointers[pointer, 0, [NONE_COLUMN + 1 + at for at in places] or NONE_COLUMN] = True
    return example


def generated_sentence(rng: Random, held_out: bool = False) -> MarkedSentence:
    while True:
        parse = random_parse(rng)
        sentence = marked_from_words(write(parse, rng, held_out), parse)
        if not attaches_to_the_far_noun(sentence):
            return sentence


def _is_held_out(line: str) -> bool:
    return zlib.crc32(line.encode()) % 25 == 0


class ParseTask:
    def __init__(self, recipe: Recipe, frozen_dtype: torch.dtype = torch.float32) -> None:
        self.recipe = recipe
        self.model = (
            TaggerModel.from_pretrained(recipe.model)
            if recipe.model
            else TaggerModel.from_encoder(TaggerConfig(**recipe.config))
        ).with_frozen_dtype(frozen_dtype)
        self.types = self.model.config.relations
        self.written = [line for line in written_lines() if not _is_held_out(line)]
        self.alfred = [each for each in read_alfred(recipe.alfred) if not each.is_held_out] if recipe.alfred else []
        held_out = [read_marked(line) for line in written_lines() if _is_held_out(line)]
        self.validation = [labelled(each, self.types) for each in held_out[: recipe.validation_rows]]

    def example(self, index: int) -> Example:
        rng = Random(f"{self.recipe.seed} {index}")
        draw = rng.random()
        if draw < ALFRED_SHARE and self.alfred:
            return _from_alfred(rng.choice(self.alfred))
        if draw < ALFRED_SHARE + DESCRIBED_SHARE:
            sentence = described(read_marked(rng.choice(self.written)), rng)
        elif draw > 1 - WRITTEN_SHARE:
            sentence = reworded(read_marked(rng.choice(self.written)), rng, rng.choice((0, 0.5, 0.9, 0.9)))
        else:
            sentence = reworded(generated_sentence(rng), rng, 0.15)
        for vary in (with_afterword, without_noun, as_command, carelessly):
            sentence = vary(sentence, rng)
        return labelled(sentence, self.types)

    def length(self, example: Example) -> int:
        return len(example.words)

    def collate(self, examples: list[Example]) -> dict[str, Tensor]:
        # Padding adds zeros, so the labels are padded as their distance from `IGNORED`.
        batch = padded([{"labels": each.labels - IGNORED, "pointer_labels": each.pointers} for each in examples])
        return self.model.encode([each.words for each in examples]) | batch | {"labels": batch["labels"] + IGNORED}

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        """Whether a sentence's kind, and every tag, type and pointer, is right."""
        labels, allowed = batch["labels"][..., [TAG, TYPE]], batch["pointer_labels"]
        guesses = torch.stack([output.tags.argmax(dim=-1), output.types.argmax(dim=-1)], dim=-1)
        pointed = allowed.gather(-1, output.pointers.argmax(dim=-1, keepdim=True))[..., 0] | ~allowed.any(dim=-1)
        right = ((guesses == labels) | (labels == IGNORED)).flatten(1).all(dim=1) & pointed.flatten(1).all(dim=1)
        return right & (output.kinds.argmax(dim=-1) == batch["labels"][:, 0, KIND])

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        weights = {name: tensor.half() for name, tensor in weights.items()} if self.recipe.half else weights
        self.model.record_training([*self.recipe.sources, WRITTEN, *[CREDIT] * bool(self.alfred)], weights)
        self.model.save_pretrained(folder, state_dict=weights)
