"""The pretrained image-text model, SigLIP 2, in whose space objects' appearances and phrases are compared."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoTokenizer, SiglipTextModel, SiglipVisionModel

from ..scenes.catalog import normalize
from ..utils.errors import InputError
from ..utils.hardware import best_device, fast_dtype
from ..utils.hub import BUNDLED

ENCODER = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
PROMPT = "a photo of a {}."
TEXT_TOKENS = 64  # it was trained with every text padded to this length
BATCH = 8
COSINE_SCALE = 100  # turns a cosine into a logit
# In pooling, how far the model's own attention counts, and the power of the share of a token that the object covers.
ATTENTION_WEIGHT, COVER_POWER = 0.5, 1.5


class _ImageTower(SiglipVisionModel):
    _keys_to_ignore_on_load_unexpected = ["text_model", "logit_"]


class _TextTower(SiglipTextModel):
    _keys_to_ignore_on_load_unexpected = ["vision_model", "logit_"]


@contextmanager
def _fetching(otherwise: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot fetch {ENCODER} ({str(error).splitlines()[0]}). Run once with access to the Hugging Face Hub,"
            f" which downloads 1.5 GB; or {otherwise}"
        ) from None


@cache
def image_tower() -> Any:
    """In bf16 where that is fast, except for its pooling head."""
    with _fetching("pass --no-names (names=False in Python) for boxes without names"):
        model = _ImageTower.from_pretrained(ENCODER, revision=REVISION, use_safetensors=True)
    device = best_device()
    model.to(device).eval().encoder.to(fast_dtype(device))
    return model


@cache
def _text_tower() -> tuple[Any, Any]:
    with _fetching("use only the words of the objects' label_scores"):
        model = _TextTower.from_pretrained(ENCODER, revision=REVISION, use_safetensors=True)
        return AutoTokenizer.from_pretrained(ENCODER, revision=REVISION), model.eval()


@lru_cache(maxsize=4096)
@torch.inference_mode()
def encode_name(name: str) -> np.ndarray:
    """[D] the unit embedding of a picture of such a thing."""
    tokenizer, model = _text_tower()
    options = {"padding": "max_length", "truncation": True, "max_length": TEXT_TOKENS, "split_special_tokens": True}
    input_ids = tokenizer(PROMPT.format(name.lower()), return_tensors="pt", **options).input_ids
    return F.normalize(model(input_ids).pooler_output[0], dim=0).numpy()


@cache
def catalog_embeddings() -> dict[str, np.ndarray]:
    """`encode_name` of each kind in the catalogue. They are shipped, since the text tower takes a minute over them."""
    return {name: each.astype(np.float32) for name, each in load_file(BUNDLED / "proposer/names.safetensors").items()}


def embed_name(name: str) -> np.ndarray:
    """`encode_name`, which loads the text tower only for a name that the catalogue lacks."""
    known = catalog_embeddings().get(normalize(name))
    return encode_name(name) if known is None else known


@torch.inference_mode()
def encode_images(images: Sequence[np.ndarray]) -> Tensor:
    """[V, 196, D] the tokens of `images`, each [224, 224, 3] uint8, row by row."""
    model = image_tower()
    pixels = torch.from_numpy(np.stack(images)).to(model.device).permute(0, 3, 1, 2) / 127.5 - 1
    states = model.encoder(model.embeddings(pixels).to(fast_dtype(model.device))).last_hidden_state
    return model.post_layernorm(states.float())


@torch.inference_mode()
def pool(tokens: Tensor, covers: np.ndarray) -> np.ndarray:
    """[G, D] unit embeddings of parts of one image, by masking the model's attention pooling.

    Args:
        tokens: [196, D] from `encode_images`.
        covers: [G, 196] the share of each token's square that each part covers.
    """
    head = image_tower().head
    attention, heads = head.attention, head.attention.num_heads
    weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
    query, keys, values = (
        F.linear(inputs, weight, bias).unflatten(-1, (heads, -1)).transpose(0, 1)
        for inputs, weight, bias in zip((head.probe[0], tokens, tokens), weights, biases, strict=True)
    )
    mask = COVER_POWER * (torch.from_numpy(covers).to(tokens) + 1e-4).log()
    logits = ATTENTION_WEIGHT * query @ keys.mT / keys.shape[-1] ** 0.5 + mask
    pooled = attention.out_proj((logits.softmax(dim=-1) @ values).transpose(0, 1).flatten(1))
    return F.normalize(pooled + head.mlp(head.layernorm(pooled)), dim=-1).cpu().numpy()
