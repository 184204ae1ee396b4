"""Files that old releases wrote, with the outputs that they gave. `tests/data/write_release.py` made them."""

import json
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file

import quatrope
from quatrope.configuration import FORMAT_VERSION

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(scope="module", params=["format1", "format2"])
def release(request):
    return DATA / request.param


@pytest.fixture(scope="module")
def expected(release):
    return json.loads((release / "expected.json").read_text())


@pytest.fixture(scope="module", params=["as it was saved", "saved again"])
def old_pipe(request, release, tmp_path_factory):
    folder = release / "pipeline"
    if request.param == "saved again":
        pipe, folder = quatrope.pipeline(folder, device="cpu"), tmp_path_factory.mktemp("again")
        pipe.save_pretrained(folder)
        versions = {json.loads(path.read_text())["format_version"] for path in folder.rglob("config.json")}
        assert versions == {FORMAT_VERSION}
    return quatrope.pipeline(folder, device="cpu")


def cut_to(new, old):
    """`new` without the keys that were added since `old` was written."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: cut_to(new[key], old[key]) for key in old}
    if isinstance(new, list) and isinstance(old, list):
        return [cut_to(*pair) for pair in zip(new, old, strict=True)]
    return new


@pytest.mark.parametrize("name", ["scene.json", "turned.json"])
def test_the_selector_gives_its_logits(release, old_pipe, expected, name):
    scene = quatrope.read_scene(release / name)
    for text, logits in expected["logits"][name].items():
        found = old_pipe.model(**old_pipe.processor(scene, text)).logits[0]
        assert found.tolist() == pytest.approx(logits, abs=1e-4)


def test_the_verifiers_networks_give_their_outputs(release, old_pipe):
    verifier, saved = old_pipe.verifier, load_file(release / "tensors.safetensors")
    networks = {"rose": verifier, "denoiser": verifier.denoiser, "reranker": verifier.reranker}
    present = {name for name, network in networks.items() if network is not None}
    assert present == ({"rose"} if release.name == "format1" else set(networks))
    assert verifier.config.alpha == 0.4
    for name in present:
        inputs, outputs = (
            [saved[f"{name}.{kind}.{at}"] for at in range(sum(key.startswith(f"{name}.{kind}") for key in saved))]
            for kind in ("input", "output")
        )
        found = networks[name](*inputs)
        torch.testing.assert_close([found] if torch.is_tensor(found) else list(found[:]), outputs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("release", [DATA / "format2"], scope="module", ids=["format2"])
def test_the_parser_gives_its_parses(old_pipe, expected):
    folder = Path(old_pipe.model.name_or_path, "parser")
    for parser in (old_pipe.parser, quatrope.Parser.from_pretrained(folder)):
        for text, parse in expected["parses"].items():
            assert cut_to(parser(text).to_dict(), parse) == parse


def test_a_printed_scene_is_the_room_of_its_table(release):
    scene, table = quatrope.read_scene(release / "scene.json"), quatrope.read_scene(DATA / "study.csv")
    assert scene.to_dict() == json.loads((release / "scene.json").read_text())
    for item, same in zip(scene.objects, table.objects, strict=True):
        assert (item.id, item.label, item.color) == (same.id, same.label, same.color)
        assert item.center + item.size == pytest.approx(same.center + same.size)


def test_a_built_dataset_gives_its_queries_and_scenes(release, expected):
    queries, scenes = list(quatrope.read_queries(release / "dataset")), quatrope.read_scenes(release / "dataset")
    rows = [[each.scene_id, each.text, list(each.target_ids), list(each.anchor_ids)] for each in queries]
    assert rows == expected["queries"]
    assert quatrope.load_queries(release / "dataset")["text"] == [each.text for each in queries]
    written = [json.loads(line) for line in (release / "dataset/scenes.jsonl").read_text().splitlines()]
    assert [scene.to_dict() for scene in scenes.values()] == written


def test_an_adapter_over_the_bundled_selector_opens_on_the_weights_that_it_had():
    folder = DATA / "format2" / "adapter"
    model = quatrope.QuatRoPEForGrounding.from_pretrained(folder)
    logits = model(**model.processor(folder.with_name("scene.json"), "the red chair")).logits[0]
    assert logits.tolist() == pytest.approx(json.loads((folder / "logits.json").read_text()), abs=1e-3)
    with pytest.raises(quatrope.InputError, match="bundled selector of format 2"):
        PeftModel.from_pretrained(quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED), folder)
