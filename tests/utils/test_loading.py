"""Loading behaves as in transformers."""

import json

import pytest
import torch
from transformers import AutoModelForTokenClassification, BitsAndBytesConfig

import quatrope
from quatrope import QuatRoPEForCausalLM, QuatRoPEForGrounding


def logits(model, room):
    return model(**model.processor(room, "the red chair")).logits


@pytest.fixture
def saved(selector, tmp_path):
    selector.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("loader", [QuatRoPEForGrounding, AutoModelForTokenClassification])
def test_the_usual_options_take_effect(loader, saved, selector, room):
    for name in ("dtype", "torch_dtype"):
        model = loader.from_pretrained(saved, **{name: torch.bfloat16})
        assert {each.dtype for each in model.parameters()} == {torch.bfloat16}
    eager = loader.from_pretrained(saved, attn_implementation="eager")
    assert eager(**eager.processor(room, "the red chair"), output_attentions=True).attentions[0].ndim == 4
    options = {"use_safetensors": True, "low_cpu_mem_usage": True, "device_map": "balanced"}
    model, info = loader.from_pretrained(saved, output_loading_info=True, **options)
    assert not info["missing_keys"] and torch.equal(logits(model.cpu(), room), logits(selector, room))
    trainable = [{name for name, each in one.named_parameters() if each.requires_grad} for one in (model, selector)]
    assert trainable[0] == trainable[1]


def test_a_model_that_is_offloaded_in_part_answers_the_same(saved, selector, room, tmp_path):
    places = {"object_head": "cpu", "model.object_encoder": "cpu", "model.backbone.layers.1": "disk"}
    places |= {f"model.backbone.{name}": "cpu" for name in ("embed_tokens", "layers.0", "norm", "rotary_emb")}
    pipe = quatrope.pipeline(saved, model_kwargs={"device_map": places, "offload_folder": tmp_path / "offload"})
    assert pipe(room, "the red chair") == quatrope.pipeline(selector)(room, "the red chair")


def test_only_the_backbone_is_quantized_and_the_model_is_still_saved_light(make_backbone, awake, room, tmp_path):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    backbone = make_backbone(hidden_size=64, intermediate_size=128, head_dim=16)
    plain = awake(QuatRoPEForGrounding.from_backbone(backbone).add_lora(r=4))
    plain.save_pretrained(tmp_path / "plain")
    model = QuatRoPEForGrounding.from_pretrained(
        tmp_path / "plain", quantization_config=BitsAndBytesConfig(load_in_4bit=True)
    )
    quantized = [name for name, each in model.named_modules() if isinstance(each, bitsandbytes.nn.Linear4bit)]
    assert len(quantized) == 14 and all(name.endswith("_proj.base_layer") for name in quantized)
    assert torch.corrcoef(torch.cat([logits(model, room), logits(plain, room)]))[0, 1] > 0.6
    model.save_pretrained(tmp_path / "again")
    assert torch.equal(logits(QuatRoPEForGrounding.from_pretrained(tmp_path / "again"), room), logits(plain, room))


def test_a_tied_head_stays_tied(make_backbone, tmp_path):
    model = QuatRoPEForCausalLM.from_backbone(make_backbone(tie_word_embeddings=True))
    for whole in (False, True):
        model.save_pretrained(tmp_path, whole=whole)
        loaded = QuatRoPEForCausalLM.from_pretrained(tmp_path)
        assert loaded.lm_head.weight is loaded.get_input_embeddings().weight


REMOTE = """
import json, sys, transformers
folder, out = sys.argv[1:]
pipe = transformers.pipeline("3d-visual-grounding", model=folder, trust_remote_code=True)
model = transformers.AutoModelForTokenClassification.from_pretrained(folder, trust_remote_code=True)
processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=True)
model.save_pretrained(out)
print(json.dumps(model(**processor("examples/room.json", "the red chair")).logits.tolist()))
"""


def test_a_saved_model_opens_with_trust_remote_code_and_no_import(saved, selector, room, program, tmp_path):
    printed = program("python", "-c", REMOTE, saved, tmp_path / "again", HF_MODULES_CACHE=str(tmp_path / "modules"))
    torch.testing.assert_close(torch.tensor(json.loads(printed)), logits(selector, room))
    assert [path.name for path in (tmp_path / "again").glob("*.py")] == ["quatrope_auto.py"]
    card = (saved / "README.md").read_text()
    assert "license: " in card and "pip install quatrope" in card


@pytest.mark.parametrize("first", ["import quatrope.cli", "import quatrope.processing", "import quatrope, peft"])
def test_every_name_and_the_default_pipeline_work_after_any_import(first, program):
    script = f"""{first}; import quatrope, transformers
pipe = transformers.pipeline("3d-visual-grounding")
assert all(getattr(quatrope, name) for name in quatrope.__all__)
print(pipe(scene="examples/room.json", text="the sofa")["object_ids"])"""
    assert program("python", "-c", script).strip() == "['sofa']"


def test_every_part_goes_to_the_pipelines_device(selector):
    pipe = quatrope.pipeline(selector, device="meta")
    assert {each.device.type for each in (pipe.model, pipe.verifier, pipe.parser.model)} == {"meta"}
    assert quatrope.pipelines.default_verifier().device.type == "cpu"


def test_a_stored_model_of_format_2_keeps_its_answers(shared):
    scenes = quatrope.read_scenes(shared / "scannet" / "scenes_dev.jsonl")
    rows = [json.loads(line) for line in (shared / "stored" / "answers.jsonl").read_text().splitlines()][:100]
    pipe = quatrope.pipeline(shared / "stored" / "tuned")
    assert pipe.verifier.denoiser is not None and pipe.verifier.reranker is not None
    answers = pipe([{"scene": scenes[row["scene_id"]], "text": row["text"]} for row in rows])
    assert sum(answer["candidates"][0]["id"] == row["top_id"] for answer, row in zip(answers, rows, strict=True)) > 90
