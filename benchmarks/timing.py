"""Timing and reporting that the benchmarks share."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

import pandas as pd
import torch

from denoise_lib.files import write_atomically
from denoise_lib.runs.record import Provenance


def seconds(work: Callable[[], object], calls: int = 1) -> float:
    """The mean time of a call, waiting for the GPU before and after."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    wait()
    return (time.perf_counter() - start) / calls


def race(rivals: Mapping[str, Callable[[], object]], rounds: int, calls: int) -> dict[str, float]:
    """Median seconds per call. The rivals take turns, so that a change in the machine's load falls on all."""
    laps = [{name: seconds(work, calls) for name, work in rivals.items()} for _ in range(rounds)]
    return {name: median(lap[name] for lap in laps) for name in rivals}


def report(name: str, table: pd.DataFrame, device: torch.device) -> None:
    """Print a table, and write it with its hardware to `out/benchmarks`."""
    machine = Provenance.current(device)
    table = table.assign(
        hardware=machine.hardware, threads=machine.threads, torch=torch.__version__, commit=machine.commit
    )
    print(table.to_string(index=False))
    write_atomically(Path("out", "benchmarks", f"{name}.csv"), table.to_csv(index=False, lineterminator="\n").encode())
