import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForTokenClassification, AutoProcessor

import quatrope
from quatrope import InputError, QuatRoPEForGrounding
from quatrope.training.alfred import CREDIT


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


def moved(model):
    model.object_head.layers[1].weight.data += 0.1
    return model


def test_a_save_replaces_all_of_the_last_one_and_nothing_else(selector, room, tmp_path):
    theirs = ["notes.txt", ".git/HEAD", "checkpoint-5/config.json", "checkpoint-5/model.safetensors", "README.md"]
    for name in theirs:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    inode = tmp_path.stat().st_ino
    for options in ({}, {"max_shard_size": "50KB"}, {}):
        moved(selector).save_pretrained(tmp_path, **options)
        assert torch.equal(scores(QuatRoPEForGrounding.from_pretrained(tmp_path), room), scores(selector, room))
    assert [path.name for path in tmp_path.glob("model*")] == ["model.safetensors"]
    assert all((tmp_path / name).read_text() == "mine" for name in theirs) and tmp_path.stat().st_ino == inode


def test_a_pipeline_replaces_its_parts_and_a_model_leaves_them(selector, tmp_path):
    verifier = quatrope.GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier", alpha=0.25)
    quatrope.pipeline(selector, verifier=verifier).save_pretrained(tmp_path)
    selector.save_pretrained(tmp_path)
    assert quatrope.pipeline(tmp_path).verifier.config.alpha == 0.25
    quatrope.pipeline(selector).save_pretrained(tmp_path)
    assert quatrope.pipeline(tmp_path).verifier.config.alpha != 0.25 and not (tmp_path / "verifier").exists()


def test_one_kind_of_model_is_not_saved_over_another(selector, backbone, tmp_path):
    selector.save_pretrained(tmp_path / "selector")
    shutil.copytree(backbone, tmp_path / "llama")
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "config.json").write_text('{"port": 80}')
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    verifier = quatrope.GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier")
    for model, folder in ((verifier, "selector"), (selector.model, "selector"), (selector, "llama"), (selector, "app")):
        with pytest.raises(InputError, match="another folder"):
            model.save_pretrained(tmp_path / folder)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


KILLED_SAVES = """
import itertools, os, shutil, signal, sys, quatrope
folder = sys.argv[1]
pipe = quatrope.pipeline(folder + "/new")
for step in itertools.count():
    shutil.copytree(folder + "/old", f"{folder}/killed-{step}")
    if not os.fork():
        events = itertools.count()
        def kill(event, arguments):
            if event in ("os.rename", "os.remove", "os.link") and next(events) == 3 * step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill)
        pipe.save_pretrained(f"{folder}/killed-{step}", max_shard_size="200KB")
        os._exit(0)
    if not os.wait()[1]:
        break
"""


def test_a_save_that_is_killed_at_any_point_leaves_the_old_pipeline_or_the_new(selector, room, program, tmp_path):
    verifier = quatrope.GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier", alpha=0.25)
    quatrope.pipeline(selector, verifier=verifier).save_pretrained(tmp_path / "old")
    selector.config.score_temperature = 3.0
    quatrope.pipeline(moved(selector)).save_pretrained(tmp_path / "new")

    def answer(folder):
        return quatrope.pipeline(folder)(scene=room, text="the lamp on the desk")

    program("python", "-c", KILLED_SAVES, tmp_path)
    expected, folders = [answer(tmp_path / "old"), answer(tmp_path / "new")], list(tmp_path.glob("killed-*"))
    found = [expected.index(answer(folder)) for folder in folders]
    assert found.count(0) > 3 and found.count(1) > 3
    for folder in folders:
        selector.save_pretrained(folder)
        assert not [path for path in folder.rglob("*") if path.is_symlink() or ".partial" in path.name]


def test_a_card_follows_the_weights_and_keeps_a_users_edits(selector, tmp_path):
    card = tmp_path / "README.md"
    selector.record_training(["<b>q *x*.jsonl"])
    selector.merge_and_unload().save_pretrained(tmp_path)
    assert "<b>" not in card.read_text() and "*x*" not in card.read_text() and "not recorded" not in card.read_text()
    card.write_text(card.read_text() + "My own notes.")
    model = QuatRoPEForGrounding.from_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    assert "not recorded" not in card.read_text()
    moved(model).save_pretrained(tmp_path)
    assert "further data that was not recorded" in card.read_text() and card.read_text().endswith("My own notes.")


def test_the_bundled_weights_are_small_and_trained_on_no_dataset_but_alfred():
    assert sum(path.stat().st_size for path in quatrope.BUNDLED.rglob("*.safetensors")) < 40e6
    configs = [json.loads(path.read_text()) for path in quatrope.BUNDLED.rglob("config.json")]
    sources = {source for config in configs for source in config["trained_on"]}
    assert [each for each in sources if not each.startswith(("generated ", "model-written "))] == [CREDIT]
    assert all(config["trained_on"] for config in configs)
