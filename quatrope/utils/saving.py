"""What every saved model shares: strict loading, atomic saving, and a record of what it was trained on."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedModel
from transformers.utils import logging

from .errors import InputError
from .hub import Source, find_file, read_settings, split_hub_arguments
from .model_files import AUTO_STUB, UNRECORDED, model_card, save_and_push

_STUB = '''"""Lets `trust_remote_code=True` open this model. The code is in the package: pip install quatrope."""

from quatrope import {names}
'''


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' progress bars, and its report on weights, which we check ourselves."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def checksums(weights: Mapping[str, Tensor]) -> dict[str, int]:
    """A number for each tensor, under the name that it has without LoRA. An offloaded tensor has none.

    It is exact on any device, and the same in bf16 and fp32.
    """
    return {
        name.replace(".base_layer", ""): int(tensor.to(torch.bfloat16).view(torch.int16).sum(dtype=torch.int64))
        for name, tensor in weights.items()
        if not tensor.is_meta
    }


def read_weights(source: Source, **hub: Any) -> dict[str, Tensor]:
    """All of a model's tensors. Only safetensors are ever read."""
    paths = [find_file(source, "model.safetensors", **hub)]
    if paths[0] is None and (index := find_file(source, "model.safetensors.index.json", **hub)):
        shards = set(json.loads(Path(index).read_text(encoding="utf-8"))["weight_map"].values())
        paths = [find_file(source, shard, **hub) for shard in sorted(shards)]
    weights: dict[str, Tensor] = {}
    for path in paths:
        if path is None:
            raise InputError(f"{source}: model.safetensors, or one of its shards, is missing")
        try:
            # Copies, since a mapped file may be misaligned, or be overwritten while the model lives.
            weights |= {name: tensor.clone() for name, tensor in load_file(path).items()}
        except SafetensorError as error:
            raise InputError(f"{path}: not a whole safetensors file ({error})") from None
    return weights


class SavedModel(PreTrainedModel):
    """A `PreTrainedModel` that loads all of its weights or fails, and never fills a gap at random.

    Attributes:
        summary: the first paragraph of its card.
        auto_classes: the names of our classes that open it, by the Auto class of transformers that each serves.
        hub: the Hub arguments that it was loaded with, for the parts that lie beside it.
    """

    summary = ""
    auto_classes: dict[str, str] = {}
    hub: dict[str, Any] = {}
    # Of the weights that `config.trained_on` accounts for.
    _recorded: dict[str, int] | None = None

    def init_weights(self) -> None:
        """Modules set their own weights as they are built, and a backbone comes with its own."""

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """The code stays in the installed package, and is never copied into a model's folder."""

    @classmethod
    def read_config(cls, source: Source, **hub: Any) -> Any:
        settings = read_settings(source, **hub)
        if settings.get("model_type") != cls.config_class.model_type:
            raise InputError(
                f"{source}: its model_type is {settings.get('model_type')!r}, not {cls.config_class.model_type!r};"
                " to start from a plain language model, use from_backbone"
            )
        return cls.config_class.from_dict(settings)

    @classmethod
    def is_saved_in(cls, source: Source, **hub: Any) -> bool:
        found = find_file(source, "config.json", **hub)
        return bool(found) and read_settings(source, **hub).get("model_type") == cls.config_class.model_type

    @classmethod
    def default_dtype(cls, config: Any) -> torch.dtype:
        return torch.float32

    @classmethod
    def read_state_dict(cls, source: Source, config: Any, **hub: Any) -> dict[str, Tensor]:
        return read_weights(source, **hub)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Source, *, config: Any = None, **kwargs: Any) -> Self | Any:
        """Load from a folder or a Hub id.

        Args:
            pretrained_model_name_or_path: the folder or the id.
            config: a config to use in place of the saved one.
            kwargs: the options of `PreTrainedModel.from_pretrained`, and settings that override the config's.

        Returns:
            The model, in evaluation mode; with `output_loading_info`, that report too.

        Raises:
            InputError: a weight is missing, has another shape, or has no place in this class.
        """
        source, hub = pretrained_model_name_or_path, split_hub_arguments(kwargs)
        if config is None or isinstance(config, str | Path):
            config = cls.read_config(config or source, **hub)
        dtype = kwargs.pop("dtype", None) or kwargs.get("torch_dtype") or "auto"
        kwargs.pop("torch_dtype", None)
        kwargs.pop("name_or_path", None)
        kwargs.setdefault("attn_implementation", config._attn_implementation)
        settings = config.to_dict() | {name: kwargs.pop(name) for name in list(kwargs) if hasattr(config, name)}
        config, with_info = type(config).from_dict(settings), kwargs.pop("output_loading_info", False)
        kwargs |= {"output_loading_info": True, "ignore_mismatched_sizes": True}
        with quietly():
            model, info = super().from_pretrained(
                None,
                config=config,
                state_dict=cls.read_state_dict(source, config, **hub),
                dtype=cls.default_dtype(config) if dtype == "auto" else dtype,
                **kwargs,
            )
        faults = [f"{name} is missing" for name in sorted(info["missing_keys"])]
        faults += [f"{name} has the wrong shape" for name, *_ in sorted(info["mismatched_keys"])]
        faults += [f"{name} has no place" for name in sorted(info["unexpected_keys"])]
        if faults:
            raise InputError(f"{source}: {len(faults)} weights do not fit a {cls.__name__}: {faults[0]}")
        model.name_or_path = model.config.name_or_path = str(source)
        model.hub, model._recorded = hub, checksums(model.state_dict())
        return (model, info) if with_info else model

    def record_training(self, sources: list[str], weights: Mapping[str, Tensor] | None = None) -> None:
        """Note in the config, and so in the card, what the `weights` (by default the model's own) have learned from."""
        self.config.trained_on = list(dict.fromkeys([*self.config.trained_on, *sources]))
        self._recorded = checksums(self.state_dict() if weights is None else weights)

    def note_unrecorded_training(self, weights: Mapping[str, Tensor]) -> None:
        """Weights that changed since the last record have learned from something, and the card must say so."""
        now = checksums(weights)
        if self._recorded is not None and any(self._recorded.get(name, value) != value for name, value in now.items()):
            self.config.trained_on = list(dict.fromkeys([*self.config.trained_on, UNRECORDED]))
        self._recorded = (self._recorded or {}) | now

    def card(self, also_trained_on: list[str] | None = None) -> str:
        name = type(self).__name__.removeprefix("FSDP")
        module = "quatrope" if self.auto_classes else type(self).__module__
        usage = f'import {module}\n\nmodel = {module}.{name}.from_pretrained("FOLDER_OR_HUB_ID")'
        trained_on = list(dict.fromkeys([*self.config.trained_on, *(also_trained_on or ())]))
        return model_card(name, self.summary, usage, trained_on, getattr(self.config, "backbone_name", None))

    def write_files(self, folder: Path, state_dict: dict[str, Tensor] | None = None, **kwargs: Any) -> None:
        """Write the config, the weights, the card and the Auto classes' stub into an empty folder."""
        weights = dict(state_dict or self.state_dict())
        self.note_unrecorded_training(weights)
        if self.auto_classes:
            self.config.auto_map = {auto: f"{AUTO_STUB}.{name}" for auto, name in self.auto_classes.items()}
        with quietly():
            super().save_pretrained(folder, state_dict=weights, save_original_format=False, **kwargs)
        if self.auto_classes:
            stub = _STUB.format(names=", ".join(sorted(self.auto_classes.values())))
            (folder / f"{AUTO_STUB}.py").write_text(stub, encoding="utf-8")
        (folder / "README.md").write_text(self.card(), encoding="utf-8")

    def save_pretrained(self, save_directory: Source, is_main_process: bool = True, **kwargs: Any) -> None:
        """Save all at once, in place of any model of this class that is there. Other files are left alone.

        Args:
            save_directory: the folder.
            is_main_process: whether this process is the one that writes.
            kwargs: the options of `PreTrainedModel.save_pretrained`.
        """
        if is_main_process:
            save_and_push(self.write_files, save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> str:
        """Save and upload. Takes `private`, `token`, `revision`, `commit_message` and `create_pr`."""
        return save_and_push(self.write_files, None, push_to_hub=True, repo_id=repo_id, **kwargs)
