"""Convert the official QuatRoPE `.pth` into a model that computes what the official code does, faults included."""

import re
from collections import OrderedDict
from pathlib import Path

import torch
from torch import Tensor

from ...modeling_quatrope import QuatRoPEForCausalLM
from ...utils.errors import InputError, located
from ...utils.files import PathLike, open_text
from ...utils.writing import atomic_folder, is_empty
from ..adapters import OWN_ADAPTER
from ..backbone import is_backbone_weight
from .features import load_tensors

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


def _official_weights(path: PathLike) -> dict[str, Tensor]:
    # The file's config is a pickled dict subclass. It is read as a plain one, so none of its code is imported.
    with torch.serialization.safe_globals([(OrderedDict, "utils.easydict.EasyDict")]):
        weights = load_tensors(path).get("model")
    required = (
        _EMBEDDINGS,
        _HEAD,
        "object_proj.0.weight",
        "object_img_proj.0.weight",
        f"{_LLAMA}model.layers.0.self_attn.q_proj.lora_A.default.weight",
    )
    if missing := [name for name in required if not isinstance(weights, dict) or name not in weights]:
        raise InputError(f"{path}: not an official QuatRoPE checkpoint: it lacks {missing[0]}")
    return weights  # type: ignore[return-value]


def _prompt_template(folder: PathLike) -> str:
    """`instruction.txt` introduces the scene, and may mark with <REPLACE> where the objects go."""
    texts = []
    for name in ("system.txt", "instruction.txt"):
        with open_text(Path(folder, name)) as file:
            texts.append("\n".join(line.strip() for line in file).strip())
    system, instruction = texts
    scene = (
        instruction.replace("<REPLACE>", "{objects}") if "<REPLACE>" in instruction else f"{instruction} [{{objects}}]"
    )
    return f"{system} {scene} USER: {{question}} ASSISTANT: "


def convert_checkpoint(
    checkpoint: PathLike,
    backbone: PathLike,
    prompts: PathLike,
    out: PathLike,
    layout: str = "3dgraphllm",
    num_neighbors: int = 2,
) -> None:
    """Write a model to `out`. It is saved whole, since the checkpoint retrains the backbone's embeddings."""
    if not is_empty(out):
        raise InputError(f"{out} exists; name a new folder")
    with atomic_folder(out) as folder:
        template, official = _prompt_template(prompts), _official_weights(checkpoint)
        if layout == "3dgraphllm" and "edge_proj.0.weight" not in official:
            raise InputError(f"{checkpoint}: it has no edge_proj, so its layout is chat_scene")
        vocabulary = QuatRoPEForCausalLM.backbone_config_of(backbone).vocab_size
        if len(official[_EMBEDDINGS]) <= vocabulary:
            raise InputError(f"{checkpoint}: its vocabulary is not that of {backbone} with id tokens added")
        model = QuatRoPEForCausalLM.from_backbone(
            backbone,
            position_encoding="official",
            layout=layout,
            num_neighbors=num_neighbors,
            official_edge_fault=num_neighbors == 2,
            prompt_template=template,
            num_object_ids=len(official[_EMBEDDINGS]) - vocabulary,
            feature_size=official["object_proj.0.weight"].shape[1],
            image_feature_size=official["object_img_proj.0.weight"].shape[1],
            edge_feature_size=official["edge_proj.0.weight"].shape[1] if layout == "3dgraphllm" else 512,
        )
        if model.config.backbone_config.tie_word_embeddings:
            raise InputError(f"{backbone} ties its embeddings to its head, and the checkpoint has the two apart")
        model.add_lora(
            r=len(official[f"{_LLAMA}model.layers.0.self_attn.q_proj.lora_A.default.weight"]), lora_alpha=LORA_ALPHA
        )

        weights = {}
        weights["model.backbone.embed_tokens.weight"], weights["model.object_encoder.ids"] = official.pop(
            _EMBEDDINGS
        ).tensor_split([vocabulary])
        weights["lm_head.weight"], weights["id_head.weight"] = official.pop(_HEAD).tensor_split([vocabulary])
        with located(checkpoint):
            for name, tensor in official.items():
                renamed = next((re.sub(old, new, name) for old, new in _RENAMED if re.fullmatch(old, name)), None)
                if renamed is None and not name.startswith(_UNUSED):
                    raise InputError(
                        f"{name} has no place in the documented layout, so the result would differ from it"
                    )
                if renamed:
                    weights[renamed] = tensor
        own = model.state_dict()
        faults = [f"{name} is missing" for name in own if name not in weights and not is_backbone_weight(name)]
        faults += [
            f"{name} has no place" for name in weights if name not in own or own[name].shape != weights[name].shape
        ]
        if faults:
            raise InputError(f"{checkpoint}: {len(faults)} weights do not fit the backbone: {faults[0]}")
        model.load_state_dict(weights, strict=False)
        model.save_pretrained(folder)
