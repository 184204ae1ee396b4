import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import quatrope
from quatrope import InputError
from quatrope.hub_datasets.synthetic import generate
from quatrope.language.name_encoder import NameEncoder
from quatrope.training import launch
from quatrope.training.calibration import calibrate
from quatrope.training.launch import run
from quatrope.training.recipe import load_recipe, recipe_from_arguments, recipe_names
from quatrope.training.stream import Stream, hold_out

ROOT = Path(__file__).parents[2]


@pytest.fixture
def recipe(backbone, tmp_path):
    settings = {
        "backbone": str(backbone),
        "generated": 1,
        "steps": 8,
        "batch_size": 4,
        "micro_batch_size": 2,
        "max_tokens": 40,
    }
    settings |= {"validation_rows": 5, "save_every": 2, "threads": 1, "precision": "fp32", "lora": {"r": 2}}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(settings))
    return str(tmp_path / "tiny.yaml")


def train(recipe, out, **overrides):
    return run(load_recipe(recipe, {"out": str(out)} | overrides))


def weights(folder):
    return load_file(folder / "model.safetensors")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


# accelerate shards only on accelerators, but torch can shard on CPUs, so the choice is made for it here. The settings
# are the example's, as `accelerate launch` passes them on.
SHARDED = """
import os, yaml
from accelerate import Accelerator, DistributedType, FullyShardedDataParallelPlugin
from torch.distributed.fsdp import FSDPModule
from quatrope.training import launch
for key, value in yaml.safe_load(open("examples/accelerate/fsdp.yaml"))["fsdp_config"].items():
    os.environ[key.upper().replace("LAYER_CLS", "CLS")] = str(value)
start = Accelerator.__init__
def sharded(self, **options):
    start(self, **options)
    self.state.distributed_type, self.state.fsdp_plugin = DistributedType.FSDP, FullyShardedDataParallelPlugin()
train = launch.train
def checked(task, *arguments):
    result = train(task, *arguments)
    layers = task.model.model.backbone.layers
    assert all(isinstance(layer, FSDPModule) for layer in layers)
    assert type(layers[0].self_attn.igre.value).__name__ == "DTensor"
    return result
Accelerator.__init__, launch.train = sharded, checked
launch.main()
"""


@pytest.fixture
def two_processes(program, tmp_path):
    """Trains on two CPU processes, and gives the output."""

    def launched(sharded, *arguments):
        (tmp_path / "sharded.py").write_text(SHARDED)
        launcher = ("--nproc_per_node", 2, "--master_addr", "127.0.0.1", "--master_port", free_port())
        script = tmp_path / "sharded.py" if sharded else "train_accelerate.py"
        return program("torchrun", *launcher, script, *arguments, ACCELERATE_USE_CPU="1")

    return launched


@pytest.mark.parametrize(
    ("task", "model_type", "sharded"),
    [
        ("select", "llama", False),
        ("generate", "llama", False),
        ("generate", "llama", True),
        ("select", "mistral", True),
        ("generate", "qwen2", True),
        ("select", "qwen3", True),
    ],
)
def test_two_processes_give_the_weights_of_one_and_count_each_row_once(
    recipe, make_backbone, tmp_path, two_processes, task, model_type, sharded
):
    # Small Qwens tie their embeddings, which FSDP then shards as one group.
    backbone = str(make_backbone(model_type, tie_word_embeddings=model_type.startswith("qwen")))
    alone = train(recipe, tmp_path / "one", task=task, backbone=backbone, micro_batch_size=4)
    output = two_processes(sharded, recipe, "--backbone", backbone, "--task", task, "--out", tmp_path / "two")
    assert f"validation_accuracy {alone['validation_accuracy']:.5g}, validation_rows 5" in output
    # Adam turns a gradient that is zero but for rounding into a full step, so a few weights may differ.
    first, second = (
        torch.cat([each.flatten() for each in weights(tmp_path / name).values()]) for name in ("one", "two")
    )
    assert ((first - second).abs() > 1e-5).float().mean() < 0.01


def test_a_sharded_run_in_bf16_follows_fp32(recipe, make_backbone, tmp_path, two_processes):
    backbone = str(make_backbone("qwen2", tie_word_embeddings=True))
    exact = train(recipe, tmp_path / "one", task="generate", backbone=backbone, steps=2)["validation_loss"]
    flags = ("--backbone", backbone, "--task", "generate", "--steps", 2, "--precision", "bf16")
    output = two_processes(True, recipe, *flags, "--out", tmp_path / "two")
    assert float(re.search(r"validation_loss ([\d.]+)", output)[1]) == pytest.approx(exact, rel=0.02)


def test_each_run_of_a_process_computes_at_its_own_precision(recipe, tmp_path, monkeypatch):
    make_task, seen = launch.make_task, []

    def watched(*arguments):
        task = make_task(*arguments)
        layer = task.model.model.backbone.layers[0].mlp
        layer.register_forward_hook(lambda module, inputs, output: seen[-1].add(output.dtype))
        return task

    monkeypatch.setattr(launch, "make_task", watched)
    for number, precision in enumerate(("fp32", "bf16", "fp32")):
        seen.append(set())
        train(recipe, tmp_path / str(number), steps=1, precision=precision)
    assert seen == [{torch.float32}, {torch.bfloat16}, {torch.float32}]


KILLED_IN_A_SAVE = """
import os, signal, sys, torch
from quatrope.training.launch import main
save = torch.save
def dying(state, file):
    save(state, file)
    if state["step"] == 4:
        file.truncate(1000)
        os.kill(os.getpid(), signal.SIGKILL)
torch.save = dying
main(sys.argv[1:])
"""


def test_a_run_killed_in_the_middle_of_a_save_resumes_to_the_same_weights(recipe, tmp_path, capsys):
    dropout = {"lora.lora_dropout": 0.2}
    train(recipe, tmp_path / "whole", **dropout)
    command = [
        sys.executable,
        "-c",
        KILLED_IN_A_SAVE,
        recipe,
        "--lora.lora_dropout",
        "0.2",
        "--out",
        tmp_path / "killed",
    ]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert torch.load(tmp_path / "killed/checkpoint/state.pt", weights_only=True)["step"] == 2
    with pytest.raises(InputError, match="stopped run with another seed"):
        train(recipe, tmp_path / "killed", seed=1, **dropout)
    capsys.readouterr()
    train(recipe, tmp_path / "killed", **dropout)
    assert " 0/8 " not in capsys.readouterr().err
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert sorted(os.listdir(tmp_path / "killed")) == sorted(os.listdir(tmp_path / "whole"))


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_a_good_checkpoint(recipe, tmp_path):
    with pytest.raises(InputError, match="not finite"):
        train(recipe, tmp_path / "out", steps=60, save_every=1, learning_rate=1.0, weight_decay=30.0)
    assert not (tmp_path / "out/config.json").exists()
    assert all(
        each.isfinite().all()
        for each in torch.load(tmp_path / "out/checkpoint/state.pt", weights_only=True)["model"].values()
    )


def test_fine_tuning_on_a_users_files_with_a_tracker_and_never_over_a_model(recipe, examples, tmp_path, cli):
    train(recipe, tmp_path / "first", steps=1, gradient_checkpointing=True)
    quatrope.GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier", alpha=0.25).save_pretrained(
        tmp_path / "first/verifier"
    )
    data = {
        "scenes": str(examples / "room.json"),
        "queries": str(examples / "queries.jsonl"),
        "model": str(tmp_path / "first"),
    }
    train(
        "finetune",
        tmp_path / "second",
        steps=30,
        batch_size=6,
        generated=0,
        learning_rate=1e-2,
        threads=1,
        log_with="tensorboard",
        **data,
    )
    assert (
        list((tmp_path / "second/logs").rglob("events.*"))
        and "queries.jsonl" in (tmp_path / "second/README.md").read_text()
    )
    files = ("--scenes", data["scenes"], "--queries", data["queries"], "--no-verify", "--json")
    before, after = (
        json.loads(cli("evaluate", *files, "--model", tmp_path / name)[1])["accuracy"] for name in ("first", "second")
    )
    assert after > before and quatrope.pipeline(tmp_path / "second").verifier.config.alpha == 0.25
    with pytest.raises(InputError, match="holds a model already"):
        train(recipe, tmp_path / "second")
    with pytest.raises(InputError, match="not empty"):
        train(recipe, tmp_path)


def test_the_verifier_trains_on_span_and_the_parser_on_its_own(examples, tmp_path, cli):
    cli(
        "dataset",
        "span",
        "--source",
        examples / "queries.jsonl",
        "--scenes",
        examples / "room.json",
        "--out",
        tmp_path / "span",
    )
    short = {"steps": 2, "batch_size": 8, "validation_rows": 4, "threads": 1}
    train(
        "verifier-span",
        tmp_path / "verifier",
        scenes=str(examples / "room.json"),
        queries=str(tmp_path / "span"),
        **short,
    )
    assert "span" in quatrope.pipeline(tmp_path / "verifier").verifier.config.trained_on
    assert train("parser", tmp_path / "parser", **short)["validation_rows"] == 4
    assert quatrope.Parser.from_pretrained(tmp_path / "parser")("the chair").to_dict()


def test_a_name_encoder_trains_and_still_knows_what_words_mean(tmp_path):
    train("names", tmp_path, steps=2, batch_size=8, micro_batch_size=8, threads=1)
    truck, door = NameEncoder.from_pretrained(tmp_path).logits("lorry", ["truck", "door"])
    assert truck > door


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bundled --learning_rat 1", "learning_rat: unknown key"),
        ("bundled --lora.rank 4", "lora.rank: unknown key"),
        ("bundled --config.num_wavs 4", "config.num_wavs: unknown key"),
        ("bundled --steps 0", "steps"),
        ("bundled --batch_size.x 1", "batch_size"),
        ("bundled --lora {r:", "--lora: broken YAML"),
        ("bundled --scenes a --scenes.x 1", "--scenes.x"),
        ("tuned --scenes a --queries b c --repeats 2", "repeats needs a number for each of the 2 files"),
        ("tuned --scenes a --queries b --validation_rooms x* --validation_queries c", "not both"),
        ("bundled --task weigh", "takes a model to go on from"),
        ("finetune", "--scenes FILE and --queries FILE"),
        ("nothing", "neither a file nor one of the recipes"),
    ],
)
def test_a_wrong_recipe_is_refused_before_anything_loads(arguments, cause):
    with pytest.raises(InputError, match=cause):
        recipe_from_arguments(arguments.split())


def test_every_form_of_an_override():
    arguments = "paper-7b --lora.r 8 --steps=3 --half --queries a.csv 2 --scenes=s --repeats 3 1 --out 1e3"
    arguments += " --config.igre_layers [0, 2] --config.score_temperature 5e-1 --max-tokens null"
    recipe = recipe_from_arguments(arguments.split())
    assert (recipe.lora.r, recipe.lora.lora_alpha, recipe.steps, recipe.half) == (8, 16, 3, True)
    assert (recipe.queries, recipe.scenes, recipe.repeats, recipe.out) == (["a.csv", "2"], ["s"], [3, 1], "1e3")
    assert (recipe.config["igre_layers"], recipe.config["score_temperature"], recipe.max_tokens) == ([0, 2], 0.5, None)
    assert recipe.config["layout"] == "3dgraphllm"
    assert load_recipe("bundled", {"lora": None}).lora is None
    assert load_recipe("bundled", {"lora": None, "lora.r": 4}).lora.r == 4


@pytest.mark.parametrize("path", ["a/${HOME}/b", "a/${b", "${oc.env:HOME}", "???", "a\\${b}"])
def test_paths_are_never_interpolated(tmp_path, path):
    (tmp_path / "r.yaml").write_text(yaml.safe_dump({"backbone": path, "steps": 1, "queries": [path]}))
    flags = [word for key in ("out", "scenes", "features.features") for word in (f"--{key}", path)]
    recipe = recipe_from_arguments([str(tmp_path / "r.yaml"), *flags])
    assert [recipe.backbone, recipe.out, *recipe.scenes, *recipe.queries, recipe.features["features"]] == [path] * 5


def test_every_bundled_recipe_is_valid():
    data = {"scenes": "a", "queries": "b", "generated": 0.5, "steps": 1}
    assert all(
        load_recipe(name, {} if name in ("parser", "names", "segmenter") else data).out for name in recipe_names()
    )
    assert recipe_from_arguments("bundled --learning-rate 1e-4 --sentences=256".split()).total_steps == 2


def test_an_epoch_has_each_row_once_and_scans_of_a_room_stay_together():
    stream = Stream(
        load_recipe("bundled", {"generated": 0.5, "scenes": "a", "queries": "b"}), range(10), lambda seed: [None], 1
    )
    first, second = (
        [row for index in range(start, start + 20) if (row := stream[index]) is not None] for start in (0, 20)
    )
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    held = hold_out([f"scene{room:04d}_{scan:02d}" for room in range(40) for scan in range(2)])
    assert len(held) == 4 and len({name[:9] for name in held}) == 2


def test_calibration_learns_to_distrust_an_untrained_selector(selector, tmp_path):
    pipe = quatrope.pipeline(selector)
    rows = [(each.scene, each.query) for seed in range(35) for each in generate(seed, 8)]
    assert calibrate(pipe, rows[:50]) == {}
    settings = calibrate(pipe, rows)
    pipe.save_pretrained(tmp_path)
    pipe = quatrope.pipeline(tmp_path)
    assert settings["alpha"] == pipe.verifier.config.alpha >= 0.5
    assert settings["selector_temperature"] == pipe.model.config.score_temperature
