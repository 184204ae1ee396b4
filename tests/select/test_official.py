"""The official files, built here at a tiny size to their documented layout."""

import os
import sys
import types

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from quatrope import InputError, QuatRoPEForCausalLM
from quatrope.select.official.checkpoint import convert_checkpoint
from quatrope.select.official.features import read_feature_scenes

LLAMA = "llama_model.base_model.model."
CENTERS = np.array([[1, 2, 0.5], [-1, 0.5, 1], [0, 0, 0], [2, -1, 0.3]])


@pytest.fixture
def files(tmp_path):
    torch.manual_seed(0)
    locs = torch.cat([torch.tensor(CENTERS), torch.ones(4, 3) * torch.tensor(CENTERS.any(axis=1))[:, None]], dim=1)
    contents = {
        "val_attributes": {"scan": {"objects": ["chair", "desk", "bin", "lamp"], "locs": locs}},
        "features": {f"scan_{number:02d}": torch.randn(6) for number in range(4)},
        "image_features": {f"scan_{number:02d}": torch.randn(5) for number in range(4)},
        "edge_features": {"scan": torch.randn(8, 7)},
    }
    for name, content in contents.items():
        torch.save(content, tmp_path / f"{name}.pt")
    (tmp_path / "system.txt").write_text("Be brief.\n")
    (tmp_path / "instruction.txt").write_text("The room has\n")
    return contents


def scene_in(folder):
    parts = {name: folder / f"{name}.pt" for name in ("features", "image_features", "edge_features")}
    return read_feature_scenes(folder / "val_attributes.pt", **parts)["scan"]


def official_checkpoint(base, path, monkeypatch):
    vocabulary = len(base["lm_head.weight"])
    shapes = {f"{LLAMA}model.embed_tokens.weight": (vocabulary + 6, 32), f"{LLAMA}lm_head.weight": (vocabulary + 6, 32)}
    for name, weight in base.items():
        if name.endswith("_proj.weight"):
            stem = LLAMA + name.removesuffix("weight")
            shapes |= {
                f"{stem}lora_A.default.weight": (4, weight.shape[1]),
                f"{stem}lora_B.default.weight": (len(weight), 4),
            }
    linears = {"object_proj.0": 6, "object_proj.2": 32, "object_img_proj.0": 5, "object_img_proj.2": 32}
    for name, inputs in (linears | {"edge_proj.0": 7, "edge_proj.4": 32, "pos_proj.0": 9}).items():
        shapes |= {f"{name}.weight": (32, inputs), f"{name}.bias": (32,)}
    shapes |= {"edge_proj.3.weight": (32,), "edge_proj.3.bias": (32,), "pos_embedding.gauss_B": (3, 4)}
    weights = {name: torch.randn(shape) * 0.2 for name, shape in shapes.items()}

    with monkeypatch.context() as patch:
        module = types.ModuleType("utils.easydict")
        module.EasyDict = type("EasyDict", (dict,), {"__module__": "utils.easydict"})
        patch.setitem(sys.modules, "utils", types.ModuleType("utils"))
        patch.setitem(sys.modules, "utils.easydict", module)
        config = module.EasyDict(lr=1e-4, model=module.EasyDict(name="x"))
        config.lr = 1e-4
        torch.save({"model": weights, "config": config, "epoch": 2, "global_step": 9}, path)
    return weights


def official_logits(base, weights, files, before, after, layout):
    """The forward pass written out from the documented arithmetic, with none of the package's code."""

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def projected(name, kind, number):
        return linear(f"{name}.2", F.gelu(linear(f"{name}.0", F.normalize(files[kind][f"scan_{number:02d}"], dim=0))))

    def edge(row):
        hidden = F.gelu(linear("edge_proj.0", files["edge_features"]["scan"][row]))
        return linear(
            "edge_proj.4", F.layer_norm(hidden, (32,), weights["edge_proj.3.weight"], weights["edge_proj.3.bias"])
        )

    def extra(number):
        turn = Rotation.from_euler("xyz", CENTERS[number] * 10000 ** (-3 / 8))
        return turn.apply([1, 0, 0]) * CENTERS[number].any()

    table = weights[f"{LLAMA}model.embed_tokens.weight"]
    tokens = [(table[token], np.zeros(3)) for token in before]
    for i in range(4):
        own = (projected("object_proj", "features", i), extra(i))
        tokens += [(table[len(table) - 6 + i], extra(i))] + [own] * (layout == "chat_scene")
        tokens.append((projected("object_img_proj", "image_features", i), extra(i)))
        nearest = np.linalg.norm(CENTERS - CENTERS[i], axis=1).argsort()[1:3]
        for j, row in zip(nearest, (2 * i, i + 1), strict=True) if layout == "3dgraphllm" else ():
            tokens += [own, (edge(row), np.array([1.0, 0, 0])), (projected("object_proj", "features", j), extra(j))]
    tokens += [(table[token], np.zeros(3)) for token in after]
    x, extras = torch.stack([each for each, _ in tokens]), torch.tensor(np.array([each for _, each in tokens])).float()

    def norm(name, x):
        return F.rms_norm(x, (32,), base[f"model.{name}.weight"], 1e-6)

    def adapted(name, x):
        lora = (
            weights[f"{LLAMA}model.{name}.lora_B.default.weight"]
            @ weights[f"{LLAMA}model.{name}.lora_A.default.weight"]
        )
        return x @ (base[f"model.{name}.weight"] + lora * 16 / 4).T

    angles = (torch.arange(len(x))[:, None] * 10000 ** (-torch.arange(4) / 4)).repeat(1, 2)
    for layer in ("layers.0", "layers.1"):
        hidden = norm(f"{layer}.input_layernorm", x)
        q, k, v = (adapted(f"{layer}.self_attn.{name}_proj", hidden).view(-1, 4, 8).transpose(0, 1) for name in "qkv")
        q, k = (each * angles.cos() + torch.cat([-each[..., 4:], each[..., :4]], -1) * angles.sin() for each in (q, k))
        scores = (q @ k.mT + extras @ extras.T) / 11**0.5 + torch.full((len(x), len(x)), -torch.inf).triu(1)
        x = x + adapted(f"{layer}.self_attn.o_proj", (scores.softmax(-1) @ v).transpose(0, 1).flatten(1))
        hidden = norm(f"{layer}.post_attention_layernorm", x)
        x = x + adapted(
            f"{layer}.mlp.down_proj",
            F.silu(adapted(f"{layer}.mlp.gate_proj", hidden)) * adapted(f"{layer}.mlp.up_proj", hidden),
        )
    return norm("norm", x) @ weights[f"{LLAMA}lm_head.weight"].T


@pytest.mark.parametrize("layout", ["chat_scene", "3dgraphllm"])
def test_a_converted_checkpoint_computes_what_the_official_code_does(
    make_backbone, files, tmp_path, monkeypatch, cli, layout
):
    backbone = make_backbone(num_key_value_heads=4)
    base = load_file(backbone / "model.safetensors")
    weights = official_checkpoint(base, tmp_path / "ckpt.pth", monkeypatch)
    if layout == "chat_scene":
        torch.save(
            {"model": {name: each for name, each in weights.items() if "edge_proj" not in name}}, tmp_path / "ckpt.pth"
        )
    status, _, error = cli(
        "convert",
        tmp_path / "ckpt.pth",
        "--backbone",
        backbone,
        "--prompts",
        tmp_path,
        "--layout",
        layout,
        "--out",
        tmp_path / "model",
    )
    assert status == 0, error

    model = QuatRoPEForCausalLM.from_pretrained(tmp_path / "model")
    inputs = model.processor(scene_in(tmp_path), "Which chair?")
    places = (inputs["object_index"][0] >= 0).nonzero().flatten()
    before, after = inputs["input_ids"][0, : places[0]], inputs["input_ids"][0, places[-1] + 1 :]
    assert model.processor.decode(before, skip_special_tokens=False) == "<s>Be brief. The room has ["
    assert model.processor.decode(after) == "] USER: Which chair? ASSISTANT: "
    expected = official_logits(base, weights, files, before, after, layout)
    torch.testing.assert_close(model(**inputs).logits[0], expected, atol=2e-4, rtol=1e-4)


def test_no_pickled_code_is_run(backbone, files, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": {}, "config": Payload()}, tmp_path / "ckpt.pth")
    with pytest.raises(InputError, match="could run code"):
        convert_checkpoint(tmp_path / "ckpt.pth", backbone, tmp_path, tmp_path / "model")
    assert not (tmp_path / "ran").exists() and not (tmp_path / "model").exists()


def test_a_missing_feature_is_an_error(files, tmp_path):
    assert list(scene_in(tmp_path).objects[1].edge_features) == files["edge_features"]["scan"][2:4].flatten().tolist()
    del files["features"]["scan_02"]
    torch.save(files["features"], tmp_path / "features.pt")
    with pytest.raises(InputError, match=r"features\.pt: there is no feature for scan_02"):
        scene_in(tmp_path)
