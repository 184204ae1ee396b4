"""From an object's label, box and features to its tokens."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration import QuatRoPEConfig
from ..utils.errors import InputError
from ..utils.linear import Linear
from .attributes import OWN_SIZE, ROOM_SIZE
from .cues import CUE_SIZE, STANDING_SIZE
from .igre import CUE_RANK
from .roles import Role


@dataclass
class ObjectInputs:
    """The tensors that describe a batch's objects. `QuatRoPEModel.forward` documents them, as `object_<name>`."""

    centers: Tensor
    sizes: Tensor | None = None
    view_directions: Tensor | None = None
    attributes: Tensor | None = None
    name_ids: Tensor | None = None
    name_weights: Tensor | None = None
    mentions: Tensor | None = None
    cues: Tensor | None = None
    cue_words: Tensor | None = None
    features: Tensor | None = None
    features_mask: Tensor | None = None
    image_features: Tensor | None = None
    edge_features: Tensor | None = None

    def take(self, name: str, rows: Tensor, index: Tensor) -> Tensor:
        """[M, ...] one of the tensors, for the objects `index` [M] of the batch's `rows` [M]."""
        if (tensor := getattr(self, name)) is None:
            raise InputError(f"the model needs object_{name}; make its inputs with its own processor")
        return tensor[rows, index]


def _projector(inputs: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(Linear(inputs, hidden), nn.GELU(), Linear(hidden, hidden))


class _CueProjection(nn.Module):
    """A linear map, which keeps a cue's sign and scale, plus a small MLP."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.linear, self.mlp = Linear(inputs, CUE_RANK), _projector(inputs, CUE_RANK)

    def forward(self, cues: Tensor) -> Tensor:
        cues = cues.to(self.linear.weight.dtype)
        return self.linear(cues) + self.mlp(cues)


class ObjectEncoder(nn.Module):
    """One token an object: the mean embedding of its label, plus its attributes, plus its features.

    Args:
        config: the model's config, in the `question_first` layout.
    """

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        hidden = config.backbone_config.hidden_size
        self.room_cues, self.raw = config.room_cues, config.position_encoding == "raw"
        self.relation_cues = config.relation_cues
        self.attribute_size = OWN_SIZE + ROOM_SIZE * self.room_cues + STANDING_SIZE * self.relation_cues
        inputs = self.attribute_size + 3 * self.raw + 2 * config.mention_links
        self.attributes = nn.Sequential(Linear(inputs, 256), nn.GELU(), Linear(256, hidden, bias=False))
        self.attributes[2].weight.data.mul_(0.3)  # type: ignore[operator]
        self.no_label = nn.Parameter(torch.zeros(hidden))
        self.features: nn.Sequential | None = None
        if config.feature_size:
            self.add_features(config.feature_size)
        if self.relation_cues:
            self.own_cues, self.mention_cues = _CueProjection(self.attribute_size), _CueProjection(CUE_SIZE)

    def add_features(self, size: int) -> None:
        self.features = _projector(size, len(self.no_label)).to(self.no_label)
        self.no_features = nn.Parameter(torch.zeros_like(self.no_label))

    def embed_cues(self, objects: ObjectInputs, rows: Tensor, index: Tensor) -> Tensor:
        """[M, 1 + mentions, CUE_RANK] each token's own attributes, and then its cues for each mention."""
        cues = objects.take("cues", rows, index)
        own = self.own_cues(objects.take("attributes", rows, index))
        return torch.cat([own[:, None], self.mention_cues(cues) * cues.any(dim=-1, keepdim=True)], dim=1)

    def forward(self, embed: nn.Module, objects: ObjectInputs, rows: Tensor, index: Tensor, roles: Tensor) -> Tensor:
        """[M, hidden] for M tokens, each with its row of the batch, its object and its role. `embed` embeds words."""
        name_ids = objects.take("name_ids", rows, index)
        words = (name_ids >= 0)[..., None]
        shares = words / words.sum(dim=1, keepdim=True).clamp(min=1)
        if self.relation_cues:
            shares = objects.take("name_weights", rows, index)[..., None]
        label = (embed(name_ids.clamp(min=0)) * shares.to(self.no_label.dtype)).sum(dim=1)
        label = torch.where(words.any(dim=1), label, self.no_label)

        numbers = [objects.take("attributes", rows, index)[:, : self.attribute_size]]
        if self.raw:
            numbers.append(objects.centers[rows, index] / 2)
        if objects.mentions is not None:
            mentioned = objects.mentions.sum(dim=-1, keepdim=True)[rows, index]
            numbers += [2 * mentioned, 2 * mentioned**8]
        tokens = label + self.attributes(torch.cat(numbers, dim=-1).to(self.no_label.dtype))
        if self.features is not None:
            features = F.normalize(objects.take("features", rows, index), dim=-1).to(self.no_label.dtype)
            present = objects.take("features_mask", rows, index)[:, None]
            tokens = tokens + torch.where(present, self.features(features), self.no_features)
        return tokens


class FeatureEncoder(nn.Module):
    """The Chat-Scene and 3DGraphLLM tokens: an id, and projections of 3D, image and edge features.

    Args:
        config: the model's config, in one of those layouts.
    """

    def __init__(self, config: QuatRoPEConfig) -> None:
        super().__init__()
        hidden = config.backbone_config.hidden_size
        assert config.feature_size is not None
        self.ids = nn.Parameter(torch.randn(config.num_object_ids, hidden) * 0.02)
        self.features = _projector(config.feature_size, hidden)
        self.image_features = _projector(config.image_feature_size, hidden)
        self.coordinates = Linear(3, hidden) if config.position_encoding == "raw" else None
        self.edges = None
        if config.layout == "3dgraphllm":
            first, last = Linear(config.edge_feature_size, hidden), Linear(hidden, hidden)
            self.edges = nn.Sequential(first, nn.GELU(), nn.Dropout(0.1), nn.LayerNorm(hidden), last)
        self.normalize_edges = not config.legacy_layout
        self.absent = nn.Parameter(torch.randn(3, hidden) * 0.02) if config.absent_embeddings else None

    def forward(self, embed: nn.Module, objects: ObjectInputs, rows: Tensor, index: Tensor, roles: Tensor) -> Tensor:
        """[M, hidden] for M tokens, each with its row of the batch, its object or edge, and its role."""
        tokens = self.ids[index.clamp(max=len(self.ids) - 1)]
        parts = [(Role.FEATURES, self.features, "features"), (Role.IMAGE, self.image_features, "image_features")]
        if self.edges is not None:
            parts.append((Role.EDGE, self.edges, "edge_features"))
        for kind, (role, projector, name) in enumerate(parts):
            chosen = roles == role
            vectors = objects.take(name, rows[chosen], index[chosen])
            if role != Role.EDGE or self.normalize_edges:
                vectors = F.normalize(vectors, dim=-1)
            projected = projector(vectors.to(tokens.dtype))
            if self.absent is not None:
                projected = torch.where(vectors.any(dim=-1, keepdim=True), projected, self.absent[kind])
            if self.coordinates is not None and role == Role.FEATURES:
                projected = projected + self.coordinates(objects.centers[rows[chosen], index[chosen]].to(tokens.dtype))
            tokens = tokens.index_put((chosen,), projected.to(tokens.dtype))
        return tokens
