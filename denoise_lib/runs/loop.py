"""The one training loop. It owns progress, validation and resume; `methods/training.py` holds the maths of a step."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from denoise_lib import metrics
from denoise_lib.data.pools import Batches, in_window
from denoise_lib.data.sources import middle
from denoise_lib.data.tasks import Task
from denoise_lib.errors import StudyError
from denoise_lib.machine import computing, is_large_step
from denoise_lib.methods.base import Trained
from denoise_lib.methods.training import Training, own_random_state
from denoise_lib.models.model import Model
from denoise_lib.runs.checkpoint import Progress, State, networks_in, read_saved

HISTORY_ROWS = 40
CHECK_EVERY = 25
"""Steps between looks at the losses. Each look waits for the device, so they are not read at every step."""
CHECKPOINT_SECONDS = 30.0
VALIDATION_SIDE = 128


def work_clock(device: torch.device) -> float:
    """Seconds for timing work. On a CPU it is the time of this process's threads, which a busy machine leaves alone."""
    return time.process_time() if device.type == "cpu" else time.perf_counter()


def _read_losses(pending: list[dict[str, Tensor]], first_step: int) -> list[dict[str, float]]:
    values = iter(torch.stack([loss for losses in pending for loss in losses.values()]).tolist())
    rows = [{name: next(values) for name in losses} for losses in pending]
    for step, row in enumerate(rows, first_step + 1):
        for name, value in row.items():
            if not math.isfinite(value):
                raise StudyError(f"Training diverged: the loss {name!r} became {value} at step {step}.")
    return rows


def _validator(task: Task) -> Callable[[Training], dict[str, float]]:
    """Scores the middle of each validation image. The method never sees these pairs or their scores."""
    crops = [middle(torch.stack([p.noisy, p.clean]), VALIDATION_SIDE) for p in task.pairs("validation")]
    if not crops:
        return lambda training: {}
    noisy, clean = torch.stack(crops, 1)
    window = task.splits.window
    reference = in_window(clean, window)

    def validate(training: Training) -> dict[str, float]:
        denoised = in_window(training.model(noisy), window)
        psnr = metrics.unchecked_psnr(denoised, reference).mean().item()
        return {"validation_psnr": psnr} | training.trainer.examine(denoised, reference)

    return validate


def train(
    method: Trained,
    task: Task,
    seed: int,
    checkpoint: Path,
    device: torch.device,
    origin: str = "",
    trunk: Path | None = None,
) -> tuple[Model, Progress]:
    """Train on a task to the end, going on from `checkpoint`, which keeps the text `origin`.

    `trunk` is the finished checkpoint of the method's `earlier` training, if it has one.
    """
    batches = partial(method.batches, task, device, seed)
    return optimise(method, batches, device, _validator(task), seed, checkpoint, origin, trunk)


@computing()
def optimise(
    method: Trained,
    batches: Callable[[], Batches],
    device: torch.device,
    validate: Callable[[Training], dict[str, float]] = lambda training: {},
    seed: int = 0,
    checkpoint: Path | None = None,
    origin: str = "",
    trunk: Path | None = None,
) -> tuple[Model, Progress]:
    """Take all of a method's steps, and return its model and history. With a `checkpoint` it saves and resumes."""
    rows = method.history_rows or HISTORY_ROWS
    log_at = {math.ceil(method.steps * row / rows) for row in range(1, rows + 1)}
    with own_random_state(device):
        clock = work_clock(device)
        training = Training(method, batches, device, seed)
        state, model = State(training, Progress(), origin), training.model
        if checkpoint and read_saved(checkpoint):
            state.restore(checkpoint)
        elif trunk:
            training.go_on_from(networks_in(trunk))
        start = state.progress.step
        if start == method.steps:
            return model, state.progress
        training.data(start)  # before the bar, whose estimate it would spoil
        saved = time.perf_counter()
        pending: list[dict[str, Tensor]] = []
        bar = tqdm(range(start, method.steps), method.title, method.steps, initial=start, unit="step", mininterval=2)
        large = is_large_step(model, method.batch, method.patch_at(0))
        for step in bar:
            with computing(large):
                losses = training.step(step)
            pending.append(losses)
            done, before = step + 1, state.progress
            if done % CHECK_EVERY and done not in log_at:
                continue

            history, unlogged = before.history, before.unlogged + _read_losses(pending, before.step)
            if not torch.stack([weights.isfinite().all() for weights in model.parameters()]).all():
                raise StudyError(
                    f"Training diverged: the gradient of {', '.join(losses)} is not finite at step {done}."
                )
            if done in log_at:
                row = {name: fmean(each[name] for each in unlogged if name in each) for name in losses}
                if (len(history) + 1) % method.validate_every == 0 or done == method.steps:
                    row |= validate(training)
                history, unlogged = [*history, {"step": done} | row], []
                bar.set_postfix({name: f"{value:.2f}" for name, value in row.items() if "_psnr" in name}, False)
            now = work_clock(device)
            state.progress = Progress(
                step=done, seconds=before.seconds + now - clock, history=history, unlogged=unlogged
            )
            pending, clock = [], now
            if checkpoint and (time.perf_counter() - saved >= CHECKPOINT_SECONDS or done == method.steps):
                state.save(checkpoint)
                saved = time.perf_counter()
    return model, state.progress
