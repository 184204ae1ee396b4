"""The pretrained text encoder under the parser and the name matcher. Each of them saves only its own LoRA and heads."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoTokenizer

from ..configuration import VersionedConfig
from ..utils.errors import InputError
from ..utils.hub import Source, for_other_repository
from ..utils.linear import LoraLinear
from ..utils.saving import SavedModel, quietly, read_weights

ADAPTED = ["query", "key", "value", "dense"]


class TextEncoderConfig(VersionedConfig):
    """A BERT-like encoder with LoRA.

    Args:
        encoder_name, encoder_revision: where its weights and its tokenizer come from.
        encoder_config: its own config. `from_encoder` fills this in.
        lora_rank: the rank of the LoRA on each of its projections.
    """

    encoder_name: str = "sentence-transformers/all-MiniLM-L6-v2"
    encoder_revision: str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
    encoder_config: dict[str, Any] | None = None
    lora_rank: int = 16


def _fetch(auto: Any, config: TextEncoderConfig, **options: Any) -> Any:
    try:
        with quietly():
            return auto.from_pretrained(config.encoder_name, revision=config.encoder_revision, **options)
    except OSError as error:
        raise InputError(
            f"cannot fetch {config.encoder_name} ({str(error).splitlines()[0]}). Run once with access to the"
            " Hugging Face Hub, which downloads 90 MB"
        ) from None


@cache
def _tokenizer(name: str, revision: str) -> Any:
    return _fetch(AutoTokenizer, TextEncoderConfig(encoder_name=name, encoder_revision=revision))


def _is_pretrained(name: str) -> bool:
    return name.startswith("encoder.") and ".lora_" not in name


class TextEncoderModel(SavedModel):
    """A frozen pretrained encoder with LoRA, to which a subclass adds its heads."""

    def __init__(self, config: TextEncoderConfig, encoder: Any = None) -> None:
        super().__init__(config)
        if encoder is None:
            encoder = AutoModel.from_config(
                AutoConfig.for_model(**config.encoder_config or {}), add_pooling_layer=False
            )
        self.encoder = encoder.requires_grad_(False)
        lora = LoraConfig(r=config.lora_rank, lora_alpha=config.lora_rank, target_modules=ADAPTED)
        lora._register_custom_module({nn.Linear: LoraLinear})
        inject_adapter_in_model(lora, encoder.encoder.layer)

    @classmethod
    def from_encoder(cls, config: TextEncoderConfig) -> Self:
        """An untrained model on the pretrained encoder that `config` names."""
        # The training data is augmented anew at each step, and dropout is slow on a CPU.
        plain = {"add_pooling_layer": False, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        encoder = _fetch(AutoModel, config, **plain)
        config.encoder_config = encoder.config.to_diff_dict() | {"model_type": encoder.config.model_type}
        return cls(config, encoder)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Source, **kwargs: Any) -> Self | Any:
        loaded = super().from_pretrained(pretrained_model_name_or_path, **kwargs)
        for name, parameter in (loaded[0] if isinstance(loaded, tuple) else loaded).named_parameters():
            parameter.requires_grad_(not _is_pretrained(name))
        return loaded

    @classmethod
    def read_state_dict(cls, source: Source, config: Any, **hub: Any) -> dict[str, Tensor]:
        weights = read_weights(source, **hub)
        encoder = _fetch(AutoModel, config, add_pooling_layer=False, **for_other_repository(hub))
        for name, tensor in encoder.state_dict().items():
            module, _, leaf = name.rpartition(".")
            weights[f"encoder.{module}.{'base_layer.' * (module.rpartition('.')[2] in ADAPTED)}{leaf}"] = tensor
        return weights

    def with_frozen_dtype(self, dtype: torch.dtype) -> Self:
        """Keep the frozen projections in the type that mixed precision would cast them to at every step."""
        for layer in self.modules():
            if isinstance(layer, LoraLayer):
                layer.get_base_layer().to(dtype)
        return self

    @property
    def tokenizer(self) -> Any:
        return _tokenizer(self.config.encoder_name, self.config.encoder_revision)

    def for_inference(self) -> Self:
        """In evaluation mode, with LoRA added into the encoder's own weights, which is faster."""
        for layer in self.modules():
            if isinstance(layer, LoraLayer) and not layer.merged:
                layer.merge()
        self.record_training([])
        return self.eval()

    def encode_tokens(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """[B, T, hidden] the last layer's states. Tokens past the encoder's length share its last position."""
        limit = self.encoder.config.max_position_embeddings - 1
        positions = torch.arange(input_ids.shape[1], device=input_ids.device).clamp(max=limit)[None]
        types = torch.zeros_like(input_ids)
        return self.encoder(input_ids, attention_mask, token_type_ids=types, position_ids=positions).last_hidden_state

    def write_files(self, folder: Path, state_dict: dict[str, Tensor] | None = None, **kwargs: Any) -> None:
        weights = state_dict or self.state_dict()
        super().write_files(
            folder, {name: each for name, each in weights.items() if not _is_pretrained(name)}, **kwargs
        )
