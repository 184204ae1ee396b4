"""Fit the proposer's linear models on the train clouds, and write them to `quatrope/weights/proposer`.

`--names` also embeds the catalogue anew, which is needed after a kind is added to it.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import options, report
from safetensors.numpy import save_file
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp, softmax

from quatrope import BUNDLED, Scene, read_scenes
from quatrope.language.image_text import encode_name
from quatrope.language.names import BROADER, NARROWER, SYNONYM, match
from quatrope.propose.examination import Examined, examine, look_at
from quatrope.propose.naming import vocabulary
from quatrope.propose.rooms import find_rooms
from quatrope.propose.upright import find_frame
from quatrope.scenes.boxes import aligned_size, iou
from quatrope.scenes.catalog import STRUCTURE, catalog, normalize
from quatrope.scenes.formats.scans import read_scan

Example = tuple[Examined, Scene]
RIDGE = 3e-4


def train_clouds(data: Path) -> dict[str, Path]:
    return {path.stem: path for folder in ("points", "clouds/train") for path in sorted((data / folder).glob("*.ply"))}


def examined(data: Path) -> Iterator[Example]:
    truth = read_scenes(data / "scenes_train.jsonl")
    for name, path in train_clouds(data).items():
        scan = read_scan(path)
        frame = find_frame(scan.points, "z", 1.0)[0]  # a few of these scans lean
        scene = Scene(
            name, [replace(item, center=frame.points_from_file(item.center)) for item in truth[name].objects], frame
        )
        yield from ((examine(room), scene) for room in find_rooms(frame.points_from_file(scan.points), scan.colors))


def true_overlaps(found: Examined, scene: Scene, voted: float = 0.0) -> np.ndarray:
    """[G, T] each group's IoU with each true object that is not part of the room's shell."""
    low, high = np.split(found.groups.boxes + voted * (found.groups.voted - found.groups.boxes), 2, axis=1)
    boxes = np.hstack([found.room.to_scan((low + high) / 2), aligned_size(high - low, found.room.yaw)])
    things = [item.label not in STRUCTURE for item in scene.objects]
    return iou(boxes, [(*item.center, *item.size) for item in scene.objects]) * things


def credit(overlaps: np.ndarray) -> np.ndarray:
    """A smooth mean of the hits at 0.25 and at 0.5, and a little more for a tighter box."""
    return ((overlaps - 0.2) / 0.45).clip(0, 1)


def fit(terms: Sequence[Mapping[str, np.ndarray]], loss: Callable[[np.ndarray], tuple[float, np.ndarray]]) -> dict:
    """The weights of a sum of terms. `loss` takes the sums, and gives its value and its gradient."""
    inputs = np.concatenate([np.stack(np.broadcast_arrays(*each.values()), axis=-1) for each in terms])

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = loss(inputs @ weights)
        return value + RIDGE * weights @ weights, np.tensordot(slopes, inputs, slopes.ndim) + 2 * RIDGE * weights

    result = minimize(objective, np.zeros(inputs.shape[-1]), jac=True, method="L-BFGS-B")
    report("fitted", rows=len(inputs), loss=result.fun)
    return dict(zip(terms[0], result.x.round(3).tolist(), strict=True))


def fit_wholeness(examples: Sequence[Example], signs: Callable[[Examined], Mapping[str, np.ndarray]]) -> dict:
    targets = np.concatenate([credit(true_overlaps(*each).max(axis=1)) for each in examples])

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        value = -np.mean(targets * log_expit(logits) + (1 - targets) * log_expit(-logits))
        return value, (expit(logits) - targets) / len(targets)

    return fit([signs(found) for found, _ in examples], loss)


def fit_names(examples: Sequence[Example], terms_of: Callable[[Examined], Mapping[str, np.ndarray]]) -> dict:
    """On the groups that match a true object. Each object counts once, shared among its groups."""
    words, terms, fitting, shares = vocabulary(), [], [], []
    for found, scene in examples:
        overlaps = true_overlaps(found, scene)
        fits = np.array(
            [[match(normalize(item.label), normalize(name)) for name in words.labels] for item in scene.objects]
        )
        fits = np.select([fits >= SYNONYM, fits >= NARROWER, fits >= BROADER], [1, 0.7, 0.3], 1e-9)
        best = overlaps.argmax(axis=1)
        rows = np.flatnonzero((overlaps.max(axis=1) > 0.35) & (fits.max(axis=1) > 0.5)[best])
        shape = (len(best), len(words.labels))
        terms.append({name: np.broadcast_to(each, shape)[rows] for name, each in terms_of(found).items()})
        fitting.append(np.log(fits[best[rows]]))
        share = overlaps.max(axis=1)[rows] ** 2
        shares.append(share / np.bincount(best[rows], share)[best[rows]])
    allowed, share = np.concatenate(fitting), np.concatenate(shares) / np.concatenate(shares).sum()

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logits = logits - 50 * words.structure  # no true object here is one
        value = share @ (logsumexp(logits, axis=1) - logsumexp(logits + allowed, axis=1))
        return value, share[:, None] * (softmax(logits, axis=1) - softmax(logits + allowed, axis=1))

    return fit(terms, loss)


def fit_named(looked_at: Sequence[Example], weights: dict) -> None:
    weights["names"] = fit_names(looked_at, lambda found: found.name_terms(vocabulary(), weights))
    weights["context"] = fit_names(looked_at, lambda found: found.context_terms(vocabulary(), weights))
    weights["whole"] = fit_wholeness(looked_at, lambda found: found.named_signs(weights))

    def tightness(voted: float) -> float:
        return sum(
            found.shape_scores(weights) @ credit(true_overlaps(found, scene, voted).max(axis=1))
            for found, scene in looked_at
        )

    weights["box"] = {"voted": max((np.arange(11) / 10).tolist(), key=tightness)}


def main() -> None:
    given, folder = options(__doc__, names={"action": "store_true"}), BUNDLED / "proposer"
    if given.names:
        embeddings = {name: encode_name(kind.label).astype(np.float16) for name, kind in catalog().items()}
        save_file(embeddings, folder / "names.safetensors")
    examples = list(examined(given.data))
    weights = {"shape": fit_wholeness(examples, lambda found: found.signs)}
    fit_named([(look_at(found, (), weights), scene) for found, scene in examples], weights)
    (folder / "weights.json").write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
