"""QuatRoPE on an unmodified backbone: masks and losses, layers, the base model, and its two heads."""

from __future__ import annotations

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForTokenClassification,
    Cache,
    GenerationConfig,
    GenerationMixin,
    LlamaModel,
    RepetitionPenaltyLogitsProcessor,
)
from transformers.modeling_outputs import BaseModelOutputWithPast, CausalLMOutputWithPast
from transformers.utils import ModelOutput

from .configuration import QuatRoPEConfig
from .language.questions import QUESTION_KINDS
from .processing import IGNORED
from .select.backbone import QuatRoPEPreTrainedModel
from .select.igre import ObjectTokens, add_igre, zero_linear
from .select.object_encoders import FeatureEncoder, ObjectEncoder, ObjectInputs
from .select.roles import Role
from .select.rotation import joined, rotations
from .utils.errors import InputError

OFFSET_SIZE = 4
# transformers renamed this argument within the versions that we support.
CACHE = "cache" if "cache" in inspect.signature(LlamaModel.forward).parameters else "past_key_values"
POINTER_SIZE = 64
MAX_REPLY_TOKENS = 48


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


def object_states(hidden_states: Tensor, object_index: Tensor, count: int) -> Tensor:
    """[B, N, hidden] the state of each object's token."""
    rows, columns = (object_index >= 0).nonzero(as_tuple=True)
    states = hidden_states.new_zeros(len(hidden_states), count, hidden_states.shape[-1])
    return states.index_put((rows, object_index[rows, columns]), hidden_states[rows, columns])


def _row_mean(values: Tensor, known: Tensor) -> Tensor:
    """Each row counts alike, so that the loss does not depend on how a batch is split over processes."""
    return ((values * known).sum(dim=1) / known.sum(dim=1).clamp(min=1)).mean()


def target_loss(logits: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy over objects. `labels` [B, N] mark the targets, or are a teacher's probabilities."""
    log_probs = logits.masked_fill(~mask, torch.finfo(logits.dtype).min).log_softmax(dim=-1)
    return _row_mean(-log_probs.masked_fill(~mask, 0), labels)


def auxiliary_loss(
    predictions: Tensor, mask: Tensor, class_labels: Tensor, anchor_labels: Tensor, offset_labels: Tensor
) -> Tensor:
    """The losses on the target's class and, in the rows that have one, on the anchor and the offset from it."""
    anchored = mask & anchor_labels.bool().any(dim=1, keepdim=True)
    of_class = F.binary_cross_entropy_with_logits(predictions[..., 1], class_labels.float(), reduction="none")
    is_anchor = F.binary_cross_entropy_with_logits(predictions[..., 2], anchor_labels.float(), reduction="none")
    offset = F.smooth_l1_loss(predictions[..., 3:], offset_labels.float(), beta=0.3, reduction="none").mean(dim=-1)
    classed = mask & class_labels.bool().any(dim=1, keepdim=True)
    return _row_mean(of_class, classed) + _row_mean(2 * is_anchor + offset, anchored)


class ObjectHead(nn.Module):
    """Predicts each object's target logit, and the three auxiliary outputs that `auxiliary_loss` trains."""

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        hidden = config.backbone_config.hidden_size
        self.layers = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, 256), nn.GELU(), nn.Linear(256, 3 + OFFSET_SIZE)
        )

    def forward(self, states: Tensor) -> Tensor:
        """[B, N, 3 + OFFSET_SIZE]: is the target, is of the target's class, is an anchor, offset from the anchor."""
        return self.layers(states).float()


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
        # The input embedding of every id token.
        self.said = nn.Parameter(torch.randn(hidden) * 0.1)

    def forward(self, states: Tensor, keys: Tensor) -> Tensor:
        """[K, N] for K `states` [K, hidden], each with the `keys` [K, N, 1 + POINTER_SIZE] of its row."""
        query = self.query(states).float()
        return keys[..., 0] + query[:, :1] + (keys[..., 1:] @ query[:, 1:, None])[..., 0] / POINTER_SIZE


class QuestionHead(nn.Module):
    """Tells a question's kind from the states of its words, so that the verifier knows what to check."""

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        hidden = config.backbone_config.hidden_size
        config.question_kinds = config.question_kinds or list(QUESTION_KINDS)
        self.words = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 256), nn.GELU())
        self.kinds = nn.Linear(256, len(config.question_kinds))

    def forward(self, states: Tensor, object_index: Tensor, attention_mask: Tensor | None) -> Tensor:
        """[B, kinds] from the states [B, T, hidden] of the text that comes before the objects."""
        is_word = (object_index >= 0).cumsum(dim=1) == 0
        if attention_mask is not None:
            is_word &= attention_mask[:, : is_word.shape[1]].bool()
        features = self.words(states[:, : is_word.shape[1]]).masked_fill(~is_word[..., None], -1)
        return self.kinds(features.amax(dim=1)).float()


def reply_adapter(config: QuatRoPEConfig) -> nn.Module:
    """The language head was trained on the last layer's states, so a shortened backbone's are projected for it."""
    if not config.shortened:
        return nn.Identity()
    hidden = config.backbone_config.hidden_size
    norm = nn.LayerNorm(hidden)
    nn.init.constant_(norm.weight, 0.25)
    return nn.Sequential(norm, zero_linear(hidden, hidden, bias=True))


@dataclass
class GroundingOutput(ModelOutput):
    """The output of `QuatRoPEForGrounding`.

    Args:
        loss: with `labels`, the cross-entropy over objects, plus any auxiliary loss.
        logits, anchor_logits: [B, N] for being the target, and an anchor. Padding has the lowest possible value.
        hidden_states, attentions: the backbone's, where they were asked for.
        question_logits: [B, kinds] for each of `config.question_kinds`, in a model with `reply_head`.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    anchor_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
    question_logits: Tensor | None = None


@dataclass
class QuatRoPECausalLMOutput(CausalLMOutputWithPast):
    """The output of `QuatRoPEForCausalLM`: that of a causal language model, and one more field.

    Args:
        object_keys: [B, N, 1 + POINTER_SIZE] the pointer head's keys, which a cached step takes as an input.
    """

    object_keys: Tensor | None = None


class QuatRoPEModel(QuatRoPEPreTrainedModel):
    """A language model that reads text and object tokens, with the objects' positions as rotations in attention.

    Args:
        config: the model's config.
        backbone: a base model of transformers to wrap; by default, an untrained one is built from the config.

    Example:
        >>> model = quatrope.QuatRoPEModel.from_pretrained(quatrope.BUNDLED)
        >>> model(**model.processor("examples/room.json", "the red chair")).last_hidden_state.shape
        torch.Size([1, 23, 576])
    """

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
        object_mask: Tensor | None = None,
        object_centers: Tensor | None = None,
        object_sizes: Tensor | None = None,
        object_view_directions: Tensor | None = None,
        object_attributes: Tensor | None = None,
        object_name_ids: Tensor | None = None,
        object_name_weights: Tensor | None = None,
        object_mentions: Tensor | None = None,
        object_cues: Tensor | None = None,
        object_cue_words: Tensor | None = None,
        object_features: Tensor | None = None,
        object_features_mask: Tensor | None = None,
        object_image_features: Tensor | None = None,
        object_edge_features: Tensor | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPast:
        """Run the backbone on B prompts of P tokens, with up to N objects each. The processor makes these inputs.

        With a cache, the first call holds the whole prompt. Later tokens are text, which is zero in the extra
        dimensions, so those are never cached.

        Args:
            input_ids, attention_mask, position_ids, inputs_embeds: as for the backbone.
            object_index: [B, P] the object, or the edge, that each token stands for; -1 for text.
            object_roles: [B, P] each token's `Role`.
            object_mask: [B, N] false for padding. Only the heads read it.
            object_centers, object_sizes: [B, N, 3] in metres.
            object_view_directions: [B, N, 2] the direction in which each object is looked at.
            object_attributes: [B, N, A] size, height, colour, orientation and place in the room.
            object_name_ids: [B, N, L] the token ids of each object's label, padded with -1.
            object_name_weights: [B, N, L] each of those tokens' share. Guessed names count by their probabilities.
            object_mentions: [B, N, P] how well each token of the sentence names each object's label.
            object_cues: [B, N, M, C] how each object lies to each of the M things that the sentence names.
            object_cue_words: [B, 1 + M, 4, P] the tokens whose states gate an object's attributes, and then those cues.
            object_features: [B, N, feature_size] the 3D features.
            object_features_mask: [B, N] which objects have them, in the `question_first` layout.
            object_image_features: [B, N, image_feature_size]. In the published layouts, an absent vector is zero.
            object_edge_features: [B, N * num_neighbors, edge_feature_size].
            kwargs: the backbone's other arguments, such as its cache.

        Returns:
            The backbone's output.
        """
        if inputs_embeds is None:
            inputs_embeds = self.backbone.get_input_embeddings()(input_ids)
        cache = kwargs.get(CACHE)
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
                if object_roles is None or object_centers is None:
                    raise InputError("object_index needs object_roles and object_centers; the processor makes them")
                objects = ObjectInputs(
                    centers=object_centers,
                    sizes=object_sizes,
                    view_directions=object_view_directions,
                    attributes=object_attributes,
                    name_ids=object_name_ids,
                    name_weights=object_name_weights,
                    mentions=object_mentions if self.config.mention_links else None,
                    cues=object_cues,
                    cue_words=object_cue_words,
                    features=object_features,
                    features_mask=object_features_mask,
                    image_features=object_image_features,
                    edge_features=object_edge_features,
                )
                inputs_embeds, kwargs["object_tokens"] = self._embed_objects(
                    inputs_embeds, object_index, object_roles, objects
                )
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

    def _embed_objects(
        self, embeds: Tensor, object_index: Tensor, object_roles: Tensor, objects: ObjectInputs
    ) -> tuple[Tensor, ObjectTokens]:
        """Put the object tokens among the text's embeddings, and gather what IGRE needs of them."""
        rows, columns = (object_index >= 0).nonzero(as_tuple=True)
        index, roles = object_index[rows, columns], object_roles[rows, columns]
        encoder: Any = self.object_encoder
        encoded = encoder(self.backbone.get_input_embeddings(), objects, rows, index, roles)
        embeds = embeds.index_put((rows, columns), encoded.to(embeds.dtype))

        is_edge = roles == Role.EDGE
        centers = objects.centers[rows, index * ~is_edge].float() * ~is_edge[:, None]
        gate = ~is_edge
        if self.config.position_encoding == "official" and self.config.layout != "question_first":
            # The official code takes a token at the origin for text, and an edge for an object at the origin.
            gate = centers.any(dim=-1) | is_edge
        rows, columns, index, centers = rows[gate], columns[gate], index[gate], centers[gate]
        boxes = None
        if self.config.room_cues:
            half = objects.take("sizes", rows, index) / 2
            view_direction = objects.take("view_directions", rows, index)
            boxes = torch.cat([torch.ones_like(centers[:, :1]), centers, half.float(), view_direction.float()], dim=-1)
        rotation, count = rotations(self.config, centers), objects.centers.shape[1]
        return embeds, ObjectTokens(
            rows * embeds.shape[1] + columns,
            rows * count + index,
            None if rotation is None else joined(rotation),
            boxes,
            objects.mentions,
            encoder.embed_cues(objects, rows, index) if self.config.relation_cues else None,
            objects.cue_words,
        )


class QuatRoPEForGrounding(QuatRoPEPreTrainedModel):
    """The selector: scores every object against the sentence in one forward pass.

    Args:
        config: the model's config, in the `question_first` layout.
        backbone: a base model of transformers to wrap; by default, an untrained one is built from the config.

    Example:
        >>> model = quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED)
        >>> scene = quatrope.read_scene("examples/room.json")
        >>> scene.objects[model(**model.processor(scene, "the sofa")).logits.argmax()].id
        'sofa'
    """

    summary = "Finds the object that a sentence means in a 3D room. `quatrope.pipeline(FOLDER_OR_HUB_ID)` runs it."
    auto_classes = QuatRoPEModel.auto_classes | {"AutoModelForTokenClassification": "QuatRoPEForGrounding"}
    accepts_loss_kwargs = False

    def __init__(self, config: QuatRoPEConfig, backbone: Any = None) -> None:
        super().__init__(config)
        if config.layout != "question_first":
            raise InputError(f"the {config.layout} layout is for QuatRoPEForCausalLM")
        self.model = QuatRoPEModel(config, backbone)
        self.object_head = ObjectHead(config).to(self.model.dtype)
        if config.reply_head:  # held, so that saving loses nothing
            self.id_head = PointerHead(config).to(self.model.dtype).requires_grad_(False)
            self.reply_adapter = reply_adapter(config).to(self.model.dtype).requires_grad_(False)
            self.question_head = QuestionHead(config).to(self.model.dtype).requires_grad_(False)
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
        attention_mask: Tensor | None = None,
        object_roles: Tensor | None = None,
        object_centers: Tensor | None = None,
        object_sizes: Tensor | None = None,
        object_view_directions: Tensor | None = None,
        object_attributes: Tensor | None = None,
        object_name_ids: Tensor | None = None,
        object_name_weights: Tensor | None = None,
        object_mentions: Tensor | None = None,
        object_cues: Tensor | None = None,
        object_cue_words: Tensor | None = None,
        object_features: Tensor | None = None,
        object_features_mask: Tensor | None = None,
        object_image_features: Tensor | None = None,
        object_edge_features: Tensor | None = None,
        **kwargs: Any,
    ) -> GroundingOutput:
        """Score the objects. The processor makes these inputs, and with `target_ids` the labels too.

        Args:
            input_ids, attention_mask, object_*: see `QuatRoPEModel.forward`.
            labels: [B, N] marks the targets, or gives their probabilities.
            class_labels, anchor_labels: [B, N] mark the objects of the target's class, and the anchors.
            offset_labels: [B, N, OFFSET_SIZE] each object's direction and distance from the anchors.
            kwargs: the backbone's other arguments.

        Returns:
            The logits [B, N], and with `labels` the loss.
        """
        outputs = self.model(
            input_ids,
            attention_mask=attention_mask,
            object_index=object_index,
            object_roles=object_roles,
            object_centers=object_centers,
            object_sizes=object_sizes,
            object_view_directions=object_view_directions,
            object_attributes=object_attributes,
            object_name_ids=object_name_ids,
            object_name_weights=object_name_weights,
            object_mentions=object_mentions,
            object_cues=object_cues,
            object_cue_words=object_cue_words,
            object_features=object_features,
            object_features_mask=object_features_mask,
            object_image_features=object_image_features,
            object_edge_features=object_edge_features,
            **kwargs | {"return_dict": True},
        )
        predictions = self.object_head(object_states(outputs.last_hidden_state, object_index, object_mask.shape[1]))
        logits, _, anchor_logits = (
            predictions[..., :3].masked_fill(~object_mask[..., None], torch.finfo(torch.float32).min).unbind(-1)
        )
        loss = None
        if labels is not None:
            loss = target_loss(logits, object_mask, labels)
            if class_labels is not None and anchor_labels is not None and offset_labels is not None:
                loss = loss + auxiliary_loss(predictions, object_mask, class_labels, anchor_labels, offset_labels)
        kinds = None
        if self.config.reply_head:
            kinds = self.question_head(outputs.last_hidden_state, object_index, attention_mask)
        return GroundingOutput(loss, logits, anchor_logits, outputs.hidden_states, outputs.attentions, kinds)


class QuatRoPEForCausalLM(QuatRoPEPreTrainedModel, GenerationMixin):
    """The generative model. Its vocabulary is the backbone's, untouched, and then `config.num_object_ids` id tokens.

    Args:
        config: the model's config.
        backbone: a causal language model to wrap; by default, an untrained one is built from the config.

    Example:
        >>> model = quatrope.QuatRoPEForCausalLM.from_backbone("HuggingFaceTB/SmolLM2-135M-Instruct", num_layers=2)
        >>> inputs = model.processor("examples/room.json", "what is on the desk?")
        >>> reply = model.processor.decode(model.generate(**inputs)[0, inputs["input_ids"].shape[1] :])
    """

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
        self.reply_adapter = reply_adapter(config).to(backbone.dtype)
        if config.reply_head:
            self.question_head = QuestionHead(config).to(backbone.dtype)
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
        ids = self.id_head.said if self.points else encoder.ids[(input_ids - first).clamp(min=0)]
        return torch.where(input_ids[..., None] >= first, ids.to(embeds.dtype), embeds)

    def _id_logits(
        self, states: Tensor, rows: Tensor, columns: Tensor, keys: Tensor | None, mask: Tensor | None, history: Tensor
    ) -> Tensor:
        """[K, num_object_ids] at the positions `rows`, `columns` of `history`. The pointer head masks unused ids."""
        if not self.points:
            return self.id_head(states).float()
        count, lowest = self.config.num_object_ids, torch.finfo(torch.float32).min
        if mask is None or keys is None:
            return states.new_full((len(states), count), lowest, dtype=torch.float32)
        # Mask the ids that were already generated, so that a list of ids cannot repeat itself.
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
        target_labels: Tensor | None = None,
        question_labels: Tensor | None = None,
        class_labels: Tensor | None = None,
        anchor_labels: Tensor | None = None,
        offset_labels: Tensor | None = None,
        logits_to_keep: int = 0,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        past_key_values: Cache | None = None,
        object_roles: Tensor | None = None,
        object_centers: Tensor | None = None,
        object_sizes: Tensor | None = None,
        object_view_directions: Tensor | None = None,
        object_attributes: Tensor | None = None,
        object_name_ids: Tensor | None = None,
        object_name_weights: Tensor | None = None,
        object_mentions: Tensor | None = None,
        object_cues: Tensor | None = None,
        object_cue_words: Tensor | None = None,
        object_features: Tensor | None = None,
        object_features_mask: Tensor | None = None,
        object_image_features: Tensor | None = None,
        object_edge_features: Tensor | None = None,
        **kwargs: Any,
    ) -> QuatRoPECausalLMOutput:
        """Predict the next tokens. The processor makes these inputs, and with an `answer` the labels too.

        Args:
            input_ids, attention_mask, position_ids, object_*: see `QuatRoPEModel.forward`.
            labels: [B, T] the answer's tokens, and -100 elsewhere.
            object_keys, history: for a cached step, the first step's `object_keys`, and all token ids so far.
            target_labels: [B, N] the `labels` of `QuatRoPEForGrounding.forward`, which train its head too.
            question_labels: [B, 1] each question's place in `config.question_kinds`, or -100.
            class_labels, anchor_labels, offset_labels: see `QuatRoPEForGrounding.forward`.
            logits_to_keep: compute only this many last logits; 0 computes all.
            cache, past_key_values: the key-value cache, under either of its names in transformers.
            kwargs: the backbone's other arguments.

        Returns:
            The logits [B, T, vocabulary]. With `labels`, the loss, summed over each answer and averaged over rows,
            and only the logits [K, vocabulary] of the K labelled tokens: the prompt's would take most of the memory.
        """
        history = input_ids if history is None else history
        kwargs |= {CACHE: past_key_values if cache is None else cache, "inputs_embeds": self._embed(input_ids)}
        outputs = self.model(
            attention_mask=attention_mask,
            position_ids=position_ids,
            object_index=object_index,
            object_roles=object_roles,
            object_centers=object_centers,
            object_sizes=object_sizes,
            object_view_directions=object_view_directions,
            object_attributes=object_attributes,
            object_name_ids=object_name_ids,
            object_name_weights=object_name_weights,
            object_mentions=object_mentions,
            object_cues=object_cues,
            object_cue_words=object_cue_words,
            object_features=object_features,
            object_features_mask=object_features_mask,
            object_image_features=object_image_features,
            object_edge_features=object_edge_features,
            **kwargs | {"return_dict": True},
        )
        states, predictions = outputs.last_hidden_state, None
        if self.points and object_index is not None and object_mask is not None and states.shape[1] == history.shape[1]:
            own = object_states(states, object_index, object_mask.shape[1])
            predictions = self.object_head(own)
            object_keys = torch.cat([predictions[..., :1], self.id_head.key(own).float()], dim=-1)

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
            if predictions is not None and object_mask is not None and class_labels is not None:
                assert anchor_labels is not None and offset_labels is not None
                loss = loss + auxiliary_loss(predictions, object_mask, class_labels, anchor_labels, offset_labels)
                if target_labels is not None:
                    loss = loss + target_loss(predictions[..., 0], object_mask, target_labels)
            if question_labels is not None and object_index is not None:
                kinds = self.question_head(states, object_index, attention_mask)
                loss = loss + F.cross_entropy(kinds, question_labels[:, 0], reduction="sum") / len(labels)
        shared = {name: outputs.get(name) for name in (CACHE, "hidden_states", "attentions")}
        return QuatRoPECausalLMOutput(loss=loss, logits=logits, object_keys=object_keys, **shared)

    def generate(
        self,
        inputs: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        logits_processor: list[Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """`GenerationMixin.generate`, except that after a prompt with objects a repetition penalty sees only the reply.

        That is the official decoding. Object tokens also hold the end token's id, which must not be penalised.

        Args:
            inputs, generation_config, logits_processor, args, kwargs: as in transformers, with the processor's tensors.

        Returns:
            The prompts with their replies, as in transformers.
        """
        given = kwargs.get("repetition_penalty") or getattr(generation_config, "repetition_penalty", None)
        penalty = given or self.generation_config.repetition_penalty
        if penalty not in (None, 1) and kwargs.get("object_index") is not None:
            prompt_length = (kwargs["input_ids"] if inputs is None else inputs).shape[1]
            on_reply = RepetitionPenaltyLogitsProcessor(float(penalty), prompt_ignore_length=prompt_length)
            logits_processor = [on_reply, *(logits_processor or ())]
            if generation_config is None or "repetition_penalty" in kwargs:
                kwargs["repetition_penalty"] = 1.0
            else:
                generation_config = copy.deepcopy(generation_config)
                generation_config.repetition_penalty = 1.0
        return super().generate(inputs, generation_config, logits_processor, *args, **kwargs)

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


AutoModel.register(QuatRoPEConfig, QuatRoPEModel, exist_ok=True)
# The selector scores each object token, which is the nearest of the Auto tasks.
AutoModelForTokenClassification.register(QuatRoPEConfig, QuatRoPEForGrounding, exist_ok=True)
AutoModelForCausalLM.register(QuatRoPEConfig, QuatRoPEForCausalLM, exist_ok=True)
