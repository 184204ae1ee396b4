"""Convert the official QuatRoPE `.pth` into a model that computes what the official code does, faults included."""

import logging
import re
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...modeling_quatrope import QuatRoPEForCausalLM
from ...processing import DEFAULT_REQUEST
from ...utils.errors import InputError, located
from ...utils.files import PathLike
from ...utils.writing import atomic_folder, is_empty
from ..adapters import OWN_ADAPTER
from ..backbone import OFFICIAL_DECODING, is_backbone_weight
from .features import load_tensors
from .prompts import read_prompt_template, read_request

logger = logging.getLogger(__name__)

LORA_ALPHA = 16
_LLAMA = "llama_model.base_model.model."
_EMBEDDINGS, _HEAD = f"{_LLAMA}model.embed_tokens.weight", f"{_LLAMA}lm_head.weight"
_RENAMED = (
    (rf"{_LLAMA}model\.(layers\..*\.lora_[AB])\.default\.weight", rf"model.backbone.\1.{OWN_ADAPTER}.weight"),
    (r"object_proj\.(.*)", r"model.object_encoder.features.\1"),
    (r"object_img_proj\.(.*)", r"model.object_encoder.image_features.\1"),
    (r"edge_proj\.(.*)", r"model.object_encoder.edges.\1"),
)
_UNUSED = ("pos_proj.", "pos_embedding.")
_FIRST_LORA = f"{_LLAMA}model.layers.0.self_attn.q_proj.lora_A.default.weight"
# Other values of these options change the official forward pass without changing which weights are saved.
_SUPPORTED_OPTIONS = {
    "rope_mode": "igre",
    "add_img_token": True,
    "use_objid": True,
    "add_pos_emb": False,
    "add_scene_token": False,
    "bbox_embed": False,
    "bidirection": False,
    "feat_fusion": False,
    "fuse_with_id": False,
    "no_obj": False,
}


def _section(parent: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return parent[name] if isinstance(parent.get(name), Mapping) else {}


def _read_checkpoint(path: PathLike) -> tuple[dict[str, Tensor], Mapping[str, Any]]:
    """The weights, and the config of the run that saved them."""
    # The file's config is a pickled dict subclass. It is read as a plain one, so none of its code is imported.
    with torch.serialization.safe_globals([(OrderedDict, "utils.easydict.EasyDict")]):
        content = load_tensors(path)
    weights = dict(_section(content, "model"))
    required = (_EMBEDDINGS, _HEAD, "object_proj.0.weight", "object_img_proj.0.weight", _FIRST_LORA)
    if missing := [name for name in required if name not in weights]:
        raise InputError(f"{path}: not an official QuatRoPE checkpoint: it lacks {missing[0]}")
    config = _section(content, "config")
    options = _section(config, "model")
    for name, supported in _SUPPORTED_OPTIONS.items():
        if options.get(name, supported) != supported:
            raise InputError(f"{path}: it was trained with {name}={options[name]!r}, and only {supported!r} converts")
    return weights, config


def _layout_settings(
    weights: Mapping[str, Tensor], knn: int | None, layout: str | None, num_neighbors: int | None
) -> dict[str, Any]:
    """The layout that the checkpoint was trained in. `edge_proj` is saved for both, so `knn` tells them apart."""
    has_edges = "edge_proj.0.weight" in weights
    if knn is not None:
        found, cause = "3dgraphllm" if knn else "chat_scene", f"its config has knn={knn}"
    elif not has_edges:
        found, cause = "chat_scene", "it has no edge_proj"
    elif layout is None:
        raise InputError("its config has no model.knn to tell its layout; pass --layout")
    else:
        found, cause = layout, ""
    if layout not in (None, found):
        raise InputError(f"{cause}, so its layout is {found}, not {layout}; leave out --layout")
    if found == "chat_scene":
        return {"layout": found}
    if not has_edges:
        raise InputError(f"{cause}, but it lacks edge_proj.0.weight")
    if knn and num_neighbors not in (None, knn):
        raise InputError(f"{cause}, not {num_neighbors}; leave out --neighbors")
    size = weights["edge_proj.0.weight"].shape[1]
    return {"layout": found, "num_neighbors": knn or num_neighbors or 2, "edge_feature_size": size}


def _load_weights(model: QuatRoPEForCausalLM, official: dict[str, Tensor]) -> None:
    """Load every weight under its name here. The id tokens' rows are split from the backbone's vocabulary."""
    vocabulary = [model.config.backbone_config.vocab_size]
    weights = {}
    weights["model.backbone.embed_tokens.weight"], weights["model.object_encoder.ids"] = official[
        _EMBEDDINGS
    ].tensor_split(vocabulary)
    weights["lm_head.weight"], weights["id_head.weight"] = official[_HEAD].tensor_split(vocabulary)
    skipped = (_EMBEDDINGS, _HEAD, *_UNUSED, *(["edge_proj."] if model.config.layout == "chat_scene" else []))
    for name, tensor in official.items():
        if name.startswith(skipped):
            continue
        renamed = next((re.sub(old, new, name) for old, new in _RENAMED if re.fullmatch(old, name)), None)
        if renamed is None:
            raise InputError(f"{name} has no place in the documented layout, so the result would differ from it")
        weights[renamed] = tensor
    own = model.state_dict()
    faults = [f"{name} is missing" for name in own if name not in weights and not is_backbone_weight(name)]
    faults += [f"{name} has no place" for name in weights if name not in own or own[name].shape != weights[name].shape]
    if faults:
        raise InputError(f"{len(faults)} weights do not fit the backbone: {faults[0]}")
    model.load_state_dict(weights, strict=False)


def convert_checkpoint(
    checkpoint: PathLike,
    backbone: PathLike,
    prompts: PathLike,
    out: PathLike,
    layout: str | None = None,
    num_neighbors: int | None = None,
    request: str | None = None,
) -> None:
    """Write an official checkpoint as a model folder. It is saved whole, since the embeddings were retrained.

    Args:
        checkpoint: the `.pth` file.
        backbone: the folder or Hub id of the language model that it was trained on.
        prompts: the `prompts` folder of the official repository.
        out: a new folder.
        layout, num_neighbors: needed only where the checkpoint does not say. A contradiction is an error.
        request: the request for an id, with `<description>`; by default, the one in the folder's `prompts.py`.

    Example:
        >>> convert_checkpoint("ckpt.pth", "lmsys/vicuna-7b-v1.5", "QuatRoPE/prompts", "model")  # doctest: +SKIP
    """
    if not is_empty(out):
        raise InputError(f"{out} exists; name a new folder")
    template, request = read_prompt_template(prompts), request or read_request(prompts)
    request_template = request and request.replace("<description>", "{description}")
    if request_template and request_template.count("{description}") != 1:
        raise InputError(f"the request {request!r} must hold <description> once; pass --request with one that does")
    official, config = _read_checkpoint(checkpoint)
    options = _section(config, "model")
    with located(checkpoint):
        settings = _layout_settings(official, options.get("knn"), layout, num_neighbors)
    backbone_config = QuatRoPEForCausalLM.backbone_config_of(backbone)
    if len(official[_EMBEDDINGS]) <= backbone_config.vocab_size:
        raise InputError(f"{checkpoint}: its vocabulary is not that of {backbone} with id tokens added")
    if backbone_config.tie_word_embeddings:
        raise InputError(f"{backbone} ties its embeddings to its head, and the checkpoint has the two apart")

    with atomic_folder(out) as folder:
        model = QuatRoPEForCausalLM.from_backbone(
            backbone,
            converted=True,
            position_encoding="official",
            prompt_template=template,
            request_template=request_template,
            num_object_ids=len(official[_EMBEDDINGS]) - backbone_config.vocab_size,
            feature_size=official["object_proj.0.weight"].shape[1],
            image_feature_size=official["object_img_proj.0.weight"].shape[1],
            **settings,
        )
        model.add_lora(r=len(official[_FIRST_LORA]), lora_alpha=_section(config, "lora").get("lora_alpha", LORA_ALPHA))
        with located(checkpoint):
            _load_weights(model, official)
        model.generation_config.update(**OFFICIAL_DECODING)
        model.record_training(["the data of an official QuatRoPE checkpoint"])
        model.save_pretrained(folder)
    if "rope_mode" not in options:
        logger.warning(
            "%s: its config has no rope_mode; the model is right only if QuatRoPE's code saved it", checkpoint
        )
    if not request:
        logger.warning(
            "%s has no prompts.py with a grounding_prompt, so descriptions will be asked as %r, which the model was not"
            " trained on; pass the whole official folder, or --request",
            prompts,
            DEFAULT_REQUEST,
        )
