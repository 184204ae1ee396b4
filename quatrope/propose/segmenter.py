"""The segmenter: a graph transformer over a scan's patches, trained on generated rooms.

For each patch it predicts the kind and the box of its object, and for each pair of neighbours whether they share one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import ModelOutput

from ..configuration import VersionedConfig
from ..lexicon import catalog
from ..saving import SavedModel
from .patches import Patches

NEAR, FAR = 14, 18  # neighbours of a patch: the nearest, and a sample of the next
REACH = 220  # how many of the next the sample is drawn from
PATCH_SIZE, PAIR_SIZE = 40, 26
HEADS, KEY_SIZE = 4, 8
MARGIN = 0.05  # metres added to a length before its logarithm is taken


class SegmenterConfig(VersionedConfig):
    """`kinds` are the catalogue's names at the time of training."""

    model_type = "quatrope_segmenter"

    def __init__(
        self,
        kinds: list[str] | None = None,
        hidden_size: int = 128,
        pair_size: int = 32,
        num_layers: int = 8,
        **kwargs: Any,
    ) -> None:
        self.kinds = kinds or list(catalog())
        self.hidden_size = hidden_size
        self.pair_size = pair_size
        self.num_layers = num_layers
        super().__init__(**kwargs)


def _squash(metres: np.ndarray) -> np.ndarray:
    return np.arcsinh(metres * 8) / 2


def _neighbors(patches: Patches, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """[N, NEAR + FAR] rows, those that touch first; and for each the number of its border from 1, or 0 for none."""
    count, rows = len(patches), np.arange(len(patches))[:, None]
    ranks = np.minimum(np.arange(1, REACH + 1), max(count - 1, 0))
    distances, nearest = KDTree(patches.centers).query(patches.centers, ranks + 1)
    first, second = np.concatenate([patches.pairs, patches.pairs[:, ::-1]]).T
    numbers = np.tile(np.arange(1, len(patches.pairs) + 1), 2)
    table = coo_array((numbers, (first, second)), (count, count)).tocsr()
    close = nearest[:, :60]
    touching = table[np.repeat(rows, close.shape[1]), close.ravel()].reshape(close.shape)
    order = np.argsort(distances[:, :60] - 0.25 * (touching > 0), axis=1, kind="stable")[:, :NEAR]
    steps = np.geomspace(NEAR - 2, REACH - 1, FAR + 1)
    far = (steps[:-1] + rng.random((count, FAR)) * np.diff(steps)).astype(int)
    borders = np.pad(touching[rows, order], ((0, 0), (0, FAR)))
    return np.hstack([close[rows, order], nearest[rows, far]]), borders


def encode(patches: Patches, rng: np.random.Generator) -> dict[str, Tensor]:
    """The inputs of `Segmenter.forward`. `rng` draws the far neighbours."""
    centers, low, high = patches.centers, patches.bounds[:, :3], patches.bounds[:, 3:]
    colored = patches.shades[:, :1] > 0
    heights = np.column_stack([low[:, 2], centers[:, 2], high[:, 2]]).clip(-0.5, 3.5)
    own = np.column_stack(
        [
            heights - 1,
            _squash(heights[:, ::2]) - 1,
            np.sin(heights[:, 1:2] * (3, 6, 12)),
            np.cos(heights[:, 1:2] * (3, 6, 12)),
            _squash(centers - low) * 2 - 1,
            _squash(high - centers) * 2 - 1,
            np.log(patches.areas) / 2 + 1.5,
            np.sign(patches.spreads) * _squash(np.sqrt(np.abs(patches.spreads)) * 3),
            patches.normals * 2,
            (patches.normals**2 @ (1, 1, 1, 2, 2, 2)) * 4 - 3,
            _squash(np.sqrt((patches.normals * patches.spreads @ (1, 1, 1, 2, 2, 2)).clip(0)) * 10),
            patches.areas / (np.sort(high - low + 0.035)[:, 1:].prod(axis=1)) * 2 - 1,
            (patches.shades - colored * (0.65, 0, 0, 0, 0, 0)) * (4, 4, 3, 15, 15, 15),
            colored,
        ]
    )
    neighbors, borders = _neighbors(patches, rng)
    table = np.vstack(
        [np.zeros(3), np.column_stack([_squash(patches.borders[:, 0]) + 0.5, patches.borders[:, 1:] * 4])]
    )
    columns = (centers, low, high, patches.normals, patches.shades[:, :3])
    center, low, high, normal, shade = (torch.from_numpy(each).float()[:, None] for each in columns)
    others = torch.from_numpy(neighbors)
    offset, unlike = center[others, 0] - center, shade[others, 0] - shade
    products = offset[..., [0, 1, 2, 0, 0, 1]] * offset[..., [0, 1, 2, 1, 2, 2]] * torch.tensor([1, 1, 1, 2, 2, 2])
    gaps = torch.maximum(low[others, 0] - high, low - high[others, 0])
    off_plane = torch.stack([(products * each).sum(-1) for each in (normal, normal[others, 0])], -1).clamp(0).sqrt()
    lengths = [offset, offset.norm(dim=-1, keepdim=True), gaps, low[others, 0] - low, high[others, 0] - high]
    lengths += [3 * off_plane, 2 * gaps.clamp(0).norm(dim=-1, keepdim=True)]
    turns = normal[others, 0] - normal
    pairs = [torch.asinh(torch.cat(lengths, -1) * 8) / 2, unlike.abs() * 5, turns[..., :3].abs()]
    pairs += [turns.norm(dim=-1, keepdim=True), torch.from_numpy(table[borders]).float()]
    return {
        "patches": torch.from_numpy(own).float(),
        "bounds": torch.from_numpy(patches.bounds).float(),
        "neighbors": others,
        "pairs": torch.cat(pairs, dim=-1),
    }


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
            patches, bounds, neighbors, pairs: from `encode`. A batch is one graph of several rooms.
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
