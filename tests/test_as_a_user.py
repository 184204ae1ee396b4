"""The package as it is installed, away from the checkout; and the notebook."""

import json
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_answers_and_trains(program, examples, tmp_path, way):
    if way == "wheel":
        program("pip", "wheel", "--no-deps", "-q", "-w", tmp_path, ROOT)
        source = next(tmp_path.glob("*.whl"))
    elif (ROOT / ".git").exists() and shutil.which("git"):
        subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
        source = f"git+{(tmp_path / 'clone').as_uri()}"
    else:
        pytest.skip("not a git checkout")
    program("pip", "install", "--no-deps", "-q", "--target", tmp_path / "site", source)
    there = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    located = "import importlib.util; print(importlib.util.find_spec('quatrope').origin)"
    assert program("python", "-c", located, **there).startswith(str(tmp_path))

    data = ("--scenes", examples / "room.json", "--queries", examples / "queries.jsonl")
    program(
        "accelerate",
        "launch",
        "-m",
        "quatrope.training",
        "finetune",
        *data,
        "--steps",
        1,
        "--batch_size",
        2,
        "--threads",
        1,
        **there,
    )
    command = (
        tmp_path / "site/bin/quatrope",
        "ground",
        data[1],
        "the chair closest to the window",
        "--json",
        "--model",
        "runs/finetune",
    )
    assert json.loads(program("python", *command, **there))["object_ids"] == ["chair-2"]


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert "'accuracy'" in notebook.cells[-1].outputs[-1]["data"]["text/plain"]
