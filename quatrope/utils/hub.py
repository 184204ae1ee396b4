"""Find, read and upload the files of a folder or a Hub repository."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from huggingface_hub.errors import EntryNotFoundError

from .errors import InputError
from .files import json_records

BUNDLED = Path(__file__).parents[1] / "weights"
HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
Source = str | os.PathLike[str]


def split_hub_arguments(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Take the arguments that say where to look out of `kwargs`."""
    found = {name: kwargs.pop(name) for name in HUB_ARGUMENTS if name in kwargs}
    return {name: value for name, value in found.items() if value is not None}


def in_subfolder(hub: dict[str, Any], name: str) -> dict[str, Any]:
    """The Hub arguments for the folder `name`, below the one that `hub` points to."""
    return hub | {"subfolder": f"{hub['subfolder']}/{name}" if hub.get("subfolder") else name}


def for_other_repository(hub: dict[str, Any]) -> dict[str, Any]:
    """The Hub arguments without those that belong to one repository."""
    return {name: value for name, value in hub.items() if name not in ("revision", "subfolder")}


def find_file(source: Source, name: str, **hub: Any) -> str | None:
    """The local path of a file in a model's folder or Hub repository, or None where the model has no such file."""
    if Path(source).is_dir():
        path = Path(source, hub.get("subfolder", ""), name)
        return str(path) if path.is_file() else None
    if isinstance(source, Path) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", str(source)):
        raise InputError(f"{source} is neither a folder nor a Hub id")
    from transformers.utils import cached_file  # slow to import

    return cached_file(source, name, _raise_exceptions_for_missing_entries=False, **hub)


def read_settings(source: Source, **hub: Any) -> dict[str, Any]:
    """A model's `config.json`."""
    path = find_file(source, "config.json", **hub)
    if path is None:
        raise InputError(f"{source}: no config.json, so this is not a saved model")
    return next(json_records(path))[1]


def push_folder(
    folder: Source,
    repo_id: str,
    *,
    private: bool | None = None,
    token: str | bool | None = None,
    repo_type: str = "model",
    replaces: Sequence[str] = (),
    **commit: Any,
) -> str:
    """Upload a folder in one commit, making the repository where needed. Returns the commit's address.

    Files of the repository that match a pattern of `replaces`, and are not uploaded anew, are deleted.
    """
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, repo_type=repo_type, exist_ok=True).repo_id
    if private and not api.repo_info(repo_id, repo_type=repo_type).private:
        raise InputError(f"{repo_id} exists and is public, and this upload is to be private; choose another name")
    with contextlib.suppress(EntryNotFoundError):  # an empty repository has no tree
        there = api.list_repo_files(repo_id, repo_type=repo_type) if replaces else []
        commit["delete_patterns"] = [name for pattern in replaces for name in fnmatch.filter(there, pattern)] or None
    return api.upload_folder(repo_id=repo_id, folder_path=Path(folder), repo_type=repo_type, **commit)
