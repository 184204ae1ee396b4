"""Training tasks for the selector and for the generative model."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor

from ..hub_datasets.synthetic import generate
from ..hub_datasets.synthetic.questions import captions, groundings, questions
from ..language.parser import Parser, default_parser
from ..metrics.evaluation import Row
from ..modeling_gverifier import GVerifierModel
from ..modeling_quatrope import QuatRoPEForCausalLM, QuatRoPEForGrounding
from ..pipelines import own_part
from ..processing import IGNORED, Encoded
from ..scenes.canonical import CanonicalScene
from ..select.backbone import is_backbone_weight
from ..select.igre import keep_igre
from ..utils.errors import InputError
from ..utils.hub import BUNDLED
from .calibration import calibrate_for
from .examples import needed_ids, training_example
from .noise import Noise
from .recipe import Recipe
from .rewording import LONE_SHARE, UNNAMED_SHARE, by_place_alone, twins_of, with_anchors, without_rows
from .stream import Stream

SENTENCES_A_ROOM = 4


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
        self.model = self._model(frozen_dtype)
        self.processor = self.model.processor
        self.scenes = list({scene.scene_id: scene for scene, _ in rows}.values())
        self.noise = Noise(recipe.label_noise, self.scenes)
        self.stream = Stream(recipe, rows, self.generate, per_room=SENTENCES_A_ROOM)
        self.held_out = held_out
        self.validation = [
            training_example(self.processor, *row, None, None) for row in self.stream.validation(held_out)
        ]

    def _model(self, frozen_dtype: torch.dtype) -> Any:
        recipe = self.recipe
        if recipe.backbone:
            model = self.model_class.from_backbone(
                recipe.backbone, num_layers=recipe.num_layers, dtype=torch.float32, **recipe.config
            )
        elif recipe.num_layers or set(recipe.config) - {"score_temperature", "igre_layers"}:
            raise InputError("num_layers and config shape a new model; to change them, start from a --backbone")
        else:
            source = BUNDLED if recipe.model == "bundled" else recipe.model
            settings = {key: value for key, value in recipe.config.items() if key != "igre_layers"}
            model = self.model_class.from_pretrained(source, dtype=torch.float32, **settings)
            if "igre_layers" in recipe.config:
                keep_igre(model.model.backbone, model.config, recipe.config["igre_layers"])
        if recipe.lora and not model.config.lora:
            model.add_lora(**recipe.lora.model_dump())
        for parameter in model.parameters():
            if not parameter.requires_grad:
                parameter.data = parameter.data.to(frozen_dtype)
        if recipe.gradient_checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        return model

    @cached_property
    def parser(self) -> Parser:
        source = None if self.recipe.model == "bundled" else self.recipe.model
        return own_part(Parser.from_pretrained, source, "parser") or default_parser()

    def generate(self, seed: str) -> list[Row]:
        relations, rng = self.recipe.relations_for(seed), Random(seed)
        options: dict[str, Any] = {"unnamed": 0, "plural": 0} if relations else {}
        if self.scenes and rng.random() < self.recipe.own_rooms:
            options["scene"] = rng.choice(self.scenes)
        samples = generate(seed, SENTENCES_A_ROOM, relations=relations, **options)
        return [(sample.scene, sample.query) for sample in samples]

    def example(self, index: int) -> Encoded:
        rng = Random(f"{self.recipe.seed} {index}")
        scene, query = self.stream[index]
        if self.recipe.parse_queries and self.stream.is_given(index) and not query.extra.get("answers"):
            room, parse = CanonicalScene(scene, query.viewpoint), self.parser(query.text)
            query = with_anchors(room, query, parse)
            if rng.random() < LONE_SHARE:
                scene = without_rows(scene, twins_of(room, query, parse))
                if rng.random() < UNNAMED_SHARE:
                    query = by_place_alone(room, query, parse, rng) or query
        # A reply names objects by their rows, so a generative model's rooms must stay whole.
        needed = [item.id for item in scene.objects] if self.model.generative else needed_ids(query)
        shown = self.noise(scene, rng, needed)
        if self.model.generative and shown is not scene:
            # A detector's extra boxes come last, and may be more than there are ids for.
            shown = replace(shown, objects=shown.objects[: max(len(needed), self.model.config.num_object_ids)])
        return training_example(self.processor, shown, query, rng, self.recipe.max_tokens)

    def length(self, example: Encoded) -> int:
        return len(example["input_ids"])

    def collate(self, examples: list[Encoded]) -> dict[str, Tensor]:
        return dict(self.processor.pad(examples))

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        return batch["labels"].gather(1, output.logits.argmax(dim=1, keepdim=True))[:, 0]

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        if self.recipe.half:
            weights = {name: tensor if is_backbone_weight(name) else tensor.half() for name, tensor in weights.items()}
        self.model.record_training(self.recipe.sources, weights)
        self.model.save_pretrained(folder, state_dict=weights)
        if self.recipe.model not in (None, "bundled"):
            if verifier := own_part(GVerifierModel.from_pretrained, self.recipe.model, "verifier"):
                verifier.save_pretrained(folder / "verifier")
            if parser := own_part(Parser.from_pretrained, self.recipe.model, "parser"):
                parser.model.save_pretrained(folder / "parser")
        if not self.model.generative:
            calibrate_for(self.recipe, folder, self.held_out)


class GenerateTask(SelectTask):
    """Trains the generative model on grounding, questions and captions. It takes the arguments of `SelectTask`."""

    model_class = QuatRoPEForCausalLM

    def generate(self, seed: str) -> list[Row]:
        kind = Random(seed).choices(list(self.recipe.mix), list(self.recipe.mix.values()))[0]
        if kind == "ground":
            return groundings(seed, SENTENCES_A_ROOM, self.recipe.relations_for(seed))
        return (questions if kind == "question" else captions)(seed, SENTENCES_A_ROOM)

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        """Whether every token of a reply is right."""
        labels = batch["labels"][:, 1:]
        guesses = labels.masked_scatter(labels != IGNORED, output.logits.argmax(dim=-1))
        return (guesses == labels).all(dim=1)
