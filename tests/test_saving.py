import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForTokenClassification, AutoProcessor

import quatrope
from quatrope import InputError, QuatRoPEForGrounding


def scores(model, room):
    return model(**model.processor(room, "the red chair")).logits


def test_a_light_model_holds_only_what_was_added_and_opens_through_the_auto_classes(selector, room, tmp_path):
    selector.save_pretrained(tmp_path)
    assert not any("embed_tokens" in name or "base_layer" in name for name in load_file(tmp_path / "model.safetensors"))
    assert not (tmp_path / "adapter_config.json").exists() and (tmp_path / "README.md").exists()
    assert isinstance(AutoConfig.from_pretrained(tmp_path), quatrope.QuatRoPEConfig)
    inputs = AutoProcessor.from_pretrained(tmp_path)(room, "the red chair")
    assert torch.equal(
        AutoModelForTokenClassification.from_pretrained(tmp_path)(**inputs).logits, scores(selector, room)
    )
    assert torch.equal(
        AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state, selector.model(**inputs).last_hidden_state
    )


def test_a_base_model_saves_and_loads(backbone, awake, room, tmp_path):
    model = awake(quatrope.QuatRoPEModel.from_backbone(backbone).add_lora(r=2))
    model.save_pretrained(tmp_path)
    inputs = model.processor(room, "the red chair")
    assert torch.equal(
        AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state, model(**inputs).last_hidden_state
    )


def test_a_merged_model_needs_nothing_else(backbone, awake, room, tmp_path):
    shutil.copytree(backbone, tmp_path / "backbone")
    model = awake(QuatRoPEForGrounding.from_backbone(tmp_path / "backbone").add_lora(r=4))
    expected = scores(model, room)
    model.merge_and_unload().save_pretrained(tmp_path / "model", max_shard_size="100KB")
    shutil.rmtree(tmp_path / "backbone")
    torch.testing.assert_close(
        scores(QuatRoPEForGrounding.from_pretrained(tmp_path / "model"), room), expected, atol=1e-4, rtol=0
    )


def test_a_change_to_the_backbone_is_never_lost(selector, room, tmp_path):
    selector.model.backbone.layers[0].input_layernorm.weight.data[3] += 1
    selector.save_pretrained(tmp_path)
    assert torch.equal(scores(QuatRoPEForGrounding.from_pretrained(tmp_path), room), scores(selector, room))


@pytest.mark.parametrize("part", ["igre.query.weight", "lora_B", "object_head"])
def test_a_missing_weight_is_an_error(selector, tmp_path, part):
    selector.save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file(
        {name: each.clone() for name, each in weights.items() if part not in name}, tmp_path / "model.safetensors"
    )
    with pytest.raises(InputError, match=f"{part}.* is missing"):
        QuatRoPEForGrounding.from_pretrained(tmp_path)


def test_other_folders_are_refused(selector, backbone, tmp_path):
    with pytest.raises(InputError, match="use from_backbone"):
        QuatRoPEForGrounding.from_pretrained(backbone)
    with pytest.raises(InputError, match=r"no config\.json"):
        QuatRoPEForGrounding.from_pretrained(tmp_path)
    selector.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(InputError, match="newer quatrope"):
        QuatRoPEForGrounding.from_pretrained(tmp_path)


def test_saving_keeps_a_users_card(selector, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    selector.save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_the_bundled_weights_are_small_and_free_of_any_dataset():
    assert sum(path.stat().st_size for path in quatrope.BUNDLED.rglob("*.safetensors")) < 25e6
    configs = [json.loads(path.read_text()) for path in quatrope.BUNDLED.rglob("config.json")]
    expected = [["generated rooms and sentences"]] * 3 + [["generated rooms, scanned virtually"]]
    assert sorted(config["trained_on"] for config in configs) == expected


def test_a_model_of_format_1_opens_whole_and_is_saved_again_in_todays(selector, room, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    selector.save_pretrained(old)
    quatrope.GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier").save_pretrained(old / "verifier")
    expected = quatrope.pipeline(old)(scene=room, text="the lamp on the desk")
    for name, added in (("config.json", {"igre_layers"}), ("verifier/config.json", {"recognizer", "weigher"})):
        saved = {key: value for key, value in json.loads((old / name).read_text()).items() if key not in added}
        (old / name).write_text(json.dumps(saved | {"format_version": 1}))
    pipe = quatrope.pipeline(old)
    assert pipe(scene=room, text="the lamp on the desk") == expected
    pipe.save_pretrained(new)
    for part in (".", "verifier"):
        assert json.loads((new / part / "config.json").read_text())["format_version"] == 2
        torch.testing.assert_close(*(load_file(each / part / "model.safetensors") for each in (old, new)))
