"""G-Verifier: RoSE embeds a target, an anchor and a relation, to be compared with the phrase that states it."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer
from transformers.utils import ModelOutput

from .answers import Answer
from .configuration import RENAMED_PARTS, GVerifierConfig, check_alpha
from .language.parser import default_parser
from .language.questions import Question
from .language.tree import Parse
from .reading import to_scene
from .relations import degree, describe
from .scenes import Viewpoint
from .scenes.canonical import CanonicalScene, canonical
from .scenes.pairs import Pairs
from .utils.hub import Source
from .utils.linear import Linear
from .utils.saving import SavedModel, read_weights
from .verify.denoiser import LabelDenoiser
from .verify.evidence import RelationScorer
from .verify.features import INSTANCE_SIZE, PAIR_SIZE, instance_features, pair_features
from .verify.replies import Reading, Verdict, reply
from .verify.reranker import ResidualReranker
from .verify.scores import SelectorScores
from .verify.verification import verify

WORD_BUCKETS = 1024
FREQUENCIES = (0.3, 0.7, 1.6, 3.5)


def printed_encoding(offset: Tensor, size: int) -> Tensor:
    """[..., size] Eq. 6 as printed. The axes are summed at the same frequencies, so they cannot be told apart."""
    angles = offset[..., None] * 10000 ** (-2 * (torch.arange(size, device=offset.device) // 2) / size)
    return torch.where(torch.arange(size, device=offset.device) % 2 == 0, angles.sin(), angles.cos()).sum(dim=-2)


def rotary_encoding(offset: Tensor) -> Tensor:
    """[..., 6 * len(FREQUENCIES)] each axis turns pairs of its own."""
    angles = (offset[..., None] * offset.new_tensor(FREQUENCIES)).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def relation_phrase(relation: str, anchor_name: str) -> str:
    """The relation and the anchor, without the target, which the model could otherwise match by name."""
    return f"{describe(relation, True)} the {anchor_name}"


@cache
def _frozen_encoder(name: str) -> Callable[[str], Tensor]:
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype=torch.float32).eval()

    @lru_cache(maxsize=1 << 14)
    def encode(phrase: str) -> Tensor:
        with torch.no_grad():
            return model(**tokenizer(phrase, return_tensors="pt")).last_hidden_state[0].mean(dim=0)

    return encode


class RoSE(nn.Module):
    """Rotary Spatial-relationship Embedding: two instance embeddings, the geometry and the relation's type, fused."""

    def __init__(self, config: GVerifierConfig) -> None:
        super().__init__()
        size, self.config = config.hidden_size, config
        self.target, self.anchor = (Linear(INSTANCE_SIZE + (config.feature_size or 0), size) for _ in range(2))
        if config.geometry == "separate":
            inputs = 6 * len(FREQUENCIES) + PAIR_SIZE - 3
            self.geometry = nn.Sequential(
                Linear(inputs, 2 * size),
                nn.GELU(),
                Linear(2 * size, 2 * size),
                nn.GELU(),
                Linear(2 * size, size),
            )
        if config.relation_embedding:
            self.relation = nn.Embedding(len(config.relations), size)
        if config.fusion == "mlp":
            parts = 2 + (config.geometry != "none") + config.relation_embedding
            self.fusion = nn.Sequential(
                Linear(parts * size, 2 * size), nn.LayerNorm(2 * size), nn.ReLU(), Linear(2 * size, size)
            )

    def forward(self, targets: Tensor, anchors: Tensor, pairs: Tensor, relation_ids: Tensor) -> Tensor:
        """[..., hidden_size] from `instance_features`, `pair_features` and indices into `config.relations`."""
        parts = [self.target(targets), self.anchor(anchors)]
        if self.config.geometry == "separate":
            parts.append(self.geometry(torch.cat([rotary_encoding(pairs[..., :3]), pairs[..., 3:]], dim=-1)))
        elif self.config.geometry == "printed":
            parts.append(printed_encoding(pairs[..., :3], self.config.hidden_size))
        if self.config.relation_embedding:
            parts.append(self.relation(relation_ids))
        if self.config.fusion == "mlp":
            return self.fusion(torch.cat(parts, dim=-1))
        return torch.stack([F.layer_norm(part, part.shape[-1:]) for part in parts]).sum(dim=0)


@dataclass
class GVerifierOutput(ModelOutput):
    """`similarity` is Eq. 3. `logits` are the same on a learned scale, whose sigmoid is how far the relation holds."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    similarity: Tensor | None = None


class GVerifierModel(SavedModel):
    """G-Verifier: RoSE, with the settings and any further learned parts by which `rerank` checks a sentence.

    Args:
        config: the model's config.

    Example:
        >>> verifier = quatrope.GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier")
        >>> verifier.rerank("examples/room.json", "the chair by the window", [0] * 19)["object_ids"]
        ['chair-2']
    """

    config_class = GVerifierConfig
    summary = "Re-ranks any model's candidates by checking a sentence's relations against the room: see `rerank`."
    auto_classes = {"AutoConfig": "GVerifierConfig", "AutoModel": "GVerifierModel"}
    accepts_loss_kwargs = False

    def __init__(self, config: GVerifierConfig) -> None:
        super().__init__(config)
        self.rose = RoSE(config)
        if config.language_model:
            self.language: nn.Module = Linear(config.language_size, config.hidden_size)
        else:
            self.language = nn.EmbeddingBag(WORD_BUCKETS, config.hidden_size, mode="sum", padding_idx=0)
            # Small, so that a word which was never seen adds next to nothing.
            self.language.weight.data.mul_(0.01)
        self.scale = nn.Parameter(torch.tensor(math.log(10.0)))
        self.bias = nn.Parameter(torch.tensor(-2.0))
        self.denoiser = None if config.denoiser is None else LabelDenoiser(**config.denoiser)
        self.reranker = None if config.reranker is None else ResidualReranker(**config.reranker)
        self.post_init()

    @classmethod
    def read_state_dict(cls, source: Source, config: Any, **hub: Any) -> dict[str, Tensor]:
        weights = {name.partition("."): each for name, each in read_weights(source, **hub).items()}
        return {RENAMED_PARTS.get(part, part) + dot + rest: each for (part, dot, rest), each in weights.items()}

    def encode_phrases(self, phrases: Sequence[str]) -> Tensor:
        """[P, ...] what `forward` takes as `phrases`."""
        if self.config.language_model:
            return torch.stack([_frozen_encoder(self.config.language_model)(phrase) for phrase in phrases])
        # The relation's words count as one, and the anchor by its head noun.
        words = [(phrase.rpartition(" the ")[0], f"the {phrase.split()[-1]}") for phrase in phrases]
        return torch.tensor(
            [[1 + zlib.crc32(word.encode(errors="replace")) % (WORD_BUCKETS - 1) for word in each] for each in words]
        )

    def embed_phrases(self, phrases: Tensor) -> Tensor:
        return F.normalize(self.language(phrases.flatten(0, -2)), dim=-1).unflatten(0, phrases.shape[:-1])

    def forward(
        self,
        targets: Tensor,
        anchors: Tensor,
        pairs: Tensor,
        relation_ids: Tensor,
        phrases: Tensor,
        labels: Tensor | None = None,
    ) -> GVerifierOutput:
        """In training each input is [B, 1 + K, ...]: a true triple, then its hard negatives.

        `labels` [B, 1 + K] say how far each holds. A mined negative that happens to be true is not pushed away.
        """
        rose = F.normalize(self.rose(targets, anchors, pairs, relation_ids).float(), dim=-1)
        language = self.embed_phrases(phrases).float()
        similarity = (rose * language).sum(dim=-1)
        logits = similarity * self.scale.exp() + self.bias
        loss = None
        if labels is not None:
            # Eq. 2, with the hard negatives in its denominator. Another row's phrase is a negative only where it
            # states another relation.
            in_batch = (rose[:, 0] @ language[:, 0].T).masked_fill(relation_ids[:, :1] == relation_ids[:, 0], -math.inf)
            mined = similarity[:, 1:].masked_fill(labels[:, 1:] > 0.5 * labels[:, :1], -math.inf)
            contrast = torch.cat([similarity[:, :1], mined, in_batch], dim=1) / self.config.contrast_temperature
            # Contrast alone gives an order. The second term gives a scale, by which "nothing fits" is judged.
            loss = 0.02 * -contrast.log_softmax(dim=1)[:, 0].mean() + F.binary_cross_entropy_with_logits(logits, labels)
        return GVerifierOutput(loss, logits, similarity)

    def relation_scorer(self, room: CanonicalScene) -> RelationScorer:
        """How far a relation holds for pairs of this room's objects."""
        instances = torch.from_numpy(instance_features(room, self.config.feature_size)).to(self.device, self.dtype)

        @torch.inference_mode()
        def holds(
            relation: str, anchor_name: str, pairs: Pairs, targets: np.ndarray, anchors: np.ndarray
        ) -> np.ndarray:
            if relation not in self.config.relations:
                return degree(relation, pairs)
            features = torch.from_numpy(pair_features(pairs)).to(instances).flatten(0, -2)
            relation_ids = torch.full((len(features),), self.config.relations.index(relation), device=self.device)
            phrase = self.encode_phrases([relation_phrase(relation, anchor_name)]).to(self.device)
            logits = self(
                instances[targets.flatten()], instances[anchors.flatten()], features, relation_ids, phrase
            ).logits
            return logits.sigmoid().cpu().double().numpy().reshape(targets.shape)

        return holds

    def check(self, room: CanonicalScene, text: str, parse: Parse, scores: SelectorScores, **options: Any) -> Answer:
        """`rerank`, for a sentence that has been parsed. `options` are those of `verify`."""
        return verify(self, room, text, parse, scores, **options).answer()

    def reply(self, room: CanonicalScene, question: Question, parse: Parse, reading: Reading) -> Verdict | None:
        """What the boxes say to a question that has been read and parsed; None where it cannot be checked."""
        return reply(self, room, question, parse, reading)

    def rerank(
        self,
        scene: Any,
        text: str,
        scores: Any,
        anchor_scores: Any = None,
        *,
        viewpoint: Any = None,
        alpha: float | None = None,
        previous: Any = None,
        parser: Callable[[str], Parse] | None = None,
    ) -> Answer:
        """Re-rank any model's candidates, and return an answer.

        Args:
            scene: a `Scene`, a dict or a file.
            scores: logits or probabilities: a list, an array or a tensor in the scene's order, or `{id: score}`.
            anchor_scores: the same for the anchor. Without them, the anchor's phrase is matched to the objects.
            alpha: the weight of the geometry against `scores`, from 0 to 1; by default, the config's.
            viewpoint: where the speaker stands, as `{"position": [x, y, z], "facing": radians}`.
            previous: the last answer, for a follow-up.
            parser: in place of the bundled one.

        Returns:
            An answer, as the pipeline gives.

        Example:
            >>> scores = {"chair-1": 0.5, "chair-2": 0.4}
            >>> quatrope.rerank("examples/room.json", "the chair by the window", scores)["object_ids"]
            ['chair-2']
        """
        if alpha is not None:
            check_alpha(alpha)
        room = canonical(to_scene(scene), Viewpoint.of(viewpoint))
        selected = SelectorScores.read(scores, room.scene)
        if anchor_scores is not None:
            anchor_scores = SelectorScores.read(anchor_scores, room.scene, "anchor_scores").probs
        answer = self.check(
            room,
            text,
            (parser or default_parser())(text),
            selected,
            anchor_scores=anchor_scores,
            alpha=alpha,
            previous=previous,
        )
        answer.text, answer.speaker = text, answer.speaker or room.speaker
        return answer


AutoModel.register(GVerifierConfig, GVerifierModel, exist_ok=True)
