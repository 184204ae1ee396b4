"""Work with peft: the model's own LoRA, and adapters that users train over it with `get_peft_model`."""

from __future__ import annotations

import copy
import json
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from huggingface_hub import ModelCard
from peft import PeftConfig, PeftModel
from peft.utils import ModulesToSaveWrapper
from torch import Tensor
from transformers.integrations import is_fsdp_managed_module

from ..utils.errors import InputError
from ..utils.hub import BUNDLED, Source, find_file, for_other_repository, in_subfolder
from ..utils.linear import LoraLinear
from ..utils.model_files import (
    ADAPTER_BASE,
    ADAPTER_CONFIG,
    AUTO_STUB,
    PARTS,
    PROCESSOR_FILES,
    UNRECORDED,
    training_note,
)
from ..utils.saving import SavedModel
from ..utils.writing import atomic_folder

OWN_ADAPTER = "quatrope"


class OwnLora(LoraLinear):
    """The model's own LoRA. It stays on when `get_peft_model` adds and activates another adapter."""

    @property
    def active_adapters(self) -> list[str]:
        return list(dict.fromkeys([OWN_ADAPTER, *super().active_adapters]))


def without_adapters(weights: dict[str, Tensor], names: list[str]) -> dict[str, Tensor]:
    """A state dict as it was before peft added the adapters `names`."""
    plain = {}
    for key, tensor in weights.items():
        parts = key.split(".")
        if not set(names).intersection(parts):
            wrapped_before = f"{key.rpartition('.base_layer')[0]}.lora_A.{OWN_ADAPTER}.weight" in weights
            unwrapped = [
                part for part in parts if part != "original_module" and (part != "base_layer" or wrapped_before)
            ]
            plain[".".join(unwrapped)] = tensor
    return plain


@dataclass
class _SaveWithBase:
    """Takes the place of an adapter config's `save_pretrained`, which is the one call of peft's that names the folder.

    A light base model goes with the adapter, as its name alone would not do: it may never have been saved, and the
    bundled weights differ between releases. It lies in a subfolder, where `Trainer` does not take it for the
    checkpoint. One that was loaded whole is only named, as in peft.
    """

    model: SavedModel
    config: PeftConfig

    def __call__(self, save_directory: str, **kwargs: Any) -> None:
        folder, model = Path(save_directory).resolve(), self.model
        # A sharded model's weights cannot be read by one process.
        sharded = any(map(is_fsdp_managed_module, model.modules()))
        weights = {} if sharded else without_adapters(model.state_dict(), list(model.peft_config))
        if sharded or model.is_as_saved_whole(weights):
            base = Path(model.name_or_path)
            self.config.base_model_name_or_path = str(base.resolve()) if base.is_dir() else model.name_or_path
        else:
            model.save_pretrained(folder / ADAPTER_BASE, state_dict=weights)
            self.config.base_model_name_or_path = str(folder / ADAPTER_BASE)
            # The Auto classes look for these beside the adapter. A model that lies there keeps its own.
            for name in (
                () if any(folder.glob("model*.safetensors")) else ("config.json", f"{AUTO_STUB}.py", *PROCESSOR_FILES)
            ):
                if (folder / ADAPTER_BASE / name).exists():
                    shutil.copyfile(folder / ADAPTER_BASE / name, folder / name)
        type(self.config).save_pretrained(self.config, save_directory, **kwargs)
        _copy_parts(model, folder)
        if (folder / "README.md").exists():
            card = ModelCard.load(folder / "README.md")
            # peft writes a path there, which the Hub refuses.
            card.data["base_model"] = ModelCard(model.card()).data.get("base_model")
            note = training_note(list(dict.fromkeys([*model.config.trained_on, UNRECORDED])))
            card.text = card.text if note in card.text else f"{card.text.rstrip()}\n\n{note}\n"
            card.save(folder / "README.md")


def _copy_parts(model: SavedModel, folder: Path) -> None:
    """The base model's own verifier and parser serve the adapter too."""
    for part in PARTS if model.name_or_path not in ("", str(BUNDLED)) else ():
        hub = in_subfolder(model.hub, part)
        if not (folder / part).exists() and find_file(model.name_or_path, "config.json", **hub):
            with atomic_folder(folder / part) as staged:
                for name in ("config.json", "model.safetensors", "README.md", f"{AUTO_STUB}.py"):
                    if found := find_file(model.name_or_path, name, **hub):
                        shutil.copyfile(found, staged / name)


def _is_format_2_bundle(base: str | None) -> bool:
    """Whether a saved adapter names the package's own weights as its base. Later ones hold a copy of theirs."""
    return PureWindowsPath(base or "").parts[-2:] == BUNDLED.parts[-2:]


def prepare_adapters(model: SavedModel, configs: dict[str, PeftConfig]) -> None:
    """Once peft has added adapters, make what trains and what is saved the same.

    The modules that are not the backbone's join `modules_to_save`, as peft does for a classifier's head. All else
    that is not the adapter's is frozen, which peft leaves undone in a model that has LoRA already.
    """
    for name, config in configs.items():
        if isinstance(vars(config).get("save_pretrained"), _SaveWithBase) and config.save_pretrained.model is model:
            continue
        is_other_bundle = model.name_or_path == str(BUNDLED) and _is_format_2_bundle(config.base_model_name_or_path)
        if is_other_bundle and config.inference_mode:
            raise InputError("this adapter is for the bundled selector of format 2: pass its folder to from_pretrained")
        config = configs[name] = copy.copy(config)  # the caller may use theirs again
        config.save_pretrained = _SaveWithBase(model, config)
        if not config.inference_mode:
            config.modules_to_save = list(
                dict.fromkeys([*(config.modules_to_save or ()), *_wrap_new_modules(model, name)])
            )
    for key, parameter in model.named_parameters():
        parts = key.split(".")
        by_choice = parts[-1] == "bias" and any(getattr(each, "bias", "none") == "all" for each in configs.values())
        if not set(configs).intersection(parts) and not by_choice:
            parameter.requires_grad_(False)


def _wrap_new_modules(model: SavedModel, adapter: str) -> list[str]:
    """Give the adapter a copy of each new module that it does not reach yet. Returns their names."""
    wrapped = []
    for path, module in list(model.named_modules()):
        name = path.rpartition(".")[2]
        if name in model.new_modules and not any(adapter in key.split(".") for key, _ in module.named_parameters()):
            if not isinstance(module, ModulesToSaveWrapper):
                module = ModulesToSaveWrapper(module, adapter)
                model.set_submodule(path, module)
            module.update(adapter)
            module.set_adapter(adapter)
            wrapped.append(path)
    return wrapped


def find_base(source: Source, **hub: Any) -> tuple[Source, dict[str, Any]] | None:
    """Where the base model of an adapter's folder or Hub id is, with its Hub arguments. None for anything else."""
    path = find_file(source, ADAPTER_CONFIG, **hub)
    if path is None:
        return None
    if find_file(source, "config.json", **in_subfolder(hub, ADAPTER_BASE)):
        return source, in_subfolder(hub, ADAPTER_BASE)
    base = json.loads(Path(path).read_text(encoding="utf-8")).get("base_model_name_or_path")
    if _is_format_2_bundle(base):
        return BUNDLED / "format2", {}
    if not base or (Path(base).is_absolute() and not Path(base).is_dir()):
        raise InputError(
            f"{source}: the adapter's base model {base} is not here; load it with PeftModel.from_pretrained"
        )
    if Path(base).resolve() == Path(source).resolve():
        return source, hub
    return base, for_other_repository(hub)


def merge_adapter(model: SavedModel, source: Source, **hub: Any) -> Any:
    """The model with the adapter of `source` folded in."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Found missing adapter keys")
        try:
            wrapped = PeftModel.from_pretrained(model, str(source), **hub)
        except (UserWarning, KeyError) as error:
            raise InputError(f"{source}: the adapter lacks some of its weights: {error!s:.200}") from None
    merged = wrapped.merge_and_unload()
    merged.config.lora = None
    merged.record_training([UNRECORDED])
    return merged
