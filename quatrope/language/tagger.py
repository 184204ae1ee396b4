"""The parser's network. It tags each word, and points from each relation to its owner and its anchors."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import ModelOutput

from ..relations import RELATIONS
from .encoder import TextEncoderConfig, TextEncoderModel
from .spans import NUMBER_TYPES, SENTENCE_KINDS

TAGS = ("other", "noun", "noun+", "attribute", "relation", "relation+", "number", "number+")
FLAGS = ("negated", "converse", "plural", "target")
POINTERS = ("owner", "anchor", "second_anchor")
# A pointer's first columns are the speaker and the previous answer. Then come "none" and the words.
SPEAKER_COLUMN, PREVIOUS_COLUMN, NONE_COLUMN = range(3)
POINTER_SIZE = 48
MAX_OFFSET = 20  # words, up to which a pointer has a learned bias for each distance
MAX_PIECES = 6  # of one word
IGNORED = -100
# "'s" is a word of its own, as the "what" of "what's on the desk" is a noun and the rest is not.
WORD = re.compile(r"[^\W_]+(?:'(?!s\b)[a-z]+)?|'s\b|[^\w\s]")


class TaggerConfig(TextEncoderConfig):
    """`relations` are the types that it tells apart."""

    model_type = "quatrope_parser"

    relations: list[str] = field(default_factory=lambda: list(RELATIONS))
    lora_rank: int = 48


@dataclass
class TaggerOutput(ModelOutput):
    """Logits for each of W places, which are the sentence as a whole and then its words.

    The whole sentence is read as one more relation: its owner is the target, and its type and anchors are the
    destination's.

    Attributes:
        kinds: [B, len(SENTENCE_KINDS)].
        tags, types, numbers, flags: [B, W, ...] over `TAGS`, the config's relations, `NUMBER_TYPES` and `FLAGS`.
        pointers: [B, len(POINTERS), W, NONE_COLUMN + W].
    """

    loss: Tensor | None = None
    kinds: Tensor | None = None
    tags: Tensor | None = None
    types: Tensor | None = None
    numbers: Tensor | None = None
    flags: Tensor | None = None
    pointers: Tensor | None = None


@lru_cache(maxsize=1 << 16)
def _pieces(tokenizer: Any, word: str) -> list[int]:
    ids = tokenizer(word, add_special_tokens=False, split_special_tokens=True).input_ids
    return ids[:MAX_PIECES] or [tokenizer.unk_token_id]


class TaggerModel(TextEncoderModel):
    config_class = TaggerConfig
    word_pattern = WORD
    summary = "Parses a request for an object into its target, attributes, relations, anchors and destination."

    def __init__(self, config: TaggerConfig, encoder: Any = None) -> None:
        super().__init__(config, encoder)
        hidden, pointers = self.encoder.config.hidden_size, POINTER_SIZE * len(POINTERS)
        self.sizes = (
            len(SENTENCE_KINDS),
            len(TAGS),
            len(config.relations),
            len(NUMBER_TYPES),
            len(FLAGS),
            pointers,
            pointers,
        )
        self.heads = nn.Sequential(nn.Linear(hidden, 512), nn.GELU(), nn.Linear(512, sum(self.sizes)))
        self.special_keys = nn.Parameter(torch.randn(NONE_COLUMN, pointers) * 0.1)
        self.offset_bias = nn.Parameter(torch.zeros(len(POINTERS), 2 * MAX_OFFSET + 1))
        self.post_init()

    def encode(self, sentences: Sequence[Sequence[str]]) -> dict[str, Tensor]:
        """Lower-case words as a padded batch. `word_index` is each token's place, and -1 for the end and padding."""
        tokenizer, rows = self.tokenizer, []
        for words in sentences:
            pieces = [(piece, place) for place, word in enumerate(words, 1) for piece in _pieces(tokenizer, word)]
            rows.append(
                [(tokenizer.cls_token_id, 0, 1), *((*each, 1) for each in pieces), (tokenizer.sep_token_id, -1, 1)]
            )
        longest = max(map(len, rows))
        padded = np.array([row + [(tokenizer.pad_token_id, -1, 0)] * (longest - len(row)) for row in rows])
        return dict(
            zip(("input_ids", "word_index", "attention_mask"), torch.from_numpy(padded).unbind(-1), strict=True)
        )

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        word_index: Tensor,
        labels: Tensor | None = None,
        pointer_labels: Tensor | None = None,
    ) -> TaggerOutput:
        """Takes what `encode` gives.

        Args:
            labels: [B, W, 4 + len(FLAGS)] the kind, tag, type, number type and flags of each place, or `IGNORED`.
            pointer_labels: as `TaggerOutput.pointers`, true for each right column. A row with none is ignored.
        """
        states = self.encode_tokens(input_ids, attention_mask)
        places = torch.arange(int(word_index.max()) + 1, device=input_ids.device)
        members = (word_index[:, None] == places[:, None]).to(states.dtype)
        words = members @ states / members.sum(dim=-1, keepdim=True).clamp(min=1)
        kinds, tags, types, numbers, flags, queries, keys = self.heads(words).float().split(self.sizes, dim=-1)

        keys = torch.cat([self.special_keys.float().expand(len(keys), -1, -1), keys], dim=1)
        queries, keys = (each.unflatten(-1, (len(POINTERS), -1)).transpose(1, 2) for each in (queries, keys))
        bias = self.offset_bias[:, (places - places[:, None]).clamp(-MAX_OFFSET, MAX_OFFSET) + MAX_OFFSET]
        bias = 4 * bias * (places[:, None] * places > 0)
        padding = F.pad(~members.any(dim=-1), (NONE_COLUMN, 0))[:, None, None]
        pointers = ((queries @ keys.mT).float() / 4 + F.pad(bias, (NONE_COLUMN, 0))).masked_fill(padding, -1e4)

        loss = None
        if labels is not None and pointer_labels is not None:
            choices = zip((kinds, tags, types, numbers), labels.unbind(-1), strict=False)
            losses = [
                F.cross_entropy(logits.flatten(0, 1), each.flatten(), reduction="sum") for logits, each in choices
            ]
            marks = labels[..., -len(FLAGS) :]
            losses.append(
                F.binary_cross_entropy_with_logits(flags[marks >= 0], marks[marks >= 0].float(), reduction="sum")
            )
            known = pointer_labels.any(dim=-1)
            right = pointers[known].log_softmax(dim=-1).masked_fill(~pointer_labels[known], -1e4)
            loss = (torch.stack(losses).sum() - right.logsumexp(dim=-1).sum()) / len(input_ids)
        return TaggerOutput(loss, kinds[:, 0], tags, types, numbers, flags, pointers)
