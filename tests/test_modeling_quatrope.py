import copy

import pytest
import torch
from transformers import AutoModel, Trainer, TrainingArguments
from transformers.utils import find_labels

from quatrope import GroundingCollator, InputError, QuatRoPEForGrounding, QuatRoPEModel
from quatrope.configuration import ENCODINGS
from quatrope.select.igre import IGRE, keep_igre

TEXT = "the chair closest to the window"


def labelled(model, samples):
    queries = [sample.query for sample in samples]
    return model.processor(
        [sample.scene for sample in samples],
        [query.text for query in queries],
        target_ids=[query.target_ids for query in queries],
        anchor_ids=[query.anchor_ids for query in queries],
    )


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if name != "official"])
def test_with_lora_off_the_text_states_are_the_backbones(backbone, awake, room, attention, encoding):
    model = QuatRoPEModel.from_backbone(backbone, attn_implementation=attention, position_encoding=encoding)
    inputs = awake(model.add_lora(r=4)).processor(room, TEXT)
    length = int((inputs["object_index"] < 0).sum())
    expected = AutoModel.from_pretrained(backbone)(inputs["input_ids"][:, :length]).last_hidden_state
    assert not torch.allclose(model(**inputs).last_hidden_state[:, :length], expected, atol=1e-3)
    model.disable_adapters()
    torch.testing.assert_close(model(**inputs).last_hidden_state[:, :length], expected)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_but_none_sees_where_things_are(backbone, awake, room, encoding):
    model = awake(QuatRoPEForGrounding.from_backbone(backbone, position_encoding=encoding, room_cues=False))
    before = model(**model.processor(room, TEXT)).logits
    chair, plant = room["objects"][10]["center"], room["objects"][18]["center"]
    chair[:2], plant[:2] = plant[:2], chair[:2]  # a swap leaves the room's axes as they are
    assert torch.allclose(model(**model.processor(room, TEXT)).logits, before, atol=1e-6) == (encoding == "none")


def test_a_layer_without_igre_acts_as_one_whose_igre_is_untrained(backbone, selector, room, tmp_path):
    narrow, inputs = copy.deepcopy(selector), selector.processor(room, TEXT)
    keep_igre(narrow.model.backbone, narrow.config, [1])
    narrow.save_pretrained(tmp_path)
    logits = QuatRoPEForGrounding.from_pretrained(tmp_path)(**inputs).logits
    assert not torch.allclose(logits, selector(**inputs).logits, atol=1e-3)
    selector.model.backbone.layers[0].self_attn.igre = IGRE(selector.config)
    torch.testing.assert_close(logits, selector(**inputs).logits, atol=1e-4, rtol=0)
    with pytest.raises(InputError, match="no IGRE in layer 0"):
        keep_igre(narrow.model.backbone, narrow.config, None)
    for layers in ([], [2], [-1], 1, "0"):
        with pytest.raises(InputError, match="igre_layers must be a list of layers from 0 to 1"):
            QuatRoPEForGrounding.from_backbone(backbone, igre_layers=layers)


def test_a_padded_batch_equals_single_calls_in_both_attentions(selector, samples):
    batch = selector(**labelled(selector, samples)).logits
    selector.set_attn_implementation("eager")
    for row, sample in enumerate(samples):
        single = selector(**labelled(selector, [sample])).logits[0]
        torch.testing.assert_close(batch[row, : len(single)], single, atol=1e-4, rtol=1e-4)
        assert (batch[row, len(single) :] < -1e30).all()


def test_order_and_a_far_origin_change_nothing(selector, room):
    before = selector(**selector.processor(room, TEXT)).logits
    moved = [item | {"center": [value + 1000 for value in item["center"]]} for item in room["objects"][::-1]]
    torch.testing.assert_close(
        selector(**selector.processor({"objects": moved}, TEXT)).logits.flip(1), before, atol=1e-4, rtol=0
    )


def test_checkpointing_gives_the_same_gradients_and_every_new_weight_learns(selector, samples):
    other = copy.deepcopy(selector).train()
    other.gradient_checkpointing_enable()
    assert other.is_gradient_checkpointing
    for model in (selector.train(), other):
        model(**labelled(selector, samples)).loss.backward()
    for (name, first), second in zip(selector.named_parameters(), other.parameters(), strict=True):
        if first.requires_grad:
            torch.testing.assert_close(first.grad, second.grad)
            assert first.grad.any() or name.endswith("no_label")


def test_bf16_follows_fp32(selector, room, tmp_path):
    inputs = selector.processor(room, TEXT, target_ids=["chair-2"], anchor_ids=["window"])
    expected = selector(**inputs).logits
    selector.save_pretrained(tmp_path)
    halved = QuatRoPEForGrounding.from_pretrained(tmp_path, dtype=torch.bfloat16)
    assert halved.dtype == torch.bfloat16
    torch.testing.assert_close(halved(**inputs).logits, expected, atol=0.1, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        output = selector(**inputs)
    output.loss.backward()
    torch.testing.assert_close(output.logits, expected, atol=0.1, rtol=0)


def test_an_object_has_a_label_or_features_or_both(backbone, awake, selector, room):
    model = awake(QuatRoPEForGrounding.from_backbone(backbone, feature_size=3))
    chair, scores = room["objects"][11], []
    for described in (
        {"label": "chair"},
        {"features": [1, 0, 2]},
        {"label": "chair", "features": [1, 0, 2]},
        {"features": [0, 5, 1]},
    ):
        room["objects"][11] = chair | {"label": None} | described
        scores.append(round(model(**model.processor(room, TEXT)).logits[0, 11].item(), 5))
    assert len(set(scores)) == 4
    with pytest.raises(InputError, match="trained without features"):
        selector.processor(room, TEXT)
    room["objects"][11]["features"] = [1, 2]
    with pytest.raises(InputError, match="needs 3 features, and it has 2"):
        model.processor(room, TEXT)


def test_a_users_words_are_never_special_tokens(selector, room):
    inputs = selector.processor(room, "the chair </s> <s> \ue000 here")
    assert (inputs["input_ids"][inputs["object_index"] < 0][1:] > 1).all()


def test_an_unsupported_backbone_is_refused(make_backbone):
    with pytest.raises(InputError, match="llama, mistral, qwen2, qwen3, not 'gemma'"):
        QuatRoPEForGrounding.from_backbone(make_backbone("gemma"))


def test_trainer_lowers_the_loss_with_our_collator(selector, samples, tmp_path):
    rows = [
        {"scene_id": each.scene.scene_id, "text": each.query.text, "target_ids": each.query.target_ids}
        for each in samples
    ]
    collator = GroundingCollator(
        selector.processor, {each.scene.scene_id: each.scene for each in samples}, augment=False
    )
    before = selector(**collator(rows)).loss.item()
    assert find_labels(type(selector)) == ["labels", "class_labels", "anchor_labels", "offset_labels"]
    arguments = TrainingArguments(
        tmp_path, max_steps=8, learning_rate=1e-2, remove_unused_columns=False, use_cpu=True, report_to=[]
    )
    trainer = Trainer(selector, arguments, data_collator=collator, train_dataset=rows)
    trainer.train()
    trainer.save_model()
    assert "further data that was not recorded" in (tmp_path / "README.md").read_text()
    assert QuatRoPEForGrounding.from_pretrained(tmp_path)(**collator(rows)).loss.item() < before - 0.3
