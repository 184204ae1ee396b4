"""The files of a saved model: which they are, its card, and how one save replaces another."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from .cards import as_text, is_unedited, signed
from .errors import InputError
from .hub import Source, push_folder
from .writing import atomic_folder, files_in

ADAPTER_CONFIG = "adapter_config.json"
# Where an adapter's folder keeps the model that it was trained on.
ADAPTER_BASE = "base_model"
# The subfolders that hold a pipeline's own verifier and parser.
PARTS = ("verifier", "parser")
AUTO_STUB = "quatrope_auto"
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "model-?????-of-?????.safetensors")
PROCESSOR_FILES = (
    "processor_config.json",
    "chat_template.jinja",
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "special_tokens_map.json",
)
MODEL_FILES = ("config.json", "generation_config.json", f"{AUTO_STUB}.py", *WEIGHT_FILES, *PROCESSOR_FILES)
ADAPTER_FILES = (ADAPTER_CONFIG, "adapter_model.safetensors")
GENERATED = "generated rooms"
UNRECORDED = "further data that was not recorded"
# The licences of the sources that the project itself trains on; any other source brings its own terms.
_OPEN_SOURCES = (GENERATED, "model-written", "ALFRED")
_PUBLIC_DATASETS = ("alfred", "nr3d", "sr3d", "scanrefer", "multi3drefer", "scanqa", "sqa3d")
_OPEN_BACKBONES = ("HuggingFaceTB/SmolLM2",)


def training_note(trained_on: Sequence[str]) -> str:
    return f"Trained on: {'; '.join(map(as_text, trained_on))}. The terms of that data apply to these weights."


def model_card(title: str, summary: str, usage: str, trained_on: Sequence[str], backbone: str | None = None) -> str:
    """A card in Markdown. `usage` is Python, and `backbone` is the Hub id or the folder of a pretrained part."""
    is_open = all(source.startswith(_OPEN_SOURCES) for source in trained_on)
    is_open &= backbone is None or backbone.startswith(_OPEN_BACKBONES)
    data = ModelCardData(
        library_name="quatrope",
        license="apache-2.0" if is_open else "other",
        language="en",
        tags=["3d-visual-grounding"],
        datasets=[name for name in _PUBLIC_DATASETS if any(name in each.lower() for each in trained_on)] or None,
        base_model=backbone if backbone and not Path(backbone).is_absolute() else None,
    )
    sections = [f"---\n{data.to_yaml()}\n---", f"# {title}", summary]
    sections += [training_note(trained_on)] if trained_on else []
    return signed("\n\n".join([*sections, "```sh\npip install quatrope\n```", f"```python\n{usage}\n```\n"]))


def _settings(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        if isinstance(settings := json.loads((folder / "config.json").read_bytes()), dict):
            return settings
    return {}


def _kind(folder: Path) -> str | None:
    """What a folder holds, or None where it has no model."""
    if (folder / ADAPTER_CONFIG).exists():
        return "peft adapter"
    return str(names[0]) if (names := _settings(folder).get("architectures")) else None


def _keep_edits(card: Path, staged: Path) -> None:
    """Stage the user's own card in place of a new one, with our sentence on the training data brought up to date."""
    text = card.read_bytes().decode(errors="surrogateescape")
    if staged.exists() and not is_unedited(text):
        old, new = (training_note(_settings(each.parent).get("trained_on", ())) for each in (card, staged))
        staged.write_bytes(text.replace(old, new).encode(errors="surrogateescape"))


def replaced_files(folder: Path, staged: Path) -> Iterator[Path]:
    """The files in `folder` that the model in `staged` replaces. A model of another kind is an error."""
    old, new = _kind(folder), _kind(staged)
    if old and new and old != new:
        raise InputError(f"{folder} holds a {old}, and this is a {new}; save it in another folder")
    # A processor may have been saved ahead of its model.
    for pattern in (*MODEL_FILES, *ADAPTER_FILES) if old else PROCESSOR_FILES:
        if old or (staged / pattern).exists():
            yield from folder.glob(pattern)
    if (card := folder / "README.md").is_file():
        _keep_edits(card, staged / "README.md")
        if (staged / "README.md").exists() or is_unedited(card.read_text(encoding="utf-8", errors="replace")):
            yield card


@contextlib.contextmanager
def model_folder(path: Source, parts: Sequence[str] = ()) -> Iterator[Path]:
    """An empty folder for a model, which then replaces the one in `path` and those in its subfolders `parts`."""
    folder = Path(path).resolve()

    def replaces(staged: Path) -> list[Path]:
        found = (file for part in ("", *parts) for file in replaced_files(folder / part, staged / part))
        return [file.relative_to(folder) for file in found]

    with atomic_folder(folder, replaces) as staged:
        yield staged


def save_and_push(write: Callable[..., None], path: Source | None, parts: Sequence[str] = (), **kwargs: Any) -> str:
    """Save a model by `write(folder, **options)`, and upload it where `kwargs` say so.

    Args:
        path: the folder to save to, or None to upload only.
        parts: the subfolders that belong to the model.
        kwargs: `push_to_hub`, `repo_id` and the Hub's options for an upload. The rest is for `write`.

    Returns:
        The address of the commit, if there is one.
    """
    names = ("private", "token", "revision", "commit_message", "commit_description", "create_pr")
    upload = {name: kwargs.pop(name) for name in names if name in kwargs}
    push, repo_id = kwargs.pop("push_to_hub", False), kwargs.pop("repo_id", None)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if path is None else path)
        with model_folder(folder, parts) as staged:
            write(staged, **kwargs)
            written = [name.as_posix() for name in files_in(staged)]
        if not push:
            return ""
        stale = [Path(part, pattern).as_posix() for part in ("", *parts) for pattern in MODEL_FILES]
        return push_folder(folder, repo_id or folder.name, allow_patterns=written, replaces=stale, **upload)
