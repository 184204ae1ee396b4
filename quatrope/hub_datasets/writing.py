"""Write a built dataset as Parquet with a card, so that plain `load_dataset` opens it."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..scenes import Scene
from ..scenes.formats.json_files import BUILT_SCENES
from ..utils.cards import as_text
from ..utils.errors import InputError
from ..utils.files import PathLike
from ..utils.writing import atomic_folder, is_empty
from .schema import has_text_ids, typed

REPORT = "build.json"
SPLITS_TABLE = "rows by split"
SCENE_COLUMNS = {
    "scene_id": "string",
    "objects": [
        {
            "id": "id",
            "label": "string",
            "center": ["float64"],
            "size": ["float64"],
            "color": ["float64"],
            "yaw": "float64",
            "facing": "float64",
        }
    ],
}
CREDITS = {
    "nr3d": "Nr3D: ReferIt3D (Achlioptas et al., 2020)",
    "sr3d": "Sr3D: ReferIt3D (Achlioptas et al., 2020)",
    "scanrefer": "ScanRefer (Chen et al., 2020)",
    "multi3drefer": "Multi3DRefer (Zhang et al., 2023)",
    "scanqa": "ScanQA (Azuma et al., 2022)",
    "sqa3d": "SQA3D (Ma et al., 2023)",
    "scene_captions": "Grounded scene captions: Grounded 3D-LLM (Chen et al., 2024)",
    "asr": "ASR: QuatRoPE (Zhou et al., 2026), made from ScanQA (Azuma et al., 2022)",
}
RESTRICTED_TERMS = (
    "The rows derive from the sources above, and keep their terms. Rooms from ScanNet (Dai et al., 2017), and the"
    " sentences about them, are for non-commercial research and may not be passed on: keep this dataset private."
)


@dataclass
class Build:
    """A dataset in memory. `counts` are tables for the card: the yield at each stage, the rows left out, and so on."""

    name: str
    description: str
    columns: dict[str, Any]
    splits: dict[str, list[dict[str, Any]]]
    counts: dict[str, Mapping[str, int]] = field(default_factory=dict)
    scenes: dict[str, list[Scene]] = field(default_factory=dict)
    restricted: bool = True

    def tables(self) -> dict[str, dict[str, int]]:
        rows = [row for rows in self.splits.values() for row in rows]
        tables = {SPLITS_TABLE: {name: len(rows) for name, rows in self.splits.items()}} | self.counts
        for column in ("source", "relation"):
            if column in self.columns:
                tables[f"rows by {column}"] = dict(Counter(str(row.get(column)) for row in rows).most_common())
        return {title: dict(table) for title, table in tables.items() if table}


def built_files(folder: Path) -> list[Path]:
    """The files that a build wrote in `folder`, relative to it; none where it holds no build."""
    try:
        splits = json.loads((folder / REPORT).read_bytes())[SPLITS_TABLE]
        names = [Path(config, f"{split}.parquet") for config in ("default", "scenes") for split in splits]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    names = [name for name in names if (folder / name).is_file()]
    with_scenes = any(name.parts[0] == "scenes" for name in names)
    return [*names, Path(REPORT), Path("README.md"), *([Path(BUILT_SCENES)] if with_scenes else [])]


def check_destination(out: PathLike, overwrite: bool) -> None:
    """Refuse before the work and not after it. Only an earlier build is ever replaced."""
    if not is_empty(out) and not built_files(Path(out)):
        raise InputError(f"{out} exists, and holds no dataset that was built there; name a new folder")
    if not is_empty(out) and not overwrite:
        raise InputError(f"{out} exists; name a new folder, or pass --overwrite to replace the dataset built there")


def _credit(source: str) -> str:
    known = next((credit for name, credit in CREDITS.items() if source.lower().startswith(name)), None)
    return known or f"{as_text(source)}: by its own authors"


def _card(build: Build, configs: list[dict[str, Any]]) -> str:
    from huggingface_hub import DatasetCardData

    terms = "other" if build.restricted else "apache-2.0"
    data = DatasetCardData(
        pretty_name=build.name, license=terms, language="en", tags=["3d-visual-grounding"], configs=configs
    )
    tables = build.tables()
    sections = [f"---\n{data.to_yaml()}\n---", f"# {build.name}", build.description, "## Sources and terms"]
    if build.restricted:
        sections += [
            "\n".join(f"- {each}" for each in dict.fromkeys(map(_credit, tables["rows by source"]))),
            RESTRICTED_TERMS,
        ]
    else:
        sections.append("Made by quatrope's generator from no other dataset. Apache-2.0: anyone may publish it.")
    for title, table in tables.items():
        sections += [f"## {title.capitalize()}", _table(table.items())]
    return "\n\n".join(sections) + "\n"


def _table(rows: Iterable[tuple[str, int]]) -> str:
    return "\n".join(["| | count |", "| --- | ---: |", *(f"| {as_text(name)} | {count:,} |" for name, count in rows)])


def write_build(build: Build, out: PathLike, overwrite: bool = False) -> None:
    check_destination(out, overwrite)
    splits = {name: rows for name, rows in build.splits.items() if rows}
    if not splits:
        raise InputError(f"no row is left, so nothing was written: {json.dumps(build.tables())}")
    text_ids = any(map(has_text_ids, splits.values()))
    parts = {"default": (splits, build.columns)}
    if build.scenes:
        parts["scenes"] = ({name: [scene.to_dict() for scene in build.scenes[name]] for name in splits}, SCENE_COLUMNS)
    with atomic_folder(out, lambda staged: built_files(Path(out))) as folder:
        configs = []
        for config, (rows_by_split, columns) in parts.items():
            (folder / config).mkdir()
            files = [{"split": split, "path": f"{config}/{split}.parquet"} for split in rows_by_split]
            for file, rows in zip(files, rows_by_split.values(), strict=True):
                typed(rows, columns, text_ids).to_parquet(folder / file["path"])
            configs.append({"config_name": config, "data_files": files})
        if build.scenes:
            lines = (json.dumps(scene) + "\n" for scenes in parts["scenes"][0].values() for scene in scenes)
            (folder / BUILT_SCENES).write_text("".join(lines), encoding="utf-8")
        (folder / REPORT).write_text(json.dumps(build.tables(), indent=2), encoding="utf-8")
        (folder / "README.md").write_text(_card(build, configs), encoding="utf-8")
