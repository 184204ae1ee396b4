"""G-Verifier's Table 1, on a built 3D-SpAn: name a pair's relation by the nearest of twelve phrases.

As published, RoSE is given the true relation's embedding, which is the answer. With the answer hidden, each relation
is tried in turn, and the best-scoring one is the guess. Every arm trains alike on the train split.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from common import options, report

import quatrope
from quatrope.modeling_gverifier import relation_phrase
from quatrope.relations import CORE_RELATIONS
from quatrope.training.launch import run
from quatrope.training.recipe import load_recipe
from quatrope.training.verifying import Triple, labelled_triples

ARMS = {
    "instances only": {"geometry": "none", "relation_embedding": False},
    "+ Eq. 6": {"geometry": "printed", "relation_embedding": False},
    "+ relation type": {"geometry": "none"},
    "full, Eq. 6": {"geometry": "printed"},
    "full, axes apart, sum": {"fusion": "sum"},
    "full, axes apart, MLP": {},
}


def f1(true: np.ndarray, guessed: np.ndarray) -> tuple[float, float]:
    """Macro and weighted, over the relations that occur."""
    kinds, counts = np.unique(true, return_counts=True)
    scores = [
        2 * ((true == kind) & (guessed == kind)).sum() / ((true == kind).sum() + (guessed == kind).sum())
        for kind in kinds
    ]
    return float(np.mean(scores)), float(np.average(scores, weights=counts))


@torch.no_grad()
def guess(model: quatrope.GVerifierModel, triple: Triple, told: bool) -> int:
    """The anchor is the first one. "Between" is scored on its span, where the sentence named two."""
    room, target, anchor = triple.room, triple.target, triple.anchors[0]
    pairs = np.tile(room.features[target, anchor], (len(CORE_RELATIONS), 1))
    if len(triple.anchors) > 1:
        pairs[CORE_RELATIONS.index("between")] = room.spanning(triple.anchors)[0][target]
    types = torch.tensor([model.config.relations.index(triple.relation if told else name) for name in CORE_RELATIONS])
    instances = (torch.from_numpy(room.instances[[row] * len(types)]) for row in (target, anchor))
    phrases = model.encode_phrases([relation_phrase(name, "object") for name in CORE_RELATIONS])
    return int(model(*instances, torch.from_numpy(pairs), types, phrases).similarity.argmax())


def main() -> None:
    given = options(__doc__, rows=2000, span={"required": True}, steps={"type": int, "default": 400})
    scenes_file = str(given.data / "scenes_train.jsonl")
    scenes = quatrope.read_scenes(scenes_file)
    queries = list(quatrope.read_queries(given.span, "test"))
    triples = labelled_triples(
        [(scenes[query.scene_id], query) for query in queries[:: max(1, len(queries) // given.rows)]], None
    )
    true = np.array([CORE_RELATIONS.index(triple.relation) for triple in triples])
    for name, config in ARMS.items():
        with tempfile.TemporaryDirectory() as folder:
            settings = {
                "generated": 0,
                "scenes": scenes_file,
                "queries": given.span,
                "steps": given.steps,
                "batch_size": 64,
            }
            run(
                load_recipe(
                    "verifier",
                    settings
                    | {"config": config, "out": folder, "validation_rows": 0, "threads": torch.get_num_threads()},
                )
            )
            model = quatrope.GVerifierModel.from_pretrained(Path(folder))
        for protocol, told in (("as published", True), ("answer hidden", False)):
            macro, weighted = f1(true, np.array([guess(model, triple, told) for triple in triples]))
            report(f"{name}, {protocol}", rows=len(true), macro_f1=macro, weighted_f1=weighted)


if __name__ == "__main__":
    main()
