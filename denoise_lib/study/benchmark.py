"""The runs behind each of FDGAN's tables, and their scores beside the published ones."""

from collections.abc import Mapping
from statistics import fmean

import pandas as pd

from denoise_lib.data.tasks import Task
from denoise_lib.methods.tuned_blur import TunedBlur
from denoise_lib.runs.record import Record
from denoise_lib.runs.run import Run
from denoise_lib.study import comparisons, tables
from denoise_lib.study.ablations import Seeded, seed_variance
from denoise_lib.study.comparisons import on_images, shared_images
from denoise_lib.study.statistics import Variance
from denoise_lib.study.study import Study

Results = Mapping[str, Mapping[str, Record]]
"""By the noise's name in `published.csv`, then by the method's title."""

TRAINED_BASELINES = {
    "gaussian": ("DnCNN", "FFDNet", "RedNet-30", "Noise2Noise", "Noise2Void", "LIR"),
    "ct": ("RED-CNN", "LIR"),
    "other": ("RedNet-30", "LIR"),
}
"""By the kind of noise, the baselines in the paper's table for it."""
RESCORED_IMAGES = 8


def tasks(study: Study) -> dict[str, Task]:
    """Those of the paper's tasks that the profile has, by the noise's name in `published.csv`."""
    gaussian = {f"gaussian{level}": study.task("gaussian", level) for level in study.levels}
    real = {name: task for name in ("ct", "real") for task in study.tasks(name)}
    return gaussian | real | {task.noise_label: task for task in study.tasks("structured", "poisson")}


def _dncnn(study: Study, task: Task) -> Run:
    """At sigma 25 its run also takes the scores that `rescored` needs, so that it is trained only once."""
    return study.rival("DnCNN", task).model_copy(update={"further": task == study.task("gaussian")})


def contenders(study: Study, task: Task) -> dict[str, Run]:
    """By title: the methods that the paper tries on a task's noise, the released weights, a tuned blur, and ours."""
    kind = task.noise.kind if task.noise else task.splits.modality
    runs = [study.noisy_input(task), study.low_pass(task), Run(task=task, method=TunedBlur())]
    if study.trains("bm3d"):
        runs += [study.bm3d(task)] if kind == "gaussian" else [study.bm3d(task), study.bm3d(task, spectrum=True)]
    for name in TRAINED_BASELINES.get(kind, TRAINED_BASELINES["other"]):
        runs.append(_dncnn(study, task) if name == "DnCNN" else study.rival(name, task))
    runs.append(study.deep_image_prior(task))
    runs.append(study.fdgan(task, budget="fdgan" if task == study.task("gaussian") else "table"))
    if task == study.task("real"):
        runs.append(study.autoencoder(task))
    by_title = {run.method.title: run for run in runs if run.method.family not in study.left_out}
    return by_title | study.references(task) | {"Spectral matching": study.spectral(task)}


def compared(study: Study, tasks: Mapping[str, Task]) -> dict[tuple[str, str], Run]:
    """Every task's `contenders`, by title and the task's name."""
    return {(title, name): run for name, task in tasks.items() for title, run in contenders(study, task).items()}


def abroad(study: Study) -> dict[tuple[str, str], Run]:
    """Two shipped models on Gaussian noise, over photographs from another collection than they were trained on."""
    task = Task(dataset=study.task("poisson").dataset, noise=study.task("gaussian").noise)
    runs = [study.noisy_input(task), study.shipped(task, "fdgan-awgn25"), study.shipped(task, "spectral-awgn25")]
    return {(run.method.title, "abroad"): run for run in runs}


def microscopy(study: Study) -> dict[tuple[str, str], Run]:
    """Methods that need no pairs, and BM3D, on microscope images. Neither paper has such a table, nor has `quick`."""
    runs = []
    for task in study.tasks("microscope"):
        runs += [study.noisy_input(task), study.bm3d(task), study.bm3d(task, spectrum=True)]
        runs += [study.baseline("Noise2Void", task), study.shipped(task, "blind"), study.spectral(task)]
    return {(run.method.title, "microscope"): run for run in runs}


def rescored(study: Study) -> dict[str, Run]:
    """Three methods at sigma 25, scored on a few images under every definition of SSIM."""
    task = study.task("gaussian")
    runs = [study.low_pass(task), _dncnn(study, task), next(iter(study.references(task).values()))]
    few = {"further": True, "subset": RESCORED_IMAGES}
    return {run.method.title: run if run.further else run.model_copy(update=few) for run in runs}


def by_task(records: Mapping[tuple[str, str], Record]) -> dict[str, dict[str, Record]]:
    """The records of `compared` or `abroad` as `Results`."""
    results: dict[str, dict[str, Record]] = {}
    for (title, name), record in records.items():
        results.setdefault(name, {})[title] = record
    return results


def with_intervals(study: Study, runs: Mapping[tuple[str, str], Run], ablated: Seeded) -> pd.DataFrame:
    """`benchmark.csv`: one row a run, with the 95% intervals of its PSNR and SSIM."""
    distinct = {run.id: run for run in runs.values()}
    records = study.records(distinct)
    table = tables.tidy(records.values())
    for metric in ("psnr", "ssim"):
        seeds = seed_variance(ablated, metric)
        intervals = [comparisons.interval(run.task, records[key], metric, seeds) for key, run in distinct.items()]
        table[f"{metric}_low"] = [each.low for each in intervals]
        table[f"{metric}_high"] = [each.high for each in intervals]
    return table.assign(intervals_over=[each.over for each in intervals])


def _compute(record: Record) -> str:
    if record.steps:
        return f"{record.cost(record.train_seconds) / 60:.1f} {record.cost_unit}-min to train"
    if record.seconds_per_image:
        return f"{record.cost(record.seconds_per_image):.0f} {record.cost_unit}-s an image"
    return "none" if record.weights == "none" else "trained elsewhere"


def beside_published(
    task: Task, records: Mapping[str, Record], table: str, noise: str, ablated: Seeded
) -> pd.DataFrame:
    """One task's scores, as text. A cell with no figure says why it has none."""
    paper = tables.published(table).query("noise == @noise").set_index("method")
    subset, count = shared_images(*records.values()), len(task.splits.test)
    fdgan = next(each for each in records.values() if each.family == "FDGAN" and each.steps)
    seeds = seed_variance(ablated)
    rows = {}
    for title, record in records.items():
        row = dict.fromkeys(("PSNR", "PSNR interval", "SSIM"), "too slow")
        if len(record.scores.images) == count:
            _, low, high, _ = comparisons.interval(task, record, seeds=seeds)
            row["PSNR"], row["SSIM"] = f"{record.psnr:.2f}", f"{record.ssim:.4f}"
            row["PSNR interval"] = "one seed" if pd.isna(low) else f"[{low:.2f}, {high:.2f}]"
        if len(subset) < count:
            row[f"PSNR, {len(subset)} images"] = f"{fmean(on_images(record, subset)):.2f}"
            row[f"SSIM, {len(subset)} images"] = f"{fmean(on_images(record, subset, 'ssim')):.4f}"
        lead = comparisons.between(task, record, fdgan, seeds=seeds)
        is_in_paper = record.family in paper.index and not record.beyond_paper
        rows[title] = row | {
            "PSNR above our FDGAN": "itself" if record is fdgan else lead.text(),
            "Intervals over": lead.over,
            "Compute": _compute(record),
            "Published PSNR": f"{paper.published_psnr[record.family]:.2f}" if is_in_paper else "not in it",
            "Published SSIM": f"{paper.published_ssim[record.family]:.4f}" if is_in_paper else "not in it",
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("Method")


def beside_ours(task: Task, records: Mapping[str, Record], seeds: Variance) -> pd.DataFrame:
    """Each method's PSNR and its gap from spectral matching, on the images that both were scored on, as text."""
    ours, rows = records["Spectral matching"], {}
    for title, record in records.items():
        gap = comparisons.between(task, record, ours, seeds=seeds)
        rows[title] = {
            "Images": len(record.scores.images),
            "PSNR": f"{record.psnr:.2f}",
            "SSIM": f"{record.ssim:.4f}",
            "PSNR above spectral matching": "itself" if record is ours else gap.text(),
            "Intervals over": gap.over,
            "Compute": _compute(record),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("Method")


def ssim_definitions(records: Mapping[str, Record]) -> pd.DataFrame:
    """The mean SSIM of the `rescored` runs under each definition, on the images that they share."""
    images, names = shared_images(*records.values()), ["ssim", "uniform_ssim", "range_2_ssim"]
    rows = [[fmean(on_images(record, images, name)) for name in names] for record in records.values()]
    return pd.DataFrame(rows, pd.Index(list(records), name="method"), names)


def published_ssim_gaps(task: Task, records: Mapping[str, Record], whole: Mapping[str, Record]) -> dict[str, float]:
    """For each `rescored` method, how far its published SSIM lies above that of its record in `whole`.

    It is empty unless the task's test set is the paper's.
    """
    paper = tables.published("Kim 1").query("noise == 'gaussian25'").set_index("method").published_ssim
    ssim = {(each.family, each.weights): each.ssim for each in whole.values()}
    if not tables.is_published_test(task, whole["Noisy input"], "Kim 1"):
        return {}
    return {title: paper[each.family] - ssim[each.family, each.weights] for title, each in records.items()}
