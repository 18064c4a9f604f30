"""The variants of FDGAN that notebook 04 trains, and the steps between them.

Each variant is a *branch*: a short training that goes on from a *trunk*, which lacks the terms under test. Each seed
has its own trunks. So a step measures what it is worth to fine-tune with a term.
"""

from collections.abc import Mapping
from typing import Any

from denoise_lib.data.tasks import Task
from denoise_lib.errors import unknown
from denoise_lib.methods.questions import Questioned
from denoise_lib.noise import Noise
from denoise_lib.runs.run import Run
from denoise_lib.study.parameters import as_list
from denoise_lib.study.study import Study

Variants = Mapping[str, Mapping[str, Any]]

NO_FREQUENCY = {"w_frequency": 0}
NO_RECONSTRUCTION = {"w_frequency": 0, "w_ssim": 0}
VARIANTS: Variants = {
    "full": {},
    "base": {"w_spectral": 0, "w_texture": 0} | NO_FREQUENCY,
    "base+spectral": {"w_texture": 0} | NO_FREQUENCY,
    "base+spectral+texture": NO_FREQUENCY,
    "bare": {"w_vgg": 0, "w_cycle": 0} | NO_RECONSTRUCTION,
    "bare+vgg": {"w_cycle": 0} | NO_RECONSTRUCTION,
    "bare+vgg+cycle": NO_RECONSTRUCTION,
    "bare+vgg+cycle+reconstruction": {},
    "detached": {"detach_spectral": True},
    "detached-no-frequency": {"detach_spectral": True} | NO_FREQUENCY,
    "light": {},
    "light-no-frequency": NO_FREQUENCY,
    "medium": {},
    "medium-no-frequency": NO_FREQUENCY,
    "no-adversary": {"w_clean": 0, "w_texture": 0, "w_spectral": 0},
}
"""How each differs from the full model. `SPECTRAL_SHARES` and `TRUNK_OF_5` have the other differences."""
CROSS = {
    "detached": ("detached-no-frequency", "detached"),
    "light": ("light-no-frequency", "light"),
    "medium": ("medium-no-frequency", "medium"),
    "the paper's": ("base+spectral+texture", "full"),
}
"""For each weight of the spectral discriminator, the variants without the frequency loss and with it."""
SPECTRAL_SHARES = dict.fromkeys(CROSS["light"], 0.1) | dict.fromkeys(CROSS["medium"], 0.3)
"""The spectral discriminator's weight as a share of the paper's, which equals the other two discriminators'."""
TABLES = {
    "4": ("base", "base+spectral", "base+spectral+texture", "full"),
    "5": ("bare", "bare+vgg", "bare+vgg+cycle", "bare+vgg+cycle+reconstruction"),
    "controls": ("no-adversary", "detached", "full"),
    "weights": tuple(name for pair in CROSS.values() for name in pair),
}
ON_PHONE_NOISE = (*CROSS["detached"], *CROSS["the paper's"])

NO_SPECTRAL = {"w_spectral": 0, "detach_spectral": False}
TRUNK_OF_4 = NO_SPECTRAL | {"w_texture": 0} | NO_FREQUENCY
TRUNK_OF_5 = NO_SPECTRAL | {"w_vgg": 0, "w_cycle": 0} | NO_RECONSTRUCTION
"""Table 5's variants branch from this, and all others from Table 4's. Neither has the spectral discriminator, which
sees too few rings in their small patches to learn anything. `no-adversary` drops the last discriminator from its
trunk too."""

STEPS = {
    "spectral discriminator": ("base", "base+spectral"),
    "texture discriminator": ("base+spectral", "base+spectral+texture"),
    "frequency loss": ("base+spectral+texture", "full"),
    "VGG loss": ("bare", "bare+vgg"),
    "cycle loss": ("bare+vgg", "bare+vgg+cycle"),
    "reconstruction losses": ("bare+vgg+cycle", "bare+vgg+cycle+reconstruction"),
    "all three discriminators": ("no-adversary", "full"),
    "gradient of the spectral discriminator": ("detached", "full"),
}
"""Each part of FDGAN, with the variants that lack it and have it."""
CENTRAL = ("spectral discriminator", "frequency loss")
"""The paper's own two ideas. Their variants, which are Table 4's, get more seeds than the others."""


def chosen(table: object, variant: object, own: Variants) -> Variants:
    """The variants named by `variant` or, if it is None, those of `table` and the reader's `own`.

    One of `own` brings the full model with it, to be compared with.
    """
    every = {**VARIANTS, **own}
    numbers = list(TABLES) if table is None else [str(each) for each in as_list(table)]
    for name in numbers:
        if name not in TABLES:
            raise unknown("table", name, TABLES)
    names = [*(row for name in numbers for row in TABLES[name]), *own] if variant is None else as_list(variant)
    for name in names:
        if name not in every:
            raise unknown("variant", name, every)
    return {name: every[name] for name in [*names, *(["full"] if own.keys() & {*names} else [])]}


def runs(study: Study, task: Task, variants: Variants = VARIANTS, recipe: str = "study") -> dict[tuple[str, int], Run]:
    """Each variant under each of its seeds."""
    papers_weight = study.branch_weights(task)["spectral"]
    made = {}
    for name, change in variants.items():
        lighter = {"w_spectral": round(SPECTRAL_SHARES[name] * papers_weight, 9)} if name in SPECTRAL_SHARES else {}
        lacks = TRUNK_OF_5 if name in TABLES["5"] else TRUNK_OF_4
        for seed in study.central_seeds(task) if name in TABLES["4"] else study.seeds:
            made[name, seed] = study.branch(task, lacks, recipe, seed, **change, **lighter)
    return made


def on_phone_noise(study: Study, recipe: str = "study") -> dict[tuple[str, int], Run]:
    """The spectral discriminator, detached and at the paper's weight, crossed with the frequency loss."""
    every = runs(study, study.task("real"), {name: VARIANTS[name] for name in ON_PHONE_NOISE}, recipe)
    return {(name, seed): run for (name, seed), run in every.items() if seed in study.seeds}


def at_full_size() -> dict[tuple[str, int], Run]:
    """What `denoise run 04 --profile cpu -p size paper` trains: branches from the authors' released denoiser."""
    study = Study("cpu", n_seeds=None, size="paper")
    return runs(study, study.task("gaussian", 50))


def questions() -> dict[int, Run]:
    """The runs that question the released generator for each level of Gaussian noise."""
    methods = {sigma: Questioned(trained_on=f"AWGN_sigma{sigma}") for sigma in (15, 25, 50)}
    tasks = {sigma: Task(dataset="cbsd_tuning", noise=Noise(kind="gaussian", sigma=sigma)) for sigma in methods}
    return {sigma: Run(task=tasks[sigma], method=method, subset=2) for sigma, method in methods.items()}
