"""QuatRoPE on an unmodified backbone: the base model, the selector, and the generative model."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForTokenClassification, GenerationMixin, LlamaModel
from transformers.modeling_outputs import BaseModelOutputWithPast, CausalLMOutputWithPast
from transformers.utils import ModelOutput

from .configuration import QuatRoPEConfig
from .processing import IGNORED
from .select.backbone import QuatRoPEPreTrainedModel
from .select.igre import ObjectTokens, add_igre, zero_linear
from .select.object_encoders import FeatureEncoder, ObjectEncoder
from .select.roles import Role
from .select.rotation import joined, rotations
from .utils.errors import InputError

OFFSET_SIZE = 4


def object_attention_mask(attention_mask: Tensor, is_object: Tensor, dtype: torch.dtype) -> Tensor:
    """[B, 1, T, T] additive: text is causal, and objects also see all objects, so that their order cannot matter."""
    length = attention_mask.shape[1]
    causal = torch.ones(length, length, dtype=torch.bool, device=attention_mask.device).tril()
    allowed = (causal | (is_object[:, :, None] & is_object[:, None])) & attention_mask[:, None].bool()
    allowed |= causal & causal.T  # padding sees itself, so that no row is empty
    return torch.zeros_like(allowed, dtype=dtype).masked_fill(~allowed, torch.finfo(dtype).min)[:, None]


def shared_positions(attention_mask: Tensor, is_object: Tensor) -> Tensor:
    """[B, T] text positions, where a run of objects counts as one."""
    continues = is_object & F.pad(is_object, (1, -1))
    return ((attention_mask.bool() & ~continues).cumsum(dim=1) - 1).clamp(min=0)


class QuatRoPEModel(QuatRoPEPreTrainedModel):
    """A backbone that reads text and object tokens."""

    summary = "A language model that reads the objects of a 3D room, with their positions as rotations."
    auto_classes = {"AutoConfig": "QuatRoPEConfig", "AutoProcessor": "QuatRoPEProcessor", "AutoModel": "QuatRoPEModel"}
    is_base = True

    def __init__(self, config: QuatRoPEConfig, backbone: Any = None) -> None:
        super().__init__(config)
        self.backbone = (self.blank_backbone(config) if backbone is None else backbone).requires_grad_(False)
        add_igre(self.backbone, config)
        encoder = ObjectEncoder if config.layout == "question_first" else FeatureEncoder
        self.object_encoder = encoder(config).to(self.backbone.dtype)
        self.set_attn_implementation(config._attn_implementation)
        self.post_init()
        if config.lora:
            self.add_lora(**config.lora)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        object_index: Tensor | None = None,
        object_roles: Tensor | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPast:
        """Takes what `QuatRoPEProcessor` gives, and the backbone's own arguments.

        `object_index` [B, P] names the object of each token of the prompt, or is -1 for text. With a cache, the first
        call holds the whole prompt; later tokens are text, which is zero in the extra dimensions and needs none kept.
        """
        objects = {name: kwargs.pop(name) for name in list(kwargs) if name.startswith("object_")}
        if inputs_embeds is None:
            inputs_embeds = self.backbone.get_input_embeddings()(input_ids)
        cache = kwargs.get("cache", kwargs.get("past_key_values"))
        seen, length = 0 if cache is None else cache.get_seq_length(), inputs_embeds.shape[1]

        if object_index is not None:
            if cache is not None and cache.is_compileable:
                raise InputError("a prompt with objects needs the default cache, not a static one")
            if attention_mask is None:
                attention_mask = torch.ones(len(inputs_embeds), seen + length, device=inputs_embeds.device)
            is_object = F.pad(object_index >= 0, (0, seen + length - object_index.shape[1]))
            unordered = self.config.layout == "question_first"
            if position_ids is None:
                position_ids = shared_positions(attention_mask, is_object & unordered)[:, seen:]
            if is_object[:, seen:].any():
                self._check_prompt(seen, length)
                assert object_roles is not None
                inputs_embeds, kwargs["object_tokens"] = self._place(inputs_embeds, object_index, object_roles, objects)
                if unordered:
                    attention_mask = object_attention_mask(attention_mask, is_object, inputs_embeds.dtype)
        kwargs.setdefault("use_cache", cache is not None)
        return self.backbone(
            inputs_embeds=inputs_embeds, attention_mask=attention_mask, position_ids=position_ids, **kwargs
        )

    def _check_prompt(self, seen: int, length: int) -> None:
        if seen:
            raise InputError("all objects must come in the first call, before anything is cached")
        window = getattr(self.config.backbone_config, "sliding_window", None)
        if window and length > window:
            raise InputError(f"the prompt has {length} tokens, and the backbone's attention spans {window}")

    def _place(
        self, embeds: Tensor, object_index: Tensor, object_roles: Tensor, objects: dict[str, Tensor]
    ) -> tuple[Tensor, ObjectTokens]:
        """Put the object tokens among the text's embeddings, and gather what IGRE needs of them."""
        rows, columns = (object_index >= 0).nonzero(as_tuple=True)
        index, roles = object_index[rows, columns], object_roles[rows, columns]
        if not self.config.mention_links:
            objects.pop("object_mentions", None)
        encoded = self.object_encoder(self.backbone.get_input_embeddings(), objects, rows, index, roles)
        embeds = embeds.index_put((rows, columns), encoded.to(embeds.dtype))

        is_edge = roles == Role.EDGE
        centers = objects["object_centers"][rows, index * ~is_edge].float() * ~is_edge[:, None]
        gate = ~is_edge
        if self.config.position_encoding == "official" and self.config.layout != "question_first":
            gate = centers.any(dim=-1) | is_edge
        rows, columns, index, centers = rows[gate], columns[gate], index[gate], centers[gate]
        boxes = None
        if self.config.room_cues:
            half, view_direction = (
                objects["object_sizes"][rows, index] / 2,
                objects["object_view_directions"][rows, index],
            )
            boxes = torch.cat([torch.ones_like(centers[:, :1]), centers, half.float(), view_direction.float()], dim=-1)
        rotation, count = rotations(self.config, centers), objects["object_centers"].shape[1]
        return embeds, ObjectTokens(
            rows * embeds.shape[1] + columns,
            rows * count + index,
            None if rotation is None else joined(rotation),
            boxes,
            objects.get("object_mentions"),
        )


def object_states(hidden_states: Tensor, object_index: Tensor, count: int) -> Tensor:
    """[B, N, hidden] the state of each object's token."""
    rows, columns = (object_index >= 0).nonzero(as_tuple=True)
    states = hidden_states.new_zeros(len(hidden_states), count, hidden_states.shape[-1])
    return states.index_put((rows, object_index[rows, columns]), hidden_states[rows, columns])


class ObjectHead(nn.Module):
    """Gives each object a score, and three guesses that teach the model to look for the right things."""

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        hidden = config.backbone_config.hidden_size
        self.layers = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, 256), nn.GELU(), nn.Linear(256, 3 + OFFSET_SIZE)
        )

    def forward(self, states: Tensor) -> Tensor:
        """[B, N, 3 + OFFSET_SIZE]: is the target, is of the target's class, is an anchor, offset from the anchor."""
        return self.layers(states).float()


def _row_mean(values: Tensor, known: Tensor) -> Tensor:
    """Each row counts alike, so that the loss does not depend on how a batch is split over processes."""
    return ((values * known).sum(dim=1) / known.sum(dim=1).clamp(min=1)).mean()


def auxiliary_loss(
    guesses: Tensor, mask: Tensor, class_labels: Tensor, anchor_labels: Tensor, offset_labels: Tensor
) -> Tensor:
    """The losses on the target's class and, in the rows that have one, on the anchor and the offset from it."""
    anchored = mask & anchor_labels.bool().any(dim=1, keepdim=True)
    of_class = F.binary_cross_entropy_with_logits(guesses[..., 1], class_labels.float(), reduction="none")
    is_anchor = F.binary_cross_entropy_with_logits(guesses[..., 2], anchor_labels.float(), reduction="none")
    offset = F.smooth_l1_loss(guesses[..., 3:], offset_labels.float(), beta=0.3, reduction="none").mean(dim=-1)
    classed = mask & class_labels.bool().any(dim=1, keepdim=True)
    return _row_mean(of_class, classed) + _row_mean(2 * is_anchor + offset, anchored)


@dataclass
class GroundingOutput(ModelOutput):
    """`logits` and `anchor_logits` are [B, N]; padding has the lowest possible value."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    anchor_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


class QuatRoPEForGrounding(QuatRoPEPreTrainedModel):
    """The selector: scores every object against the sentence in one forward pass."""

    summary = "Finds the object that a sentence means in a 3D room. `quatrope.pipeline(FOLDER_OR_HUB_ID)` runs it."
    auto_classes = QuatRoPEModel.auto_classes | {"AutoModelForTokenClassification": "QuatRoPEForGrounding"}
    accepts_loss_kwargs = False

    def __init__(self, config: QuatRoPEConfig, backbone: Any = None) -> None:
        super().__init__(config)
        if config.layout != "question_first":
            raise InputError(f"the {config.layout} layout is for QuatRoPEForCausalLM")
        self.model = QuatRoPEModel(config, backbone)
        self.object_head = ObjectHead(config).to(self.model.dtype)
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        object_index: Tensor,
        object_mask: Tensor,
        labels: Tensor | None = None,
        class_labels: Tensor | None = None,
        anchor_labels: Tensor | None = None,
        offset_labels: Tensor | None = None,
        **kwargs: Any,
    ) -> GroundingOutput:
        """`labels` [B, N] marks the targets. The other labels, which the processor makes too, guide the learning."""
        outputs = self.model(input_ids, object_index=object_index, **kwargs | {"return_dict": True})
        guesses = self.object_head(object_states(outputs.last_hidden_state, object_index, object_mask.shape[1]))
        logits, _, anchor_logits = (
            guesses[..., :3].masked_fill(~object_mask[..., None], torch.finfo(torch.float32).min).unbind(-1)
        )
        loss = None
        if labels is not None:
            loss = _row_mean(-logits.log_softmax(dim=-1).masked_fill(~object_mask, 0), labels.bool())
            if class_labels is not None and anchor_labels is not None and offset_labels is not None:
                loss = loss + auxiliary_loss(guesses, object_mask, class_labels, anchor_labels, offset_labels)
        return GroundingOutput(loss, logits, anchor_logits, outputs.hidden_states, outputs.attentions)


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
                loss = loss + auxiliary_loss(guesses, object_mask, class_labels, anchor_labels, offset_labels)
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


AutoModel.register(QuatRoPEConfig, QuatRoPEModel, exist_ok=True)
# The selector scores each object token, which is the nearest of the Auto tasks.
AutoModelForTokenClassification.register(QuatRoPEConfig, QuatRoPEForGrounding, exist_ok=True)
AutoModelForCausalLM.register(QuatRoPEConfig, QuatRoPEForCausalLM, exist_ok=True)
