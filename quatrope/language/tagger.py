"""The default parser's network. It tags each word, and points from each relation to its owner and its anchors."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import ModelOutput

from ..configuration import VersionedConfig
from ..relations import RELATIONS
from ..scenes.catalog import catalog, is_known, stem
from ..scenes.colors import COLOR_WORDS
from ..utils.layers import BiLSTM
from ..utils.saving import SavedModel

TAGS = ("other", "noun", "noun+", "attribute", "relation", "relation+")
MAX_RANK = 5
POINTERS = ("owner", "anchor", "second_anchor")
GRAMS = 12
IGNORED = -100


class TaggerConfig(VersionedConfig):
    """`words` is the vocabulary; any other word is read by its letters, and by whether the catalogue knows it."""

    model_type = "quatrope_tagger"

    words: list[str] = field(default_factory=list)
    relations: list[str] = field(default_factory=lambda: list(RELATIONS))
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

    loss: Tensor | None = None
    tags: Tensor | None = None
    types: Tensor | None = None
    ranks: Tensor | None = None
    flags: Tensor | None = None  # negated, converse, plural
    target: Tensor | None = None
    pointers: Tensor | None = None


class TaggerModel(SavedModel):
    config_class = TaggerConfig
    summary = "Parses a description of an object into its target, attributes, relations and anchors."

    def __init__(self, config: TaggerConfig) -> None:
        super().__init__(config)
        size, width = config.embedding_size, 2 * config.hidden_size
        self.vocabulary = {word: number for number, word in enumerate(config.words, 2)}
        self.words = nn.Embedding(len(config.words) + 2, size)
        self.grams = nn.EmbeddingBag(config.buckets, size, padding_idx=0)
        self.known = nn.Linear(6, size)
        for table in (self.words, self.grams):
            table.weight.data.mul_(0.3)
        self.layers = nn.ModuleList([BiLSTM(size, config.hidden_size), BiLSTM(width, config.hidden_size)])
        self.context = nn.TransformerEncoderLayer(width, 4, width, dropout=0.0, batch_first=True, norm_first=True)
        self.dropout = nn.Dropout(0.1)
        self.sizes = (len(TAGS), len(config.relations), MAX_RANK, 3, 1, 48 * len(POINTERS), 48 * len(POINTERS))
        self.heads = nn.Linear(width, sum(self.sizes))
        self.reach = nn.Parameter(torch.zeros(len(POINTERS), 41))
        self.post_init()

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

    def forward(
        self, input_ids: Tensor, gram_ids: Tensor, word_flags: Tensor, lengths: Tensor, labels: Tensor | None = None
    ) -> TaggerOutput:
        """`labels` [B, T, 10] holds a word's tag, type, rank, three flags, target mark and three pointers."""
        places = torch.arange(input_ids.shape[1], device=input_ids.device)
        padding = places >= lengths[:, None]
        if self.training:
            input_ids = input_ids.masked_fill(torch.rand(input_ids.shape, device=input_ids.device) < 0.06, 0)
        states = (
            self.words(input_ids)
            + self.grams(gram_ids.flatten(0, 1)).view(*input_ids.shape, -1)
            + self.known(word_flags)
        )
        reverse = torch.where(padding, places, lengths[:, None] - 1 - places)
        states = self.layers[0](self.dropout(states), reverse)
        states = states + self.layers[1](self.dropout(states), reverse)
        states = self.context(states, src_key_padding_mask=padding)
        tags, types, ranks, flags, target, queries, keys = self.heads(states).float().split(self.sizes, dim=-1)
        queries, keys = (each.unflatten(-1, (len(POINTERS), -1)).transpose(1, 2) for each in (queries, keys))
        pointers = queries @ keys.transpose(-1, -2) / 4 + self.reach[:, (places - places[:, None]).clamp(-20, 20) + 20]
        pointers = pointers.float().masked_fill(padding[:, None, None], -1e4)
        target = target[..., 0].masked_fill(padding, -1e4)

        loss = None
        if labels is not None:
            choices = zip((tags, types, ranks, *pointers.unbind(1)), (0, 1, 2, 7, 8, 9), strict=True)
            total = F.cross_entropy(target, labels[..., 6].argmax(dim=1), reduction="sum")
            for logits, column in choices:
                total = total + F.cross_entropy(logits.flatten(0, 1), labels[..., column].flatten(), reduction="sum")
            known = labels[..., 3:6] != IGNORED
            total = total + F.binary_cross_entropy_with_logits(
                flags[known], labels[..., 3:6][known].float(), reduction="sum"
            )
            loss = total / len(input_ids)
        return TaggerOutput(loss, tags, types, ranks, flags, target, pointers)
