"""The examples in the docstrings run as pasted, and print what they show."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import quatrope
from quatrope.relations import RELATIONS

ROOT = Path(quatrope.__file__).parent
MODULES = [
    ".".join(("quatrope", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
    for path in sorted(ROOT.rglob("*.py"))
    if re.search(r">>>(?!.*SKIP)", path.read_text())
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_a_module(name, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    known = set(RELATIONS)
    module, given = importlib.import_module(name), {"quatrope": quatrope, "np": np}
    failed, tried = doctest.testmod(module, extraglobs=given, optionflags=doctest.ELLIPSIS)
    for added in set(RELATIONS) - known:
        del RELATIONS[added]
    assert tried and not failed
