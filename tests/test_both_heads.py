"""One set of weights that selects and replies."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForTokenClassification, AutoProcessor

import quatrope
from quatrope import InputError, QuatRoPEForCausalLM, QuatRoPEForGrounding
from quatrope.answers import in_words

TEXT = "the chair closest to the window"


@pytest.fixture(scope="module")
def tied(make_backbone):
    return make_backbone(tie_word_embeddings=True)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("saving", [QuatRoPEForGrounding, QuatRoPEForCausalLM])
def test_it_opens_under_either_head_whichever_saved_it(tied, awake, room, tmp_path, saving, whole):
    generator = awake(QuatRoPEForCausalLM.from_backbone(tied, num_layers=1, reply_head=True).add_lora(r=4))
    selector = generator.with_head(QuatRoPEForGrounding)
    scores, reply = (model(**model.processor(room, TEXT)) for model in (selector, generator))
    torch.testing.assert_close(reply.object_keys[..., 0], scores.logits)
    (selector if saving is QuatRoPEForGrounding else generator).save_pretrained(tmp_path, whole=whole)
    for auto, expected in ((AutoModelForTokenClassification, scores), (AutoModelForCausalLM, reply)):
        model = auto.from_pretrained(tmp_path)
        torch.testing.assert_close(model(**model.processor(room, TEXT)).logits, expected.logits)


def test_other_models_have_one_head(selector, backbone):
    with pytest.raises(InputError, match="no weights for a QuatRoPEForCausalLM"):
        selector.with_head(QuatRoPEForCausalLM)
    with pytest.raises(InputError, match="tied embeddings"):
        QuatRoPEForGrounding.from_backbone(backbone, reply_head=True)


def test_the_bundled_weights_select_answer_and_caption(room):
    model, scene = QuatRoPEForCausalLM.from_pretrained(quatrope.BUNDLED), quatrope.Scene.from_dict(room)
    inputs = model.processor(
        room, [TEXT, "which is nearer to the door, the plant or the sofa?", "describe the monitor"]
    )
    replies = model.processor.batch_decode(model.generate(**inputs)[:, inputs["input_ids"].shape[1] :])
    expected = ["chair (id chair-2)", "sofa (id sofa)", "the black monitor (id monitor) on the desk (id desk)"]
    assert [in_words(each, scene) for each in replies] == expected
    assert AutoProcessor.from_pretrained(quatrope.BUNDLED)(room, TEXT, target_ids=["sofa"])["labels"].shape == (1, 19)


def test_the_bundled_selector_reads_guessed_names_and_the_speakers_pose(pipe, room):
    def first(text, **options):
        return pipe(scene=room, text=text, verify=False, **options)["object_ids"]

    by_window = next(item for item in room["objects"] if item["id"] == "chair-2")
    by_window |= {"label": None, "label_scores": {"box": 0.5, "chair": 0.45}}
    assert first(TEXT) == ["chair-2"]
    north, south = ({"position": [2.3, y, 1.6], "facing": facing} for y, facing in ((1.0, 1.57), (6.0, -1.57)))
    by_window["label"] = "chair"
    assert [first("the chair left of the desk", viewpoint=each) for each in (north, south)] == [
        ["chair-1"],
        ["chair-2"],
    ]


def test_appearances_are_added_without_changing_an_answer_and_must_be_the_encoders(selector, room, tmp_path):
    before = selector(**selector.processor(room, TEXT)).logits
    selector.add_features(3, "a camera").save_pretrained(tmp_path)
    model = QuatRoPEForGrounding.from_pretrained(tmp_path)
    room["objects"][11]["appearance"] = [1, 0, 2]
    inputs = model.processor(room | {"appearance_encoder": "a camera"}, TEXT, target_ids=["sofa"])
    output = model(**inputs)
    torch.testing.assert_close(output.logits, before)
    output.loss.backward()
    assert inputs["object_features_mask"].sum() == 1 and model.model.object_encoder.features[-1].weight.grad.any()
    with pytest.raises(InputError, match="appearances from a camera, not another"):
        model.processor(room | {"appearance_encoder": "another"}, TEXT)
