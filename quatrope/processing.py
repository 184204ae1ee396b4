"""Scenes and sentences into tensors."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from transformers import AutoProcessor, AutoTokenizer, BatchFeature, ProcessorMixin

from .answers import ID_TOKEN, id_token
from .configuration import QuatRoPEConfig, upgraded_layout
from .object_inputs import described, guessed_names, linked
from .reading import to_scene
from .scenes import Scene, Viewpoint
from .scenes.canonical import CanonicalScene, canonical
from .scenes.pairs import Pairs
from .scenes.queries import check_text
from .scenes.scene import ObjectId, object_vectors
from .select.published_layouts import feature_tokens
from .select.roles import Role
from .utils.errors import InputError
from .utils.hub import Source, find_file, for_other_repository, split_hub_arguments

Encoded = dict[str, np.ndarray]
IGNORED = -100
# Private-use characters, to find our places again in what a chat template makes of them.
_OBJECTS, _QUESTION = "\ue000", "\ue001"
# For a converted model whose own wording is not known: it was never trained on a bare description.
DEFAULT_REQUEST = 'Which object is "{description}"? Reply with its ID.'


def spread(texts: Sequence[str], *columns: Any) -> list[tuple[Any, ...]]:
    """A row for each sentence. A column is a list with a value for each, or one value for them all."""
    lists = [column if isinstance(column, list | tuple) else [column] * len(texts) for column in columns]
    if any(len(each) != len(texts) for each in lists):
        raise InputError(f"there are {len(texts)} sentences, so a list of scenes, viewpoints or labels needs as many")
    return list(zip(texts, *lists, strict=True))


def _renumbered(text: str, rows: np.ndarray, kind: str) -> str:
    """`text` with each id token, which names a row of the scene, changed to that row's place among `rows`."""
    places = {row: place for place, row in enumerate(rows.tolist())}

    def renumber(token: re.Match[str]) -> str:
        if int(token[1]) not in places:
            raise InputError(f"the {kind} names {token[0]}, which is not in the scene")
        return id_token(places[int(token[1])])

    return ID_TOKEN.sub(renumber, text)


class QuatRoPEProcessor(ProcessorMixin):
    """Makes a model's inputs from scenes and sentences. A loaded model carries its own, as `model.processor`.

    Args:
        tokenizer: the backbone's.
        settings: the parts of the model's config that shape its inputs; `for_config` fills them in.
        kwargs: those of `ProcessorMixin`.

    Example:
        >>> processor = quatrope.QuatRoPEProcessor.from_pretrained(quatrope.BUNDLED)
        >>> processor("examples/room.json", "the red chair")["object_centers"].shape
        torch.Size([1, 19, 3])
    """

    def __init__(self, tokenizer: Any, settings: dict[str, Any], **kwargs: Any) -> None:
        self.settings = dict(settings)
        if "official_edge_fault" in settings:
            self.settings |= upgraded_layout(self.settings.pop("official_edge_fault"), settings["layout"])
        super().__init__(tokenizer, **kwargs)
        self._label_ids: dict[str, list[int]] = {}

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """The code stays in the installed package, and is never copied into a model's folder."""

    @classmethod
    def for_config(
        cls, config: QuatRoPEConfig, generative: bool = False, tokenizer: Any = None, **hub: Any
    ) -> QuatRoPEProcessor:
        """The processor for a model with this config.

        Args:
            config: the model's config.
            generative: whether the model is a `QuatRoPEForCausalLM`.
            tokenizer: by default, the backbone's.
            hub: the Hub's arguments, for fetching that tokenizer.

        Returns:
            The processor.

        Example:
            >>> config = quatrope.QuatRoPEConfig.from_pretrained(quatrope.BUNDLED)
            >>> processor = quatrope.QuatRoPEProcessor.for_config(config)
        """
        names = (
            "layout",
            "feature_size",
            "image_feature_size",
            "edge_feature_size",
            "num_neighbors",
            "num_object_ids",
            "prompt_template",
            "request_template",
            "absent_embeddings",
            "converted",
            "legacy_layout",
            "canonical_turn",
            "relation_cues",
            "reply_head",
            "appearance_encoder",
        )
        settings = {name: getattr(config, name) for name in names}
        settings |= {"generative": generative, "first_id_token": config.backbone_config.vocab_size}
        if tokenizer is None:
            tokenizer = AutoTokenizer.from_pretrained(
                config.backbone_name, revision=config.backbone_revision or "main", **for_other_repository(hub)
            )
        return cls(tokenizer, settings)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Source, **kwargs: Any) -> QuatRoPEProcessor:
        """Load a model's processor. A model saved without a tokenizer, as the bundled one is, has its backbone's.

        Args:
            pretrained_model_name_or_path: the model's folder or Hub id.
            kwargs: the Hub's arguments.

        Returns:
            The processor.

        Example:
            >>> processor = quatrope.QuatRoPEProcessor.from_pretrained(quatrope.BUNDLED)
        """
        source, hub = pretrained_model_name_or_path, split_hub_arguments(dict(kwargs))
        if find_file(source, "tokenizer_config.json", **hub):
            processor = super().from_pretrained(source, **hub)
            if find_file(source, "config.json", **hub):  # formats 1 and 2 did not save this with the processor
                processor.settings["canonical_turn"] = QuatRoPEConfig.from_pretrained(source, **hub).canonical_turn
            return processor
        config = QuatRoPEConfig.from_pretrained(source, **hub)
        return cls.for_config(config, "QuatRoPEForCausalLM" in (config.architectures or ()), **hub)

    @property
    def has_cues(self) -> bool:
        return self.settings.get("relation_cues", False)

    def canonical(self, scene: Scene, viewpoint: Viewpoint | None = None) -> CanonicalScene:
        """The scene in the frame that the model takes."""
        return canonical(scene, viewpoint, self.settings.get("canonical_turn", True))

    def __call__(
        self,
        scene: Any = None,
        text: str | Sequence[str] | None = None,
        viewpoint: Any = None,
        target_ids: Any = None,
        anchor_ids: Any = None,
        answer: str | Sequence[str] | None = None,
        return_tensors: str = "pt",
    ) -> BatchFeature:
        """A padded batch. With a list of sentences, each other argument is a list too, or one scene serves them all.

        Args:
            scene: a `Scene`, a dict or a path. A generative model can do without.
            text: the sentence, or a generative model's question, which is taken word for word; see `question`.
            viewpoint: where the speaker stands.
            target_ids, anchor_ids: add labels for training.
            answer: the reply that a generative model is to learn; by default, the targets' id tokens.
            return_tensors: only "pt".

        Returns:
            The arguments of the model's `forward`.

        Example:
            >>> processor = quatrope.QuatRoPEProcessor.from_pretrained(quatrope.BUNDLED)
            >>> inputs = processor("examples/room.json", ["the sofa", "a lamp"], target_ids=[["sofa"], ["lamp-1"]])
            >>> inputs["labels"].shape
            torch.Size([2, 19])
        """
        if text is None or return_tensors != "pt":
            raise InputError("the processor takes a scene and a text, and returns torch tensors")
        if scene is not None and not isinstance(scene, list | tuple):
            scene = to_scene(scene)
        given = (scene, viewpoint, target_ids, anchor_ids, answer)
        rows: list[Any] = [(text, *given)] if isinstance(text, str) else spread(text, *given)
        encoded = []
        for sentence, own_scene, view, *labels in rows:
            room = None if own_scene is None else self.canonical(to_scene(own_scene), Viewpoint.of(view))
            encoded.append(self.encode(room, sentence, *labels))
        return self.pad(encoded)

    def question(self, text: str, prompt: str | None = None, is_description: bool = True) -> str:
        """What the model is asked about a row. Training and the pipeline both ask this, so that they cannot differ.

        Args:
            text: the row's sentence, which is all that a selector gets.
            prompt: the row's own wording for a generative model, as Chat-Scene's files have it.
            is_description: whether `text` describes an object to find, and so goes into the `request_template`.

        Returns:
            The text to encode.

        Example:
            >>> quatrope.QuatRoPEProcessor.from_pretrained(quatrope.BUNDLED).question("the sofa", "Find the sofa.")
            'the sofa'
        """
        if not self.settings["generative"]:
            return text
        if prompt is not None:
            return prompt
        request = self.settings["request_template"] or (DEFAULT_REQUEST if self.settings["converted"] else None)
        return request.replace("{description}", check_text(text)) if request and is_description else text

    def encode(
        self,
        room: CanonicalScene | None,
        text: str,
        target_ids: Sequence[ObjectId] | None = None,
        anchor_ids: Sequence[ObjectId] | None = None,
        answer: str | None = None,
        keep: np.ndarray | None = None,
    ) -> Encoded:
        """One example, as arrays for `pad`.

        Args:
            room: the scene in its canonical frame.
            text, target_ids, anchor_ids, answer: as for a call of the processor.
            keep: the scene's rows to show, in order; id tokens are renumbered to match. Only in the
                `question_first` layout may some be left out.

        Returns:
            The example's arrays, without a batch axis.
        """
        text, generative = check_text(text), self.settings["generative"]
        if room is None and not generative:
            raise InputError("the selector needs a scene")
        rows = np.arange(len(room) if room else 0) if keep is None else keep
        if generative and len(rows) > self.settings["num_object_ids"]:
            raise InputError(
                f"the scene has {len(rows)} objects, and this model takes {self.settings['num_object_ids']}"
            )

        is_labelled = self.settings["layout"] == "question_first"
        text = text.lower() if is_labelled else _renumbered(text, rows, "question")
        objects: Encoded = {}
        tokens: list[tuple[int, Role]] = []
        if room is not None:
            objects, tokens = (
                self._labelled(room, rows) if is_labelled else feature_tokens(room.scene, rows, self.settings)
            )
        input_ids, slots, ends = self._prompt(text, tokens, training=answer is not None or target_ids is not None)
        index, roles = np.array(slots).T
        encoded = {"input_ids": np.array(input_ids), "attention_mask": np.ones(len(input_ids), np.int64)}
        if room is not None:
            encoded |= objects | {"object_index": index, "object_roles": roles, "object_mask": np.ones(len(rows), bool)}
            if is_labelled:
                encoded |= linked(room, rows, text, ends, len(input_ids), self.has_cues)

        if target_ids is not None and room is not None:
            targets, anchors = ([room.scene.row(each) for each in ids] for ids in (target_ids, anchor_ids or ()))
            if is_labelled:
                encoded |= self._auxiliary_labels(room, rows, targets, anchors)
            if not generative or self.settings.get("reply_head"):
                encoded["target_labels" if generative else "labels"] = np.isin(rows, targets)
            if generative and answer is None:
                answer = "".join(map(id_token, targets)) or "none"
                answer += "." * self.settings["converted"]
        if generative and answer is not None:
            reply = [*self._with_id_tokens(_renumbered(answer, rows, "answer")), self.tokenizer.eos_token_id]
            encoded["labels"] = np.array([IGNORED] * len(input_ids) + reply)
            encoded["input_ids"] = np.array(input_ids + reply)
            encoded["attention_mask"] = np.ones(len(input_ids) + len(reply), np.int64)
        return encoded

    def check(self, room: CanonicalScene) -> None:
        """Refuse a room whose objects have vectors that a `question_first` model cannot read."""
        scene, encoder = room.scene, self.settings.get("appearance_encoder")
        if not self.settings["feature_size"] and any(item.features and not item.label for item in scene.objects):
            raise InputError("an object has features and no label, but this model was trained without features")
        if encoder not in (None, scene.appearance_encoder) and any(item.appearance for item in scene.objects):
            raise InputError(f"the model takes appearances from {encoder}, not {scene.appearance_encoder}")

    def _labelled(self, room: CanonicalScene, rows: np.ndarray) -> tuple[Encoded, list[tuple[int, Role]]]:
        self.check(room)
        arrays = {
            "centers": room.centers,
            "sizes": room.sizes,
            "view_directions": room.view_directions,
        }
        objects = {f"object_{name}": array[rows].astype(np.float32) for name, array in arrays.items()}
        objects["object_attributes"] = described(room, rows, self.has_cues).astype(np.float32)
        if self.settings["feature_size"]:
            source = "appearance" if self.settings.get("appearance_encoder") else "features"
            features, known = object_vectors(room.scene, source, self.settings["feature_size"], required=False)
            objects |= {"object_features": features[rows], "object_features_mask": known[rows]}
        return objects | self._names(room, rows), [(row, Role.OBJECT) for row in range(len(rows))]

    def _names(self, room: CanonicalScene, rows: np.ndarray) -> Encoded:
        """The token ids of each object's label or, for a model with cues, of its likeliest names and their shares."""
        if len(self._label_ids) > 10_000:
            self._label_ids.clear()
        names = [guessed_names(room, row) if self.has_cues else {room.labels[row]: 1.0} for row in rows]
        for name in {name for own in names for name in own} - set(self._label_ids):
            self._label_ids[name] = self._tokenize(f" {name}").input_ids if name else []
        tokens = [
            [
                (token, share / len(self._label_ids[name]))
                for name, share in own.items()
                for token in self._label_ids[name]
            ]
            for own in names
        ]
        shape = len(rows), max(1, *map(len, tokens))
        ids, shares = np.full(shape, -1), np.zeros(shape, np.float32)
        for row, own in enumerate(tokens):
            if own:
                ids[row, : len(own)], shares[row, : len(own)] = zip(*own, strict=True)
        return {"object_name_ids": ids} | ({"object_name_weights": shares} if self.has_cues else {})

    def _tokenize(self, text: str) -> Any:
        """A user's words are never special tokens."""
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True)

    def _continuation(self, text: str) -> list[int]:
        """The ids of text that follows an id token, without the space that SentencePiece puts before a first word."""
        start, ids = self._tokenize("\n").input_ids, self._tokenize(f"\n{text}").input_ids
        return ids[len(start) :] if ids[: len(start)] == start else self._tokenize(text).input_ids

    def _with_id_tokens(self, text: str) -> list[int]:
        first, *rest = ID_TOKEN.split(text)
        ids = self._tokenize(first).input_ids
        for row, words in zip(rest[::2], rest[1::2], strict=True):
            ids += [self.settings["first_id_token"] + int(row), *self._continuation(words)]
        return ids

    def _template(self) -> str:
        start = self.tokenizer.bos_token or ""
        if not self.settings["generative"]:
            return f"{start}{_QUESTION}{_OBJECTS}"
        if template := self.settings["prompt_template"]:
            return start + template.replace("{objects}", _OBJECTS).replace("{question}", _QUESTION)
        content = _QUESTION + _OBJECTS if self.settings["layout"] == "question_first" else f"[{_OBJECTS}] {_QUESTION}"
        if not self.tokenizer.chat_template:
            raise InputError("the backbone has no chat template; give the model a prompt_template")
        # An empty system turn keeps out the long one that some templates would add.
        chat = [{"role": "system", "content": ""}, {"role": "user", "content": content}]
        return self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)

    def _official_prompt(
        self, text: str, tokens: list[tuple[int, Role]], training: bool
    ) -> tuple[list[int], list[tuple[int, Role]]]:
        """The official code tokenises three pieces apart, and only in evaluation puts a space before the last."""
        opening, middle, closing = re.split(r"\{objects\}|\{question\}", self.settings["prompt_template"])
        before = [self.tokenizer.bos_token_id, *self._tokenize(opening).input_ids]
        space = [] if training else self._tokenize(" ").input_ids
        after = [*self._tokenize(middle).input_ids, *space, *self._with_id_tokens(text + closing)]
        slots = [(-1, Role.TEXT)] * len(before) + tokens + [(-1, Role.TEXT)] * len(after)
        return before + [self.tokenizer.eos_token_id] * len(tokens) + after, slots

    def _prompt(
        self, text: str, tokens: list[tuple[int, Role]], training: bool
    ) -> tuple[list[int], list[tuple[int, Role]], dict[int, int]]:
        """The token ids, each token's object and role, and for each character of `text` the token that holds it."""
        if self.settings["converted"]:
            return *self._official_prompt(text, tokens, training), {}
        input_ids: list[int] = []
        slots: list[tuple[int, Role]] = []
        holders: dict[int, int] = {}
        for piece in re.split(f"({_OBJECTS}| ?{_QUESTION})", self._template()):
            if piece == _OBJECTS:
                input_ids += [self.tokenizer.eos_token_id] * len(tokens)
                slots += tokens
                continue
            if piece.endswith(_QUESTION):
                # A leading space gives the first word the token that it has inside a sentence, and in a label.
                space = " " if piece[0] == " " or self.settings["layout"] == "question_first" else ""
                encoding = self._tokenize(space + text)
                for column, (start, stop) in enumerate(encoding.offset_mapping, len(input_ids)):
                    holders |= dict.fromkeys(range(start - len(space), stop - len(space)), column)
                names_ids = ID_TOKEN.search(text) and not self.settings["legacy_layout"]
                ids = self._with_id_tokens(space + text) if names_ids else encoding.input_ids
            else:
                ids = self.tokenizer(piece, add_special_tokens=False).input_ids
            input_ids += ids
            slots += [(-1, Role.TEXT)] * len(ids)
        return input_ids, slots, holders

    @staticmethod
    def _auxiliary_labels(room: CanonicalScene, rows: np.ndarray, targets: list[int], anchors: list[int]) -> Encoded:
        offsets = np.zeros((len(rows), 4), np.float32)
        if anchors:
            pairs = Pairs.of(room, rows[:, None], np.array(anchors))
            distance = 2 * np.log1p(pairs.distance)[..., None]
            offsets[:] = np.concatenate([np.tanh(pairs.offset), distance], axis=-1).mean(axis=1)
        classes = {room.labels[row] for row in targets} - {""}
        return {
            "class_labels": np.array([room.labels[row] in classes for row in rows]),
            "anchor_labels": np.isin(rows, anchors),
            "offset_labels": offsets,
        }

    def pad(self, encoded: Sequence[Encoded]) -> BatchFeature:
        """Batch examples. A generative model's prompts are padded on the left, and everything else on the right.

        Args:
            encoded: examples from `encode`.

        Returns:
            The arguments of the model's `forward`.
        """
        if len({frozenset(example) for example in encoded}) > 1:
            raise InputError("the examples of a batch must all have a scene, and the same kinds of labels")
        left = self.settings["generative"] and "labels" not in encoded[0]
        longest = max(len(example["input_ids"]) for example in encoded)
        fills = {"input_ids": self.tokenizer.eos_token_id, "object_index": -1, "object_name_ids": -1}
        fills["labels"] = IGNORED if self.settings["generative"] else 0
        time_axes = {"input_ids": 0, "attention_mask": 0, "object_index": 0, "object_roles": 0, "object_mentions": 1}
        time_axes["object_cue_words"] = 2
        batch = {}
        for name, first in encoded[0].items():
            starts = np.zeros((len(encoded), first.ndim), int)
            if left and name in time_axes:
                starts[:, time_axes[name]] = [longest - len(example["input_ids"]) for example in encoded]
            stops = starts + [example[name].shape for example in encoded]
            padded = np.full((len(encoded), *stops.max(axis=0)), fills.get(name, 0), first.dtype)
            for row, example in enumerate(encoded):
                padded[row][tuple(map(slice, starts[row], stops[row]))] = example[name]
            batch[name] = torch.from_numpy(padded)
        return BatchFeature(batch)

    def decode(self, token_ids: Any, skip_special_tokens: bool = True, **kwargs: Any) -> str:
        """Text, with id tokens written as `<OBJ007>`: the object's row in the scene.

        Args:
            token_ids: one sequence.
            skip_special_tokens, kwargs: as for the tokenizer's `decode`.

        Returns:
            The text.

        Example:
            >>> processor = quatrope.QuatRoPEProcessor.from_pretrained(quatrope.BUNDLED)
            >>> processor.decode([processor.settings["first_id_token"] + 7])
            '<OBJ007>'
        """
        first, text = self.settings["first_id_token"], ""
        for is_id, run in groupby(map(int, token_ids), lambda token: token >= first):
            if is_id:
                text += "".join(id_token(token - first) for token in run)
                continue
            # SentencePiece drops the space before a first word, so later words are decoded after a line break.
            start = self._tokenize("\n").input_ids if text else []
            words = self.tokenizer.decode([*start, *run], skip_special_tokens=skip_special_tokens, **kwargs)
            text += words.removeprefix("\n") if start else words
        return text

    def batch_decode(self, sequences: Any, **kwargs: Any) -> list[str]:
        """`decode` for each of several sequences."""
        return [self.decode(sequence, **kwargs) for sequence in sequences]


AutoProcessor.register(QuatRoPEConfig, QuatRoPEProcessor, exist_ok=True)
