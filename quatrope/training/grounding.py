"""Training tasks for the selector and for the generative model."""

from collections import defaultdict
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..hub_datasets.synthetic import generate
from ..hub_datasets.synthetic.questions import captions, groundings, questions
from ..hub_datasets.synthetic.teacher import taught
from ..language.parser import Parser, default_parser
from ..language.tree import Parse
from ..metrics.evaluation import Row
from ..modeling_gverifier import GVerifierModel
from ..modeling_quatrope import QuatRoPEForCausalLM, QuatRoPEForGrounding
from ..pipelines import own_part
from ..processing import IGNORED, Encoded
from ..scenes import Query, Scene
from ..scenes.canonical import CanonicalScene
from ..select.backbone import is_backbone_weight
from ..select.igre import keep_igre
from ..utils.errors import InputError
from ..utils.hardware import best_device
from ..utils.hub import BUNDLED
from .calibration import calibrate_for
from .examples import augmented, room_example
from .noise import Noise, loosened
from .recipe import Recipe
from .rewording import (
    LONE_SHARE,
    UNNAMED_SHARE,
    by_place_alone,
    mirrored,
    twins_of,
    with_anchors,
    with_mentions,
    without_rows,
)
from .stream import Stream

SENTENCES_A_ROOM = 4
FEATURE_KEYS = ("feature_size", "appearance_encoder")
SCORED_SHARE = 0.25  # of the rooms with label noise, those that have `label_scores`
REPLIED_SHARE = 0.1  # of the descriptions, those that a model with both heads also answers in words
CROWDED_SHARE = 0.04  # of the examples, those with twice `max_tokens`, as a whole room has many objects


class SelectTask:
    """Trains the selector, as a `Task` of the training loop.

    Args:
        recipe: the run's settings.
        rows, held_out: the user's rows to train on and to validate on.
        frozen_dtype: of the weights that do not learn.
    """

    model_class: Any = QuatRoPEForGrounding

    def __init__(self, recipe: Recipe, rows: list[Row], held_out: list[Row], frozen_dtype: torch.dtype) -> None:
        self.recipe = recipe
        self.saved = self._model(frozen_dtype)
        # Weights that serve both heads are trained under both, so that neither drifts.
        self.model = self.saved.with_head(QuatRoPEForCausalLM) if self.saved.config.reply_head else self.saved
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_(self.model.learns(name))
        self.processor = self.model.processor
        self.scenes = list({scene.scene_id: scene for scene, _ in rows}.values())
        self.noise = Noise(recipe.label_noise, self.scenes, SCORED_SHARE * self.model.config.relation_cues)
        self.per_room = SENTENCES_A_ROOM * (2 if recipe.written else 1)
        self.stream: Stream[Any] = Stream(recipe, rows, self.generate, self.per_room)
        self.held_out = held_out
        self._texts = defaultdict[str, dict[str, None]](dict)
        for scene, query in rows:
            self._texts[scene.scene_id][query.text] = None
        self._parses = cache(self._parse_room)
        self.validation = [
            room_example(self.processor, CanonicalScene(scene, query.viewpoint), query, None, None)
            for scene, query, *_ in self.stream.validation(held_out)
        ]

    def _model(self, frozen_dtype: torch.dtype) -> Any:
        recipe = self.recipe
        if recipe.backbone:
            model = self.model_class.from_backbone(
                recipe.backbone, num_layers=recipe.num_layers, dtype=torch.float32, **recipe.config
            )
        elif recipe.num_layers or set(recipe.config) - {"score_temperature", "igre_layers", *FEATURE_KEYS}:
            raise InputError("num_layers and config shape a new model; to change them, start from a --backbone")
        else:
            source = BUNDLED if recipe.model == "bundled" else recipe.model
            settings = {key: value for key, value in recipe.config.items() if key == "score_temperature"}
            model = self.model_class.from_pretrained(source, dtype=torch.float32, **settings)
            if "igre_layers" in recipe.config:
                keep_igre(model.model.backbone, model.config, recipe.config["igre_layers"])
            if "feature_size" in recipe.config:
                model.add_features(*map(recipe.config.get, FEATURE_KEYS))
        if recipe.lora and not model.config.lora:
            model.add_lora(**recipe.lora.model_dump())
        for parameter in model.parameters():
            if not parameter.requires_grad:
                parameter.data = parameter.data.to(frozen_dtype)
        if recipe.max_tokens and best_device().type == "cpu":  # on short prompts, its fused kernel is the slower
            model.set_attn_implementation("eager")
        if recipe.gradient_checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        return model

    @cached_property
    def parser(self) -> Parser:
        source = None if self.recipe.model == "bundled" else self.recipe.model
        return own_part(Parser.from_pretrained, source, "parser") or default_parser()

    def _parse_room(self, scene_id: str) -> dict[str, Parse]:
        """A room's sentences are parsed together, which is several times faster, and once for all epochs."""
        texts = list(self._texts[scene_id])
        return dict(zip(texts, self.parser.parse_all(texts), strict=True))

    def _sentences(self, seed: str) -> list[Row]:
        """The rows of one generated room, or generated rows about one of the user's."""
        recipe, rng, count = self.recipe, Random(seed), self.per_room
        kind = rng.choices(list(recipe.mix), list(recipe.mix.values()))[0] if self.model.generative else "ground"
        if kind != "ground":
            return (questions if kind == "question" else captions)(seed, count)
        own = rng.choice(self.scenes) if self.scenes and rng.random() < recipe.own_rooms else None
        if not (relations := recipe.relations_for(seed)) and rng.random() < recipe.written:
            return taught(seed, count, own)
        if self.model.generative and own is None:
            return groundings(seed, count, relations)
        options: dict[str, Any] = {"unnamed": 0, "plural": 0} if relations else {}
        return [(each.scene, each.query) for each in generate(seed, count, relations=relations, scene=own, **options)]

    def _shown(self, scene: Scene, queries: list[Query], rng: Random) -> CanonicalScene:
        """The room as the model gets it for these queries."""
        # A written reply names objects by their rows, so its room must stay as it is.
        if not any(query.extra.get("answers") for query in queries):
            needed = [each for query in queries for each in query.target_ids or ()]
            scene = loosened(scene, rng, needed) if rng.random() < self.recipe.box_noise else scene
            scene = self.noise(scene, rng, needed)
            if self.model.generative:  # a detector's extra boxes come last, and may be more than there are ids for
                scene = replace(scene, objects=scene.objects[: self.model.config.num_object_ids])
        if self.model.config.layout != "question_first":
            return CanonicalScene(scene, queries[0].viewpoint)
        return augmented(scene, queries[0].viewpoint, rng)

    def generate(self, seed: str) -> list[tuple[Scene, Query, CanonicalScene]]:
        """A room's sentences share the way that it is shown, which is the dearer part of an example."""
        rows = self._sentences(seed)
        room = rows and self._shown(rows[0][0], [query for _, query in rows], Random(f"shown {seed}"))
        return [(*row, room) for row in rows]  # type: ignore[misc]

    def _reworded(self, scene: Scene, query: Query, rng: Random) -> Row:
        """One of the user's rows with its anchors, and now and then mirrored, or without twins or a name."""
        room, parse = CanonicalScene(scene, query.viewpoint), self._parses(scene.scene_id)[query.text]
        anchored = with_anchors(room, with_mentions(scene, query), parse)
        if rng.random() >= LONE_SHARE:
            is_mirrored = self.model.config.layout == "question_first" and rng.random() < 0.5
            return (is_mirrored and mirrored(scene, anchored, parse)) or (scene, anchored)
        unnamed = rng.random() < UNNAMED_SHARE and by_place_alone(room, query, parse, rng)
        return without_rows(scene, twins_of(room, anchored, parse)), unnamed or anchored

    def example(self, index: int) -> Encoded:
        rng = Random(f"{self.recipe.seed} {index}")
        if self.stream.is_given(index):
            scene, query = self.stream[index]
            if self.recipe.parse_queries and not query.extra.get("answers"):
                scene, query = self._reworded(scene, query, rng)
            room = self._shown(scene, [query], rng)
        else:
            _, query, room = self.stream[index]
        with_reply = not self.model.config.reply_head or "answers" in query.extra or rng.random() < REPLIED_SHARE
        max_tokens = self.recipe.max_tokens and self.recipe.max_tokens * (2 if rng.random() < CROWDED_SHARE else 1)
        example = room_example(self.processor, room, query, rng, max_tokens, with_reply)
        if kinds := self.model.config.question_kinds:
            kind = query.extra.get("question_kind")
            example["question_labels"] = np.array([kinds.index(kind) if kind in kinds else IGNORED])
        return example

    def length(self, example: Encoded) -> int:
        return len(example["input_ids"])

    def collate(self, examples: list[Encoded]) -> dict[str, Tensor]:
        return dict(self.processor.pad(examples))

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        """Whether the first object is a target or, for a generative model, every token of the reply is right."""
        if not self.model.generative:
            return batch["labels"].gather(1, output.logits.argmax(dim=1, keepdim=True))[:, 0] > 0.5
        labels = batch["labels"][:, 1:]
        guesses = labels.masked_scatter(labels != IGNORED, output.logits.argmax(dim=-1))
        return (guesses == labels).all(dim=1)

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        if self.recipe.half:
            weights = {name: tensor if is_backbone_weight(name) else tensor.half() for name, tensor in weights.items()}
        if not self.saved.generative:
            weights.pop("lm_head.weight", None)
        self.saved.record_training(self.recipe.sources, weights)
        self.saved.save_pretrained(folder, state_dict=weights)
        if self.recipe.model not in (None, "bundled"):
            if verifier := own_part(GVerifierModel.from_pretrained, self.recipe.model, "verifier"):
                verifier.save_pretrained(folder / "verifier")
            if parser := own_part(Parser.from_pretrained, self.recipe.model, "parser"):
                parser.model.save_pretrained(folder / "parser")
        if not self.saved.generative:
            calibrate_for(self.recipe, folder, self.held_out)


class GenerateTask(SelectTask):
    """Trains the generative model on grounding, questions and captions. It takes the arguments of `SelectTask`."""

    model_class = QuatRoPEForCausalLM
