"""The segmenter: a graph transformer over a scan's patches, trained on generated rooms.

For each patch it predicts the kind and the box of its object, and for each pair of neighbours whether they share one.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import ModelOutput

from ..configuration import VersionedConfig
from ..scenes.catalog import catalog
from ..utils.saving import SavedModel
from .graph import NEAR, PAIR_SIZE, PATCH_SIZE

HEADS, KEY_SIZE = 4, 8
MARGIN = 0.05  # metres added to a length before its logarithm is taken


class SegmenterConfig(VersionedConfig):
    """`kinds` are the catalogue's names at the time of training."""

    model_type = "quatrope_segmenter"

    kinds: list[str] = field(default_factory=lambda: list(catalog()))
    hidden_size: int = 128
    pair_size: int = 32
    num_layers: int = 8


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def _gather(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, with a backward pass that is several times as fast on a CPU."""
    return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    """[...] of boxes [..., 6] given by their corners, each thickened so that flat ones compare."""
    shared = torch.minimum(first[..., 3:], second[..., 3:]) - torch.maximum(first[..., :3], second[..., :3])
    common, one, other = (
        x * y * z
        for x, y, z in (
            (sides + MARGIN).clamp(0).unbind(-1)
            for sides in (shared, first[..., 3:] - first[..., :3], second[..., 3:] - second[..., :3])
        )
    )
    return common / (one + other - common)


class SegmenterLayer(nn.Module):
    """Attention over a patch's neighbours, which reads their states and how they lie, and then an MLP."""

    def __init__(self, size: int, pair_size: int) -> None:
        super().__init__()
        self.norm, self.mlp_norm = nn.LayerNorm(size), nn.LayerNorm(size)
        self.project = nn.Linear(size, size + HEADS * (2 * KEY_SIZE + pair_size))
        self.output = nn.Linear(size + HEADS * pair_size, size)
        self.mlp = _mlp(size, 2 * size, size)

    def forward(self, states: Tensor, neighbors: Tensor, pairs: Tensor) -> Tensor:
        """`states` [N, D], `neighbors` [N, K] and `pairs` [N, K, pair_size]."""
        count, size = states.shape
        widths = (size, HEADS * KEY_SIZE, HEADS * KEY_SIZE, HEADS * pairs.shape[-1])
        values, keys, queries, pair_queries = self.project(self.norm(states)).float().split(widths, dim=-1)
        with torch.autocast(states.device.type, enabled=False):
            logits = (_gather(keys, neighbors) * queries[:, None]).unflatten(-1, (HEADS, -1)).sum(-1).mT / KEY_SIZE**0.5
            weights = (logits + pair_queries.unflatten(-1, (HEADS, -1)) @ pairs.mT * 0.4).softmax(dim=-1)
            # A weighted bag sums the neighbours' values without ever holding all N * K of them.
            rows = neighbors[:, None] * HEADS + torch.arange(HEADS, device=states.device)[:, None]
            table = values.reshape(count * HEADS, -1)
            mixed = F.embedding_bag(rows.flatten(0, 1), table, mode="sum", per_sample_weights=weights.flatten(0, 1))
            read = torch.cat([mixed.view(count, size), (weights @ pairs).flatten(1)], dim=-1)
        states = states + self.output(read)
        return states + self.mlp(self.mlp_norm(states))


@dataclass
class SegmenterOutput(ModelOutput):
    """`logits` [N, kinds], `boxes` [N, 6] as two corners, and `affinities` [N, K] as logits."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    boxes: Tensor | None = None
    affinities: Tensor | None = None


class Segmenter(SavedModel):
    config_class = SegmenterConfig
    summary = "Groups the patches of a point cloud into objects, and guesses their kinds from their shapes."

    def __init__(self, config: SegmenterConfig) -> None:
        super().__init__(config)
        size, pair_size = config.hidden_size, config.pair_size
        self.embed_patches = _mlp(PATCH_SIZE, size, size)
        self.embed_pairs = _mlp(PAIR_SIZE, 2 * pair_size, pair_size)
        self.layers = nn.ModuleList(SegmenterLayer(size, pair_size) for _ in range(config.num_layers))
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(2))
        self.box_heads = nn.ModuleList(_mlp(size, size, 6) for _ in range(2))
        self.ends = nn.ModuleList(nn.Linear(size, 3 * pair_size) for _ in range(2))
        self.links = nn.ModuleList(_mlp(2 * pair_size + 1, pair_size, pair_size + 1) for _ in range(2))
        self.classifier = nn.Linear(size, len(config.kinds))
        self.post_init()

    def _predict(
        self, stage: int, states: Tensor, bounds: Tensor, neighbors: Tensor, pairs: Tensor
    ) -> tuple[Tensor, ...]:
        """Boxes, affinities, and the pairs' embeddings with what is now known of them."""
        states = self.norms[stage](states)
        reach = (self.box_heads[stage](states).float().clamp(max=3) - 1.5).exp() - MARGIN
        boxes = bounds + reach * bounds.new_tensor([-1, -1, -1, 1, 1, 1])
        own, theirs = self.ends[stage](states).float().tensor_split([pairs.shape[-1]], dim=-1)
        mine, (added, compared) = theirs.chunk(2, dim=-1)[1], _gather(theirs, neighbors).chunk(2, dim=-1)
        agreement = box_iou(boxes.detach()[:, None], boxes.detach()[neighbors])[..., None]
        inputs = [pairs + own[:, None] + added, (mine[:, None] - compared).abs(), 4 * agreement - 1]
        link = self.links[stage](torch.cat(inputs, dim=-1)).float()
        return boxes, link[..., 0], pairs + link[..., 1:]

    def forward(
        self,
        patches: Tensor,
        bounds: Tensor,
        neighbors: Tensor,
        pairs: Tensor,
        labels: Tensor | None = None,
        instances: Tensor | None = None,
        boxes: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> SegmenterOutput:
        """The second half of the layers sees the first half's predictions, and refines them.

        Args:
            patches, bounds, neighbors, pairs: from `graph.encode`. A batch is one graph of several rooms.
            labels, instances, boxes: for training, the kind [N], number [N] and box [N, 6] of each patch's object.
            weights: [N, 2] how much each patch counts for its kind and links, and for its box.
        """
        states, pairs, stages = self.embed_patches(patches).float(), self.embed_pairs(pairs).float(), []
        half = len(self.layers) // 2
        for stage, layers in enumerate((self.layers[:half], self.layers[half:])):
            near = pairs[:, :NEAR].contiguous()
            for number, layer in enumerate(layers):
                states = layer(states, neighbors, pairs) if number % 2 else layer(states, neighbors[:, :NEAR], near)
            *predicted, pairs = self._predict(stage, states, bounds, neighbors, pairs)
            stages.append(predicted)
        logits, loss = self.classifier(self.norms[1](states)).float(), None
        if labels is not None and instances is not None and boxes is not None and weights is not None:
            weight, box_weight = (weights / weights.sum(dim=0).clamp(1e-6)).unbind(-1)
            same, link_weight = (
                (instances[:, None] == instances[neighbors]).float(),
                (weight[:, None] * weight[neighbors]).sqrt(),
            )
            loss = 0.4 * F.cross_entropy(logits, labels, reduction="none", label_smoothing=0.02) @ weight
            for share, (guess, affinities) in zip((0.4, 1.0), stages, strict=True):
                reaches = [((each - bounds).abs() + MARGIN).log() for each in (guess, boxes)]
                misfit = 1 - box_iou(guess, boxes) + 0.4 * (reaches[0] - reaches[1]).abs().mean(dim=-1)
                links = F.binary_cross_entropy_with_logits(affinities, same, link_weight, reduction="sum")
                loss = loss + share * (misfit @ box_weight + 4 * links / link_weight.sum())
        return SegmenterOutput(loss, logits, *stages[-1])
