import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from quatrope import InputError
from quatrope.utils.writing import atomic_file, atomic_folder, files_in, is_empty

KILLED = """
import os, signal, sys
from quatrope.utils.writing import atomic_file, atomic_folder
with atomic_file(sys.argv[1] + "/answers.jsonl") as file, atomic_folder(sys.argv[1] + "/out") as staged:
    (staged / "half").write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def contents(folder):
    return {name.as_posix(): (folder / name).read_text() for name in files_in(folder)}


def write(folder, files, replaces=()):
    with atomic_folder(folder, lambda staged: map(Path, replaces)) as staged:
        for name, text in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_text(text)


def refusing(code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return refuse


@pytest.mark.parametrize("links", [True, False])
def test_the_named_files_are_replaced_and_any_other_is_kept_or_in_the_way(tmp_path, monkeypatch, links):
    if not links:
        monkeypatch.setattr(os, "symlink", refusing(errno.EPERM))
    write(tmp_path, {"a": "old", "part/b": "old", "mine": "mine"})
    write(tmp_path, {"a": "new", "other/c": "new"}, replaces=("a", "part/b"))
    with pytest.raises(InputError, match="mine exists"):
        write(tmp_path, {"a": "newer", "mine": "ours"}, replaces=("a",))
    assert contents(tmp_path) == {"a": "new", "other/c": "new", "mine": "mine"}
    assert sorted(os.listdir(tmp_path)) == ["a", "mine", "other"] and not (tmp_path / "a").is_symlink()


def test_a_full_disk_leaves_what_was_there(tmp_path, monkeypatch):
    write(tmp_path, {"a": "old"})
    monkeypatch.setattr(os, "fsync", refusing(errno.ENOSPC))
    for folder in (tmp_path, tmp_path / "new"):
        with pytest.raises(OSError, match="No space"):
            write(folder, {"a": "new"}, replaces=("a",))
    assert os.listdir(tmp_path) == ["a"] and contents(tmp_path) == {"a": "old"}


def test_the_next_run_clears_what_a_killed_one_left_but_not_what_a_live_one_holds(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.rglob("*.partial-*"))) == 2 and is_empty(tmp_path / "out")
    with atomic_file(tmp_path / "answers.jsonl") as first:
        first.write("first")
        with atomic_file(tmp_path / "answers.jsonl") as second:
            second.write("second")
    assert not list(tmp_path.rglob("*.partial-*")) and contents(tmp_path) == {"answers.jsonl": "first"}
