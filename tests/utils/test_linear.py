import copy

import pytest
import torch


def logits(model, inputs, mode):
    with mode():
        return model(**inputs).logits


@pytest.mark.parametrize(
    "change",
    [
        lambda model: None,
        lambda model: model.disable_adapters(),
        lambda model: model.load_state_dict({name: each * 1.1 for name, each in model.state_dict().items()}),
        lambda model: model.double().float(),
        lambda model: model.merge_and_unload(),
    ],
)
def test_inference_mode_computes_what_the_weights_say_now(selector, room, change):
    inputs = selector.processor(room, "the chair by the window")
    logits(selector, inputs, torch.inference_mode)
    change(selector)
    plain = logits(selector, inputs, torch.no_grad)
    for model in (selector, copy.deepcopy(selector)):
        torch.testing.assert_close(logits(model, inputs, torch.inference_mode), plain, atol=1e-4, rtol=1e-4)


def test_answers_follow_training(selector, room):
    inputs = selector.processor(room, "the sofa", target_ids=["sofa"])
    before = logits(selector, inputs, torch.inference_mode)
    selector(**inputs).loss.backward()
    for name, parameter in selector.named_parameters():
        if ".lora_" in name:
            parameter.data -= parameter.grad.sign() / 20
    after = logits(selector, inputs, torch.inference_mode)
    assert not torch.allclose(before, after, atol=0.01)
    torch.testing.assert_close(after, logits(selector, inputs, torch.no_grad), atol=1e-4, rtol=1e-4)
