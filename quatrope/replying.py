"""Questions, by select-then-verify: the model reads one and replies, and the verifier checks what the boxes show."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from .answers import CANNOT_TELL, ID_TOKEN, id_token
from .language.questions import read_question
from .language.tree import Parse
from .modeling_gverifier import GVerifierModel
from .modeling_quatrope import QuatRoPEForCausalLM, QuatRoPEForGrounding
from .scenes.canonical import CanonicalScene
from .shortlist import by_row, for_question
from .utils.batching import batched
from .verify.replies import Reading, Verdict, situated
from .verify.scores import SelectorScores

SURE_REPLY = 0.8  # the probability under which a reply that cannot be checked is not given
MOST_TOKENS = 16

Asked = tuple[CanonicalScene, str, np.ndarray]  # with the rows that the model is shown


def _in_batches(run: Callable[[list[Asked]], list[Any]], asked: list[Asked], batch_size: int) -> list[Any]:
    return batched([len(shown) for _, _, shown in asked], batch_size, lambda rows: run([asked[row] for row in rows]))


def _inputs(model: Any, asked: list[Asked]) -> dict[str, Any]:
    encoded = [model.processor.encode(room, text, keep=shown) for room, text, shown in asked]
    return dict(model.processor.pad(encoded).to(model.device))


def _with_rows(reply: str, shown: np.ndarray) -> str:
    """An id token counts among the objects that were shown."""
    return ID_TOKEN.sub(lambda token: id_token(shown[int(token[1])]), reply)


class Replier:
    """Both heads of a model with `reply_head`."""

    def __init__(self, model: Any) -> None:
        self.selector = model.with_head(QuatRoPEForGrounding) if model.generative else model

    @cached_property
    def generator(self) -> QuatRoPEForCausalLM:
        return self.selector.with_head(QuatRoPEForCausalLM)

    @torch.inference_mode()
    def read(self, asked: list[Asked]) -> list[Reading]:
        """Each question's kind, and the objects that it is about."""
        output, config = self.selector(**_inputs(self.selector, asked)), self.selector.config
        logits, anchors = output.logits / config.score_temperature, output.anchor_logits.sigmoid()
        return [
            Reading(
                dict(zip(config.question_kinds, output.question_logits[row].softmax(dim=0).tolist(), strict=True)),
                SelectorScores.from_logits(by_row(logits[row], shown, len(room), -np.inf)),
                by_row(anchors[row], shown, len(room), 0),
            )
            for row, (room, _, shown) in enumerate(asked)
        ]

    @torch.inference_mode()
    def say(self, asked: list[Asked]) -> list[tuple[str, float]]:
        """The model's own replies, with id tokens, and their probabilities."""
        model, inputs = self.generator, _inputs(self.generator, asked)
        assert model.processor is not None
        output = model.generate(
            **inputs, do_sample=False, max_new_tokens=MOST_TOKENS, output_logits=True, return_dict_in_generate=True
        )
        tokens = output.sequences[:, inputs["input_ids"].shape[1] :]
        probs = torch.stack(output.logits, dim=1).softmax(dim=-1).gather(2, tokens[..., None])[..., 0]
        is_end = tokens == model.generation_config.eos_token_id
        totals = probs.masked_fill(is_end.cumsum(dim=1) > is_end, 1).prod(dim=1).tolist()
        return [
            (_with_rows(model.processor.decode(reply).strip(), shown), prob)
            for reply, prob, (_, _, shown) in zip(tokens, totals, asked, strict=True)
        ]

    def reply(
        self,
        verifier: GVerifierModel,
        inputs: list[tuple[CanonicalScene, str]],
        parses: Sequence[Parse],
        batch_size: int,
        verify: bool = True,
        own_replies: Callable[[list[int]], list[str]] | None = None,
    ) -> list[Verdict]:
        """The model's reply is written out only where the verifier has none to put in its place.

        Args:
            own_replies: another generative model's replies for some rows. It may know what the boxes do not show.
        """
        questions, asked = [], []
        for (room, text), parse in zip(inputs, parses, strict=True):
            questions.append(question := read_question(text, bool(parse.views)))
            room = situated(verifier, room, question, parse)
            asked.append(
                (room, question.asking, for_question(room, question.asking) if verify else np.arange(len(room)))
            )
        verdicts: dict[int, Verdict] = {}
        for row, reading in enumerate(_in_batches(self.read, asked, batch_size) if verify else ()):
            verdict = verifier.reply(asked[row][0], questions[row], parses[row], reading)
            if verdict and not (own_replies and verdict.words == CANNOT_TELL):
                verdicts[row] = verdict
        left = [row for row in range(len(asked)) if row not in verdicts]
        if own_replies:
            said = own_replies(left)
        else:
            replies = _in_batches(self.say, [asked[row] for row in left], batch_size)
            said = [words if prob > SURE_REPLY or not verify else CANNOT_TELL for words, prob in replies]
        verdicts.update(zip(left, map(Verdict, said), strict=True))
        return [verdicts[row] for row in range(len(asked))]
