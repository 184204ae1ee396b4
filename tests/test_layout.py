"""Imports run one way."""

import ast
from pathlib import Path

import quatrope

# A part may import those before it, and none beside it.
LAYERS = [
    {"utils"},
    {"scenes"},
    {"relations", "verify/weights"},
    {"answers"},
    {"configuration"},
    {"language"},
    {"propose", "select", "verify"},
    {"reading", "object_inputs"},
    {"processing"},
    {"select/backbone"},
    {"modeling_quatrope", "modeling_gverifier"},
    {"shortlist"},
    {"replying"},
    {"pipelines", "select/official"},
    {"hub_datasets"},
    {"metrics"},
    {"training"},
    {"cli"},
    {"__main__"},
]


def level_of(module):
    known = {part: at for at, layer in enumerate(LAYERS) for part in layer}
    part = max((part for part in known if f"{module}/".startswith(f"{part}/")), key=len)
    return part, known[part]


def test_each_part_imports_only_the_layers_below_it():
    root, upward = Path(quatrope.__file__).parent, set()
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        parts = path.relative_to(root).with_suffix("").parts
        own, level = level_of("/".join(parts))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level and node.module:
                other, other_level = level_of("/".join([*parts[: -node.level], *node.module.split(".")]))
                if other != own and other_level >= level:
                    upward.add(f"{'/'.join(parts)} imports {other}")
    assert not upward
