"""The generative QuatRoPE model, which answers in text and names objects by id tokens."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import GenerationMixin, LlamaModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from .backbone import QuatRoPEPreTrainedModel
from .configuration import QuatRoPEConfig
from .igre import zero_linear
from .modeling_quatrope import ObjectHead, QuatRoPEModel, guidance_loss, object_states
from .processing import IGNORED

# transformers renamed this argument within the versions that we support.
CACHE = "cache" if "cache" in inspect.signature(LlamaModel.forward).parameters else "past_key_values"
POINTER_SIZE = 64
MAX_REPLY_TOKENS = 48


@dataclass
class QuatRoPECausalLMOutput(CausalLMOutputWithPast):
    """`object_keys` [B, N, 1 + POINTER_SIZE] are what the id logits are made from; a cached step is given them back."""

    object_keys: Tensor | None = None


class PointerHead(nn.Module):
    """An id token's logit comes from the state of the object that it names, so ids have no weights of their own.

    That lets a small model learn them quickly, for any number of objects and in any order.
    """

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        hidden = config.backbone_config.hidden_size
        self.key = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, POINTER_SIZE))
        self.query = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 1 + POINTER_SIZE))
        nn.init.zeros_(self.query[1].weight)  # type: ignore[arg-type]
        self.said = nn.Parameter(torch.randn(hidden) * 0.1)

    def forward(self, states: Tensor, keys: Tensor) -> Tensor:
        """[K, N] for K `states` [K, hidden], each with the `keys` [K, N, 1 + POINTER_SIZE] of its row."""
        query = self.query(states).float()
        return keys[..., 0] + query[:, :1] + (keys[..., 1:] @ query[:, 1:, None])[..., 0] / POINTER_SIZE


class QuatRoPEForCausalLM(QuatRoPEPreTrainedModel, GenerationMixin):
    """Its vocabulary is the backbone's, untouched, and then `config.num_object_ids` id tokens."""

    summary = "Answers questions about a 3D room, and names its objects. `quatrope.pipeline(FOLDER_OR_HUB_ID)` runs it."
    auto_classes = QuatRoPEModel.auto_classes | {"AutoModelForCausalLM": "QuatRoPEForCausalLM"}
    _tied_weights_keys = {"lm_head.weight": "model.backbone.embed_tokens.weight"}
    generative = True
    accepts_loss_kwargs = False

    def __init__(self, config: QuatRoPEConfig, backbone: Any = None) -> None:
        super().__init__(config)
        backbone = self.blank_backbone(config) if backbone is None else backbone
        self.lm_head = backbone.lm_head.requires_grad_(False)
        self.model = QuatRoPEModel(config, backbone.model)
        self.points = config.layout == "question_first"
        if self.points:
            self.object_head = ObjectHead(config).to(backbone.dtype)
            self.id_head: Any = PointerHead(config).to(backbone.dtype)
        else:
            self.id_head = nn.Linear(
                config.backbone_config.hidden_size, config.num_object_ids, bias=False, dtype=backbone.dtype
            )
        # The head cannot read a shortened backbone's states as they are, so replies about objects are mapped for it.
        self.reply_adapter: nn.Module = nn.Identity()
        if config.shortened:
            hidden = self.lm_head.in_features
            norm = nn.LayerNorm(hidden)
            nn.init.constant_(norm.weight, 0.25)
            self.reply_adapter = nn.Sequential(norm, zero_linear(hidden, hidden, bias=True)).to(backbone.dtype)
        self.post_init()
        for name in ("bos_token_id", "eos_token_id", "pad_token_id"):
            setattr(self.generation_config, name, getattr(backbone.generation_config, name))
        self.generation_config.max_new_tokens = MAX_REPLY_TOKENS

    def get_output_embeddings(self) -> nn.Module:
        return self.lm_head

    def _embed(self, input_ids: Tensor) -> Tensor:
        first = self.lm_head.out_features
        embeds = self.get_input_embeddings()(input_ids.clamp(max=first - 1))
        encoder: Any = self.model.object_encoder
        said = self.id_head.said if self.points else encoder.ids[(input_ids - first).clamp(min=0)]
        return torch.where(input_ids[..., None] >= first, said.to(embeds.dtype), embeds)

    def _id_logits(
        self, states: Tensor, rows: Tensor, columns: Tensor, keys: Tensor | None, mask: Tensor | None, history: Tensor
    ) -> Tensor:
        """[K, num_object_ids] at the places `rows`, `columns` of `history`. A pointer can name only what is there."""
        if not self.points:
            return self.id_head(states).float()
        count, lowest = self.config.num_object_ids, torch.finfo(torch.float32).min
        if mask is None or keys is None:
            return states.new_full((len(states), count), lowest, dtype=torch.float32)
        # A reply names an object once. That is how a list of ids moves on, and ends.
        named = history[..., None] - self.lm_head.out_features == torch.arange(mask.shape[1], device=mask.device)
        possible = mask[rows] & (named.cumsum(dim=1)[rows, columns] == 0)
        logits = self.id_head(states, keys[rows]).masked_fill(~possible, lowest)
        return F.pad(logits, (0, count - mask.shape[1]), value=lowest)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        object_index: Tensor | None = None,
        object_mask: Tensor | None = None,
        object_keys: Tensor | None = None,
        history: Tensor | None = None,
        class_labels: Tensor | None = None,
        anchor_labels: Tensor | None = None,
        offset_labels: Tensor | None = None,
        logits_to_keep: int = 0,
        **kwargs: Any,
    ) -> QuatRoPECausalLMOutput:
        """Takes what the processor gives. A cached step also takes `object_keys`, and all ids so far as `history`.

        With `labels`, the loss is summed over the answer alone and averaged over rows, and `logits` [K, vocabulary]
        are only those of the K labelled tokens: the prompt's would take most of the time and memory.
        """
        history = input_ids if history is None else history
        kwargs |= {"inputs_embeds": self._embed(input_ids), "return_dict": True}
        outputs = self.model(attention_mask=attention_mask, object_index=object_index, **kwargs)
        states, guesses = outputs.last_hidden_state, None
        if self.points and object_index is not None and object_mask is not None and states.shape[1] == history.shape[1]:
            own = object_states(states, object_index, object_mask.shape[1])
            guesses = self.object_head(own)
            object_keys = torch.cat([guesses[..., :1], self.id_head.key(own).float()], dim=-1)

        if labels is None:
            states = states[:, -logits_to_keep:]
            rows, columns = torch.ones_like(states[..., 0]).nonzero(as_tuple=True)
        else:
            rows, columns = (labels[:, 1:] != IGNORED).nonzero(as_tuple=True)
        replying = states if labels is None else states[rows, columns]
        words = self.lm_head(replying if object_mask is None else self.reply_adapter(replying)).flatten(0, -2)
        ids = self._id_logits(
            states[rows, columns], rows, columns + history.shape[1] - states.shape[1], object_keys, object_mask, history
        )
        logits, loss = torch.cat([words.float(), ids], dim=-1), None
        if labels is None:
            logits = logits.unflatten(0, states.shape[:2])
        else:
            loss = F.cross_entropy(logits, labels[:, 1:][rows, columns], reduction="sum") / len(labels)
            if guesses is not None and object_mask is not None and class_labels is not None:
                assert anchor_labels is not None and offset_labels is not None
                loss = loss + guidance_loss(guesses, object_mask, class_labels, anchor_labels, offset_labels)
        shared = {name: outputs.get(name) for name in (CACHE, "hidden_states", "attentions")}
        return QuatRoPECausalLMOutput(loss=loss, logits=logits, object_keys=object_keys, **shared)

    def prepare_inputs_for_generation(self, input_ids: Tensor, *args: Any, **kwargs: Any) -> dict[str, Any]:
        inputs = super().prepare_inputs_for_generation(input_ids, *args, **kwargs)
        if inputs.get("object_index") is not None:
            inputs.pop("position_ids", None)  # `generate` counts every token, but a run of objects shares one position
        return inputs | {"history": input_ids}

    def _update_model_kwargs_for_generation(
        self, outputs: Any, model_kwargs: dict[str, Any], *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        model_kwargs = super()._update_model_kwargs_for_generation(outputs, model_kwargs, *args, **kwargs)
        return model_kwargs | {"object_keys": outputs.object_keys}

    def _validate_model_kwargs(self, model_kwargs: dict[str, Any]) -> None:
        passed_on = ("object_", CACHE, "position_ids")
        super()._validate_model_kwargs(
            {name: value for name, value in model_kwargs.items() if not name.startswith(passed_on)}
        )
