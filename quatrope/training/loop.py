"""The training loop: the same for every task, on one CPU and on many GPUs."""

import contextlib
import os
import zlib
from typing import Any, Protocol

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy
from tqdm.auto import tqdm

from ..utils.errors import InputError
from ..utils.hardware import best_device, fast_dtype
from .checkpoints import Checkpoints, whole_weights
from .optimizers import make_optimizer
from .recipe import Recipe

MOST_PADDING = 120  # tokens


class Task(Protocol):
    """What the loop needs. `example` must be a function of its index alone."""

    model: Any
    validation: list[Any]

    def example(self, index: int) -> Any: ...
    def length(self, example: Any) -> int: ...
    def collate(self, examples: list[Any]) -> dict[str, Tensor]: ...
    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor: ...
    def save(self, folder: Any, weights: dict[str, Tensor]) -> None: ...


class _PerRunAccelerator(Accelerator):
    """Keeps its precision to itself.

    accelerate keeps one for the whole process, which would hold a notebook to the precision of its first run.
    """

    def __init__(self, bf16: bool, **options: Any) -> None:
        self.bf16 = bf16
        super().__init__(**options)
        # The launcher or an earlier `Trainer` may have set the process's precision, which must not apply as well.
        self.native_amp, self.scaler = False, None
        if self.distributed_type == DistributedType.FSDP:
            # By default FSDP rounds each layer's inputs too, among which are the positions and their rotations.
            self.state.fsdp_plugin.mixed_precision_policy = MixedPrecisionPolicy(
                param_dtype=torch.bfloat16 if bf16 else None, reduce_dtype=torch.float32, cast_forward_inputs=False
            )

    @property
    def mixed_precision(self) -> str:
        return "bf16" if self.bf16 else "no"

    def autocast(self, autocast_handler: Any = None) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)


def make_accelerator(recipe: Recipe) -> Accelerator:
    """Set up the devices, precision, trackers and threads of a run.

    Args:
        recipe: the run. Its `batch_size` must divide among the processes.

    Returns:
        An accelerator. Forward passes go inside its `autocast()`.

    Example:
        >>> from quatrope.training.loop import make_accelerator
        >>> from quatrope.training.recipe import load_recipe
        >>> make_accelerator(load_recipe("bundled", {"precision": "bf16", "threads": 1})).mixed_precision
        'bf16'
    """
    bf16 = recipe.precision == "bf16" or (recipe.precision == "auto" and fast_dtype(best_device()) == torch.bfloat16)
    accelerator = _PerRunAccelerator(
        bf16,
        log_with=recipe.log_with or None,
        project_dir=os.path.join(recipe.out, "logs"),
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=recipe.task == "generate")],
    )
    for size in (stage.batch_size for stage in (*recipe.earlier, recipe)):
        if size % accelerator.num_processes:
            raise InputError(
                f"batch_size {size} is the total, and must divide among {accelerator.num_processes} processes"
            )
    if recipe.threads or accelerator.num_processes == 1:
        # `accelerate launch` allows each process one thread, which would leave a laptop's other cores idle.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        torch.set_num_threads(recipe.threads or cores)
    return accelerator


def _chunks(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _even_chunks(task: Task, examples: list[Any], size: int, accelerator: Accelerator) -> list[list[Any]]:
    """Micro-batches by length. One ends early where padding would cost more than another pass."""
    chunks: list[list[Any]] = []
    # The processes of a sharded model must all take the same number of passes.
    is_free = accelerator.distributed_type != DistributedType.FSDP
    for example in sorted(examples, key=task.length):
        padding = sum(task.length(example) - task.length(each) for each in chunks[-1]) if chunks else 0
        if not chunks or len(chunks[-1]) == size or (is_free and padding > MOST_PADDING):
            chunks.append([])
        chunks[-1].append(example)
    return chunks


def _batch(task: Task, examples: list[Any], accelerator: Accelerator) -> dict[str, Tensor]:
    return {name: tensor.to(accelerator.device) for name, tensor in task.collate(examples).items()}


@torch.no_grad()
def validate(task: Task, model: Any, recipe: Recipe, accelerator: Accelerator) -> dict[str, float]:
    """Score the held-out rows, each once however many processes share the work.

    Args:
        task: holds the rows.
        model: the task's model, as the accelerator prepared it.
        recipe: gives the micro-batch size.
        accelerator: from `make_accelerator`.

    Returns:
        `validation_loss`, `validation_accuracy` and `validation_rows`.

    Example:
        >>> import tempfile
        >>> from quatrope.training import checkpoints, launch, loop, recipe
        >>> small = {"out": tempfile.mkdtemp(), "steps": 1, "batch_size": 2, "validation_rows": 4, "threads": 1}
        >>> run = recipe.load_recipe("parser", small)
        >>> accelerator = loop.make_accelerator(run)
        >>> task = launch.make_task(run, accelerator)
        >>> loop.validate(task, accelerator.prepare(task.model), run, accelerator)["validation_rows"]
        4.0
    """
    model.eval()
    totals = torch.zeros(3, device=accelerator.device)
    for chunk in _chunks(task.validation, recipe.micro_batch_size * accelerator.num_processes):
        own = chunk[accelerator.process_index :: accelerator.num_processes]
        # A process with no rows left still runs, since a sharded model needs them all.
        batch = _batch(task, own or chunk[:1], accelerator)
        with accelerator.autocast():
            output = model(**batch)
        totals += len(own) * torch.stack([output.loss, task.correct(batch, output).float().mean(), totals.new_ones(())])
    # FSDP keeps some weights gathered for a backward pass. A state dict taken then would hold tied ones in memory
    # that FSDP goes on to free.
    for module in model.modules():
        if isinstance(module, FSDPModule):
            module.reshard()
    model.train()
    loss, correct, rows = accelerator.reduce(totals, "sum").tolist()
    return {"validation_loss": loss / rows, "validation_accuracy": correct / rows, "validation_rows": rows}


def train(
    task: Task, recipe: Recipe, accelerator: Accelerator, checkpoints: Checkpoints
) -> tuple[dict[str, Tensor], dict[str, float]]:
    """Train one stage, or resume it.

    Args:
        task: the model and its examples.
        recipe: the stage.
        accelerator: from `make_accelerator`.
        checkpoints: where the state is saved and resumed from.

    Returns:
        The weights, which only the main process is sure to have, and the last validation.

    Example:
        >>> import tempfile
        >>> from quatrope.training import checkpoints, launch, loop, recipe
        >>> small = {"out": tempfile.mkdtemp(), "steps": 1, "batch_size": 2, "validation_rows": 4, "threads": 1}
        >>> run = recipe.load_recipe("parser", small)
        >>> accelerator = loop.make_accelerator(run)
        >>> task = launch.make_task(run, accelerator)
        >>> weights, report = loop.train(task, run, accelerator, checkpoints.Checkpoints(run, accelerator))
        step 1: validation_loss ...
    """
    model, optimizer = accelerator.prepare(task.model.train(), make_optimizer(task.model, recipe))
    start = checkpoints.resume(model, optimizer.optimizer)
    accelerator.init_trackers("quatrope", {key: str(value) for key, value in recipe.model_dump().items()})
    share = recipe.batch_size // accelerator.num_processes
    steps = recipe.total_steps
    progress = tqdm(
        range(start, steps), initial=start, total=steps, unit="step", disable=not accelerator.is_main_process
    )
    report: dict[str, float] = {}
    smoothed = None

    for step in progress:
        first = step * recipe.batch_size + accelerator.process_index * share
        examples = [task.example(index) for index in range(first, first + share)]
        chunks = _even_chunks(task, examples, recipe.micro_batch_size, accelerator)
        # After the examples, since the first of them may load a parser, which draws random numbers.
        torch.manual_seed(zlib.crc32(f"{recipe.seed} {step} {accelerator.process_index}".encode()))
        loss = torch.zeros((), device=accelerator.device)
        for chunk in chunks:
            with contextlib.nullcontext() if chunk is chunks[-1] else accelerator.no_sync(model):
                batch = _batch(task, chunk, accelerator)
                # peft would copy each input to fp32, for autocast to copy it back.
                with accelerator.autocast(), disable_input_dtype_casting(task.model, accelerator.bf16):
                    part = model(**batch).loss.float() * len(chunk) / share
                accelerator.backward(part)
            loss += part.detach()
        loss = accelerator.reduce(loss, "mean")
        norm = accelerator.clip_grad_norm_(model.parameters(), recipe.clip)
        if not (loss.isfinite() and norm.isfinite()):
            raise InputError(
                f"stopped at step {step + 1}, as the loss or its gradient is not finite; lower learning_rate."
                f" {checkpoints.folder} keeps the last good checkpoint, if one was made"
            )
        # Saved before the update, so that these weights have just proved finite.
        if step % recipe.save_every == 0 and step > start:
            checkpoints.save(model, optimizer.optimizer, step)
        for group in optimizer.param_groups:
            group["lr"] = recipe.rate(step)
        optimizer.step()
        optimizer.zero_grad()

        smoothed = loss.item() if smoothed is None else 0.95 * smoothed + 0.05 * loss.item()
        progress.set_postfix(loss=f"{smoothed:.3f}", refresh=False)
        logs = {"loss": loss.item(), "learning_rate": recipe.rate(step)}
        if task.validation and ((step + 1) % recipe.validate_every == 0 or step + 1 == steps):
            report = validate(task, model, recipe, accelerator)
            logs |= report
            if accelerator.is_main_process:
                progress.write(f"step {step + 1}: " + ", ".join(f"{key} {value:.5g}" for key, value in report.items()))
        accelerator.log(logs, step=step + 1)

    return whole_weights(model), report
