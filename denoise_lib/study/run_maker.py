"""The half of `Study` that makes runs: each of the library's methods, on a task, at the profile's size."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import NonNegativeInt, PositiveInt

from denoise_lib.data.scenes import has_few_scenes
from denoise_lib.data.tasks import Task, task_on
from denoise_lib.errors import unknown
from denoise_lib.estimation.knowledge import RUNGS
from denoise_lib.methods import autoencoder, baselines, fdgan
from denoise_lib.methods.base import Fixed, Trained
from denoise_lib.methods.blind import Blind
from denoise_lib.methods.bm3d import BlockMatching
from denoise_lib.methods.dip import DeepImagePrior
from denoise_lib.methods.estimator import Estimating
from denoise_lib.methods.fixed import Blur, Input, LowPass, ReleasedFdgan, Shipped, released_for
from denoise_lib.methods.ladder import Rung
from denoise_lib.methods.lir import Lir
from denoise_lib.methods.spectral import NOISE_MODELS, Spectral
from denoise_lib.methods.unet import Fast, Supervised
from denoise_lib.noise import NOISES, Noise
from denoise_lib.runs.run import Run
from denoise_lib.settings import Settings, one_of
from denoise_lib.study.profiles import PROFILES, at_rate
from denoise_lib.study.sizes import SIZES, ct_window

BASELINES: dict[str, type[Trained]] = {
    "DnCNN": baselines.DnCnn,
    "FFDNet": baselines.FfdNet,
    "RedNet-30": baselines.RedNet,
    "RED-CNN": baselines.RedCnn,
    "Noise2Noise": baselines.Noise2Noise,
    "Noise2Void": baselines.Noise2Void,
    "LIR": Lir,
}
SEARCHED_RATES = (1e-3, 3e-3, 1e-2, 3e-2)
SEARCH_STEPS = dict.fromkeys(BASELINES, 312) | {"Noise2Void": 625}
"""About ten seconds for each rate. Noise2Void learns from few pixels of each crop, so it gets twice as many."""


class _Parameters(Settings):
    profile: Annotated[str, one_of("profile", PROFILES)]
    size: Annotated[str, one_of("size", SIZES)]
    seed: NonNegativeInt
    n_seeds: PositiveInt | None
    steps: PositiveInt | None


class _Recipe(Settings):
    recipe: Annotated[str, one_of("recipe", fdgan.RECIPES)]


class RunMaker:
    """Nothing here does any work: a run only says what is to be done."""

    def __init__(self, profile: str, seed: int, n_seeds: int | None, size: str, steps: int | None) -> None:
        given = _Parameters(profile=profile, size=size, seed=seed, n_seeds=n_seeds, steps=steps)
        self._profile, self._sizes = PROFILES[given.profile], SIZES[given.size]
        self.profile, self.size, self.seed, self.steps = given.profile, given.size, given.seed, given.steps
        self.levels, self.left_out = self._profile.levels, self._profile.left_out
        self._n_seeds = given.n_seeds
        self.seeds = range(given.seed, given.seed + (given.n_seeds or self._profile.seeds))

    def task(
        self, noise: str | Callable[..., Any] | None = None, sigma: float = 25, data: str | Path | None = None
    ) -> Task:
        """The images and their noise: the profile's, or those of `data`, a folder or the name of a data set.

        `noise` is a synthetic kind, a function, or a name for real noise: `real`, and, except under `quick`, `ct`,
        `polyu`, `fmd` or `microscope`, which is FMD split by field. None is the folder's own pairs, or else `gaussian`.
        """
        real, datasets = self._profile.real, self._profile.datasets
        names = [*NOISES, *(real if data is None else ["real"])]
        if not (noise is None or callable(noise) or noise in names):
            raise unknown("noise", noise, names)
        is_real = isinstance(noise, str) and noise not in NOISES
        # A folder of clean images has no real noise, so `camera` stands in for it, as under `quick`.
        kind: Any = "camera" if is_real else noise or "gaussian"
        synthetic = Noise(kind=kind, sigma=sigma)
        if data is not None:
            return task_on(str(data), synthetic, prefer_pairs=is_real or noise is None)
        if is_real:
            return Task(**real[str(noise)].model_dump())  # a new one, which looks at the data folder afresh
        return Task(dataset=datasets.get(synthetic.kind, datasets["gaussian"]), noise=synthetic)

    def tasks(self, *noises: str) -> list[Task]:
        """The tasks of those `noises` that the profile has, at the usual level."""
        return [self.task(noise) for noise in noises if noise in (*NOISES, *self._profile.real)]

    def trains(self, budget: str) -> bool:
        """Whether the profile has a size for this. `quick` leaves out what needs real data or would take too long."""
        return budget in self._sizes

    def _size(self, budget: str) -> dict[str, Any]:
        """The profile's settings for a budget, with the study's own number of steps if it has one."""
        settings = dict(self._sizes[budget].settings) if budget in self._sizes else {}
        if self.steps:
            settings["steps"] = self.steps
            if "first_round" in settings:
                settings["first_round"] = min(settings["first_round"], 1 + self.steps // 4)
        return settings

    def _trained(self, method: type[Trained], task: Task, seed: int | None, *layers: Mapping[str, Any]) -> Run:
        """A run whose settings are `layers`, each over the one before. The last is the caller's own."""
        task.require_training(method.paired)
        # bfloat16 has 8 significant bits, too few for CT's 12.
        settings: dict[str, Any] = {"precision": "float32"} if task.splits.levels > 255 else {}
        for layer in layers:
            if layer.get("lr") is not None:
                settings = at_rate(method, settings, layer["lr"])
            settings |= {name: value for name, value in layer.items() if value is not None}
        shortest, patch = task.splits.shortest_side, settings.get("patch", method.model_fields["patch"].default)
        if shortest and layers[-1].get("patch") is None and shortest < patch:
            settings["patch"] = shortest // 8 * 8  # every method takes a multiple of 8
        return Run(task=task, method=method(**settings), seed=self.seed if seed is None else seed)

    def _fdgan_size(self, task: Task, budget: str) -> dict[str, Any]:
        """`_size`, with the profile's changes for pools of few scenes. Those never make a run longer."""
        size = self._size(budget)
        if self.trains("few_scenes") and has_few_scenes(task.splits):
            few = self._size("few_scenes")
            return size | few | {"steps": min(few["steps"], size.get("steps", few["steps"]))}
        return size

    def fdgan(
        self, task: Task, recipe: str = "study", seed: int | None = None, budget: str = "fdgan", **settings: Any
    ) -> Run:
        """FDGAN at the profile's size for a `budget`. A setting of None keeps the profile's value."""
        chosen = fdgan.RECIPES[_Recipe(recipe=recipe).recipe]
        size = self._fdgan_size(task, budget)
        return self._trained(fdgan.Fdgan, task, seed, size, ct_window(task), chosen, settings)

    def _released(self, task: Task) -> ReleasedFdgan | None:
        """The authors' denoiser for a task, where the study borrows the paper's size without its data and schedule."""
        if self.size == self.profile or not self.trains("released_branch") or task.splits.modality != "photograph":
            return None
        return next((each for each in released_for(task) if isinstance(each, ReleasedFdgan)), None)

    def _branch_budget(self, task: Task) -> str:
        return "released_branch" if self._released(task) else "ablation"

    def branch(self, task: Task, lacks: Mapping[str, Any], recipe: str, seed: int, **change: Any) -> Run:
        """FDGAN with a `change`, trained on from a trunk that has the same change but `lacks` the terms under test.

        An extra loss is under test too. A released denoiser stays frozen in its trunk, so no term acts on it there and
        all variants share that trunk.
        """
        trunk = None
        if released := self._released(task):
            trunk = self.fdgan(task, recipe, seed, "released_trunk", released=released).method
        elif self.trains("trunk"):
            shared = {name: value for name, value in change.items() if not name.startswith("extra_")}
            trunk = self.fdgan(task, recipe, seed, "trunk", **shared | dict(lacks)).method
        run = self.fdgan(task, recipe, seed, self._branch_budget(task), **change, trunk=trunk)
        return run.model_copy(update={"realism": True})

    def branch_weights(self, task: Task) -> dict[str, float]:
        """The weights of the full model's terms in a branch."""
        return fdgan.Fdgan(**self._size(self._branch_budget(task))).loss_weights

    def central_seeds(self, task: Task) -> range:
        """The seeds for the paper's two central claims."""
        return self._seeds_for(self._branch_budget(task))

    def _seeds_for(self, budget: str) -> range:
        """A budget's own seeds, if it has any and the reader has not said how many to run."""
        count = None if self._n_seeds else self._sizes[budget].seeds
        return range(self.seed, self.seed + count) if count else self.seeds

    def autoencoder(
        self, task: Task, recipe: str = "study", seed: int | None = None, budget: str = "autoencoder", **settings: Any
    ) -> Run:
        """The autoencoder at the profile's size. With `budget="loss_study"` it trains for that study's shorter time."""
        chosen = autoencoder.RECIPES[_Recipe(recipe=recipe).recipe]
        run = self._trained(autoencoder.Autoencoder, task, seed, self._size(budget), chosen, settings)
        return run.model_copy(update={"further": budget == "loss_study"})

    def baseline(self, name: str, task: Task, seed: int | None = None, **settings: Any) -> Run:
        """One of the trained `BASELINES`, at the profile's size."""
        if name not in BASELINES:
            raise unknown("baseline", name, BASELINES)
        method = BASELINES[name]
        told = {"sigma": task.noise.sigma} if task.noise and "sigma" in method.model_fields else {}
        return self._trained(method, task, seed, self._size(method.name), ct_window(task), told, settings)

    def rival(self, name: str, task: Task, seed: int | None = None, **settings: Any) -> Run:
        """A baseline as FDGAN's tables have it. One that learns from pairs gets those of the noisy pool alone."""
        if name in BASELINES and BASELINES[name].paired:
            settings = {"noisy_half": True} | settings
        return self.baseline(name, task, seed, **settings)

    def rate_search(self) -> dict[tuple[str, float], Run]:
        """Each rival at each rate, trained briefly and scored on validation images. Only `cpu` searches."""
        runs = {}
        for name, method in BASELINES.items():
            if task := self._profile.tuning.get("ct" if method is baselines.RedCnn else "photograph"):
                steps = self.steps or SEARCH_STEPS[name]
                for rate in SEARCHED_RATES:
                    run = self.rival(name, task, 0, lr=rate, steps=steps)
                    runs[name, rate] = run.model_copy(update={"subset": 4})
        return runs

    def _slow(self, task: Task, method: Fixed) -> Run:
        return Run(task=task, method=method, subset=self._profile.subsets.get(task.dataset, 0))

    def bm3d(self, task: Task, spectrum: bool = False) -> Run:
        return self._slow(task, BlockMatching(spectrum=spectrum, colour=task.splits.channels == 3))

    def deep_image_prior(self, task: Task, **settings: Any) -> Run:
        size = self._size("dip") | ct_window(task)
        if "lr" in settings:
            size = at_rate(DeepImagePrior, size, settings["lr"])
        return self._slow(task, DeepImagePrior(**size | settings))

    def _fast(self, method: type[Fast], task: Task, seed: int | None, budget: str, settings: dict[str, Any]) -> Run:
        low, high = task.splits.window  # CT's contrast lies in a tenth of its range
        scale = {"centre": (low + high) / 2, "gain": 4 / (high - low)}
        return self._trained(method, task, seed, self._size(budget), scale, settings)

    def spectral(self, task: Task, seed: int | None = None, **settings: Any) -> Run:
        """Spectral matching, at the most specific size that the profile has. `cpu` goes on from shipped weights."""
        kinds = [task.noise.label, task.noise.kind] if task.noise else [task.splits.modality]
        budget = next(filter(self.trains, (f"spectral {kind}" for kind in kinds)), "spectral")
        return self._fast(Spectral, task, seed, budget, settings)

    def spectral_base(self, seed: int | None = None, **settings: Any) -> Run:
        """Spectral matching from nothing, on Gaussian noise at sigma 25."""
        return self._fast(Spectral, self.task("gaussian"), seed, "base", settings)

    def control(self, task: Task, noise_model: str, seed: int | None = None, **settings: Any) -> Run:
        """The U-Net from nothing, on a short budget, with one of the `NOISE_MODELS` as its source of noise."""
        return self._fast(Spectral, task, seed, "control", settings | {"noise_model": noise_model})

    def controls(self, task: Task, seed: int | None = None, **settings: Any) -> dict[str, Run]:
        """Spectral matching and its controls, by title: one network, trained from nothing on one short budget."""
        runs = [self.control(task, each, seed, **settings) for each in NOISE_MODELS if each != "measured"]
        runs.append(self._fast(Supervised, task, seed, "supervised", settings))
        controls = {run.method.title: run for run in runs}
        if self.trains("gan_control"):
            size = self._fdgan_size(task, "gan_control")
            controls["U-Net as FDGAN's generator"] = self._trained(fdgan.Fdgan, task, seed, size, settings)
        return controls

    def measured_or_fitted(self) -> dict[tuple[str, int], Run]:
        """Whether `measure` could replace the fit: both under strong noise, on validation images. Only `cpu` asks."""
        if not (usual := self._profile.tuning.get("photograph")):
            return {}
        task, sources = Task(dataset=usual.dataset, noise=Noise(kind="gaussian", sigma=50)), ("fitted", "measured")
        return {(source, seed): self.control(task, source, seed) for source in sources for seed in self.seeds}

    def blind(self, seed: int | None = None, **settings: Any) -> dict[str, Run]:
        """The stages in which `blind` is trained, by the name under which each ships. Only `cpu` has them."""
        stages: dict[str, type[Trained]] = {
            "estimator-1": Estimating,
            "blind-1": Blind,
            "estimator-2": Estimating,
            "blind-2": Blind,
            "estimator": Estimating,
            "blind-3": Blind,
            "blind": Blind,
        }
        return {
            name: self._trained(method, self.task("gaussian"), seed, self._size(name), settings)
            for name, method in stages.items()
            if self.trains(name)
        }

    def ladder(self, **settings: Any) -> dict[tuple[str, int], Run]:
        """Each rung of the knowledge ladder under each seed. It needs `blind`'s data, so only `cpu` has it."""
        task = self._profile.tuning.get("photograph")
        if not (task and self.trains("rung")):
            return {}
        runs = {
            (told, seed): self._trained(Rung, task, seed, self._size("rung"), settings | {"told": told})
            for seed in self._seeds_for("rung")
            for told in RUNGS
        }
        return {key: run.model_copy(update={"subset": 2}) for key, run in runs.items()}  # its tests are its findings

    def shipped(self, task: Task, model: str) -> Run:
        return Run(task=task, method=Shipped(model=model))

    def noisy_input(self, task: Task) -> Run:
        return Run(task=task, method=Input())

    def blur(self, task: Task) -> Run:
        return Run(task=task, method=Blur())

    def low_pass(self, task: Task, **settings: Any) -> Run:
        return Run(task=task, method=LowPass(**settings))

    def references(self, task: Task) -> dict[str, Run]:
        """Existing weights for a task, by title: the authors' released ones, or under `quick` a shipped model."""
        methods: list[Fixed] = self._profile.references(task) if task.splits.modality == "photograph" else []
        titles = (f"{each.title}, released" if each.weights == "released" else each.title for each in methods)
        return {title: Run(task=task, method=method) for title, method in zip(titles, methods, strict=True)}
