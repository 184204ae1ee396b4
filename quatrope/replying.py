"""Questions, by select-then-verify: the model reads one and replies, and the verifier checks what the boxes show."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from .answers import CANNOT_TELL
from .modeling_quatrope import QuatRoPEForCausalLM, QuatRoPEForGrounding
from .scenes.canonical import CanonicalScene
from .verify.replies import Reading
from .verify.scores import SelectorScores

SURE_REPLY = 0.8  # the probability under which a reply that cannot be checked is not given
MOST_TOKENS = 16


class Replier:
    """Both heads of a model with `reply_head`."""

    def __init__(self, model: Any) -> None:
        self.selector = model.with_head(QuatRoPEForGrounding) if model.generative else model

    @cached_property
    def generator(self) -> QuatRoPEForCausalLM:
        return self.selector.with_head(QuatRoPEForCausalLM)

    def _inputs(self, model: Any, rooms: Sequence[CanonicalScene], texts: Sequence[str]) -> dict[str, Tensor]:
        encoded = [model.processor.encode(room, text) for room, text in zip(rooms, texts, strict=True)]
        return dict(model.processor.pad(encoded).to(model.device))

    @torch.inference_mode()
    def read(self, rooms: Sequence[CanonicalScene], texts: Sequence[str]) -> list[Reading]:
        """Each question's kind, and the objects that it is about."""
        output, config = self.selector(**self._inputs(self.selector, rooms, texts)), self.selector.config
        logits, anchors = output.logits.double().cpu().numpy(), output.anchor_logits.sigmoid().double().cpu().numpy()
        return [
            Reading(
                config.question_kinds[output.question_logits[row].argmax()],
                SelectorScores.from_logits(logits[row, : len(room)] / config.score_temperature),
                anchors[row, : len(room)],
            )
            for row, room in enumerate(rooms)
        ]

    @torch.inference_mode()
    def say(self, rooms: Sequence[CanonicalScene], texts: Sequence[str], only_if_sure: bool) -> list[str]:
        """The model's own replies, with id tokens."""
        model, inputs = self.generator, self._inputs(self.generator, rooms, texts)
        assert model.processor is not None
        output = model.generate(
            **inputs, do_sample=False, max_new_tokens=MOST_TOKENS, output_logits=True, return_dict_in_generate=True
        )
        tokens = output.sequences[:, inputs["input_ids"].shape[1] :]
        probs = torch.stack(output.logits, dim=1).softmax(dim=-1).gather(2, tokens[..., None])[..., 0]
        is_end = tokens == model.generation_config.eos_token_id
        is_sure = probs.masked_fill(is_end.cumsum(dim=1) > is_end, 1).prod(dim=1) > SURE_REPLY
        return [
            model.processor.decode(reply).strip() if sure or not only_if_sure else CANNOT_TELL
            for reply, sure in zip(tokens, is_sure, strict=True)
        ]
