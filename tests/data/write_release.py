"""Has an old release write the files that `tests/utils/test_old_formats.py` opens. It uses that release's own names.

    git archive COMMIT | tar x -C SCRATCH
    PYTHONPATH=SCRATCH python tests/data/write_release.py tests/data/format1

`format1` is by cf1526b and `format2` by 56baf4b. All their weights are random or trained on generated sentences.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from quatrope.parsing.tagger import TaggerConfig, TaggerModel
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import quatrope
from quatrope.cli import main
from quatrope.configuration import FORMAT_VERSION
from quatrope.training.parsing import ParseTask
from quatrope.training.recipe import Recipe

TEXTS = ["the red chair", "the lamp on the desk", "the chair closest to the window", "the chair left of the desk"]
BOXES = Path(__file__).resolve().with_name("study.csv")  # in centimetres, with y up


def shaken(model):
    """Much of a new model is zero, which would hide a fault."""
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) * 0.1
    return model.eval()


def selector():
    words = sorted({*" ".join(TEXTS).split(), *(line.split(",")[1] for line in BOXES.read_text().splitlines())})
    vocabulary = {word: number for number, word in enumerate(["<s>", "</s>", "<unk>", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>").save_pretrained("backbone")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(vocabulary), **sizes, bos_token_id=0, eos_token_id=1, initializer_range=0.2)
    LlamaForCausalLM(config).save_pretrained("backbone")
    model = shaken(quatrope.QuatRoPEForGrounding.from_backbone("backbone", num_waves=2).add_lora(r=2))
    model.config.backbone_name = model.config.backbone_config.name_or_path = "backbone"
    return model


def parser():
    task = ParseTask(Recipe(task="parse", out="unused", generated=1, steps=30, validation_rows=1))
    words = [word for word in task.model.config.words if len(word) < 8]
    model = task.model = TaggerModel(TaggerConfig(words, buckets=64, embedding_size=8, hidden_size=8))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for step in range(1200):
        optimizer.zero_grad()
        model(**task.collate([task.example(16 * step + row) for row in range(16)])).loss.backward()
        optimizer.step()
    return quatrope.Parser(model)


def write(folder):
    torch.manual_seed(0)
    folder.mkdir()
    with open(folder / "scene.json", "w") as file, contextlib.redirect_stdout(file):
        main(["scene", str(BOXES), "--up", "y", "--scale", "0.01"])
    turned = json.loads((folder / "scene.json").read_text())
    for each in turned["objects"]:
        each["center"] = np.multiply(each["center"], (-1, -1, 1)).tolist()
    (folder / "turned.json").write_text(json.dumps(turned) + "\n")
    main(["dataset", "rooms", "--rooms", "2", "--sentences", "2", "--out", str(folder / "dataset")])

    parts = {}
    if FORMAT_VERSION > 1:
        parts["recognizer"] = {"kinds": ["chair", "desk", "lamp", "sofa", "table"], "size": 8, "layers": 1}
        parts["weigher"] = {"size": 2}
    verifier = shaken(quatrope.GVerifierModel(quatrope.GVerifierConfig(hidden_size=4, alpha=0.4, **parts)))
    pipe = quatrope.pipeline(selector(), verifier=verifier, parser=parser() if parts else None, device="cpu")
    pipe.save_pretrained(folder / "pipeline", whole=True)

    pipe, scene = quatrope.pipeline(folder / "pipeline", device="cpu"), quatrope.read_scene(folder / "scene.json")
    tensors = {}

    def keep(name):
        def hook(module, args, kwargs, output):
            outputs = [output] if torch.is_tensor(output) else output[:]
            for kind, values in (("input", [*args, *kwargs.values()]), ("output", outputs)):
                tensors.update({f"{name}.{kind}.{at}": each.clone().contiguous() for at, each in enumerate(values)})

        return hook

    pipe.verifier.register_forward_hook(keep("rose"), with_kwargs=True)
    if parts:
        pipe.verifier.recognizer.register_forward_hook(keep("denoiser"), with_kwargs=True)
        pipe.verifier.weigher.register_forward_hook(keep("reranker"), with_kwargs=True)
    pipe.verifier.rerank(scene, TEXTS[-1], np.zeros(len(scene.objects)))
    save_file(tensors, folder / "tensors.safetensors")

    logits = {
        name: {
            text: pipe.model(**pipe.processor(quatrope.read_scene(folder / name), text)).logits[0].tolist()
            for text in TEXTS
        }
        for name in ("scene.json", "turned.json")
    }
    queries = quatrope.read_queries(folder / "dataset", "train")
    expected = {
        "logits": logits,
        "parses": {text: pipe.parser(text).to_dict() for text in TEXTS} if parts else None,
        "queries": [[each.scene_id, each.text, each.target_ids, each.anchor_ids] for each in queries],
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(target)
