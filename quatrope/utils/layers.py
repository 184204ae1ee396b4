"""Layers that several small networks share."""

from __future__ import annotations

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from .hardware import fast_dtype


class BiLSTM(nn.Module):
    """A bidirectional LSTM layer that ignores padding. Packed sequences would do too, at a third of the speed."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.onward, self.backward = (nn.LSTM(inputs, hidden, batch_first=True) for _ in range(2))

    def forward(self, states: Tensor, reverse: Tensor) -> Tensor:
        rows = torch.arange(len(states), device=states.device)[:, None]
        # Where a CPU lacks the instructions, bf16 is emulated for other layers, but an LSTM fails.
        lacking = states.is_cpu and fast_dtype("cpu") != torch.bfloat16
        with torch.autocast("cpu", enabled=False) if lacking else nullcontext():
            states = states.to(next(self.parameters()).dtype) if lacking else states
            return torch.cat([self.onward(states)[0], self.backward(states[rows, reverse])[0][rows, reverse]], dim=-1)
