"""Wrap a Hub language model from outside: load it, add LoRA through peft, and save only what was added."""

from __future__ import annotations

import copy
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, GenerationConfig

from ..configuration import BACKBONES, QuatRoPEConfig, check_choice
from ..processing import QuatRoPEProcessor
from ..utils.errors import InputError
from ..utils.hardware import answering_dtype, best_device
from ..utils.hub import BUNDLED, Source, find_file, for_other_repository, read_settings, split_hub_arguments
from ..utils.saving import SavedModel, checksums, quietly, read_weights
from .adapters import OWN_ADAPTER, OwnLora, find_base, merge_adapter, prepare_adapters

logger = logging.getLogger(__name__)

T = TypeVar("T")
Head = TypeVar("Head", bound="QuatRoPEPreTrainedModel")
OFFICIAL_DECODING = {"num_beams": 5, "repetition_penalty": 3.0, "max_new_tokens": 64}
REPLY_MODULES = ("id_head", "reply_adapter", "question_head")
NEW_MODULES = ("igre", "object_encoder", "object_head", *REPLY_MODULES)
BOTH_HEADS = {"AutoModelForTokenClassification": "QuatRoPEForGrounding", "AutoModelForCausalLM": "QuatRoPEForCausalLM"}
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def is_backbone_weight(name: str) -> bool:
    parts = name.split(".")
    return ("backbone" in parts or "lm_head" in parts) and "igre" not in parts and ".lora_" not in name


def _backbone_part(weights: Mapping[str, T]) -> dict[str, T]:
    return {name: each for name, each in weights.items() if is_backbone_weight(name)}


def _for_backbone_only(quantization: Any) -> Any:
    """A quantization config that leaves LoRA, the new modules and the head as they are."""
    quantization = copy.deepcopy(quantization)
    name = "llm_int8_skip_modules" if hasattr(quantization, "llm_int8_skip_modules") else "modules_to_not_convert"
    skipped = [f".*{module}" for module in (*NEW_MODULES, "lora_[AB]", "lm_head")]
    setattr(quantization, name, [*(getattr(quantization, name, None) or ()), *skipped])
    return quantization


def _saved_generation_config(source: Source, **hub: Any) -> GenerationConfig:
    """As saved, except that a model converted in format 1 or 2 gets the official decoding, which it lacked."""
    generation_config = GenerationConfig.from_pretrained(source, **hub)
    if read_settings(source, **hub).get("official_edge_fault"):
        logger.warning(
            "%s was converted by an earlier quatrope. It now computes what the official code does, but lacks the"
            " official request for an id: convert its checkpoint again",
            source,
        )
        generation_config.update(**OFFICIAL_DECODING)
    return generation_config


class QuatRoPEPreTrainedModel(SavedModel):
    """What the QuatRoPE models share: building on a backbone, loading, LoRA and saving.

    Attributes:
        processor: makes the model's inputs. `from_backbone` and `from_pretrained` set it.
        generative: whether the model replies in text.
    """

    config_class = QuatRoPEConfig
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["LlamaDecoderLayer", "MistralDecoderLayer", "Qwen2DecoderLayer", "Qwen3DecoderLayer"]
    generative = False
    is_base = False
    processor: QuatRoPEProcessor | None = None
    # Checksums that tell at saving what is still the same: the backbone of `config.backbone_name`, or a whole model.
    _as_fetched: dict[str, int] | None = None
    _as_saved_whole: dict[str, int] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "peft_config":  # peft sets this once it has added an adapter
            prepare_adapters(self, value)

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
            name: the language model's folder or Hub id.
            num_layers: keep only the first layers.
            dtype: of the weights; by default, the one that suits the model's size and the hardware.
            attn_implementation: "sdpa" or "eager".
            kwargs: the Hub's arguments, and settings of `QuatRoPEConfig`.

        Returns:
            The model, with its processor, in evaluation mode.

        Example:
            >>> model = quatrope.QuatRoPEForGrounding.from_backbone("HuggingFaceTB/SmolLM2-135M-Instruct", num_layers=2)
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
        config = QuatRoPEConfig(
            backbone_config=backbone,
            backbone_name=str(Path(name).resolve() if local else name),
            backbone_revision=revision,
            attn_implementation=attn_implementation,
            **kwargs,
        )
        dtype = cls.default_dtype(config) if dtype in (None, "auto") else dtype
        model = cls(config, cls.fetch_backbone(config, dtype, **hub))
        model._recorded = checksums(model.state_dict())
        model._as_fetched = _backbone_part(model._recorded)
        model.processor = QuatRoPEProcessor.for_config(config, cls.generative, **hub)
        model.end_replies()
        return model.eval()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Source = BUNDLED, **kwargs: Any) -> Self | Any:
        """Load a model with its processor; by default, the bundled selector.

        Args:
            pretrained_model_name_or_path: a folder or a Hub id. A peft adapter is merged into its base model.
            kwargs: as for `SavedModel.from_pretrained`. `quantization_config` applies to the backbone.

        Returns:
            The model, in evaluation mode.

        Example:
            >>> model = quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED, dtype="bfloat16")
        """
        hub = split_hub_arguments(kwargs)
        # The Auto classes pass the base model's name, and the adapter's apart.
        adapter = dict(kwargs.pop("adapter_kwargs", None) or {})
        source = adapter.get("_adapter_model_path") or pretrained_model_name_or_path
        hub |= {"revision": adapter["revision"]} if adapter.get("revision") else {}
        base = find_base(source, **hub)
        base_source, base_hub = base or (source, hub)
        if kwargs.get("quantization_config") is not None:
            kwargs["quantization_config"] = _for_backbone_only(kwargs["quantization_config"])
        if cls.generative and find_file(base_source, "generation_config.json", **base_hub):
            kwargs.setdefault("generation_config", _saved_generation_config(base_source, **base_hub))
        loaded = super().from_pretrained(base_source, **base_hub, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(model.learns(name))
        if model.config.whole:
            model._as_saved_whole = None if base else model._recorded
        else:
            model._as_fetched = _backbone_part(model._recorded or {})
        if find_file(base_source, "processor_config.json", **base_hub):
            model.processor = QuatRoPEProcessor.from_pretrained(base_source, **base_hub)
            if model.config.reply_head:
                model.processor.settings["generative"] = cls.generative
                model.end_replies()
        if base:
            merge_adapter(model, source, **hub)
            model.name_or_path, model.hub = str(source), hub
        return loaded

    def learns(self, name: str) -> bool:
        """Whether training changes the weight of this name: it is not the backbone's, nor another head's."""
        return not is_backbone_weight(name) and (self.generative or name.split(".")[0] not in REPLY_MODULES)

    def with_head(self, model_class: type[Head]) -> Head:
        """The same weights under the other head, with nothing copied. The config must have `reply_head`.

        Args:
            model_class: `QuatRoPEForGrounding` or `QuatRoPEForCausalLM`.

        Returns:
            A model of that class, with a processor for it.

        Example:
            >>> selector = quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED)
            >>> selector.with_head(quatrope.QuatRoPEForCausalLM).model is selector.model
            True
        """
        if not self.config.reply_head or self.is_base:
            raise InputError(f"this model has no weights for a {model_class.__name__}; see reply_head in its config")
        with torch.device("meta"):
            other: Any = model_class(copy.deepcopy(self.config))
        for name in ("model", "object_head", *REPLY_MODULES):
            setattr(other, name, getattr(self, name))
        for name in ("config", "name_or_path", "hub", "_recorded", "_as_fetched"):
            setattr(other, name, getattr(self, name))
        if other.generative:
            other.lm_head.weight = self.get_input_embeddings().weight
        if self.processor is not None:
            settings = self.processor.settings | {"generative": other.generative}
            other.processor = QuatRoPEProcessor(self.processor.tokenizer, settings)
            other.end_replies()
        other.training = self.training
        return other

    def end_replies(self) -> None:
        """Replies are trained to end with the tokenizer's token, which the backbone's config may not name."""
        if self.generative and self.processor is not None:
            end = self.processor.tokenizer.eos_token_id
            self.generation_config.eos_token_id = self.generation_config.pad_token_id = end

    @classmethod
    def default_dtype(cls, config: QuatRoPEConfig) -> torch.dtype:
        backbone = config.backbone_config
        return answering_dtype(best_device(), 12 * backbone.num_hidden_layers * backbone.hidden_size**2)

    @classmethod
    def read_state_dict(cls, source: Source, config: QuatRoPEConfig, **hub: Any) -> dict[str, Tensor]:
        """The saved weights, with the backbone's where the model was saved light."""
        weights, prefix = read_weights(source, **hub), f"{cls.base_model_prefix}."
        if cls.is_base and any(name.startswith(prefix) for name in weights):
            # A base model is read from a model with a head, by leaving the head out.
            weights = {name.removeprefix(prefix): each for name, each in weights.items() if name.startswith(prefix)}
        if config.whole or config.backbone_name is None:
            return weights
        backbone = cls.fetch_backbone(config, "auto", **hub)
        for name, tensor in backbone.base_model.state_dict().items():
            module, _, leaf = name.rpartition(".")
            inner = "base_layer." if config.lora and module.rpartition(".")[2] in PROJECTIONS else ""
            weights[f"{'' if cls.is_base else prefix}backbone.{module}.{inner}{leaf}"] = tensor
        if cls.generative and not config.tie_word_embeddings:
            weights["lm_head.weight"] = backbone.lm_head.weight.data
        return weights

    @classmethod
    def fetch_backbone(cls, config: QuatRoPEConfig, dtype: Any, **hub: Any) -> Any:
        """The pretrained language model that `config` names, cut to the layers in use."""
        with quietly():
            backbone, info = (AutoModelForCausalLM if cls.generative else AutoModel).from_pretrained(
                config.backbone_name,
                config=copy.deepcopy(config.backbone_config),
                revision=config.backbone_revision or "main",
                dtype=dtype,
                output_loading_info=True,
                **for_other_repository(hub),
            )
        if missing := sorted(info["missing_keys"]):
            raise InputError(f"the backbone {config.backbone_name} lacks {len(missing)} weights, such as {missing[0]}")
        return backbone

    @staticmethod
    def backbone_config_of(name: Source, **hub: Any) -> Any:
        settings = read_settings(name, **hub)
        check_choice("the backbone's model type", settings.get("model_type"), BACKBONES)
        return AutoConfig.for_model(**settings)

    @classmethod
    def blank_backbone(cls, config: QuatRoPEConfig) -> Any:
        auto = AutoModelForCausalLM if cls.generative else AutoModel
        return auto.from_config(copy.deepcopy(config.backbone_config), dtype=torch.get_default_dtype())

    def set_attn_implementation(self, attn_implementation: str, **kwargs: Any) -> None:
        check_choice("attn_implementation", attn_implementation, ("eager", "sdpa"))
        self.config._attn_implementation = attn_implementation
        self.base_model.backbone.config._attn_implementation = f"igre_{attn_implementation}"

    def get_input_embeddings(self) -> nn.Module:
        return self.base_model.backbone.get_input_embeddings()

    @property
    def new_modules(self) -> list[str]:
        """The modules that are not the backbone's, for `LoraConfig(modules_to_save=...)`."""
        present = {path.split(".")[-1] for path, _ in self.named_modules()}
        return [name for name in NEW_MODULES if name in present and self.learns(name)]

    def add_features(self, feature_size: int, appearance_encoder: str | None = None) -> Self:
        """Let a trained model take a vector for each object. It answers as before, until it is trained with them.

        Args:
            feature_size, appearance_encoder: as in `QuatRoPEConfig`.

        Returns:
            This model.

        Example:
            >>> model = quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED)
            >>> model.add_features(768, "google/siglip2-base-patch16-224").config.feature_size
            768
        """
        if self.config.feature_size:
            raise InputError(f"the model takes {self.config.feature_size} features already")
        encoder = self.base_model.object_encoder
        encoder.add_features(feature_size)
        for parameter in encoder.features[-1].parameters():
            nn.init.zeros_(parameter)
        settings = {"feature_size": feature_size, "appearance_encoder": appearance_encoder}
        self.config.update(settings)
        if self.processor is not None:
            self.processor.settings |= settings
        return self

    # LoRA

    def _lora_layers(self) -> list[lora.LoraLayer]:
        return [module for module in self.modules() if isinstance(module, lora.LoraLayer)]

    def add_lora(self, r: int = 16, lora_alpha: float = 32, lora_dropout: float = 0.0) -> Self:
        """Add LoRA to every projection of the backbone, as a part of this model that is saved with it.

        Args:
            r, lora_alpha, lora_dropout: as in peft's `LoraConfig`.

        Returns:
            This model.

        Example:
            >>> model = quatrope.QuatRoPEModel.from_backbone("HuggingFaceTB/SmolLM2-135M-Instruct", num_layers=2)
            >>> model.add_lora(r=8).config.lora["r"]
            8
        """
        if self._lora_layers():
            raise InputError("the model has LoRA already; go on training it, or call merge_and_unload first")
        self.config.lora = {"r": r, "lora_alpha": lora_alpha, "lora_dropout": lora_dropout}
        settings = LoraConfig(target_modules=PROJECTIONS, **self.config.lora)
        settings._register_custom_module({nn.Linear: OwnLora})
        # peft freezes everything else in what it is given.
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        inject_adapter_in_model(settings, self.base_model.backbone.layers, OWN_ADAPTER)
        for parameter in learning:
            parameter.requires_grad_(True)
        if self._recorded is not None:
            self._recorded |= checksums({name: each for name, each in self.state_dict().items() if ".lora_" in name})
        return self.train(self.training)

    def disable_adapters(self) -> None:
        """Turn LoRA off, so that text gets the backbone's own states."""
        for layer in self._lora_layers():
            layer.enable_adapters(False)

    def enable_adapters(self) -> None:
        """Turn LoRA on again."""
        for layer in self._lora_layers():
            layer.enable_adapters(True)

    def merge_and_unload(self) -> Self:
        """Fold LoRA into the backbone. The model is then a little faster, and is saved whole.

        Returns:
            This model.

        Example:
            >>> model = quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED).merge_and_unload()
        """
        self.note_unrecorded_training(self.state_dict())
        for name, layer in list(self.named_modules()):
            if isinstance(layer, lora.LoraLayer):
                layer.merge()
                self.set_submodule(name, layer.get_base_layer())
        self.config.lora = None
        self.record_training([])
        return self

    # Saving

    def is_as_saved_whole(self, weights: Mapping[str, Tensor]) -> bool:
        """Whether `weights` are those of the whole model that was loaded from `name_or_path`."""
        return self._as_saved_whole is not None and checksums(weights) == self._as_saved_whole

    def write_files(
        self, folder: Path, state_dict: dict[str, Tensor] | None = None, whole: bool = False, **kwargs: Any
    ) -> None:
        """With the processor. Light where the backbone is as it was fetched; else, or with `whole=True`, whole."""
        weights = dict(state_dict or self.state_dict())
        adapters = {name.split(".")[-2] for name in weights if ".lora_" in name}
        if adapters - {OWN_ADAPTER} or any(".modules_to_save." in name for name in weights):
            raise InputError("the model is inside a PeftModel: save that, or call its merge_and_unload first")
        self.note_unrecorded_training(weights)
        self.config.lora = self.config.lora if adapters else None
        if self.config.reply_head and not self.is_base:
            self.auto_classes = self.auto_classes | BOTH_HEADS
        self.config.whole = whole or checksums(_backbone_part(weights)) != self._as_fetched
        if not self.config.whole:
            weights = {name: tensor for name, tensor in weights.items() if not is_backbone_weight(name)}
        elif self.generative and self.config.tie_word_embeddings:
            del weights["lm_head.weight"]
        if self.processor is not None:
            self.processor.save_pretrained(folder)
        if not self.config.whole and getattr(self, "hf_quantizer", None) is not None:
            # A light model holds nothing quantized. transformers would write the backbone for it, so a stand-in saves.
            plain = copy.copy(self)
            plain.config, plain.hf_quantizer = copy.deepcopy(self.config), None
            del plain.config.quantization_config
            SavedModel.write_files(plain, folder, weights, **kwargs)
        else:
            super().write_files(folder, weights, **kwargs)
