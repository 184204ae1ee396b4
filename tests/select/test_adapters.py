"""peft over our models."""

import json
import shutil

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForTokenClassification, Trainer, TrainingArguments, pipeline

import quatrope
from quatrope import InputError, QuatRoPEForCausalLM, QuatRoPEForGrounding

TEXT = "the chair left of the desk"
pytestmark = pytest.mark.filterwarnings("ignore:You are trying to modify a model with PEFT for a second time")


def tuned(model, room, **settings):
    """The model after two steps under a new adapter, its inputs, and its logits."""
    inputs = model.processor(room, TEXT, target_ids=["chair-1"])
    before = model(**inputs).logits
    wrapped = get_peft_model(model, LoraConfig(**{"target_modules": ["q_proj", "v_proj"]} | settings))
    torch.testing.assert_close(wrapped(**inputs).logits, before)
    optimizer = torch.optim.SGD([each for each in wrapped.parameters() if each.requires_grad], lr=0.05)
    for _ in range(2):
        wrapped(**inputs).loss.backward()
        optimizer.step()
    logits = wrapped(**inputs).logits
    assert not torch.allclose(logits, before, atol=1e-2)
    return wrapped, inputs, logits


def assert_logits(model, inputs, expected):
    torch.testing.assert_close(model(**inputs).logits, expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"modules_to_save": ["object_head"]},
        {"modules_to_save": ["igre", "object_encoder", "object_head"], "task_type": "TOKEN_CLS"},
        {"target_modules": "all-linear"},
        {"bias": "all"},
    ],
)
def test_whatever_trains_is_saved_with_the_adapter(selector, room, tmp_path, settings):
    selector.save_pretrained(tmp_path / "base")
    wrapped, inputs, logits = tuned(QuatRoPEForGrounding.from_pretrained(tmp_path / "base"), room, **settings)
    wrapped.save_pretrained(tmp_path / "adapter")
    loaded = PeftModel.from_pretrained(QuatRoPEForGrounding.from_pretrained(tmp_path / "base"), tmp_path / "adapter")
    assert_logits(loaded, inputs, logits)
    loaded.merge_and_unload().save_pretrained(tmp_path / "merged")
    assert_logits(QuatRoPEForGrounding.from_pretrained(tmp_path / "merged"), inputs, logits)
    assert "not recorded" in (tmp_path / "merged" / "README.md").read_text()
    assert_logits(QuatRoPEForGrounding.from_pretrained(tmp_path / "adapter"), inputs, logits)


def test_an_adapters_folder_opens_as_the_tuned_model_everywhere(selector, room, examples, cli, tmp_path):
    verifier = quatrope.GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier", alpha=0.25)
    quatrope.pipeline(selector, verifier=verifier).save_pretrained(tmp_path / "base")
    wrapped, inputs, logits = tuned(QuatRoPEForGrounding.from_pretrained(tmp_path / "base"), room)
    expected = quatrope.pipeline(wrapped)(scene=room, text=TEXT)["candidates"][0]
    wrapped.save_pretrained(tmp_path / "adapter")
    shutil.rmtree(tmp_path / "base")
    folder = (tmp_path / "adapter").rename(tmp_path / "moved")

    assert_logits(AutoModelForTokenClassification.from_pretrained(folder), inputs, logits)
    answers = [
        each(scene=room, text=TEXT) for each in (quatrope.pipeline(folder), pipeline("3d-visual-grounding", folder))
    ]
    answers.append(json.loads(cli("ground", examples / "room.json", TEXT, "--model", folder, "--json")[1]))
    assert all(
        each["candidates"][0] == expected | {"score": pytest.approx(expected["score"], abs=1e-3)} for each in answers
    )
    assert "not recorded" in (folder / "README.md").read_text()
    with pytest.raises(InputError, match="holds a peft adapter"):
        selector.save_pretrained(folder)


def test_a_model_that_was_never_saved_goes_with_its_adapter(backbone, awake, room, tmp_path):
    wrapped, inputs, logits = tuned(awake(QuatRoPEForCausalLM.from_backbone(backbone)), room, task_type="CAUSAL_LM")
    wrapped.save_pretrained(tmp_path)
    assert_logits(AutoModelForCausalLM.from_pretrained(tmp_path), inputs, logits)
    weights = load_file(tmp_path / "adapter_model.safetensors")
    kept = {name: each.clone() for name, each in weights.items() if "v_proj.lora_B" not in name}
    save_file(kept, tmp_path / "adapter_model.safetensors")
    with pytest.raises(InputError, match="lacks some of its weights"):
        QuatRoPEForCausalLM.from_pretrained(tmp_path)


def test_a_whole_base_model_is_named_and_not_copied(selector, room, tmp_path):
    selector.merge_and_unload().save_pretrained(tmp_path / "base")
    wrapped, inputs, logits = tuned(QuatRoPEForGrounding.from_pretrained(tmp_path / "base"), room)
    wrapped.save_pretrained(tmp_path / "adapter")
    assert not list((tmp_path / "adapter").rglob("model.safetensors"))
    assert_logits(AutoModelForTokenClassification.from_pretrained(tmp_path / "adapter"), inputs, logits)
    assert_logits(quatrope.pipeline(tmp_path / "adapter").model, inputs, logits)


def test_trainer_resumes_an_adapter(selector, room, tmp_path):
    selector.save_pretrained(tmp_path / "base")
    rows = [{"scene": room, "text": TEXT, "target_ids": ["chair-1"]}]
    collator = quatrope.GroundingCollator(selector.processor, augment=False)

    def train(**options):
        model = QuatRoPEForGrounding.from_pretrained(tmp_path / "base")
        model = get_peft_model(model, LoraConfig(target_modules=["q_proj"]))
        arguments = TrainingArguments(
            tmp_path / "run", max_steps=4, save_steps=2, learning_rate=1e-2, remove_unused_columns=False, use_cpu=True
        )
        Trainer(model, arguments, data_collator=collator, train_dataset=rows).train(**options)
        return model.eval()

    logits = train()(**collator(rows)).logits
    assert_logits(train(resume_from_checkpoint=str(tmp_path / "run" / "checkpoint-2")), collator(rows), logits)
