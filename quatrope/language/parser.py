"""The default parser: a tagger's guesses, put together as a tree."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from ..scenes.queries import check_text
from ..utils.batching import batched
from ..utils.hub import BUNDLED, Source, split_hub_arguments
from .bilstm_tagger import BiLSTMTagger
from .decoding import decode
from .names import plain_text
from .spans import build_parse
from .tagger import TaggerModel
from .tree import Parse

BATCH = 32


class Parser:
    """Parses a sentence on a CPU in about five milliseconds. A call takes the text, and returns its `Parse`.

    Args:
        model: the tagger. The BiLSTM is that of pipelines saved in formats 1 and 2.

    Example:
        >>> quatrope.Parser.from_pretrained()("the lamp on the desk").target.relations[0].type
        'on'
    """

    def __init__(self, model: TaggerModel | BiLSTMTagger) -> None:
        self.model = model.for_inference()

    @classmethod
    def from_pretrained(cls, source: Source = BUNDLED / "parser", **kwargs: Any) -> Parser:
        """Load a parser from a folder or a Hub id; by default, the bundled one."""
        is_bilstm = BiLSTMTagger.is_saved_in(source, **split_hub_arguments(dict(kwargs)))
        return cls((BiLSTMTagger if is_bilstm else TaggerModel).from_pretrained(source, **kwargs))

    def __call__(self, text: str) -> Parse:
        return self.parse_all([text])[0]

    @torch.inference_mode()
    def parse_all(self, texts: Sequence[str]) -> list[Parse]:
        """The same as one at a time, in batches of like length."""
        sentences = [list(self.model.word_pattern.finditer(plain_text(check_text(text)))) for text in texts]
        return batched(
            [len(words) for words in sentences], BATCH, lambda rows: self._parsed([sentences[row] for row in rows])
        )

    def _parsed(self, sentences: list[list[re.Match[str]]]) -> list[Parse]:
        inputs = self.model.encode([[word[0] for word in words] for words in sentences])
        output = self.model(**{name: tensor.to(self.model.device) for name, tensor in inputs.items()})
        arrays, parses = {name: tensor.cpu().numpy() for name, tensor in output.items()}, []
        for row, words in enumerate(sentences):
            logits = {name: each[row] for name, each in arrays.items()}
            if isinstance(self.model, BiLSTMTagger):
                parses.append(build_parse(self.model.decode(words, logits)))
            else:
                parses.append(build_parse(decode(words, logits, self.model.config.relations)))
        return parses


@cache
def _bundled(device: str) -> Parser:
    return Parser(TaggerModel.from_pretrained(BUNDLED / "parser").to(device))


def default_parser(device: torch.device | str = "cpu") -> Parser:
    """The bundled parser, of which there is one on each device."""
    return _bundled(str(device))


def parse(text: str) -> Parse:
    """Parse a sentence with the bundled weights.

    Args:
        text: a description of an object, or a command about one.

    Returns:
        The tree of its target, with any view and destination.

    Example:
        >>> quatrope.parse("put the red mug on the desk").target.attributes
        ['red']
    """
    return default_parser()(text)
