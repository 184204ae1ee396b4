"""A small network that learns from people's sentences how much each constraint counts, and what the rules miss."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..language.tree import Entity
from ..utils.layers import BiLSTM
from .candidates import Evidence
from .constraint_features import BUCKETS, CANDIDATE_SIZE, CONSTRAINT_SIZE, WORD_FLAGS, encode
from .constraints import ConstraintScorer
from .features import batch_of_one

# The least likelihood, relative to the best. A candidate that is not on the shortlist gets no more.
FLOOR = 1e-4


class _FilmBlock(nn.Module):
    """FiLM-condition the candidate features on the text, then compare each candidate with the mean of its rivals."""

    def __init__(self, inputs: int, size: int, dropout: float) -> None:
        super().__init__()
        self.numbers, self.direction = nn.Linear(inputs, size), nn.Linear(size, 2 * size)
        self.own, self.rivals, self.output = nn.Linear(size, size), nn.Linear(size, size), nn.Linear(size, size)
        self.dropout = nn.Dropout(dropout)

    def forward(self, numbers: Tensor, extra: Tensor, words: Tensor, shares: Tensor) -> Tensor:
        """[M, K, size] from `numbers` [M, K, inputs], `extra` [M, K, size], `words` [M, size], `shares` [M, 1, K]."""
        gain, shift = self.direction(self.dropout(words))[:, None].chunk(2, dim=-1)
        states = F.gelu((self.numbers(numbers) + extra) * (1 + gain) + shift)
        return self.output(F.gelu(self.own(states) + self.rivals(shares @ states)))


class ResidualReranker(nn.Module):
    """Adds a correction to the logarithm of the rules' likelihood. Untrained, it adds nothing."""

    def __init__(self, size: int = 96, dropout: float = 0.25) -> None:
        super().__init__()
        self.words = nn.Embedding(BUCKETS, size // 2, padding_idx=0)
        self.words.weight.data.mul_(0.05)
        self.flags = nn.Linear(WORD_FLAGS, size // 2)
        self.sentence = BiLSTM(size // 2, size // 2)
        self.kinds, self.labels, self.anchors = (nn.Linear(size // 2, size, bias=False) for _ in range(3))
        self.context = nn.Linear(size, size)
        self.clues, self.candidates = (
            _FilmBlock(CONSTRAINT_SIZE, size, dropout),
            _FilmBlock(CANDIDATE_SIZE, size, dropout),
        )
        self.dropout = nn.Dropout(dropout)
        self.correction = nn.Linear(size, 1, bias=False)
        nn.init.zeros_(self.correction.weight)
        self.trust = nn.Parameter(torch.tensor(1.0))

    def forward(
        self,
        word_ids: Tensor,
        word_flags: Tensor,
        label_ids: Tensor,
        candidates: Tensor,
        prior: Tensor,
        membership: Tensor,
        constraint_ids: Tensor,
        constraint_words: Tensor,
        anchor_ids: Tensor,
        constraint_features: Tensor,
    ) -> Tensor:
        """[B, K] logits, from a zero-padded batch of what `constraint_features.encode` gives."""
        spoken, places = word_ids > 0, torch.arange(word_ids.shape[1], device=word_ids.device)
        reverse = torch.where(spoken, spoken.sum(dim=1, keepdim=True) - 1 - places, places)
        states = self.sentence(self.dropout(4 * self.words(word_ids)) + self.flags(word_flags), reverse)
        sentence = 2 * states.masked_fill(~spoken[..., None], -1).amax(dim=1)
        shares = (membership / membership.sum(dim=1, keepdim=True))[:, None]

        rows, columns = constraint_ids.nonzero(as_tuple=True)
        words = 2 * states[rows, constraint_words[rows, columns]] + self.context(sentence)[rows]
        words = words + self.kinds(4 * self.words(constraint_ids[rows, columns]))
        read = self.clues(
            constraint_features[rows, columns], self.anchors(self.words(anchor_ids[rows, columns])), words, shares[rows]
        )
        borne = read.new_zeros(len(word_ids), *read.shape[1:]).index_add(0, rows, read)
        states = borne + self.candidates(candidates, borne + self.labels(self.words(label_ids)), sentence, shares)
        logits = self.trust * prior + 2 * self.correction(self.dropout(states))[..., 0]
        return logits.float().masked_fill(label_ids == 0, -1e4)

    @torch.inference_mode()
    def gather(self, scorer: ConstraintScorer, text: str, target: Entity, probs: np.ndarray, count: int) -> Evidence:
        """As `candidates.gather`, with the likelihood weighed."""
        evidence, kept, inputs = encode(scorer, text, target, probs, count)
        logits = self(**batch_of_one(inputs, self.trust))
        likelihood = np.full(len(evidence.rows), FLOOR)
        likelihood[kept] += (logits[0] - logits.max()).exp().cpu().numpy()
        return replace(evidence, reranked=likelihood)
