"""IGRE: extra attention dimensions that only object tokens use, added to an unmodified backbone.

A hook before each `self_attn` makes the extra queries, keys and values. A registered attention function widens the
backbone's own with them and splits the result. A hook after it adds the extra output to the object tokens. Text
tokens are zero in every extra dimension, so their attention is the backbone's.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS
from transformers.models.llama.modeling_llama import eager_attention_forward

from ..configuration import QuatRoPEConfig
from ..utils.errors import InputError
from ..utils.linear import Linear
from .rotation import head_size, rotary_size, rotate

BOX_SIZE = 9  # 1, centre, half size, view direction
BOX_READINGS = 12
MENTION_RANK = 64
CUE_RANK = 128
CUE_READINGS = 4  # the words before a name, the name, the words after it, and the whole sentence
OUTPUT_SCALE = 4


@dataclass
class ObjectTokens:
    """The M object tokens of a batch, shared by all layers.

    Attributes:
        places: [M] their indices among the batch's B * T tokens.
        objects: [M] the object that each stands for, among the batch's B * N.
        rotation: see `rotation.joined`.
        boxes: [M, BOX_SIZE].
        mentions: [B, N, T] how much each token names each object's label.
        cues: [M, 1 + mentions, CUE_RANK] embedded, the token's own first.
        cue_words: [B, 1 + mentions, CUE_READINGS, T] the weights that pool the words which gate each.
    """

    places: Tensor
    objects: Tensor
    rotation: Tensor | None
    boxes: Tensor | None
    mentions: Tensor | None
    cues: Tensor | None = None
    cue_words: Tensor | None = None


@dataclass
class _Extension:
    """One layer's extra queries, keys and values [M, heads, width], and the attention output for those values."""

    tokens: ObjectTokens
    query: Tensor | None
    key: Tensor | None
    value: Tensor | None
    dtype: torch.dtype
    mentioned: Tensor | None
    turn_own: bool
    attended: Tensor | None = None


def _at(states: Tensor, places: Tensor) -> Tensor:
    """[M, ...] from `states` [B, T, ...]."""
    return states.flatten(0, 1).index_select(0, places)


def read_boxes(own: Tensor, attended: Tensor) -> Tensor:
    """[M, heads, BOX_READINGS] offsets and gaps between each box [M, BOX_SIZE] and each head's mean attended box."""
    # Arithmetic is several times faster with the short axis first.
    mass, sums = attended.permute(2, 1, 0).contiguous().split((1, BOX_SIZE - 1))
    center, half, view_direction = (sums / (mass + 1e-3)).split((3, 3, 2))
    own_center, own_half, own_direction = own.T[1:, None].contiguous().split((3, 3, 2))
    offset = own_center - center
    x, y, z = offset.split(1)
    along_x, along_y = torch.stack([view_direction, own_direction.expand_as(view_direction)], dim=1)
    right, ahead = torch.addcmul(x * along_y, y, along_x, value=-1), torch.addcmul(x * along_x, y, along_y)
    gap_x, gap_y, gap_z = (offset.abs() - own_half - half).split(1)
    sideways, onward = torch.cat([gap_x.relu(), x]), torch.cat([gap_y.relu(), y])
    lengths = (torch.addcmul(sideways * sideways, onward, onward) + 1e-4).sqrt()  # between the footprints, the centres
    seen = torch.stack([right, ahead], dim=1).flatten(0, 1)
    signed = (2 * torch.cat([seen, z, 1.5 * gap_z, 2 * torch.maximum(gap_x, gap_y)])).tanh()
    readings = [signed[:6], seen[:1] / 3, 2 * (1 + lengths).log(), (-4 * lengths[:1]).exp(), signed[6:]]
    return torch.cat([mass * torch.cat(readings), mass]).permute(2, 1, 0)


def zero_linear(inputs: int, outputs: int, bias: bool = False) -> Linear:
    linear = Linear(inputs, outputs, bias=bias)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    return linear


class CueGate(nn.Module):
    """Gate each object's relation cues by its own state, and by the words around the name that they are about."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.words = Linear(hidden, 2 * CUE_RANK)
        self.own_words, self.mention_words = (Linear(CUE_READINGS * 2 * CUE_RANK, CUE_RANK) for _ in range(2))
        self.state = Linear(hidden, 2 * CUE_RANK, bias=False)

    def forward(self, words: Tensor, state: Tensor, tokens: ObjectTokens, length: int) -> Tensor:
        """[M, 2 * CUE_RANK] from the text's states `words` [B, P, hidden], in a batch of `length` tokens a row."""
        assert tokens.cues is not None and tokens.cue_words is not None
        features = F.gelu(3 * self.words(words) - 1)  # sparse, so that a sum over words keeps each one
        pooling = tokens.cue_words.to(features.dtype)
        pooled = (pooling.flatten(1, 2) @ features).reshape(*pooling.shape[:2], -1)
        rows, (own, mentioned) = tokens.places // length, (4 * self.state(state)).chunk(2, dim=-1)
        own = tokens.cues[:, 0] * (own + self.own_words(pooled[:, 0])[rows])
        mentioned = tokens.cues[:, 1:] * (mentioned[:, None] + self.mention_words(pooled[:, 1:])[rows])
        return torch.cat([own, mentioned.sum(dim=1)], dim=-1)


class IGRE(nn.Module):
    """One layer's extra attention dimensions. The query and output projections start at zero, so as an identity.

    Args:
        config: the model's config, which chooses the position encoding, the cues and the mention links.

    Example:
        >>> IGRE(quatrope.QuatRoPEConfig(num_waves=12)).size
        24
    """

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        backbone = config.backbone_config
        hidden, self.heads, self.key_heads = (
            backbone.hidden_size,
            backbone.num_attention_heads,
            backbone.num_key_value_heads,
        )
        self.encoding, self.size = config.position_encoding, rotary_size(config)
        self.learned = self.size > 0 and self.encoding != "official"
        # The official code counts its three dimensions into the softmax scale, for text too.
        self.scaling = (head_size(config) + 3) ** -0.5 if self.encoding == "official" else None
        if self.learned:
            self.query = zero_linear(hidden, self.heads * self.size, bias=True)
            self.key = zero_linear(hidden, self.key_heads * self.size, bias=True)
            nn.init.normal_(self.key.bias)
            self.value = nn.Parameter(torch.randn(self.key_heads, self.size))
        if config.mention_links:
            self.mention = Linear(hidden, MENTION_RANK, bias=False)
        if config.relation_cues:
            self.cue_gate = CueGate(hidden)
        readings = self.heads * (self.size * self.learned + BOX_READINGS * config.room_cues)
        readings += MENTION_RANK * config.mention_links + 2 * CUE_RANK * config.relation_cues
        self.output = zero_linear(readings, hidden) if readings else None

    def forward(self, hidden_states: Tensor, tokens: ObjectTokens) -> _Extension:
        """`hidden_states` [B, T, hidden] are the layer's normalised input."""
        gain = hidden_states.new_full(hidden_states.shape[-1:], 0.25)
        state = F.layer_norm(_at(hidden_states, tokens.places), hidden_states.shape[-1:], gain)
        query = key = mentioned = None
        values = []
        if self.learned:
            assert tokens.rotation is not None
            vectors = [self.query(state), self.key(state), self.value.flatten().expand(len(state), -1)]
            turned = rotate(torch.cat(vectors, dim=1).unflatten(-1, (-1, self.size)), tokens.rotation)
            query, key, *values = turned.split((self.heads, self.key_heads, self.key_heads), dim=1)
        elif self.encoding == "official":
            assert tokens.rotation is not None
            turned_x = tokens.rotation[:, None, :, 0]
            query, key = turned_x.expand(-1, self.heads, -1), turned_x.expand(-1, self.key_heads, -1)
        if tokens.boxes is not None:
            values.append(tokens.boxes[:, None].expand(-1, self.key_heads, -1))
        if tokens.mentions is not None:
            words = F.layer_norm(hidden_states[:, : tokens.mentions.shape[-1]], hidden_states.shape[-1:])
            linked = self.mention(words)
            mentioned = _at(tokens.mentions.to(linked.dtype) @ linked, tokens.objects)
            if tokens.cues is not None:
                gated = self.cue_gate(words, state, tokens, hidden_states.shape[1])
                mentioned = torch.cat([mentioned, gated.to(mentioned.dtype)], dim=-1)
        value = torch.cat(values, dim=-1) if values else None
        return _Extension(tokens, query, key, value, state.dtype, mentioned, self.encoding == "trans_additive")

    def read(self, extension: _Extension) -> Tensor:
        """[M, hidden] the object tokens' update. Attended values are rotated back, which makes them relative."""
        tokens, attended, parts = extension.tokens, extension.attended, []
        if self.learned:
            assert attended is not None and tokens.rotation is not None
            parts.append(rotate(attended[..., : self.size], tokens.rotation, inverse=True).flatten(1))
        if tokens.boxes is not None:
            assert attended is not None
            parts.append(read_boxes(tokens.boxes, attended[..., -BOX_SIZE:].float()).flatten(1))
        if extension.mentioned is not None:
            parts.append(extension.mentioned.float())
        assert self.output is not None
        return self.output(torch.cat(parts, dim=-1).to(extension.dtype))


def _before_attention(module: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]] | None:
    tokens = kwargs.get("object_tokens")
    if tokens is None or module.igre is None:
        return None
    return args, kwargs | {"extension": module.igre(args[0] if args else kwargs["hidden_states"], tokens)}


def _after_attention(module: Any, args: tuple, kwargs: dict[str, Any], output: tuple) -> tuple | None:
    extension = kwargs.get("extension")
    if extension is None or module.igre.output is None:
        return None
    states, read = output[0], module.igre.read(extension).to(output[0].dtype)
    # Scale the output projection to match the residual stream of a pretrained backbone.
    return states.flatten(0, 1).index_add(0, extension.tokens.places, read, alpha=OUTPUT_SCALE).view_as(
        states
    ), *output[1:]


def _widen(states: Tensor, extra: Tensor | None, width: int, places: Tensor) -> Tensor:
    """`states` [B, heads, T, size] with `width` more dimensions, zero but for `extra` at the object tokens."""
    batch, heads, length, size = states.shape
    wide = states.new_zeros(batch * length, heads, size + width)
    wide.view(batch, length, heads, -1)[..., :size] = states.transpose(1, 2)
    if extra is not None:
        wide[..., size : size + extra.shape[-1]].index_copy_(0, places, extra.to(states.dtype))
    return wide.view(batch, length, heads, -1).transpose(1, 2)


def _turn_own(states: Tensor, rotation: Tensor, places: Tensor) -> Tensor:
    """Trans-Additive: rotate the object tokens' own vectors in groups of three, on top of the backbone's RoPE."""
    states = states.transpose(1, 2)
    own, size = _at(states, places), rotation.shape[1]
    turned = torch.cat([rotate(own[..., :size], rotation).to(own.dtype), own[..., size:]], dim=-1)
    return states.flatten(0, 1).index_copy(0, places, turned).view(states.shape).transpose(1, 2)


def _attention(
    implementation: str,
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float,
    extension: _Extension | None = None,
    object_tokens: ObjectTokens | None = None,
    **kwargs: Any,
) -> tuple[Tensor, Tensor | None]:
    attend = eager_attention_forward if implementation == "eager" else ALL_ATTENTION_FUNCTIONS[implementation]
    scaling = (module.igre and module.igre.scaling) or scaling
    if extension is None:
        return attend(module, query, key, value, attention_mask, scaling=scaling, **kwargs)

    places = extension.tokens.places
    if extension.turn_own:
        assert extension.tokens.rotation is not None
        query, key = (_turn_own(states, extension.tokens.rotation, places) for states in (query, key))
    extras = (extension.query, extension.key, extension.value)
    # Fused kernels need queries, keys and values of one width, which on a GPU must be a multiple of eight.
    width = max(0 if extra is None else extra.shape[-1] for extra in extras)
    width += 0 if query.is_cpu else -width % 8
    query, key, value = (
        _widen(states, extra, width, places) for states, extra in zip((query, key, value), extras, strict=True)
    )
    if implementation == "sdpa" and query.is_cpu and attention_mask is not None:
        # Given a mask, transformers copies grouped keys out to every head, which the CPU's kernel does not need.
        dropout = kwargs.get("dropout", 0.0)
        output = F.scaled_dot_product_attention(
            query, key, value, attention_mask, dropout, scale=scaling, enable_gqa=True
        )
        output, weights = output.transpose(1, 2), None
    else:
        output, weights = attend(module, query, key, value, attention_mask, scaling=scaling, **kwargs)
    size = value.shape[-1] - width
    if extension.value is not None:
        extension.attended = _at(output[..., size : size + extension.value.shape[-1]], places)
    return output[..., :size], weights


for _name in ("eager", "sdpa"):
    AttentionInterface.register(f"igre_{_name}", partial(_attention, _name))
    AttentionMaskInterface.register(f"igre_{_name}", ALL_MASK_ATTENTION_FUNCTIONS[_name])


def add_igre(backbone: Any, config: QuatRoPEConfig) -> None:
    """Add `IGRE` to a backbone in place, inside each layer so that sharding and checkpointing treat the two as one.

    Args:
        backbone: a base model of transformers, with `layers`.
        config: says which layers get it.
    """
    for number, layer in enumerate(backbone.layers):
        layer.self_attn.igre = IGRE(config).to(backbone.dtype) if config.has_igre(number) else None
        layer.self_attn.register_forward_pre_hook(_before_attention, with_kwargs=True)
        layer.self_attn.register_forward_hook(_after_attention, with_kwargs=True)


def keep_igre(backbone: Any, config: QuatRoPEConfig, layers: list[int] | None) -> None:
    """Remove IGRE from all other layers of a trained model, which then needs more training.

    Args:
        backbone: the model's backbone, changed in place.
        config: the model's config, changed in place.
        layers: those that keep it, counted from 0.

    Example:
        >>> model = quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED)
        >>> keep_igre(model.model.backbone, model.config, [0, 3])
    """
    config.check_igre_layers(layers)
    if lacking := [number for number in layers or range(len(backbone.layers)) if not config.has_igre(number)]:
        raise InputError(f"igre_layers can only be narrowed, and this model has no IGRE in layer {lacking[0]}")
    config.igre_layers = layers
    for number, layer in enumerate(backbone.layers):
        if not config.has_igre(number):
            layer.self_attn.igre = None
