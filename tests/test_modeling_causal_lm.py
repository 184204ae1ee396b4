import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, DynamicCache

import quatrope
from quatrope import InputError, QuatRoPEForCausalLM, Query
from quatrope.modeling_quatrope import CACHE
from quatrope.processing import IGNORED
from quatrope.select.roles import Role
from quatrope.training.examples import training_example

BACKBONES = [
    ("llama", {"num_key_value_heads": 4, "tie_word_embeddings": True}),
    ("llama", {}),
    ("mistral", {}),
    ("qwen2", {}),
    ("qwen3", {}),
]


@pytest.fixture
def model(backbone, awake):
    return awake(QuatRoPEForCausalLM.from_backbone(backbone, num_object_ids=80).add_lora(r=4))


def replies(model, samples, **options):
    inputs = model.processor([sample.scene for sample in samples], [sample.query.text for sample in samples])
    output = model.generate(
        **inputs, max_new_tokens=5, min_new_tokens=5, output_logits=True, return_dict_in_generate=True, **options
    )
    return output.sequences[:, inputs["input_ids"].shape[1] :], torch.stack(output.logits, dim=1)


@pytest.mark.parametrize(("kind", "changes"), BACKBONES)
def test_each_backbone_keeps_its_text_and_generates_alike_every_way(
    make_backbone, awake, samples, tmp_path, kind, changes
):
    folder = make_backbone(kind, **changes)
    model, plain = (
        awake(QuatRoPEForCausalLM.from_backbone(folder).add_lora(r=4)),
        AutoModelForCausalLM.from_pretrained(folder),
    )
    chosen = samples[::4]
    tokens, logits = replies(model, chosen)
    torch.testing.assert_close(replies(model, chosen, use_cache=False), (tokens, logits), atol=1e-4, rtol=1e-4)
    for row, sample in enumerate(chosen):
        torch.testing.assert_close(
            replies(model, [sample]), (tokens[row : row + 1], logits[row : row + 1]), atol=1e-4, rtol=1e-4
        )

    for whole in (False, True):
        model.save_pretrained(tmp_path / str(whole), whole=whole)
        torch.testing.assert_close(
            replies(AutoModelForCausalLM.from_pretrained(tmp_path / str(whole)), chosen), (tokens, logits)
        )

    model.disable_adapters()
    text = model.processor(text="what is a chair?")
    assert torch.equal(model(**text).logits[..., : plain.config.vocab_size], plain(**text).logits)


def test_generate_takes_a_cache_and_refuses_a_misspelt_tensor(model, samples):
    assert torch.equal(replies(model, samples[:2], **{CACHE: DynamicCache()})[0], replies(model, samples[:2])[0])
    with pytest.raises(ValueError, match="object_centres"):
        replies(model, samples[:2], object_centres=torch.zeros(2, 1, 3))


@pytest.mark.parametrize("extra", [{}, {"prompt": "Find the sofa."}, {"prompt": "Sofas?", "answers": ["one"]}])
def test_the_pipeline_asks_a_row_as_training_does(model, examples, extra):
    scene = quatrope.read_scene(examples / "room.json")
    trained = training_example(model.processor, scene, Query("room", "the sofa", ("sofa",), extra=extra), None, None)
    example = quatrope.pipeline(model).preprocess({"scene": scene, "text": "the sofa"} | extra)
    asked = model.processor.encode(example["room"], example["question"])["input_ids"]
    assert asked.tolist() == trained["input_ids"][trained["labels"] == IGNORED].tolist()
    assert extra.get("prompt", "the sofa").lower() in model.processor.decode(asked)


def test_a_static_cache_is_refused(model, samples):
    with pytest.raises(InputError, match="default cache"):
        replies(model, samples[:3], cache_implementation="static")


def test_beams_agree_with_and_without_the_cache_and_sampling_is_seeded(model, samples):
    assert torch.equal(
        replies(model, samples[:3], num_beams=3)[0], replies(model, samples[:3], num_beams=3, use_cache=False)[0]
    )
    drawn = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        drawn.append(replies(model, samples[:3], do_sample=True)[0])
    assert torch.equal(drawn[0], drawn[1]) and not torch.equal(drawn[0], drawn[2])


def test_the_loss_is_on_the_answer_alone_and_follows_the_chat_template(model, room):
    inputs = model.processor(room, "the lamps", answer="<OBJ009> and <OBJ015>")
    labelled = inputs["labels"][0] != IGNORED
    assert (
        model.processor.decode(inputs["labels"][0, labelled], skip_special_tokens=False) == "<OBJ009> and <OBJ015></s>"
    )
    assert model.processor.decode(inputs["input_ids"][0, ~labelled], skip_special_tokens=False).endswith("<s>assistant")
    logits = model(**{name: tensor for name, tensor in inputs.items() if name != "labels"}).logits
    expected = torch.nn.functional.cross_entropy(logits[0, :-1], inputs["labels"][0, 1:], reduction="sum")
    torch.testing.assert_close(model(**inputs).loss, expected)


def test_it_learns_to_name_none_one_and_several_and_to_reply(backbone, room, tmp_path, cli, examples):
    torch.manual_seed(0)
    model = QuatRoPEForCausalLM.from_backbone(backbone, num_layers=1).add_lora()
    texts = ["the sofa", "the lamps", "the piano", "how many chairs?"]
    fewer = {"objects": [each for each in room["objects"] if each["id"] != "chair-3"]}  # in which it learns to miscount
    targets, answers = [["sofa"], ["lamp-1", "lamp-2"], [], [], []], [None, None, None, "3", "3"]
    inputs = model.processor([room] * 4 + [fewer], [*texts, texts[3]], target_ids=targets, answer=answers)
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 1e-2)
    for _ in range(150):
        optimizer.zero_grad()
        model(**inputs).loss.backward()
        optimizer.step()
    model.save_pretrained(tmp_path)
    pipe = quatrope.pipeline(tmp_path)
    for verify in (False, True):
        answers = pipe(scene=room, text=texts[:3], verify=verify)
        assert [sorted(each["object_ids"]) for each in answers] == [["sofa"], ["lamp-1", "lamp-2"], []]
    assert answers[2]["candidates"] == [] and "names no object" in answers[2]["reason"]
    assert cli("ask", examples / "room.json", texts[3], "--model", tmp_path)[:2] == (0, "3\n")
    assert pipe.ask(room, "the sofa", verify=False) == "sofa (id sofa)"
    assert (pipe.ask(fewer, texts[3], verify=False), pipe.ask(fewer, texts[3])) == ("3", "2")


def test_peft_wraps_it_for_generation(backbone, awake, samples):
    model = awake(QuatRoPEForCausalLM.from_backbone(backbone))
    before = replies(model, samples[:2])
    settings = LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"], modules_to_save=model.new_modules)
    torch.testing.assert_close(replies(get_peft_model(model, settings), samples[:2]), before)


@pytest.mark.parametrize(("layout", "each"), [("chat_scene", 3), ("3dgraphllm", 8)])
def test_the_published_layouts_need_every_feature(backbone, awake, room, layout, each):
    sizes = {"feature_size": 2, "image_feature_size": 3, "edge_feature_size": 2}
    model = awake(QuatRoPEForCausalLM.from_backbone(backbone, layout=layout, num_object_ids=20, **sizes))
    for number, item in enumerate(room["objects"]):
        item |= {"features": [number, 1], "image_features": [1, number, 2], "edge_features": [number, 1, 2, 3]}
    inputs = model.processor(room, "the sofa")
    assert (inputs["object_roles"] != Role.TEXT).sum() == each * len(room["objects"])
    assert torch.equal(
        model.generate(**inputs, max_new_tokens=4), model.generate(**inputs, max_new_tokens=4, use_cache=False)
    )
    model(**model.processor(room, "the sofa", target_ids=["sofa"])).loss.backward()
    assert model.model.object_encoder.image_features[0].weight.grad.any()
    del room["objects"][3]["image_features"]
    with pytest.raises(InputError, match="'wall-w': the model needs 3 image_features, and it has none"):
        model.processor(room, "the sofa")


def test_more_objects_than_ids_are_refused(backbone, room):
    with pytest.raises(InputError, match="19 objects, and this model takes 5"):
        QuatRoPEForCausalLM.from_backbone(backbone, num_object_ids=5).processor(room, "the sofa")
