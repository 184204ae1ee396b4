"""The official files, built here at a tiny size to their documented layout."""

import json
import os
import sys
import types
from random import Random

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

import quatrope
from quatrope import InputError, QuatRoPEForCausalLM, Query, read_feature_scenes
from quatrope.processing import DEFAULT_REQUEST, IGNORED
from quatrope.select.official.checkpoint import convert_checkpoint
from quatrope.select.published_layouts import nearest_neighbors
from quatrope.select.roles import Role
from quatrope.training.examples import training_example
from quatrope.training.recipe import load_recipe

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
    (tmp_path / "prompts.py").write_text("raise SystemExit\ngrounding_prompt = ['Point at <description>!', 'Other']\n")
    return contents


def scene_in(folder):
    parts = {name: folder / f"{name}.pt" for name in ("features", "image_features", "edge_features")}
    return read_feature_scenes(folder / "val_attributes.pt", **parts)["scan"]


def official_checkpoint(base, path, monkeypatch, **options):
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
        config = module.EasyDict(lr=1e-4, model=module.EasyDict({"rope_mode": "igre"} | options))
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
        hidden = F.gelu(linear("edge_proj.0", F.normalize(files["edge_features"]["scan"][row], dim=0)))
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
        for j, row in zip(nearest, (2 * i, 2 * i + 1), strict=True) if layout == "3dgraphllm" else ():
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


@pytest.fixture
def convert(make_backbone, files, tmp_path, monkeypatch, cli):
    """Saves a checkpoint with these options, and runs the command on it with these flags."""
    backbone = make_backbone(num_key_value_heads=4)

    def run(*flags, **options):
        run.base = load_file(backbone / "model.safetensors")
        run.weights = official_checkpoint(run.base, tmp_path / "ckpt.pth", monkeypatch, **options)
        paths = ["--backbone", backbone, "--prompts", tmp_path, "--out", tmp_path / "model"]
        status, _, error = cli("convert", tmp_path / "ckpt.pth", *paths, *flags)
        return status, error

    return run


@pytest.fixture
def converted(convert, tmp_path):
    assert convert(knn=2)[0] == 0
    return quatrope.pipeline(tmp_path / "model")


def asked(pipe, call):
    """The text after the objects in the first prompt that `call` gives the model."""
    seen = []
    with pipe.model.register_forward_pre_hook(lambda _, args, kwargs: seen.append(kwargs), with_kwargs=True):
        call()
    last = (seen[0]["object_index"][0] >= 0).nonzero().max()
    return pipe.processor.decode(seen[0]["input_ids"][0, last + 1 :])


@pytest.mark.parametrize(("knn", "layout"), [(0, "chat_scene"), (2, "3dgraphllm")])
def test_a_converted_checkpoint_computes_what_the_official_code_does(convert, files, tmp_path, knn, layout):
    assert convert(knn=knn)[0] == 0
    model = QuatRoPEForCausalLM.from_pretrained(tmp_path / "model")
    inputs = model.processor(scene_in(tmp_path), "Which chair?")
    places = (inputs["object_index"][0] >= 0).nonzero().flatten()
    before, after = inputs["input_ids"][0, : places[0]], inputs["input_ids"][0, places[-1] + 1 :]
    assert model.processor.decode(before, skip_special_tokens=False) == "<s>Be brief. The room has ["
    assert model.processor.decode(after) == "] USER:  Which chair? ASSISTANT: "
    expected = official_logits(convert.base, convert.weights, files, before, after, layout)
    torch.testing.assert_close(model(**inputs).logits[0], expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["knn0", "knn2"])
def test_the_reference_checkpoints_give_the_official_tokens_and_logits(shared, tmp_path, cli, name):
    folder = shared / "official"
    paths = ["--backbone", folder / "backbone", "--prompts", folder / "prompts", "--out", tmp_path / "model"]
    assert cli("convert", folder / f"{name}.pth", *paths)[0] == 0
    model = QuatRoPEForCausalLM.from_pretrained(tmp_path / "model")
    parts = ("attributes", "uni3d_feats", "videofeats", "gnn_feats_2")
    scene = read_feature_scenes(*(folder / f"scan_{part}.pt" for part in parts))["scan"]
    ids = json.loads((folder / "token_ids.json").read_text())
    question = model.processor.decode(ids["train"]).removesuffix(" ASSISTANT: ")

    inputs = model.processor(scene, question)
    assert inputs["input_ids"][inputs["object_index"] < 0].tolist() == ids["p0"] + ids["p1"] + ids["eval"]
    expected = load_file(folder / "last_logits.safetensors")[name]
    torch.testing.assert_close(model(**inputs).logits[0, -1], expected, atol=1e-4, rtol=0)
    for labels in ({"target_ids": [3]}, {"answer": "<OBJ003>."}):
        tokens, end = model.processor(scene, question, **labels)["input_ids"][0], ids["p1"] + ids["train"] + ids["ans"]
        assert tokens[-len(end) :].tolist() == end
    reply = model.processor(scene, question, answer="Yes. <OBJ001> and <OBJ002>.")["labels"][0]
    assert model.processor.decode(reply[reply != IGNORED]) == "Yes. <OBJ001> and <OBJ002>."


@pytest.mark.parametrize(
    ("flags", "options", "message"),
    [
        (["--layout", "3dgraphllm"], {"knn": 0}, "knn=0, so its layout is chat_scene, not 3dgraphllm"),
        (["--layout", "chat_scene"], {"knn": 2}, "knn=2, so its layout is 3dgraphllm, not chat_scene"),
        (["--neighbors", "3"], {"knn": 2}, "knn=2, not 3"),
        ([], {}, "pass --layout"),
        ([], {"knn": 2, "bidirection": True}, "bidirection=True"),
        (["--request", "Which one?"], {"knn": 2}, "must hold <description> once"),
    ],
)
def test_what_contradicts_the_checkpoint_is_refused(convert, tmp_path, flags, options, message):
    status, error = convert(*flags, **options)
    assert status == 1 and message in error and not (tmp_path / "model").exists()


def test_a_description_is_wrapped_in_the_users_request_and_a_question_is_not(converted, tmp_path, cli):
    scene = scene_in(tmp_path)
    assert asked(converted, lambda: converted(scene, "the desk")) == "] USER:  Point at the desk! ASSISTANT: "
    assert asked(converted, lambda: converted.ask(scene, "Is <OBJ001> big?")) == "] USER:  Is <OBJ001> big? ASSISTANT: "
    assert converted.processor.settings["first_id_token"] + 1 in converted.processor(scene, "<OBJ001>?")["input_ids"]
    row = {"scene": scene, "text": "the desk", "prompt": "Find the desk."}
    assert asked(converted, lambda: converted(row)) == "] USER:  Find the desk. ASSISTANT: "
    example = training_example(converted.processor, scene, Query("scan", "the desk", (1,)), None, None)
    assert converted.processor.decode(example["input_ids"]).endswith("USER: Point at the desk! ASSISTANT: <OBJ001>.")

    (tmp_path / "scene.json").write_text(json.dumps(scene.to_dict()))
    arguments = [tmp_path / "scene.json", "the desk", "--model", tmp_path / "model", "--up", "z", "--scale", 1]
    assert cli("ask", *arguments)[:2] == (0, converted.ask(scene, "the desk") + "\n")
    assert json.loads(cli("ground", *arguments, "--json")[1])["reason"] == converted(scene, "the desk")["reason"]


def test_without_the_official_request_the_user_is_told(convert, tmp_path, caplog):
    (tmp_path / "prompts.py").unlink()
    assert convert("--layout", "chat_scene")[0] == 0 and "--request" in caplog.text
    processor = quatrope.QuatRoPEProcessor.from_pretrained(tmp_path / "model")
    assert processor.question("a bin") == DEFAULT_REQUEST.format(description="a bin")


def test_it_decodes_with_beams_and_a_penalty_on_the_reply_alone(converted, tmp_path):
    model, inputs = converted.model, converted.processor(scene_in(tmp_path), "Which chair?")
    decoding = model.generation_config
    assert (decoding.num_beams, decoding.repetition_penalty, decoding.max_new_tokens) == (5, 3.0, 64)
    options = {"num_beams": 1, "max_new_tokens": 2, "output_scores": True, "output_logits": True}
    output = model.generate(**inputs, **options, return_dict_in_generate=True)
    assert torch.equal(output.scores[0], output.logits[0])
    assert (output.scores[1] != output.logits[1])[0].nonzero().flatten().tolist() == [output.sequences[0, -2]]


def test_the_candidates_are_those_of_the_winning_beam(converted, tmp_path):
    model, scene, texts = converted.model, scene_in(tmp_path), ["the desk", "the lamp in the far corner", "a bin"]
    model.id_head.weight.data[:4] *= 4
    model.id_head.weight.data[4:] = 0
    for text, answer in zip(texts, converted(scene, texts, verify=False), strict=True):
        inputs, first = converted.processor(scene, f"Point at {text}!"), model.config.backbone_config.vocab_size
        tokens = model.generate(**inputs)
        step = int((tokens[0] >= first).nonzero()[0])
        logits = model(**{**inputs, "input_ids": tokens[:, :step], "attention_mask": None}).logits[0, -1, first:][:4]
        written = int(tokens[0, step]) - first
        logits[written] = logits.max()
        assert answer["candidates"][0]["id"] == answer["object_ids"][0] == written
        scores = [each["score"] for each in sorted(answer["candidates"], key=lambda each: each["id"])]
        assert scores == pytest.approx(logits.softmax(0).tolist(), abs=1e-4)


def as_format_2(folder, official_edge_fault):
    for name in ("config.json", "processor_config.json"):
        saved = json.loads((folder / name).read_text())
        settings = saved.get("settings", saved)
        for key in ("converted", "legacy_layout", "absent_embeddings", "request_template"):
            del settings[key]
        settings["official_edge_fault"] = official_edge_fault
        (folder / name).write_text(json.dumps(saved | ({} if "settings" in saved else {"format_version": 2})))
    (folder / "generation_config.json").write_text('{"max_new_tokens": 48, "eos_token_id": 1, "pad_token_id": 1}')
    return QuatRoPEForCausalLM.from_pretrained(folder)


def test_a_model_converted_in_format_2_is_corrected_and_a_trained_one_keeps_its_edges(converted, tmp_path, caplog):
    inputs = converted.processor(scene_in(tmp_path), "Which chair?")
    converted.model.save_pretrained(tmp_path / "trained")
    old = as_format_2(tmp_path / "model", True)
    assert torch.equal(
        old(**old.processor(scene_in(tmp_path), "Which chair?")).logits, converted.model(**inputs).logits
    )
    assert old.generation_config.num_beams == 5 and "convert its checkpoint again" in caplog.text

    doubled = {**inputs, "object_edge_features": 2 * inputs["object_edge_features"]}
    trained = as_format_2(tmp_path / "trained", False)
    torch.testing.assert_close(old(**doubled).logits, old(**inputs).logits)
    assert not torch.allclose(trained(**doubled).logits, trained(**inputs).logits, atol=1e-3)


def test_no_pickled_code_is_run(backbone, files, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": {}, "config": Payload()}, tmp_path / "ckpt.pth")
    with pytest.raises(InputError, match="could run code"):
        convert_checkpoint(tmp_path / "ckpt.pth", backbone, tmp_path, tmp_path / "model")
    assert not (tmp_path / "ran").exists() and not (tmp_path / "model").exists()


def paper_model(backbone, **changes):
    sizes = {"feature_size": 6, "image_feature_size": 5, "edge_feature_size": 7}
    settings = load_recipe("paper-7b", {"scenes": "s", "queries": "q", "steps": 1}).config
    return QuatRoPEForCausalLM.from_backbone(backbone, **settings | sizes | changes)


def test_an_absent_vector_is_counted_and_then_zero_learned_or_refused(converted, backbone, files, tmp_path, caplog):
    assert list(scene_in(tmp_path).objects[1].edge_features) == files["edge_features"]["scan"][2:4].flatten().tolist()
    del files["features"]["scan_02"]
    torch.save(files["features"], tmp_path / "features.pt")
    torch.save({}, tmp_path / "edge_features.pt")
    caplog.clear()
    scene = scene_in(tmp_path)
    assert [item.features is None for item in scene.objects] == [False, False, True, False]
    [warning] = caplog.messages
    assert "features.pt lacks 1 of 4 objects (first: scan, object 2)" in warning and "lacks 4 of 4" in warning

    inputs = converted.processor(scene, "the bin")
    assert inputs["object_features"][0].any(dim=1).tolist() == [True, True, False, True]
    assert converted.model(**inputs).logits.isfinite().all()
    with pytest.raises(InputError, match="no object has any"):
        converted(read_feature_scenes(tmp_path / "val_attributes.pt")["scan"], "the bin")

    model = paper_model(backbone)
    model(**model.processor(scene, "the bin", target_ids=[2])).loss.backward()
    assert model.model.object_encoder.absent.grad.any(dim=1).tolist() == [True, False, True]
    with pytest.raises(InputError, match=r"object 2: the model needs 6 features, and it has none; .*absent_embeddings"):
        paper_model(backbone, absent_embeddings=False).processor(scene, "the bin")


def test_the_scan_whose_objects_are_listed_twice_finds_its_vectors(tmp_path):
    torch.save({"scene0217_00": {"locs": torch.rand(2, 6)}}, tmp_path / "attributes.pt")
    for first in (0, 31):
        torch.save({f"scene0217_00_{first + n:02d}": torch.tensor([n + 1.0]) for n in (0, 1)}, tmp_path / "feats.pt")
        [scene] = read_feature_scenes(tmp_path / "attributes.pt", tmp_path / "feats.pt").values()
        assert [list(item.features) for item in scene.objects] == [[1], [2]]


def test_a_box_that_a_later_one_repeats_is_nobodys_neighbor():
    scene = quatrope.scene_from_boxes([[x, 0, 0.5, 1, 1, 1] for x in (0, 2, 2.001, 5)], up="z", scale=1)
    assert nearest_neighbors(scene, 2).tolist() == [[2, 3], [0, 3], [0, 3], [2, 0]]
    assert nearest_neighbors(scene, 2, skip_duplicates=False)[0].tolist() == [1, 2]


def test_the_paper_recipe_shuffles_objects_with_their_ids_edges_and_neighbors(backbone, files, tmp_path):
    processor, scene = paper_model(backbone).processor, scene_in(tmp_path)
    query = Query("scan", "unused", extra={"prompt": "What is by <OBJ003>?", "answers": ["<OBJ001>."]})

    def blocks(example):
        """What the eight tokens of each object hold."""
        names = {
            Role.FEATURES: "object_features",
            Role.IMAGE: "object_image_features",
            Role.EDGE: "object_edge_features",
        }
        slots = zip(example["object_index"], example["object_roles"], strict=True)
        return np.reshape([example[names[role]][index, 0] for index, role in slots if role in names], (4, 7))

    plain, orders = blocks(training_example(processor, scene, query, None, None)), set()
    for seed in range(5):
        example = training_example(processor, scene, query, Random(seed), None)
        order = [int(np.abs(CENTERS - center).sum(axis=1).argmin()) for center in example["object_centers"]]
        assert (blocks(example) == plain[order]).all()
        expected = f"What is by <OBJ00{order.index(3)}>? ASSISTANT:<OBJ00{order.index(1)}>."
        assert processor.decode(example["input_ids"]).endswith(expected)
        orders.add(tuple(order))
    assert len(orders) > 2
