"""Wrap a Hub language model from outside: load it, add LoRA through peft, and save only what was added."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, GenerationConfig
from transformers.initialization import no_init_weights
from transformers.utils import logging

from .configuration import BACKBONES, QuatRoPEConfig, check_choice
from .errors import InputError
from .hardware import answering_dtype, best_device
from .processing import QuatRoPEProcessor
from .saving import BUNDLED, SavedModel, Source, find_file, read_settings, split_hub_arguments

ADAPTER = "quatrope"
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class _OwnLora(lora.Linear):
    """The model's own LoRA. It stays on when `get_peft_model` adds and activates another adapter."""

    @property
    def active_adapters(self) -> list[str]:
        return list(dict.fromkeys([ADAPTER, *super().active_adapters]))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Without this, transformers lists every layer that a shortened backbone leaves out."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _checksums(weights: Mapping[str, Tensor]) -> dict[str, int]:
    """Exact on any device, and the same in bf16 and fp32."""
    return {
        name: int(tensor.to(torch.bfloat16).view(torch.int16).sum(dtype=torch.int64))
        for name, tensor in weights.items()
    }


def _backbone_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The backbone's part of a state dict, under the names that it has without LoRA."""
    return {name.replace(".base_layer", ""): tensor for name, tensor in weights.items() if is_backbone_weight(name)}


def is_backbone_weight(name: str) -> bool:
    parts = name.split(".")
    return ("backbone" in parts or "lm_head" in parts) and "igre" not in parts and ".lora_" not in name


class QuatRoPEPreTrainedModel(SavedModel):
    config_class = QuatRoPEConfig
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["LlamaDecoderLayer", "MistralDecoderLayer", "Qwen2DecoderLayer", "Qwen3DecoderLayer"]
    generative = False
    # Set where the backbone came from `config.backbone_name`, to tell at saving whether it is still the same.
    _as_fetched: dict[str, int] | None = None
    processor: QuatRoPEProcessor | None = None

    @classmethod
    def from_backbone(
        cls,
        name: Source,
        *,
        num_layers: int | None = None,
        dtype: Any = None,
        attn_implementation: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """An untrained model on a frozen language model. `add_lora` or `get_peft_model` makes the backbone learn too.

        Args:
            num_layers: keep only the first layers.
            kwargs: the Hub's arguments, and settings of `QuatRoPEConfig`.
        """
        hub = split_hub_arguments(kwargs)
        if unknown := [key for key in kwargs if not hasattr(QuatRoPEConfig(), key)]:
            raise InputError(f"QuatRoPEConfig has no setting {', '.join(unknown)}")
        backbone = cls.backbone_config_of(name, **hub)
        if num_layers is not None:
            if not 0 < num_layers <= backbone.num_hidden_layers:
                raise InputError(f"num_layers must run from 1 to {backbone.num_hidden_layers}, not {num_layers}")
            kwargs["shortened"] = num_layers < backbone.num_hidden_layers
            backbone.num_hidden_layers = num_layers
            if getattr(backbone, "layer_types", None):
                backbone.layer_types = backbone.layer_types[:num_layers]
        local = Path(name).is_dir()
        # A cached file lies in a folder named for its commit, which pins the backbone for good.
        revision = None if local else Path(str(find_file(name, "config.json", **hub))).parent.name
        config = QuatRoPEConfig(backbone, str(Path(name).resolve() if local else name), revision, **kwargs)
        model, _ = cls._empty(config, dtype, attn_implementation, **hub)
        model.processor = QuatRoPEProcessor.for_config(config, cls.generative, **hub)
        if cls.generative:
            # Replies are trained to end with the tokenizer's token, which the backbone's config may not name.
            model.generation_config.eos_token_id = model.generation_config.pad_token_id = (
                model.processor.tokenizer.eos_token_id
            )
        return model.eval()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Source = BUNDLED, **kwargs: Any) -> Self:
        """Load from a folder or a Hub id; by default, the bundled selector."""
        hub = split_hub_arguments(dict(kwargs))
        model = super().from_pretrained(pretrained_model_name_or_path, **kwargs)
        if find_file(pretrained_model_name_or_path, "processor_config.json", **hub):
            model.processor = QuatRoPEProcessor.from_pretrained(pretrained_model_name_or_path, **hub)
        if cls.generative and find_file(pretrained_model_name_or_path, "generation_config.json", **hub):
            model.generation_config = GenerationConfig.from_pretrained(pretrained_model_name_or_path, **hub)
        return model

    @classmethod
    def _empty(cls, config: Any, dtype: Any, attn_implementation: str | None, **hub: Any) -> tuple[Self, set[str]]:
        backbone = copy.deepcopy(config.backbone_config)
        if dtype in (None, "auto"):
            dtype = answering_dtype(best_device(), 12 * backbone.num_hidden_layers * backbone.hidden_size**2)
        dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
        config._attn_implementation = attn_implementation
        if config.whole or config.backbone_name is None:
            with no_init_weights():
                loaded = cls.blank_backbone(config, dtype)
            loaded.tie_weights()
            return cls(config, loaded), set()

        hub = {name: value for name, value in hub.items() if name not in ("revision", "subfolder")}
        with _quietly():
            loaded, report = (AutoModelForCausalLM if cls.generative else AutoModel).from_pretrained(
                config.backbone_name,
                config=backbone,
                revision=config.backbone_revision or "main",
                dtype=dtype,
                output_loading_info=True,
                **hub,
            )
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"the backbone {config.backbone_name} lacks {len(missing)} weights, such as {missing[0]}")
        model = cls(config, loaded)
        weights = model.state_dict()
        model._as_fetched = _checksums(_backbone_weights(weights))
        return model, set(filter(is_backbone_weight, weights))

    @staticmethod
    def backbone_config_of(name: Source, **hub: Any) -> Any:
        settings = read_settings(name, **hub)
        check_choice("the backbone's model type", settings.get("model_type"), BACKBONES)
        return AutoConfig.for_model(**settings)

    @classmethod
    def blank_backbone(cls, config: QuatRoPEConfig, dtype: torch.dtype = torch.float32) -> Any:
        auto = AutoModelForCausalLM if cls.generative else AutoModel
        return auto.from_config(copy.deepcopy(config.backbone_config), dtype=dtype)

    def set_attn_implementation(self, attn_implementation: str, **kwargs: Any) -> None:
        check_choice("attn_implementation", attn_implementation, ("eager", "sdpa"))
        self.config._attn_implementation = attn_implementation
        self.base_model.backbone.config._attn_implementation = f"igre_{attn_implementation}"

    def get_input_embeddings(self) -> nn.Module:
        return self.base_model.backbone.get_input_embeddings()

    @property
    def new_modules(self) -> list[str]:
        """The modules that are not the backbone's, for `LoraConfig(modules_to_save=...)`."""
        names = ("igre", "object_encoder", "object_head", "id_head", "reply_adapter")
        return [name for name in names if any(path.split(".")[-1] == name for path, _ in self.named_modules())]

    # LoRA

    def _lora_layers(self) -> list[lora.LoraLayer]:
        return [module for module in self.modules() if isinstance(module, lora.LoraLayer)]

    def add_lora(self, r: int = 16, lora_alpha: float = 32, lora_dropout: float = 0.0) -> Self:
        """Add LoRA to every projection of the backbone, as a part of this model that is saved with it."""
        if self._lora_layers():
            raise InputError("the model has LoRA already; go on training it, or call merge_and_unload first")
        self.config.lora = {"r": r, "lora_alpha": lora_alpha, "lora_dropout": lora_dropout}
        settings = LoraConfig(target_modules=PROJECTIONS, **self.config.lora)
        settings._register_custom_module({nn.Linear: _OwnLora})
        # peft freezes everything else in what it is given.
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        inject_adapter_in_model(settings, self.base_model.backbone.layers, ADAPTER)
        for parameter in learning:
            parameter.requires_grad_(True)
        return self.train(self.training)

    def disable_adapters(self) -> None:
        for layer in self._lora_layers():
            layer.enable_adapters(False)

    def enable_adapters(self) -> None:
        for layer in self._lora_layers():
            layer.enable_adapters(True)

    def merge_and_unload(self) -> Self:
        """Fold LoRA into the backbone. The model is then a little faster, and is saved whole."""
        for name, layer in list(self.named_modules()):
            if isinstance(layer, lora.LoraLayer):
                layer.merge()
                self.set_submodule(name, layer.get_base_layer())
        self.config.lora, self._as_fetched = None, None
        return self

    def save_pretrained(
        self, save_directory: Source, *, state_dict: dict[str, Tensor] | None = None, whole: bool = False, **kwargs: Any
    ) -> None:
        """Save the model and its processor: light where the backbone is as it was fetched, else, or if asked, whole."""
        weights = dict(state_dict or self.state_dict())
        adapters = {name.split(".")[-2] for name in weights if ".lora_" in name}
        if adapters - {ADAPTER} or any(".modules_to_save." in name for name in weights):
            raise InputError("the model is inside a PeftModel: save that, or call its merge_and_unload first")
        self.config.lora = self.config.lora if adapters else None
        self.config.whole = whole or _checksums(_backbone_weights(weights)) != self._as_fetched
        if not self.config.whole:
            weights = {name: tensor for name, tensor in weights.items() if not is_backbone_weight(name)}
        elif self.generative and self.config.backbone_config.tie_word_embeddings:
            del weights["lm_head.weight"]
        if self.processor is not None and not Path(save_directory).is_file():
            self.processor.save_pretrained(save_directory)
        super().save_pretrained(save_directory, state_dict=weights, **kwargs)
