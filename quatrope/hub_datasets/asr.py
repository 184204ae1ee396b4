"""ASR: sentences that give only where an object is, and not what it is."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from ..language.names import BROADER, catalog_match, mentions
from ..language.tree import Parse
from ..scenes import Query, Scene
from ..scenes.catalog import UNNAMED, normalize
from ..utils.errors import InputError
from ..utils.files import PathLike
from .schema import CORE
from .sources import Joiner, placed_queries
from .writing import Build

COLUMNS = CORE | {"question_id": "string", "target_center": ["float64"], "target_size": ["float64"]}
OFFICIAL = "The Attribute-free Spatial Reasoning benchmark, as its authors publish it. It is for evaluation only."
REBUILT = (
    'Attribute-free spatial descriptions, made anew from ScanQA: each "What is" question about one object becomes a'
    " statement, and is kept if a parser finds a relation in it and nothing that names the object. The filter is"
    " **model-labelled**, so these are not the official ASR rows, and scores on the two do not compare."
)


def _statement(query: Query, scene: Scene, parser: Callable[[str], Parse]) -> tuple[str, str | None]:
    """A question as a statement, and the reason, if there is one, to leave it out."""
    asked = re.fullmatch(r"what is (.+?)[?.\s]*", query.text.strip(), re.IGNORECASE)
    if not asked:
        return "", 'not a "What is" question'
    if len(set(query.target_ids or ())) != 1:
        return "", "not about exactly one object"
    text = f"The object is {asked[1]}"
    # "What is the colour of ..." asks for something else, and "What is the lamp on?" lacks its last word.
    if re.match(r"(the|a|an|this|that|one|there)\b", asked[1], re.IGNORECASE):
        return text, "does not ask for an object by its place"
    target = parser(text).target
    if target is None or target.name not in UNNAMED or target.attributes or not target.relations:
        return text, "states no relation, or an attribute"
    label = normalize(scene.objects[scene.row((query.target_ids or ())[0])].label or "")
    if any(catalog_match(name, label) >= BROADER for name, _ in mentions(text.lower(), [label])):
        return text, "names the object's class"
    return text, None


def build_asr(source: PathLike, scenes: Mapping[str, Scene], parser: Callable[[str], Parse]) -> Build:
    join, dropped, rows, rebuilt = Joiner(scenes, skip=True), Counter[str](), [], False
    for scene, query in join(placed_queries(source)):
        text, rebuilt = query.text, query.extra.get("source") == "scanqa"
        if rebuilt:
            text, cause = _statement(query, scene, parser)
            if cause:
                dropped[cause] += 1
                continue
        elif query.extra.get("source") not in ("asr", "chat_scene", None) or len(query.target_ids or ()) != 1:
            raise InputError(
                f"{source}: expected ASR's file (scene_id, obj_id, prompt) or ScanQA's (question, object_ids)"
            )
        target = scene.objects[scene.row((query.target_ids or ())[0])]
        rows.append(
            {
                "source": "scanqa" if rebuilt else "asr" if "source" in query.extra else Path(source).stem,
                "scene_id": scene.scene_id,
                "text": text,
                "target_ids": [target.id],
                "target_label": target.label,
                "question_id": query.extra.get("question_id"),
                "target_center": list(target.center),
                "target_size": list(target.size),
            }
        )
    return Build(
        "ASR", REBUILT if rebuilt else OFFICIAL, COLUMNS, {"test": rows}, {"left out, by cause": join.skipped + dropped}
    )
