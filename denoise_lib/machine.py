"""Which device the work runs on, and on how many threads.

torch's threads wait for each other by spinning. When another program holds one of their cores, a step of a small
network takes tens of times as long as on one thread. So small work gets one thread, and large work the free cores.
"""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import torch

from denoise_lib.errors import StudyError, unknown

DEVICES = ("cpu", "cuda", "mps")
SMALL_IMAGE = 300 * 300
"""Up to this many pixels, denoising an image is small work."""
SMALL_STEP = 3e10
"""Up to this many weights times pixels, a training step is small work. It is under a second on one core."""
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
"""Where Linux says how much processor time a container may use."""

_callers_threads: ContextVar[int | None] = ContextVar("callers_threads", default=None)


def pick_device() -> torch.device:
    """The device that `DENOISE_DEVICE` names. Without it, a CUDA GPU that torch can run on, or else the CPU."""
    name = os.environ.get("DENOISE_DEVICE", "").strip().lower()
    if not name:
        return torch.device("cuda" if torch.cuda.is_available() and _gpu_works() else "cpu")
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)
    if fault := _fault(name):
        raise StudyError(f"torch cannot run on {name} here: {fault} Choose the device cpu.")
    return torch.device(name)


@cache
def _fault(device: str) -> str | None:
    """Why torch cannot run on a device. It reports a GPU as available even if it was built without code for it."""
    if device == "cpu":
        return None
    if not getattr(torch, device).is_available():
        return "it finds no such device."
    try:
        ones = torch.ones(1, 1, 3, 3, device=device)
        torch.nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:
        return first_line(error)
    return None


@cache
def _gpu_works() -> bool:
    if fault := _fault("cuda"):
        print(f"denoise: using the CPU, since torch cannot run on this GPU: {fault}", file=sys.stderr)
    return not fault


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".:") + "."


def threads_are_set() -> bool:
    """Whether the user has fixed the number of threads. A job's share of the cores is only an upper limit."""
    given = os.environ.get("OMP_NUM_THREADS") or os.environ.get("MKL_NUM_THREADS")
    return bool(given) and given != os.environ.get("DENOISE_SHARE")


def _processors() -> list[int]:
    """The numbers of the processors that this process may run on."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """torch's own number of threads, within the processors and the container's quota that this process has."""
    limits = [_callers_threads.get() or torch.get_num_threads(), len(_processors())]
    if CPU_QUOTA.is_file():
        quota, period = CPU_QUOTA.read_text().split()
        if quota != "max":
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def _others_seconds() -> float:
    """The processor time that other programs have used so far, on the processors that this one may use."""
    import psutil  # here, so that denoising one small image does not wait for it

    ours = set(_processors())
    times = [each for number, each in enumerate(psutil.cpu_times(percpu=True)) if number in ours]
    return sum(each.user + each.system + getattr(each, "nice", 0) for each in times) - time.process_time()


class Load:
    """Counts the cores that other programs have left free since the last look."""

    SHORTEST, LONGEST = 0.3, 10
    """A look sooner than this many seconds repeats the last answer. One later starts afresh."""

    def __init__(self) -> None:
        self.looked, self.others, self.free = -math.inf, 0.0, 1

    def free_cores(self) -> int:
        age = time.monotonic() - self.looked
        if age < self.SHORTEST:
            return self.free
        if age > self.LONGEST:
            self.others, self.looked = _others_seconds(), time.monotonic()
            time.sleep(0.05)  # five of the kernel's ticks
        others, now = _others_seconds(), time.monotonic()
        taken = (others - self.others) / (now - self.looked)
        # A core counts as free while others use less than 0.4 of it.
        self.free = max(1, min(usable_cores(), math.floor(len(_processors()) - taken + 0.4)))
        self.looked, self.others = now, others
        return self.free


_load = Load()


@cache
def _keep_freed_memory() -> None:
    """Linux's allocator gives freed memory back to the system, and mapping it again takes a sixth of denoising's time.

    It keeps twice the largest block that it has seen freed, up to a block of 32 MiB (mallopt(3)). So such a block is
    made and freed here.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


@contextmanager
def computing(large: bool = False) -> Iterator[None]:
    """Run a block on one thread or, if its work is `large`, on the cores that are free now. It also decorates.

    `OMP_NUM_THREADS` fixes the number instead, and `torch.set_num_threads` is an upper limit. In the block a GPU
    convolves in float32, and not in torch's default TF32, which keeps 11 bits. torch's settings are then put back.
    """
    _keep_freed_memory()
    before, tf32 = torch.get_num_threads(), torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
    limit = _callers_threads.get() or before
    token = _callers_threads.set(limit)
    try:
        if not threads_are_set():
            _set_threads(min(limit, _load.free_cores()) if large and limit > 1 else 1)
        if tf32:
            torch.backends.cudnn.allow_tf32 = False
        yield
    finally:
        if tf32:
            torch.backends.cudnn.allow_tf32 = True
        _set_threads(before)
        _callers_threads.reset(token)


def _set_threads(count: int) -> None:
    if count != torch.get_num_threads():  # setting them empties torch's cache of prepared convolutions
        torch.set_num_threads(count)


def is_large_step(network: torch.nn.Module, batch: int, patch: int) -> bool:
    """Decided by size, not by timing, so that a small run gives the same bits on a busy machine as on an idle one."""
    return sum(weights.numel() for weights in network.parameters()) * batch * patch**2 > SMALL_STEP
