"""From a recipe to a trained model."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from random import Random

import torch
from accelerate import Accelerator, DistributedType

from ..hub_datasets.sources import Joiner, placed_queries
from ..metrics.evaluation import Row
from ..select.official.features import read_feature_scenes
from ..utils.errors import InputError
from .calibration import LEAST_ROWS, calibrate
from .checkpoints import Checkpoints
from .denoising import DenoiseTask
from .grounding import GenerateTask, SelectTask
from .loop import Task, make_accelerator, train
from .naming import NameTask
from .parsing import ParseTask
from .parts import load_pipeline
from .recipe import Recipe, recipe_from_arguments
from .reranking import RerankTask
from .segmenting import SegmentTask
from .stream import hold_out
from .verifying import VerifyTask


def _rows(recipe: Recipe, accelerator: Accelerator) -> tuple[list[Row], list[Row]]:
    """The user's rows: those to train on, and those to validate on."""
    if not recipe.queries:
        return [], []
    join = Joiner(read_feature_scenes(recipe.scenes, **recipe.features), recipe.skip_missing)

    def read(sources: list[str], prefer: str) -> list[Row]:
        placed = [each for source in sources for each in placed_queries(source, prefer=prefer)]
        for place, query in placed:
            if query.target_ids is None and not (recipe.task == "generate" and query.extra.get("answers")):
                raise InputError(f"{place}: the row has no target_ids, so it cannot be trained on")
        return list(join(placed))

    files = [read([source], "train") for source in recipe.queries]
    scene_ids, rooms = sorted({scene.scene_id for file in files for scene, _ in file}), set()
    if recipe.validation_rooms:
        rooms = {each for each in scene_ids if fnmatchcase(each, recipe.validation_rooms)}
        if not rooms:
            raise InputError(f"validation_rooms: no query's scene id matches {recipe.validation_rooms!r}")
    elif not recipe.validation_queries and recipe.validation_rows:
        rooms = hold_out(scene_ids)
    held_out = read(recipe.validation_queries, "validation")
    held_out += [row for file in files for row in file if row[0].scene_id in rooms]
    files = [[row for row in file if row[0].scene_id not in rooms] for file in files]
    accelerator.print(
        f"{sum(map(len, files)):,} rows to train on, {len(held_out):,} held out"
        + f"; {join.report()}" * bool(join.skipped)
    )
    repeats = recipe.repeats or [1] * len(files)
    return [row for file, times in zip(files, repeats, strict=True) for row in file * times], held_out


def make_task(recipe: Recipe, accelerator: Accelerator) -> Task:
    rows, held_out = _rows(recipe, accelerator)
    torch.manual_seed(recipe.seed)
    if recipe.task == "segment":
        return SegmentTask(recipe)
    if recipe.task == "verify":
        return VerifyTask(recipe, rows, held_out)
    if recipe.task == "recognize":
        return DenoiseTask(recipe, rows, held_out)
    if recipe.task == "weigh":
        return RerankTask(recipe, rows, held_out)
    # Frozen weights need no fp32 copy under bf16, except that FSDP wants one type throughout.
    halved = accelerator.mixed_precision == "bf16" and accelerator.distributed_type != DistributedType.FSDP
    frozen_dtype = torch.bfloat16 if halved else torch.float32
    if recipe.task in ("parse", "name"):
        return (ParseTask if recipe.task == "parse" else NameTask)(recipe, frozen_dtype)
    task = GenerateTask if recipe.task == "generate" else SelectTask
    return task(recipe, rows, held_out, frozen_dtype)


def _calibrate(recipe: Recipe, accelerator: Accelerator, checkpoints: Checkpoints) -> dict[str, float]:
    """Nothing is trained, so every row can be fitted on, unless the recipe names some."""
    rows, held_out = _rows(recipe, accelerator)
    rows = held_out if recipe.validation_rooms or recipe.validation_queries else rows + held_out
    pipe = load_pipeline(recipe)
    fitted = calibrate(pipe, Random(0).sample(rows, min(len(rows), recipe.calibration_rows)), recipe.calibrate)
    if not fitted:
        raise InputError(f"calibrating takes at least {LEAST_ROWS} rows that have one target or none")
    checkpoints.claim()
    if accelerator.is_main_process:
        checkpoints.finish(pipe.save_pretrained)
        print(f"calibrated: {fitted}")
    return fitted


def _stage(recipe: Recipe, accelerator: Accelerator, checkpoints: Checkpoints, last: bool) -> dict[str, float]:
    if recipe.task == "calibrate":
        return _calibrate(recipe, accelerator, checkpoints)
    task, is_main = make_task(recipe, accelerator), accelerator.is_main_process
    weights, report = train(task, recipe, accelerator, checkpoints)
    # DDP's wrapper must go before its process group does, or freeing it can deadlock.
    accelerator.free_memory()
    if last:
        accelerator.end_training()
    if is_main:
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise InputError("the last step made weights that are not finite; lower learning_rate")
        checkpoints.finish(lambda folder: task.save(folder, weights))
    return report


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Numbers too small for a float's full precision arise as gradients fade, and a CPU is very slow on them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def run(recipe: Recipe) -> dict[str, float]:
    """Train, or resume, and write the model to `recipe.out`. Returns the last validation."""
    accelerator = make_accelerator(recipe)
    checkpoints, is_main = Checkpoints(recipe, accelerator), accelerator.is_main_process
    for stage in recipe.earlier:
        if not Path(stage.out, "config.json").exists():
            own = Checkpoints(stage, accelerator)
            checkpoints.claim()
            _stage(stage, accelerator, own, last=False)
            accelerator.wait_for_everyone()
    report = _stage(recipe, accelerator, checkpoints, last=True)
    if is_main:
        print(f"wrote {recipe.out}")
    return report


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        run(recipe_from_arguments(arguments))
    except (InputError, OSError) as error:
        sys.exit(f"quatrope: error: {error}")
