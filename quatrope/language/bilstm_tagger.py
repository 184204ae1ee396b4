"""The parser that formats 1 and 2 saved: a BiLSTM over its own vocabulary. It is run, and not trained."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Self

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from transformers.utils import ModelOutput

from ..configuration import VersionedConfig
from ..relations import RELATIONS
from ..scenes.catalog import STRUCTURE, UNNAMED, catalog, is_known, stem
from ..scenes.colors import COLOR_WORDS
from ..utils.layers import BiLSTM
from ..utils.saving import SavedModel
from .decoding import ANCHOR_PRIOR, pick_anchors, tag_runs
from .names import WORD
from .spans import MarkedSentence, Span

TAGS = ("other", "noun", "noun+", "attribute", "relation", "relation+")
MAX_RANK = 5
POINTERS = ("owner", "anchor", "second_anchor")
GRAMS = 12
# What may stand between "not" and the attribute that it denies.
FILLERS = ("the", "a", "an", "or", "nor", "-")


class BiLSTMTaggerConfig(VersionedConfig):
    """`words` is the vocabulary; any other word is read by its letters, and by whether the catalogue knows it."""

    model_type = "quatrope_tagger"

    words: list[str] = field(default_factory=list)
    relations: list[str] = field(default_factory=list)
    buckets: int = 4096
    embedding_size: int = 96
    hidden_size: int = 128


@cache
def _name_words() -> frozenset[str]:
    return frozenset(
        word for kind in catalog().values() for name in (kind.label, *kind.synonyms) for word in name.split()
    )


@lru_cache(maxsize=1 << 15)
def _spelling(word: str, buckets: int) -> tuple[list[int], list[float]]:
    """The word's letter trigrams as buckets (0 is padding), and what the catalogue knows of it."""
    marked = f"<{word}>"
    grams = [marked[at : at + 3] for at in range(len(marked) - 2)][-GRAMS:]
    ids = [1 + zlib.crc32(gram.encode(errors="replace")) % (buckets - 1) for gram in grams]
    flags = [
        is_known(word),
        stem(word) in _name_words(),
        word in COLOR_WORDS,
        stem(word) != word,
        word.isdigit(),
    ]
    return ids + [0] * (GRAMS - len(ids)), list(map(float, flags))


@dataclass
class TaggerOutput(ModelOutput):
    """Logits by word. Place 0 stands for the whole sentence, and for "none" in `pointers` [B, 3, T, T]."""

    tags: Tensor | None = None
    types: Tensor | None = None
    ranks: Tensor | None = None
    flags: Tensor | None = None  # negated, converse, plural
    target: Tensor | None = None
    pointers: Tensor | None = None


class BiLSTMTagger(SavedModel):
    config_class = BiLSTMTaggerConfig
    word_pattern = WORD
    summary = "Parses a description of an object into its target, attributes, relations and anchors."

    def __init__(self, config: BiLSTMTaggerConfig) -> None:
        super().__init__(config)
        size, width = config.embedding_size, 2 * config.hidden_size
        self.vocabulary = {word: number for number, word in enumerate(config.words, 2)}
        self.words = nn.Embedding(len(config.words) + 2, size)
        self.grams = nn.EmbeddingBag(config.buckets, size, padding_idx=0)
        self.known = nn.Linear(6, size)
        self.layers = nn.ModuleList([BiLSTM(size, config.hidden_size), BiLSTM(width, config.hidden_size)])
        self.context = nn.TransformerEncoderLayer(width, 4, width, dropout=0.0, batch_first=True, norm_first=True)
        self.sizes = (len(TAGS), len(config.relations), MAX_RANK, 3, 1, 48 * len(POINTERS), 48 * len(POINTERS))
        self.heads = nn.Linear(width, sum(self.sizes))
        self.reach = nn.Parameter(torch.zeros(len(POINTERS), 41))
        self.post_init()

    def for_inference(self) -> Self:
        return self.eval()

    def encode(self, sentences: list[list[str]]) -> dict[str, Tensor]:
        """Lower-case words into a padded batch. Word 0 is unknown, and word 1 opens the sentence."""
        length, buckets = 1 + max(map(len, sentences)), self.grams.num_embeddings
        ids, grams, flags = [], [], []
        for words in sentences:
            padding = length - 1 - len(words)
            spelled = [_spelling(word, buckets) for word in ["", *words] + [""] * padding]
            repeated = [0.0] + [
                float(is_known(word) and stem(word) in map(stem, words[:at])) for at, word in enumerate(words)
            ]
            ids.append([1] + [self.vocabulary.get(word, 0) for word in words] + [0] * padding)
            grams.append([each[0] for each in spelled])
            flags.append([[*each[1], again] for each, again in zip(spelled, repeated + [0.0] * padding, strict=True)])
        return {
            "input_ids": torch.from_numpy(np.array(ids)),
            "gram_ids": torch.from_numpy(np.array(grams)),
            "word_flags": torch.from_numpy(np.array(flags, np.float32)),
            "lengths": torch.tensor([1 + len(words) for words in sentences]),
        }

    def forward(self, input_ids: Tensor, gram_ids: Tensor, word_flags: Tensor, lengths: Tensor) -> TaggerOutput:
        places = torch.arange(input_ids.shape[1], device=input_ids.device)
        padding = places >= lengths[:, None]
        states = (
            self.words(input_ids)
            + self.grams(gram_ids.flatten(0, 1)).view(*input_ids.shape, -1)
            + self.known(word_flags)
        )
        reverse = torch.where(padding, places, lengths[:, None] - 1 - places)
        states = self.layers[0](states, reverse)
        states = states + self.layers[1](states, reverse)
        states = self.context(states, src_key_padding_mask=padding)
        tags, types, ranks, flags, target, queries, keys = self.heads(states).float().split(self.sizes, dim=-1)
        queries, keys = (each.unflatten(-1, (len(POINTERS), -1)).transpose(1, 2) for each in (queries, keys))
        pointers = queries @ keys.transpose(-1, -2) / 4 + self.reach[:, (places - places[:, None]).clamp(-20, 20) + 20]
        pointers = pointers.float().masked_fill(padding[:, None, None], -1e4)
        target = target[..., 0].masked_fill(padding, -1e4)
        return TaggerOutput(tags, types, ranks, flags, target, pointers)

    def decode(self, found: Sequence[re.Match[str]], logits: Mapping[str, np.ndarray]) -> MarkedSentence:
        """The likeliest spans of the words `found`, from one row of the output."""
        words = ["", *(word[0] for word in found)]
        tags = [
            "other" if word in ("", "non") else TAGS[tag]
            for word, tag in zip(words, logits["tags"].argmax(-1), strict=False)
        ]
        if "attribute" in tags and not any(tag.startswith("noun") for tag in tags):  # "something blue"
            tags = ["noun" if word and word in UNNAMED else tag for word, tag in zip(words, tags, strict=True)]
        places = {Span(" ".join(words[run]), role): run for role, run in tag_runs(tags)}
        nouns = [span for span in places if span.role == "noun"]
        if not nouns:
            return MarkedSentence([], "no_object")
        columns = [slice(1), *(places[noun] for noun in nouns)]
        pointers, as_target = (
            np.stack([softmax(logits[name], axis=-1)[..., each].sum(axis=-1) for each in columns], axis=-1)
            for name in ("pointers", "target")
        )
        nouns[int(as_target[1:].argmax())].target = True
        spans: list[Span] = []
        last: Span | None = None
        for span, run in places.items():
            probs = pointers[:, run].mean(axis=1)
            span.owner, span.plural = nouns[int(probs[0, 1:].argmax())], bool(logits["flags"][run.stop - 1, 2] > 0)
            if span.role == "attribute":
                span.role = "" if span.text in ("not", *FILLERS, *UNNAMED) else span.role
                span.negated = _is_denied(words, tags, run.start)
            elif span.role == "relation":
                span.negated, span.converse = (logits["flags"][run, :2].mean(axis=0) > 0).tolist()
                span.type = self.config.relations[int(logits["types"][run].sum(axis=0).argmax())]
                known, rank = RELATIONS[span.type], 1 + int(logits["ranks"][run].sum(axis=0).argmax())
                span.owner = None if known.kind == "view" else span.owner
                if known.takes_anchor:
                    span.anchors = pick_anchors(
                        probs[1:], [None, *nouns], span.owner, ANCHOR_PRIOR if known.needs_anchor else 1
                    )
                # It learned from sentences in which a relation straight after an anchor may be either noun's.
                before = last.anchors[-1] if last and last.anchors and last.owner is span.owner else None
                follows = before and places[before].stop == run.start and before not in span.anchors
                if before and follows and known.kind == "pair" and before.text not in STRUCTURE:
                    span.owner = before
                spans += [Span(str(rank), "number", "rank")] if rank > 1 and known.kind == "ordering" else []
                last = span
            spans.append(span)
        return MarkedSentence(spans)


def _is_denied(words: list[str], tags: list[str], at: int) -> bool:
    """Whether the attribute at `at` is what the thing is not: "not the dark red one", "non-white"."""
    at -= 1
    while words[at] not in ("not", "non", "neither") and not words[at].endswith("n't"):
        if tags[at] != "attribute" and words[at] not in FILLERS:
            return False
        at -= 1
    return True
