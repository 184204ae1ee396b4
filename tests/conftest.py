import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from playwright.sync_api import sync_playwright
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import quatrope
from quatrope.cli import main
from quatrope.hub_datasets.synthetic import generate

ROOT = Path(__file__).parent.parent
CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant\n"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def scan_cache(tmp_path_factory):
    """The tests keep out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QUATROPE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture
def room(examples):
    return json.loads((examples / "room.json").read_text())


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.exists():
        pytest.skip("the real scans and sentences are not here")
    return folder


@pytest.fixture(scope="session")
def samples():
    return [sample for seed in range(6) for sample in generate(f"test {seed}", 2)]


@pytest.fixture(scope="session")
def make_backbone(tmp_path_factory, samples):
    """Saves a real, tiny language model with its tokenizer."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([sample.query.text for sample in samples] * 3, trainer)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=CHAT
    )

    def make(model_type="llama", **changes):
        sizes = {
            "hidden_size": 32,
            "intermediate_size": 48,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "head_dim": 8,
        }
        sizes |= {"num_key_value_heads": 2, "vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1}
        folder = tmp_path_factory.mktemp(model_type)
        torch.manual_seed(0)
        config = AutoConfig.for_model(model_type, initializer_range=0.2, **sizes | changes)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def backbone(make_backbone):
    return make_backbone()


@pytest.fixture(scope="session")
def awake():
    """Moves every trainable weight off its start, where much of the model is zero and would hide a fault."""

    def wake(model):
        torch.manual_seed(1)
        with torch.no_grad():
            for parameter in model.parameters():
                if parameter.requires_grad:
                    parameter.add_(torch.randn_like(parameter) * 0.05)
        return model

    return wake


@pytest.fixture
def selector(backbone, awake):
    return awake(quatrope.QuatRoPEForGrounding.from_backbone(backbone).add_lora(r=4))


@pytest.fixture(scope="session")
def pipe():
    return quatrope.pipeline()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives its status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run


@pytest.fixture
def serve():
    """Starts a request handler on loopback, and gives its address."""
    servers = []

    def start(handler):
        handler.log_message = lambda *_: None
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.05,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def program():
    """Runs a program of this environment, and gives its output."""

    def run(name, *arguments, cwd=ROOT, **environment):
        command = [str(Path(sys.executable).with_name(name)), *map(str, arguments)]
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    return run
