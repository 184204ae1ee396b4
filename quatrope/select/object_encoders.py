"""From an object's label, box and features to its tokens."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration import QuatRoPEConfig
from .attributes import OWN_SIZE, ROOM_SIZE
from .roles import Role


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
