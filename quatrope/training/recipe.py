"""A training run, as a YAML file and overrides. A wrong recipe is refused before any model or data is loaded."""

import argparse
import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any, Literal

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator, model_validator

from ..configuration import GVerifierConfig, QuatRoPEConfig
from ..language.name_encoder import NameEncoderConfig
from ..language.tagger import TaggerConfig
from ..propose.segmenter import SegmenterConfig
from ..relations import RELATIONS, VIEWS
from ..utils.errors import InputError
from ..utils.files import open_text

RECIPES = Path(__file__).parent / "recipes"
# OmegaConf reads `${` as an interpolation and `???` as a missing value, with no switch to stop it. A recipe's paths and
# prompts are literal, so it sees private-use characters in their place.
_MASK, _UNMASK = str.maketrans("$?", "\ue000\ue001"), str.maketrans("\ue000\ue001", "$?")


class Lora(BaseModel):
    """A recipe's `lora` key, with the names of peft's `LoraConfig`."""

    model_config = ConfigDict(extra="forbid")

    r: int = Field(default=16, gt=0)
    lora_alpha: float = Field(default=32, gt=0)
    lora_dropout: float = Field(default=0.0, ge=0, lt=1)


class Recipe(BaseModel):
    """The settings of a training run. docs/training.md describes each key.

    Example:
        >>> from quatrope.training.recipe import Recipe
        >>> Recipe(out="runs/mine", model="bundled", generated=1, sentences=64, batch_size=32).total_steps
        2
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    task: Literal["select", "generate", "verify", "recognize", "weigh", "parse", "name", "segment", "calibrate"] = (
        "select"
    )
    out: str

    model: str | None = None
    backbone: str | None = None
    num_layers: int | None = Field(None, gt=0)
    config: dict[str, Any] = {}
    lora: Lora | None = Lora()

    scenes: list[str] = []
    queries: list[str] = []
    features: dict[Literal["features", "image_features", "edge_features"], str] = {}
    alfred: str | None = None
    validation_queries: list[str] = []
    validation_rooms: str | None = None
    repeats: list[PositiveInt] = []
    parse_queries: bool = False
    skip_missing: bool = False
    generated: float = Field(0.0, ge=0, le=1)
    own_rooms: float = Field(0.0, ge=0, le=1)
    written: float = Field(0.0, ge=0, le=1)
    relations: list[str] | None = None
    relations_share: float = Field(1.0, gt=0, le=1)
    mix: dict[Literal["ground", "question", "caption"], float] = {"ground": 0.6, "question": 0.35, "caption": 0.05}
    max_tokens: int | None = Field(None, gt=0)
    label_noise: float = Field(0.0, ge=0, le=1)
    box_noise: float = Field(0.0, ge=0, le=1)

    sentences: int | None = Field(None, gt=0)
    steps: int | None = Field(None, gt=0)
    batch_size: int = Field(32, gt=0)
    micro_batch_size: int = Field(16, gt=0)
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    clip: float = Field(1.0, gt=0)
    warmup: float = Field(0.02, ge=0, le=1)
    schedule: Literal["linear", "cosine"] = "linear"
    seed: int = 0

    precision: Literal["auto", "fp32", "bf16"] = "auto"
    threads: int | None = Field(None, gt=0)
    gradient_checkpointing: bool = False
    save_every: int = Field(100, gt=0)
    validate_every: int = Field(500, gt=0)
    validation_rows: int = Field(256, ge=0)
    calibrate: list[str] = ["alpha", "scoring.trust_unfamiliar"]
    calibration_rows: int = Field(1000, ge=0)
    log_with: list[str] = []
    half: bool = False

    _earlier: list["Recipe"] = []

    @field_validator("scenes", "queries", "validation_queries", "repeats", "log_with", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int) else value

    @model_validator(mode="after")
    def _complete(self) -> "Recipe":
        if self.steps is None and self.sentences is None and self.task != "calibrate":
            raise ValueError("give a budget, as sentences or as steps")
        if self.task in ("select", "generate") and (self.model is None) == (self.backbone is None):
            raise ValueError("give either a model to go on from, or a backbone to start on")
        if self.task in ("recognize", "weigh", "calibrate") and (self.model is None or self.config):
            raise ValueError(f"the {self.task} task takes a model to go on from, and no config")
        if self.generated < 1 and not (self.scenes and self.queries):
            raise ValueError("it trains on your data: pass --scenes FILE and --queries FILE")
        if self.generated == 1 and self.queries:
            raise ValueError("generated is 1, so the queries would go unused; lower it")
        if self.repeats and len(self.repeats) != len(self.queries):
            raise ValueError(f"repeats needs a number for each of the {len(self.queries)} files of queries")
        if self.validation_rooms and self.validation_queries:
            raise ValueError("give validation_rooms or validation_queries, not both")
        if self.task in ("parse", "name", "segment") and self.generated < 1:
            raise ValueError(f"the {self.task} task learns from generated data only")
        configs = {
            "verify": GVerifierConfig,
            "parse": TaggerConfig,
            "name": NameEncoderConfig,
            "segment": SegmenterConfig,
        }
        settings: Any = configs.get(self.task, QuatRoPEConfig)
        if unknown := set(self.config) - set(inspect.signature(settings.__init__).parameters):
            raise ValueError(f"config.{min(unknown)}: unknown key")
        if unknown := set(self.relations or ()) - (set(RELATIONS) - set(VIEWS) | {"color"}):
            raise ValueError(f"unknown relations: {', '.join(sorted(unknown))}")
        return self

    @property
    def earlier(self) -> list["Recipe"]:
        """The stages that come before this one."""
        return self._earlier

    @property
    def total_steps(self) -> int:
        return self.steps or math.ceil((self.sentences or 0) / self.batch_size)

    @property
    def sources(self) -> list[str]:
        """What the run learns from, for the model's card."""
        return ["generated rooms and sentences"] * (self.generated > 0) + [Path(name).name for name in self.queries]

    def relations_for(self, seed: str) -> list[str] | None:
        """What the generated room of this seed is limited to."""
        return self.relations if Random(f"limited {seed}").random() < self.relations_share else None

    def rate(self, step: int) -> float:
        """The learning rate of a step, counted from 0. It is never scaled by the number of processes."""
        done = step / self.total_steps
        decay = 1 - done if self.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
        return self.learning_rate * min(1, (step + 1) / max(1, self.warmup * self.total_steps)) * decay

    def identity(self) -> dict[str, Any]:
        """The settings that shape the weights. A run resumes only where these are the same."""
        free = {"out", "threads", "precision", "micro_batch_size", "gradient_checkpointing", "log_with", "save_every"}
        own = self.model_dump(exclude=free | {"validate_every", "validation_rows", "calibration_rows"})
        return own | {
            f"{key} in stage {number}": value
            for number, stage in enumerate(self.earlier, 1)
            for key, value in stage.identity().items()
        }


def recipe_names() -> list[str]:
    """List the bundled recipes.

    Returns:
        Their names, sorted.

    Example:
        >>> from quatrope.training.recipe import recipe_names
        >>> "finetune" in recipe_names()
        True
    """
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


@contextmanager
def _reading(place: object) -> Iterator[None]:
    """Turn the errors of PyYAML and OmegaConf into ours."""
    try:
        yield
    except yaml.YAMLError as error:
        raise InputError(f"{place}: broken YAML: {' '.join(str(error).translate(_UNMASK).split())}") from None
    except (OmegaConfBaseException, TypeError, ValueError) as error:
        raise InputError(f"{place}: {str(error).translate(_UNMASK).splitlines()[0]}") from None


def _translated(value: Any, table: dict[int, int]) -> Any:
    if isinstance(value, dict):
        return {key: _translated(each, table) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_translated(each, table) for each in value]
    return value.translate(table) if isinstance(value, str) else value


def _overridden(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    displaced = {"model": "backbone", "backbone": "model", "sentences": "steps"}
    kept = {key: value for key, value in settings.items() if key not in map(displaced.get, overrides)}
    with _reading("the recipe"):
        config = OmegaConf.create(_translated(kept, _MASK), flags={"allow_objects": True})
    for key, value in overrides.items():
        with _reading(f"--{key}"):
            OmegaConf.update(config, key, _translated(value, _MASK), merge=False)
    return _translated(OmegaConf.to_container(config), _UNMASK)


def _override_value(key: str, words: list[str]) -> Any:
    """What the words after `--KEY` stand for. Paths stay text, even where they look like YAML."""
    if key in ("scenes", "queries", "validation_queries", "repeats", "relations", "log_with"):
        return words
    text = " ".join(words) or "true"
    if key in ("out", "model", "backbone", "validation_rooms"):
        return text
    with _reading(f"--{key}"):
        parsed = OmegaConf.from_dotlist([f"value={text.translate(_MASK)}"])
    return _translated(OmegaConf.to_container(parsed), _UNMASK)["value"]


def _staged(shared: dict[str, Any], stages: list[dict[str, Any]], overrides: dict[str, Any]) -> Recipe:
    """The last stage, with the others as its `earlier`. Each goes on from the model that the one before it wrote."""
    recipes: list[Recipe] = []
    out = _overridden(shared, overrides)["out"]
    for number, stage in enumerate(stages, 1):
        settings = _overridden(shared | stage, overrides)
        if recipes:
            settings = {key: value for key, value in settings.items() if key not in ("backbone", "num_layers")}
            settings |= {"model": recipes[-1].out, "config": stage.get("config", {})}
        if number < len(stages):
            settings |= {"out": str(Path(str(out), "checkpoint", f"stage-{number}")), "calibration_rows": 0}
        recipes.append(Recipe.model_validate(settings))
    recipes[-1]._earlier = recipes[:-1]
    return recipes[-1]


def load_recipe(name: str, overrides: dict[str, Any] | None = None) -> Recipe:
    """Read and validate a recipe.

    Args:
        name: a bundled recipe's name, or a YAML file.
        overrides: values that replace the recipe's in every stage. A dotted key, such as `lora.r`, sets a nested one.

    Returns:
        The last stage, with any others as its `earlier`.

    Example:
        >>> from quatrope.training.recipe import load_recipe
        >>> load_recipe("bundled", {"lora.r": 8}).lora.r
        8
    """
    path = RECIPES / f"{name}.yaml" if name in recipe_names() else Path(name)
    if not path.is_file():
        raise InputError(f"{name} is neither a file nor one of the recipes {', '.join(recipe_names())}")
    with open_text(path) as file:
        text = file.read()
    with _reading(path):
        settings = yaml.safe_load(text)
    if not isinstance(settings, dict):
        raise InputError(f"{path}: a recipe is a mapping of keys to values")
    stages = settings.pop("stages", [{}])
    if not (stages and isinstance(stages, list) and all(isinstance(stage, dict) for stage in stages)):
        raise InputError(f"{path}: stages is a list of mappings of keys to values")
    try:
        return _staged({"out": f"runs/{path.stem}"} | settings, stages, overrides or {})
    except ValidationError as error:
        fault = error.errors()[0]
        cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, (f"recipe {name}", ".".join(map(str, fault["loc"])), cause)))) from None


def recipe_from_arguments(arguments: Sequence[str] | None = None) -> Recipe:
    """Read a recipe from a command line.

    Args:
        arguments: `RECIPE`, then any of `--KEY VALUE ...` and `--KEY=VALUE`. By default, the program's own.

    Returns:
        The recipe, as from `load_recipe`.

    Example:
        >>> from quatrope.training.recipe import recipe_from_arguments
        >>> recipe_from_arguments(["bundled", "--steps", "50", "--lora.r=8"]).total_steps
        50
    """
    parser = argparse.ArgumentParser(
        prog="accelerate launch -m quatrope.training",
        usage="%(prog)s RECIPE [--KEY VALUE ...]",
        description="Train a model. Any key of the recipe can be overridden, as in --steps 50 or --lora.r 8.",
        epilog=f"keys: {', '.join(Recipe.model_fields)}",
        allow_abbrev=False,
    )
    parser.add_argument("recipe", help=f"a YAML file, or one of {', '.join(recipe_names())}")
    known, rest = parser.parse_known_args(arguments)
    given: dict[str, list[str]] = {}
    values = None
    for word in rest:
        if word.startswith("--"):
            key, equals, value = word[2:].partition("=")
            values = given.setdefault(key.replace("-", "_"), [])
            values += [value] * bool(equals)
        elif values is None:
            raise InputError(f"expected --KEY before {word!r}")
        else:
            values.append(word)
    return load_recipe(known.recipe, {key: _override_value(key, words) for key, words in given.items()})
