"""IGRE: extra attention dimensions that only object tokens use, added to an unmodified backbone.

A hook before each `self_attn` makes the extra queries, keys and values. A registered attention function widens the
backbone's own with them and splits the result. A hook after it adds what the objects read. Text tokens are zero in
every extra dimension, so their attention is the backbone's.
"""

import math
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

from .configuration import QuatRoPEConfig
from .rotation import head_size, rotary_size, rotate

BOX_SIZE = 9  # 1, centre, half size, line of sight
BOX_READINGS = 12
MENTION_RANK = 64


@dataclass
class ObjectTokens:
    """The M object tokens of a batch, shared by all layers.

    Attributes:
        rows, columns: [M] their places in the batch.
        index: [M] the object that each stands for.
        rotation: [M, F, d, d], see `rotation.rotations`.
        boxes: [M, BOX_SIZE].
        mentions: [B, N, T] how much each token names each object's label.
    """

    rows: Tensor
    columns: Tensor
    index: Tensor
    rotation: Tensor | None
    boxes: Tensor | None
    mentions: Tensor | None


@dataclass
class _Extension:
    """One layer's extra vectors [M, heads, width], and what attention makes of the values."""

    tokens: ObjectTokens
    query: Tensor | None
    key: Tensor | None
    value: Tensor | None
    dtype: torch.dtype
    mentioned: Tensor | None
    turn_own: bool
    attended: Tensor | None = None


def read_boxes(own: Tensor, attended: Tensor) -> Tensor:
    """[M, heads, BOX_READINGS] where each object [M, BOX_SIZE] lies from the mean box that each head attends to."""
    mass = attended[..., :1]
    center, half, sight = (attended[..., 1:] / (mass + 1e-3)).split((3, 3, 2), dim=-1)
    own_center, own_half, own_sight = own[:, None, 1:].split((3, 3, 2), dim=-1)
    offset = own_center - center
    x, y, z = offset.unbind(-1)
    right, ahead = x * sight[..., 1] - y * sight[..., 0], x * sight[..., 0] + y * sight[..., 1]
    own_right, own_ahead = x * own_sight[..., 1] - y * own_sight[..., 0], x * own_sight[..., 0] + y * own_sight[..., 1]
    gaps = offset.abs() - own_half - half
    floor_gap = (gaps[..., :2].relu().square().sum(-1) + 1e-4).sqrt()
    apart = (x * x + y * y + 1e-4).sqrt()
    signed = torch.stack([2 * right, 2 * ahead, 2 * own_right, 2 * own_ahead, 2 * z, 3 * gaps[..., 2]], dim=-1).tanh()
    lengths = [right / 3, floor_gap.log1p() * 2, apart.log1p() * 2, (-4 * floor_gap).exp()]
    lengths += [(4 * gaps[..., :2].amax(-1)).tanh(), torch.ones_like(x)]
    return mass * torch.cat([signed, torch.stack(lengths, dim=-1)], dim=-1)


def zero_linear(inputs: int, outputs: int, bias: bool = False) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias=bias)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    return linear


class IGRE(nn.Module):
    """One layer's extension. It starts as no change at all: the queries and the way out are zero."""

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
            self.mention = nn.Linear(hidden, MENTION_RANK, bias=False)
        readings = self.heads * (self.size * self.learned + BOX_READINGS * config.room_cues)
        readings += MENTION_RANK * config.mention_links
        self.output = zero_linear(readings, hidden) if readings else None

    def forward(self, hidden_states: Tensor, tokens: ObjectTokens) -> _Extension:
        """`hidden_states` [B, T, hidden] are the layer's normalised input."""
        state = F.layer_norm(hidden_states[tokens.rows, tokens.columns], hidden_states.shape[-1:]) * 0.25
        query = key = mentioned = None
        values = []
        if self.learned:
            assert tokens.rotation is not None
            query = rotate(self.query(state).unflatten(-1, (self.heads, -1)), tokens.rotation)
            key = rotate(self.key(state).unflatten(-1, (self.key_heads, -1)), tokens.rotation)
            values.append(rotate(self.value.expand(len(state), -1, -1), tokens.rotation))
        elif self.encoding == "official":
            assert tokens.rotation is not None
            turned_x = tokens.rotation[:, :, :, 0]
            query, key = turned_x.expand(-1, self.heads, -1), turned_x.expand(-1, self.key_heads, -1)
        if tokens.boxes is not None:
            values.append(tokens.boxes[:, None].expand(-1, self.key_heads, -1))
        if tokens.mentions is not None:
            words = F.layer_norm(hidden_states[:, : tokens.mentions.shape[-1]], hidden_states.shape[-1:])
            words = self.mention(words)
            mentioned = (tokens.mentions.to(words.dtype) @ words)[tokens.rows, tokens.index]
        value = torch.cat(values, dim=-1) if values else None
        return _Extension(tokens, query, key, value, state.dtype, mentioned, self.encoding == "trans_additive")

    def read(self, extension: _Extension) -> Tensor:
        """[M, hidden] what the object tokens learn. Values are turned back, so they tell an offset, not a position."""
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
        # The residual stream of a trained backbone is large, so the way out needs a gain to be heard.
        return self.output(torch.cat(parts, dim=-1).to(extension.dtype)) * 4


def _before_attention(module: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]] | None:
    tokens = kwargs.get("object_tokens")
    if tokens is None:
        return None
    return args, kwargs | {"extension": module.igre(args[0] if args else kwargs["hidden_states"], tokens)}


def _after_attention(module: Any, args: tuple, kwargs: dict[str, Any], output: tuple) -> tuple | None:
    extension = kwargs.get("extension")
    if extension is None or module.igre.output is None:
        return None
    places = (extension.tokens.rows, extension.tokens.columns)
    return output[0].index_put(places, module.igre.read(extension).to(output[0].dtype), accumulate=True), *output[1:]


def _widen(states: Tensor, extra: Tensor | None, width: int, rows: Tensor, columns: Tensor) -> Tensor:
    """`states` [B, heads, T, size] with `width` more dimensions, zero but for `extra` at the object tokens."""
    added = states.new_zeros(states.shape[0], states.shape[2], states.shape[1], width)
    if extra is not None:
        added = added.index_put((rows, columns), F.pad(extra, (0, width - extra.shape[-1])).to(states.dtype))
    return torch.cat([states, added.transpose(1, 2)], dim=-1)


def _turn_own(states: Tensor, rotation: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Trans-Additive: turn the object tokens' own vectors in threes, on top of the language's RoPE."""
    states = states.transpose(1, 2)
    own, size = states[rows, columns], 3 * rotation.shape[1]
    turned = torch.cat([rotate(own[..., :size], rotation).to(own.dtype), own[..., size:]], dim=-1)
    return states.index_put((rows, columns), turned).transpose(1, 2)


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
    attend = partial(attend, module, attention_mask=attention_mask, scaling=module.igre.scaling or scaling, **kwargs)
    if extension is None:
        return attend(query, key, value)

    rows, columns = extension.tokens.rows, extension.tokens.columns
    if extension.turn_own:
        assert extension.tokens.rotation is not None
        query, key = (_turn_own(states, extension.tokens.rotation, rows, columns) for states in (query, key))
    extras = (extension.query, extension.key, extension.value)
    # Fused kernels want the three equally wide, in multiples of eight.
    width = 8 * math.ceil(max(0 if extra is None else extra.shape[-1] for extra in extras) / 8)
    widened = [
        _widen(states, extra, width, rows, columns) for states, extra in zip((query, key, value), extras, strict=True)
    ]
    output, weights = attend(*widened)
    size = value.shape[-1]
    if extension.value is not None:
        extension.attended = output[..., size : size + extension.value.shape[-1]][rows, columns]
    return output[..., :size], weights


for _name in ("eager", "sdpa"):
    AttentionInterface.register(f"igre_{_name}", partial(_attention, _name))
    AttentionMaskInterface.register(f"igre_{_name}", ALL_MASK_ATTENTION_FUNCTIONS[_name])


def add_igre(backbone: Any, config: QuatRoPEConfig) -> None:
    """Give each layer its `IGRE`, inside the layer so that sharding and checkpointing treat the two as one."""
    for layer in backbone.layers:
        layer.self_attn.igre = IGRE(config).to(backbone.dtype)
        layer.self_attn.register_forward_pre_hook(_before_attention, with_kwargs=True)
        layer.self_attn.register_forward_hook(_after_attention, with_kwargs=True)
