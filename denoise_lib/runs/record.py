"""A finished run, as one JSON file. `docs/reproducing.md` describes the format."""

import json
import platform
import shutil
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import cpuinfo
import torch
from pydantic import AwareDatetime, BaseModel

from denoise_lib.errors import StudyError
from denoise_lib.files import PACKAGE, write_atomically
from denoise_lib.methods.base import Findings, Method, Weights
from denoise_lib.runs.behaviour import Behaviour, Changes, changes
from denoise_lib.runs.run import Run
from denoise_lib.runs.scoring import Scores

FORMAT_VERSION = 2
PACKAGES = ("denoise-lib", "torch", "numpy", "scipy", "pillow", "scikit-image", "pytorch-msssim")


def _commit() -> str | None:
    """The checkout's commit, marked `-dirty` if it has changes. An installed copy has none."""
    if not ((PACKAGE.parent / ".git").exists() and shutil.which("git")):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, check=False).stdout.strip() or None


class Provenance(BaseModel):
    """The machine and the software that did a run."""

    hardware: str
    threads: int
    versions: dict[str, str]
    commit: str | None

    @classmethod
    def current(cls, device: torch.device) -> "Provenance":
        return cls(
            hardware=_hardware(device),
            threads=torch.get_num_threads(),
            versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
            commit=_commit(),
        )


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple GPU (MPS)" if device.type == "mps" else _processor()


@cache
def _processor() -> str:
    return f"{cpuinfo.get_cpu_info().get('brand_raw', platform.machine())} ({torch.backends.cpu.get_cpu_capability()})"


def labels(method: Method) -> dict[str, Any]:
    """The fields of a record that say how tables name and group its method."""
    fields = {name: getattr(method, name) for name in ("family", "scaled_down", "beyond_paper")}
    return {"method": method.title} | fields


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had only a title, timed by the wall clock, and gave some methods' Muon rate as a multiple of `lr`."""
    title, settings = content["method"], content["config"]["method"]
    if "muon" in settings:
        settings["muon_lr"] = round(settings.pop("muon") * settings["lr"], 12)
    return content | {
        "format_version": FORMAT_VERSION,
        "family": title.split(",")[0].removesuffix("-small"),
        "scaled_down": title.endswith("-small"),
        "beyond_paper": settings.get("spectrum") is True,
        # Only a processor's name ends with its instruction set, as in "(AVX2)".
        "clock": "wall" if content["provenance"]["hardware"].endswith(")") else "gpu",
    }


class Record(BaseModel):
    """All that is kept of a finished run but its weights: its settings, its cost, its losses and its scores."""

    model_config = Scores.model_config

    format_version: int = FORMAT_VERSION
    id: str
    method: str
    """The title. It and the next three are the method's properties of the same names."""
    family: str
    scaled_down: bool
    beyond_paper: bool
    weights: Weights
    dataset: str
    noise: str
    profile: str
    seed: int | None
    config: dict[str, Any]
    steps: int
    train_seconds: float
    seconds_per_image: float | None = None
    """The time to denoise and score one image. It is kept for BM3D and Deep Image Prior."""
    clock: Literal["cpu", "gpu", "wall"]
    """What those two times are: processor time summed over the threads, time on a GPU, or time elapsed on a CPU."""
    finished: AwareDatetime
    provenance: Provenance
    behaviour: Behaviour | None = None
    """What shows whether the record is still current. Format 1 had none."""
    history: list[dict[str, float]]
    scores: Scores
    findings: Findings = {}
    """What the method's own `findings` gave."""

    @property
    def psnr(self) -> float:
        return fmean(self.scores.psnr)

    @property
    def capped_psnr(self) -> float:
        """The mean with each image counted as 60 dB at most, since one that comes back exactly scores infinity."""
        return fmean(min(60, each) for each in self.scores.psnr)

    @property
    def ssim(self) -> float:
        return fmean(self.scores.ssim)

    @property
    def lfd(self) -> float:
        return fmean(self.scores.lfd)

    def mean(self, metric: str) -> float:
        """The mean over the images of any score that the record has."""
        return fmean(self.scores.further.get(metric) or getattr(self.scores, metric))

    @property
    def cost_unit(self) -> str:
        """What `cost` counts the seconds of: `core` or `GPU`."""
        return "GPU" if self.clock == "gpu" else "core"

    def cost(self, seconds: float) -> float:
        """One of this record's times, such as `train_seconds`, as core-seconds or GPU-seconds."""
        return seconds * self.provenance.threads if self.clock == "wall" else seconds

    def changes(self, run: Run) -> Changes:
        """What today's code would do otherwise, if it did this record's run again."""
        if not self.behaviour and (self.provenance.commit or "").endswith("-dirty"):
            return Changes(["code"], [])  # format 1 cannot say what was edited
        return changes(run, self.behaviour, self.config["method"])

    def write(self, path: Path) -> None:
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in json.loads(self.model_dump_json()).items()]
        write_atomically(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())

    @classmethod
    def read(cls, path: Path) -> "Record":
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise StudyError(
                    f"{path} has record format {content['format_version']}: upgrade denoise_lib to read it."
                )
            return cls.model_validate(_from_version_1(content) if content["format_version"] == 1 else content)
        except (ValueError, KeyError, TypeError) as error:
            raise StudyError(f"The record {path} is damaged: delete it to do the run again.") from error
