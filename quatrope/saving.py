"""What every saved model shares: finding its files, strict loading, a card, and the Hub."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

from huggingface_hub import HfApi, ModelCard, ModelCardData
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedModel
from transformers.utils import cached_file

from .errors import InputError
from .hardware import best_device
from .scenes.files import json_records

BUNDLED = Path(__file__).parent / "weights"
HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
Source = str | os.PathLike[str]


def split_hub_arguments(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Take the arguments that say where to look out of `kwargs`."""
    found = {name: kwargs.pop(name) for name in HUB_ARGUMENTS if name in kwargs}
    return {name: value for name, value in found.items() if value is not None}


def find_file(source: Source, name: str, **hub: Any) -> str | None:
    """The local path of a file in a model's folder or Hub repository, or None where the model has no such file."""
    if not Path(source).is_dir() and (
        isinstance(source, Path) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", str(source))
    ):
        raise InputError(f"{source} is neither a folder nor a Hub id")
    return cached_file(source, name, _raise_exceptions_for_missing_entries=False, **hub)


def read_settings(source: Source, **hub: Any) -> dict[str, Any]:
    path = find_file(source, "config.json", **hub)
    if path is None:
        raise InputError(f"{source}: no config.json, so this is not a saved model")
    return next(json_records(path))[1]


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
            weights |= load_file(path)
        except SafetensorError as error:
            raise InputError(f"{path}: not a whole safetensors file ({error})") from None
    return weights


def push_folder(
    folder: Source,
    repo_id: str,
    *,
    private: bool | None = None,
    token: str | bool | None = None,
    repo_type: str = "model",
    **commit: Any,
) -> str:
    """Upload a folder in one commit, making the repository where needed. Returns the commit's address."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, repo_type=repo_type, exist_ok=True).repo_id
    if private and not api.repo_info(repo_id, repo_type=repo_type).private:
        raise InputError(f"{repo_id} exists and is public, and this upload is to be private; choose another name")
    return api.upload_folder(repo_id=repo_id, folder_path=Path(folder), repo_type=repo_type, **commit)


class SavedModel(PreTrainedModel):
    """A `PreTrainedModel` that loads all of its weights or fails, and never fills a gap at random."""

    summary = ""
    hub: dict[str, Any] = {}  # where in the Hub it was loaded from, for the parts that lie beside it

    def init_weights(self) -> None:
        """Modules set their own weights as they are built, and a backbone comes with its own."""

    @classmethod
    def _empty(cls, config: Any, dtype: Any, attn_implementation: str | None, **hub: Any) -> tuple[Self, set[str]]:
        """The model before its saved weights are read, and the names of the weights that it already has."""
        return cls(config).to(dtype=None if dtype == "auto" else dtype), set()

    @classmethod
    def from_pretrained(
        cls,
        pretrained_model_name_or_path: Source,
        *,
        config: Any = None,
        dtype: Any = None,
        device_map: Any = None,
        attn_implementation: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Load from a folder or a Hub id. Other keyword arguments are the Hub's, or override the config."""
        source, hub = pretrained_model_name_or_path, split_hub_arguments(kwargs)
        # The Auto classes and `transformers.pipeline` pass these along.
        for name in (
            "_from_auto",
            "_from_pipeline",
            "_commit_hash",
            "adapter_kwargs",
            "trust_remote_code",
            "name_or_path",
        ):
            kwargs.pop(name, None)
        if config is None:
            config = cls.read_config(source, **hub)
        if unknown := [name for name in kwargs if not hasattr(config, name)]:
            raise InputError(f"{cls.__name__}.from_pretrained does not take {', '.join(unknown)}")
        config = type(config).from_dict(config.to_dict() | kwargs)
        attn_implementation = attn_implementation or config._attn_implementation
        weights = read_weights(source, **hub)
        model, present = cls._empty(config, dtype, attn_implementation, **hub)
        model.load_strictly(weights, present, source)
        model.name_or_path = model.config.name_or_path = str(source)
        model.hub = hub
        if device_map is not None:
            devices = set(device_map.values()) if isinstance(device_map, dict) else {device_map}
            if len(devices) > 1:
                raise InputError("a model is loaded on one device; to spread it over several, train with FSDP")
            model.to(best_device() if device_map == "auto" else devices.pop())
        return model.eval()

    @classmethod
    def is_saved_in(cls, source: Source, **hub: Any) -> bool:
        return read_settings(source, **hub).get("model_type") == cls.config_class.model_type

    @classmethod
    def read_config(cls, source: Source, **hub: Any) -> Any:
        settings = read_settings(source, **hub)
        if settings.get("model_type") != cls.config_class.model_type:
            raise InputError(
                f"{source}: its model_type is {settings.get('model_type')!r}, not {cls.config_class.model_type!r};"
                " to start from a plain language model, use from_backbone"
            )
        return cls.config_class.from_dict(settings)

    def load_strictly(self, weights: dict[str, Tensor], present: set[str], source: Source) -> None:
        own, prefix = self.state_dict(keep_vars=True), f"{self.base_model_prefix}."
        if self.base_model is self and any(name.startswith(prefix) for name in weights):
            # A base model is read from a model with a head, by leaving the head out.
            weights = {name.removeprefix(prefix): each for name, each in weights.items() if name.startswith(prefix)}
        # Tied weights are saved under one of their names.
        loaded = {id(own[name]) for name in own if name in weights or name in present}
        faults = [f"{name} is missing" for name, tensor in own.items() if id(tensor) not in loaded]
        faults += [
            f"{name} has the wrong shape" for name in own if name in weights and own[name].shape != weights[name].shape
        ]
        faults += [f"{name} has no place" for name in weights if name not in own]
        if faults:
            raise InputError(f"{source}: {len(faults)} weights do not fit a {type(self).__name__}: {faults[0]}")
        self.load_state_dict({name: weights[name] for name in own if name in weights}, strict=False)

    def save_pretrained(self, save_directory: Source, **kwargs: Any) -> None:
        """Write the config, the weights and, where there is none yet, a card."""
        if Path(save_directory).is_file():
            raise InputError(f"{save_directory} is a file; a model is saved as a folder")
        hub = {name: kwargs.pop(name) for name in ("private", "token", "commit_message") if name in kwargs}
        push_to_hub, repo_id = kwargs.pop("push_to_hub", False), kwargs.pop("repo_id", Path(save_directory).name)
        super().save_pretrained(save_directory, save_original_format=False, **kwargs)
        if not (card := Path(save_directory, "README.md")).exists():
            self.card().save(card)
        if push_to_hub:
            push_folder(save_directory, repo_id, **hub)

    def push_to_hub(self, repo_id: str, *, max_shard_size: int | str = "5GB", **kwargs: Any) -> str:
        """Save and upload. Takes `private`, `token`, `revision`, `commit_message` and `create_pr`."""
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder, max_shard_size=max_shard_size)
            return push_folder(folder, repo_id, **kwargs)

    def record_training(self, sources: list[str]) -> None:
        """Note in the config, and so in the card, what the weights have learned from."""
        self.config.trained_on = list(dict.fromkeys([*getattr(self.config, "trained_on", ()), *sources]))

    def card(self) -> ModelCard:
        backbone = getattr(self.config, "backbone_name", None)
        on_hub = backbone and not Path(backbone).exists()
        data = ModelCardData(
            library_name="quatrope", tags=["3d-visual-grounding"], base_model=backbone if on_hub else None
        )
        name = type(self).__name__.removeprefix("FSDP")
        module = "quatrope" if hasattr(sys.modules[__package__], name) else type(self).__module__
        trained_on = getattr(self.config, "trained_on", None)
        history = (
            f"\nTrained on: {'; '.join(trained_on)}. The terms of that data apply to these weights.\n"
            if trained_on
            else ""
        )
        return ModelCard(
            f"---\n{data.to_yaml()}\n---\n\n# {name}\n\n{self.summary}\n{history}\n"
            f'```python\nimport {module}\n\nmodel = {module}.{name}.from_pretrained("FOLDER_OR_HUB_ID")\n```\n'
        )
