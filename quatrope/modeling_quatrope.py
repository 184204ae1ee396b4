"""QuatRoPE on an unmodified backbone: object tokens, the base model and the selector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_outputs import BaseModelOutputWithPast
from transformers.utils import ModelOutput

from .attributes import OWN_SIZE, ROOM_SIZE
from .backbone import QuatRoPEPreTrainedModel
from .configuration import QuatRoPEConfig
from .errors import InputError
from .igre import ObjectTokens, add_igre
from .processing import Role
from .rotation import joined, rotations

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


def _projector(inputs: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, hidden))


class ObjectEncoder(nn.Module):
    """One token an object: the mean embedding of its label, plus its attributes, plus its features."""

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        hidden = config.backbone_config.hidden_size
        self.room_cues, self.raw = config.room_cues, config.position_encoding == "raw"
        inputs = OWN_SIZE + ROOM_SIZE * self.room_cues + 3 * self.raw + 2 * config.mention_links
        self.attributes = nn.Sequential(nn.Linear(inputs, 256), nn.GELU(), nn.Linear(256, hidden, bias=False))
        self.attributes[2].weight.data.mul_(0.3)  # type: ignore[operator]
        self.no_label = nn.Parameter(torch.zeros(hidden))
        self.features = _projector(config.feature_size, hidden) if config.feature_size else None
        if config.feature_size:
            self.no_features = nn.Parameter(torch.zeros(hidden))

    def forward(
        self, embed: nn.Module, objects: dict[str, Tensor], rows: Tensor, index: Tensor, roles: Tensor
    ) -> Tensor:
        label_ids = objects["object_label_ids"][rows, index]
        words = (label_ids >= 0)[..., None]
        label = (embed(label_ids.clamp(min=0)) * words).sum(dim=1) / words.sum(dim=1).clamp(min=1)
        label = torch.where(words.any(dim=1), label, self.no_label)

        numbers = [objects["object_attributes"][rows, index, : OWN_SIZE + ROOM_SIZE * self.room_cues]]
        if self.raw:
            numbers.append(objects["object_centers"][rows, index] / 2)
        if "object_mentions" in objects:
            mentioned = objects["object_mentions"].sum(dim=-1, keepdim=True)[rows, index]
            numbers += [2 * mentioned, 2 * mentioned**8]
        tokens = label + self.attributes(torch.cat(numbers, dim=-1).to(self.no_label.dtype))
        if self.features is not None:
            features = F.normalize(objects["object_features"][rows, index], dim=-1).to(self.no_label.dtype)
            known = objects["object_features_mask"][rows, index, None]
            tokens = tokens + torch.where(known, self.features(features), self.no_features)
        return tokens


class FeatureEncoder(nn.Module):
    """The Chat-Scene and 3DGraphLLM tokens: an id, and projections of 3D, image and edge features."""

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        hidden = config.backbone_config.hidden_size
        assert config.feature_size is not None
        self.ids = nn.Parameter(torch.randn(config.num_object_ids, hidden) * 0.02)
        self.features = _projector(config.feature_size, hidden)
        self.image_features = _projector(config.image_feature_size, hidden)
        self.coordinates = nn.Linear(3, hidden) if config.position_encoding == "raw" else None
        self.edges = None
        if config.layout == "3dgraphllm":
            first, last = nn.Linear(config.edge_feature_size, hidden), nn.Linear(hidden, hidden)
            self.edges = nn.Sequential(first, nn.GELU(), nn.Dropout(0.1), nn.LayerNorm(hidden), last)

    def forward(
        self, embed: nn.Module, objects: dict[str, Tensor], rows: Tensor, index: Tensor, roles: Tensor
    ) -> Tensor:
        tokens = self.ids[index.clamp(max=len(self.ids) - 1)]
        parts = [
            (Role.FEATURES, self.features, "object_features"),
            (Role.IMAGE, self.image_features, "object_image_features"),
        ]
        if self.edges is not None:
            parts.append((Role.EDGE, self.edges, "object_edge_features"))
        for role, projector, name in parts:
            chosen = roles == role
            vectors = objects[name][rows[chosen], index[chosen]]
            vectors = vectors if role == Role.EDGE else F.normalize(vectors, dim=-1)
            projected = projector(vectors.to(tokens.dtype))
            if self.coordinates is not None and role == Role.FEATURES:
                projected = projected + self.coordinates(
                    objects["object_centers"][rows[chosen], index[chosen]].to(tokens.dtype)
                )
            tokens = tokens.index_put((chosen,), projected.to(tokens.dtype))
        return tokens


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
            half, sight = objects["object_sizes"][rows, index] / 2, objects["object_sights"][rows, index]
            boxes = torch.cat([torch.ones_like(centers[:, :1]), centers, half.float(), sight.float()], dim=-1)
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


def guidance_loss(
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
                loss = loss + guidance_loss(guesses, object_mask, class_labels, anchor_labels, offset_labels)
        return GroundingOutput(loss, logits, anchor_logits, outputs.hidden_states, outputs.attentions)
