"""How well what a person calls a thing fits a label, by meaning: a synonym, a wider class or a use."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import ModelOutput

from ..utils.hub import BUNDLED
from .encoder import TextEncoderConfig, TextEncoderModel

BATCH = 64
MAX_KEPT = 50_000  # embeddings


class NameEncoderConfig(TextEncoderConfig):
    """`fit_logits` are those at which a phrase has each of `names.MEANING_FITS`, from unrelated to a sure name.

    `description_offset` is added for a phrase that describes a thing, as there is no end of uses to list.
    """

    model_type = "quatrope_names"

    fit_logits: list[float] = field(default_factory=lambda: [-7.0, -4.0, -2.0, 1.5, 5.0])
    description_offset: float = 2.5
    lora_rank: int = 32


@dataclass
class NameEncoderOutput(ModelOutput):
    """`logits` [P, L] say whether each phrase may mean an object with each label."""

    loss: Tensor | None = None
    logits: Tensor | None = None


class NameEncoder(TextEncoderModel):
    """Phrases and labels have a projection each, as "seat" means any stool, and "stool" not any seat."""

    config_class = NameEncoderConfig
    summary = "Tells whether a phrase may mean an object with a given label."

    def __init__(self, config: NameEncoderConfig, encoder: Any = None) -> None:
        super().__init__(config, encoder)
        hidden = self.encoder.config.hidden_size
        self.projections = nn.Parameter(torch.zeros(2, hidden, hidden))
        self.scale = nn.Parameter(torch.tensor(math.log(20.0)))
        self.bias = nn.Parameter(torch.tensor(-0.6))
        self._kept: dict[str, np.ndarray] = {}
        self.post_init()

    def tokenize(self, names: Sequence[str]) -> dict[str, Tensor]:
        tokens = self.tokenizer(
            list(names), padding=True, split_special_tokens=True, return_tensors="pt", verbose=False
        )
        return {name: tokens[name] for name in ("input_ids", "attention_mask")}

    def embed(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """[B, 2, hidden] each name's unit embeddings, as a phrase and as a label."""
        pooled = F.normalize((self.encode_tokens(input_ids, attention_mask) * attention_mask[..., None]).sum(1), dim=-1)
        return F.normalize((pooled + pooled @ self.projections).float(), dim=-1).transpose(0, 1)

    def forward(self, phrase_ids: Tensor, label_ids: Tensor, labels: Tensor | None = None) -> NameEncoderOutput:
        """`labels` [P, L] run from 0 to 1, and are negative where the answer is unknown."""
        padding = self.encoder.config.pad_token_id
        phrases, names = (self.embed(ids, (ids != padding).long()) for ids in (phrase_ids, label_ids))
        with torch.autocast(phrases.device.type, enabled=False):
            logits = self.scale.exp() * (phrases[:, 0] @ names[:, 1].T + self.bias)
        if labels is None:
            return NameEncoderOutput(None, logits)
        loss = F.binary_cross_entropy_with_logits(logits[labels >= 0], labels[labels >= 0], reduction="sum")
        return NameEncoderOutput(loss / len(logits), logits)

    @torch.inference_mode()
    def embeddings(self, wanted: Iterable[str]) -> dict[str, np.ndarray]:
        """What `embed` gives for each name, among others. Each is embedded once, and kept."""
        kept = self._kept = self._kept if len(self._kept) < MAX_KEPT else {}
        new = sorted((name for name in dict.fromkeys(wanted) if name not in kept), key=len)
        for names in (new[start : start + BATCH] for start in range(0, len(new), BATCH)):
            tokens = {name: each.to(self.device) for name, each in self.tokenize(names).items()}
            kept.update(zip(names, self.embed(**tokens).cpu().numpy(), strict=True))
        return kept

    def logits(self, phrase: str, labels: Sequence[str]) -> np.ndarray:
        """[L] for one phrase."""
        kept = self.embeddings([phrase, *labels])
        cosines = np.array([kept[label][1] for label in labels]) @ kept[phrase][0]
        return math.exp(self.scale.item()) * (cosines.astype(float) + self.bias.item())


@cache
def default_name_encoder() -> NameEncoder:
    # Loading draws random numbers, which a training run that first needs a name here must not notice.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        return NameEncoder.from_pretrained(BUNDLED / "names").for_inference()
