"""Scenes and sentences into tensors."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from transformers import AutoProcessor, AutoTokenizer, BatchFeature, ProcessorMixin

from .answers import ID_TOKEN, id_token
from .configuration import QuatRoPEConfig
from .language.names import ALIKE, match, mentions
from .reading import to_scene
from .scenes import Scene, Viewpoint
from .scenes.canonical import CanonicalScene
from .scenes.pairs import Pairs
from .scenes.queries import check_text
from .scenes.scene import ObjectId, object_vectors
from .select.attributes import own_attributes, room_attributes
from .select.roles import Role
from .utils.errors import InputError, located
from .utils.hub import Source, find_file, for_other_repository, split_hub_arguments

Encoded = dict[str, np.ndarray]
IGNORED = -100
# Private-use characters, to find our places again in what a chat template makes of them.
_OBJECTS, _QUESTION = "\ue000", "\ue001"


def spread(texts: Sequence[str], *columns: Any) -> list[tuple[Any, ...]]:
    """A row for each sentence. A column is a list with a value for each, or one value for them all."""
    lists = [column if isinstance(column, list | tuple) else [column] * len(texts) for column in columns]
    if any(len(each) != len(texts) for each in lists):
        raise InputError(f"there are {len(texts)} sentences, so a list of scenes, viewpoints or labels needs as many")
    return list(zip(texts, *lists, strict=True))


def nearest_neighbors(centers: np.ndarray, count: int) -> np.ndarray:
    """[N, count] by centre, skipping those within a centimetre."""
    apart = np.linalg.norm(centers[:, None] - centers, axis=-1)
    apart[apart < 0.01] = np.inf
    if (np.isfinite(apart).sum(axis=1) < count).any():
        raise InputError(f"the 3DGraphLLM layout needs {count} neighbours for each object")
    return apart.argsort(axis=1, kind="stable")[:, :count]


@lru_cache(maxsize=64)
def _described(room: CanonicalScene) -> np.ndarray:
    return np.concatenate([own_attributes(room), room_attributes(room)], axis=1)


class QuatRoPEProcessor(ProcessorMixin):
    """Makes a model's inputs. `settings` are the parts of its config that shape them; `for_config` fills them in."""

    def __init__(self, tokenizer: Any, settings: dict[str, Any], **kwargs: Any) -> None:
        self.settings = settings
        super().__init__(tokenizer, **kwargs)
        self._label_ids: dict[str, list[int]] = {}

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """The code stays in the installed package, and is never copied into a model's folder."""

    @classmethod
    def for_config(
        cls, config: QuatRoPEConfig, generative: bool = False, tokenizer: Any = None, **hub: Any
    ) -> QuatRoPEProcessor:
        """The processor for a model with this config, by default with its backbone's tokenizer."""
        names = (
            "layout",
            "feature_size",
            "image_feature_size",
            "edge_feature_size",
            "num_neighbors",
            "num_object_ids",
            "prompt_template",
            "official_edge_fault",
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
        """A model saved without a tokenizer, as the bundled one is, has its backbone's."""
        source, hub = pretrained_model_name_or_path, split_hub_arguments(dict(kwargs))
        if find_file(source, "tokenizer_config.json", **hub):
            return super().from_pretrained(source, **hub)
        config = QuatRoPEConfig.from_pretrained(source, **hub)
        return cls.for_config(config, "QuatRoPEForCausalLM" in (config.architectures or ()), **hub)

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

        `target_ids` and `anchor_ids` add labels for training. So does `answer`, the reply of a generative model,
        which is by default the targets' id tokens.
        """
        if text is None or return_tensors != "pt":
            raise InputError("the processor takes a scene and a text, and returns torch tensors")
        if scene is not None and not isinstance(scene, list | tuple):
            scene = to_scene(scene)
        given = (scene, viewpoint, target_ids, anchor_ids, answer)
        rows: list[Any] = [(text, *given)] if isinstance(text, str) else spread(text, *given)
        encoded = []
        for sentence, own_scene, view, *labels in rows:
            room = None if own_scene is None else CanonicalScene(to_scene(own_scene), Viewpoint.of(view))
            encoded.append(self.encode(room, sentence, *labels))
        return self.pad(encoded)

    def encode(
        self,
        room: CanonicalScene | None,
        text: str,
        target_ids: Sequence[ObjectId] | None = None,
        anchor_ids: Sequence[ObjectId] | None = None,
        answer: str | None = None,
        keep: np.ndarray | None = None,
    ) -> Encoded:
        """One example. `keep` lists the rows to show, which training uses to leave objects out."""
        text, generative = check_text(text), self.settings["generative"]
        if room is None and not generative:
            raise InputError("the selector needs a scene")
        rows = np.arange(len(room) if room else 0) if keep is None else keep
        if generative and len(rows) > self.settings["num_object_ids"]:
            raise InputError(
                f"the scene has {len(rows)} objects, and this model takes {self.settings['num_object_ids']}"
            )

        described = self.settings["layout"] == "question_first"
        text = text.lower() if described else text
        objects: Encoded = {}
        tokens: list[tuple[int, Role]] = []
        if room is not None:
            objects, tokens = self._labelled(room, rows) if described else self._featured(room.scene)
        input_ids, slots, ends = self._prompt(text, tokens)
        index, roles = np.array(slots).T
        encoded = {"input_ids": np.array(input_ids), "attention_mask": np.ones(len(input_ids), np.int64)}
        if room is not None:
            encoded |= objects | {"object_index": index, "object_roles": roles, "object_mask": np.ones(len(rows), bool)}
            if described:
                encoded["object_mentions"] = self._mentions(
                    text, [room.labels[row] for row in rows], ends, len(input_ids)
                )

        if target_ids is not None and room is not None:
            targets, anchors = ([room.scene.row(each) for each in ids] for ids in (target_ids, anchor_ids or ()))
            if described:
                encoded |= self._auxiliary_labels(room, rows, targets, anchors)
            if not generative:
                encoded["labels"] = np.isin(rows, targets)
            elif answer is None:
                answer = "".join(map(id_token, targets)) or "none"
        if generative and answer is not None:
            reply = self._reply(answer, rows)
            encoded["labels"] = np.array([IGNORED] * len(input_ids) + reply)
            encoded["input_ids"] = np.array(input_ids + reply)
            encoded["attention_mask"] = np.ones(len(input_ids) + len(reply), np.int64)
        return encoded

    def _labelled(self, room: CanonicalScene, rows: np.ndarray) -> tuple[Encoded, list[tuple[int, Role]]]:
        if len(self._label_ids) > 10_000:
            self._label_ids.clear()
        labels = [room.labels[row] for row in rows]
        for label in set(labels) - set(self._label_ids):
            self._label_ids[label] = self._tokenize(f" {label}").input_ids if label else []
        label_ids = np.full((len(rows), max(1, *(len(self._label_ids[label]) for label in labels))), -1)
        for row, label in enumerate(labels):
            label_ids[row, : len(self._label_ids[label])] = self._label_ids[label]
        arrays = {
            "centers": room.centers,
            "sizes": room.sizes,
            "view_directions": room.view_directions,
            "attributes": _described(room),
        }
        objects = {f"object_{name}": array[rows].astype(np.float32) for name, array in arrays.items()}
        if self.settings["feature_size"]:
            features, known = object_vectors(room.scene, "features", self.settings["feature_size"], required=False)
            objects |= {"object_features": features[rows], "object_features_mask": known[rows]}
        elif any(item.features and not item.label for item in room.scene.objects):
            raise InputError("an object has features and no label, but this model was trained without features")
        return objects | {"object_label_ids": label_ids}, [(row, Role.OBJECT) for row in range(len(rows))]

    def _featured(self, scene: Scene) -> tuple[Encoded, list[tuple[int, Role]]]:
        """The published layouts, which take centres as they are given."""
        settings, count = self.settings, len(scene.objects)
        centers = np.array([item.center for item in scene.objects], np.float32)
        objects = {
            "object_centers": centers,
            "object_features": object_vectors(scene, "features", settings["feature_size"], True)[0],
            "object_image_features": object_vectors(scene, "image_features", settings["image_feature_size"], True)[0],
        }
        if settings["layout"] == "chat_scene":
            return objects, [(row, role) for row in range(count) for role in (Role.ID, Role.FEATURES, Role.IMAGE)]
        each, size = settings["num_neighbors"], settings["edge_feature_size"]
        objects["object_edge_features"] = object_vectors(scene, "edge_features", each * size, True)[0].reshape(-1, size)
        with located(f"scene {scene.scene_id!r}"):
            neighbors = nearest_neighbors(centers, each)
        tokens = []
        for row in range(count):
            tokens += [(row, Role.ID), (row, Role.IMAGE)]
            for place, neighbor in enumerate(neighbors[row]):
                edge = row + place if settings["official_edge_fault"] and place == 1 else row * each + place
                tokens += [(row, Role.FEATURES), (edge, Role.EDGE), (int(neighbor), Role.FEATURES)]
        return objects, tokens

    def _tokenize(self, text: str) -> Any:
        """A user's words are never special tokens."""
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True)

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

    def _prompt(
        self, text: str, tokens: list[tuple[int, Role]]
    ) -> tuple[list[int], list[tuple[int, Role]], dict[int, int]]:
        """The token ids, each token's object and role, and for each character of `text` the token that holds it."""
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
                ids = encoding.input_ids
            else:
                ids = self.tokenizer(piece, add_special_tokens=False).input_ids
            input_ids += ids
            slots += [(-1, Role.TEXT)] * len(ids)
        return input_ids, slots, holders

    @staticmethod
    def _mentions(text: str, labels: list[str], holders: dict[int, int], length: int) -> np.ndarray:
        """[N, T] weights on the last token of each name that fits an object; a row sums to its best fit."""
        fits = np.zeros((len(labels), min(length, max(holders.values()) + 1)), np.float32)
        for name, last in mentions(text, labels):
            fits[:, holders[last]] = [fit if (fit := match(name, label)) >= ALIKE else 0 for label in labels]
        sharp = fits**6
        return sharp / sharp.sum(axis=1, keepdims=True).clip(1e-9) * fits.max(axis=1, keepdims=True)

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

    def _reply(self, answer: str, rows: np.ndarray) -> list[int]:
        shown = {int(row): place for place, row in enumerate(rows)}
        ids: list[int] = []
        for number, piece in enumerate(ID_TOKEN.split(answer)):
            if number % 2 and int(piece) not in shown:
                raise InputError(f"the answer names {id_token(int(piece))}, which is not in the scene")
            ids += (
                [self.settings["first_id_token"] + shown[int(piece)]] if number % 2 else self._tokenize(piece).input_ids
            )
        return [*ids, self.tokenizer.eos_token_id]

    def pad(self, encoded: Sequence[Encoded]) -> BatchFeature:
        """A generative model's prompts are padded on the left, and everything else on the right."""
        if len({frozenset(example) for example in encoded}) > 1:
            raise InputError("the examples of a batch must all have a scene, and the same kinds of labels")
        left = self.settings["generative"] and "labels" not in encoded[0]
        longest = max(len(example["input_ids"]) for example in encoded)
        fills = {"input_ids": self.tokenizer.eos_token_id, "object_index": -1, "object_label_ids": -1}
        fills["labels"] = IGNORED if self.settings["generative"] else 0
        time_axes = {"input_ids": 0, "attention_mask": 0, "object_index": 0, "object_roles": 0, "object_mentions": 1}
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
        """Text, with id tokens written as `<OBJ007>`: the object's row in the scene."""
        first, pieces, run = self.settings["first_id_token"], [], []
        for token in map(int, token_ids):
            if token < first:
                run.append(token)
                continue
            pieces += [
                self.tokenizer.decode(run, skip_special_tokens=skip_special_tokens, **kwargs),
                id_token(token - first),
            ]
            run = []
        return "".join([*pieces, self.tokenizer.decode(run, skip_special_tokens=skip_special_tokens, **kwargs)])

    def batch_decode(self, sequences: Any, **kwargs: Any) -> list[str]:
        return [self.decode(sequence, **kwargs) for sequence in sequences]


AutoProcessor.register(QuatRoPEConfig, QuatRoPEProcessor, exist_ok=True)
