"""Each claim's comparisons, gathered from the records, and the tables that show them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from denoise_lib.data.tasks import Task
from denoise_lib.study import ablations, benchmark, comparisons, tables, variants
from denoise_lib.study.claims import CLAIMS, Claim, Contest, Reproduction, Step, loss_runs
from denoise_lib.study.comparisons import Difference, on_images
from denoise_lib.study.study import Study
from denoise_lib.study.verdicts import WORST_FIRST, Comparison, Verdict, weakness, what_would_decide

UNITS = {"psnr": "dB", "ssim": "SSIM"}
ALLOWANCE = {"psnr": 0.1, "ssim": 0.005}
"""How far released weights may fall short of a published score, which is the mean of three seeds on other noise."""
PUBLISHED_AS = {("Yilmaz 3", "CBM3D"): "BM3D"}
MOSTLY = 0.75
"""The share of a gain that must lie in the lowest band for it to be put down to colour."""
WINS = ("holds", "holds, but smaller")
NOT_RUN = "not run in this profile"


@dataclass(frozen=True)
class Records:
    """All that the claims are judged on."""

    tasks: Mapping[str, Task]
    results: benchmark.Results
    ablated: ablations.Seeded
    losses: ablations.Seeded
    cut_short: bool = False
    """Whether the reader set the number of steps. No run then counts as being at full size."""
    from_released: ablations.Seeded = field(default_factory=dict)
    """The ablations as short branches from the authors' denoiser. They are quoted, and decide no verdict."""


class Row(NamedTuple):
    """One comparison, as text."""

    against: str
    published: str
    ours: str
    over: str
    released: str
    verdict: Verdict
    note: str


class Finding(NamedTuple):
    """A claim, its comparisons, and the one of them that gives its verdict."""

    claim: Claim
    rows: list[Row]
    deciding: Row

    @property
    def published(self) -> str:
        """The published figure of that comparison, and what it is of."""
        joint = "at" if isinstance(self.claim, Reproduction) else "over"
        return f"{self.deciding.published} {joint} {self.deciding.against}"


def _published(table: str, method: str, metric: str, noise: str | None = None) -> float:
    figures = tables.published(table)
    is_wanted = figures.method == PUBLISHED_AS.get((table, method), method)
    return figures[is_wanted & (figures.noise == noise) if noise else is_wanted][f"published_{metric}"].item()


def _level(noise: str) -> str:
    return noise.replace("gaussian", "sigma ")


def _contest(claim: Contest, noise: str, rival: str, records: Records) -> Comparison:
    """The claim's method against one rival, in the form that the paper's table has."""
    task, results, metric = records.tasks.get(noise), records.results.get(noise, {}), claim.metric
    published_score = _published(claim.table, rival, metric, noise)
    gap = _published(claim.table, claim.method, metric, noise) - published_score
    method = {each.weights: each for each in results.values() if each.family == claim.method}
    forms = {title: each for title, each in results.items() if each.family == rival}
    name = f"{rival} at {_level(noise)}" if len(claim.noises) > 1 else rival
    not_run = Comparison(name, gap, None, flaw=NOT_RUN, decimals=tables.DECIMALS[metric])
    if not (task and forms and "trained" in method):
        return not_run
    seeds = ablations.seed_variance(records.ablated, metric)

    def against(title: str) -> Comparison:
        ours, theirs = method["trained"], forms[title]
        comparable = published_score if tables.is_published_test(task, theirs, claim.table) else None
        blur = fmean(on_images(results["Tuned blur"], theirs.scores.images, metric))
        flaw = weakness(getattr(theirs, metric), comparable, gap, blur)
        return replace(
            not_run,
            ours=comparisons.between(task, ours, theirs, metric, seeds),
            full_size=not (ours.scaled_down or theirs.scaled_down or records.cut_short),
            flaw=flaw and f"{title} {flaw}",
        )

    in_paper = [title for title, each in forms.items() if not each.beyond_paper]
    own = next(title for title in in_paper if forms[title].weights != "released")
    comparison = against(own)
    # A win does not rest on a weak rival if a stronger form of that rival is beaten too.
    for title in (title for title, each in forms.items() if each.beyond_paper):
        if comparison.verdict == "not tested" and against(title).verdict in WINS:
            comparison = replace(against(title), remark=f"{comparison.flaw}, so our gap is over {title}")
    if "released" in method:
        title = next((title for title in in_paper if forms[title].weights == "released"), own)
        lead = comparisons.between(task, method["released"], forms[title], metric, seeds)
        remark = comparison.remark if title == own else "both sides' released weights are compared"
        comparison = replace(comparison, released=lead, remark=remark)
    return comparison


def _step(claim: Step, rival: str, records: Records) -> Comparison:
    """The claim's variant against one other, seed by seed."""
    seeded = records.losses if claim.variant not in variants.VARIANTS else records.ablated
    scores = ablations.by_seed(seeded, claim.metric)
    gap = _published(claim.table, claim.variant, claim.metric) - _published(claim.table, rival, claim.metric)
    not_run = Comparison(rival, gap, None, flaw=NOT_RUN, decimals=tables.DECIMALS[claim.metric])
    if scores[claim.variant].equals(scores[rival]):  # the profile lacks this part, so the two are one run
        return not_run
    lead = ablations.lead(scores, rival, claim.variant)
    # A branch only fine-tunes with a term, whatever its networks' size.
    is_branch = any(each.config["method"].get("trunk") for each in seeded.values())
    is_scaled_down = records.cut_short or is_branch or any(each.scaled_down for each in seeded.values())
    remarks = [_cast(claim, rival, seeded) if lead.word == "better" else "", _from_released(claim, rival, records)]
    remark, flaw = "; ".join(filter(None, remarks)), claim.flaw(seeded)
    return replace(not_run, ours=lead, full_size=not is_scaled_down, flaw=flaw, is_idle=bool(flaw), remark=remark)


def _from_released(claim: Step, rival: str, records: Records) -> str:
    """The same step in `Records.from_released`. A gain there is only a smaller loss, if it ends below its start."""
    scores = ablations.by_seed(records.from_released, claim.metric)
    if claim.variant not in scores:
        return ""
    lead = ablations.lead(scores, rival, claim.variant)
    text = f"in short branches from the released denoiser, {lead.text(tables.DECIMALS[claim.metric])}"
    start = records.results["gaussian50"]["FDGAN, released"].mean(claim.metric)
    is_smaller_loss = lead.word == "better" and scores[claim.variant].mean() < start
    return f"{text}, but both end below that denoiser" if is_smaller_loss else text


def _cast(claim: Step, rival: str, seeded: ablations.Seeded) -> str:
    """Says so if the rival loses mostly in the lowest band, where an error is a tint and not noise."""
    errors: dict[str, list[list[float]]] = {}
    for (variant, _), record in seeded.items():
        errors.setdefault(variant, []).append(record.scores.band_errors)
    extra = np.mean(errors[rival], axis=0) - np.mean(errors[claim.variant], axis=0)
    if extra.sum() > 0 and (share := min(1, extra[0] / extra.sum())) > MOSTLY:
        return f"{share:.0%} of the gain is in the lowest band, where wrong colours lie"
    return ""


def _row(comparison: Comparison, metric: str) -> Row:
    """A comparison in words, with notes on why it has its verdict."""

    def text(lead: Difference) -> str:
        return f"{lead.text(tables.DECIMALS[metric])} {UNITS[metric]}"

    ours, released = comparison.ours, comparison.released
    notes = [comparison.flaw, comparison.remark]
    if ours and comparison.verdict == "undecided":
        notes.append(what_would_decide(ours, comparison.published))
    if comparison.published <= 0:
        notes.append("the paper's own table is against it")
    return Row(
        comparison.against,
        f"{comparison.published:+.{tables.DECIMALS[metric]}f} {UNITS[metric]}",
        text(ours) if ours else "none",
        ours.over if ours else "",
        text(released) if released else "none",
        comparison.verdict,
        "; ".join(filter(None, notes)),
    )


def _severity(comparison: Comparison) -> tuple[int, float]:
    """Least for the comparison that decides a claim: the worst verdict, then the most seeds needed or the least gap."""
    rank, ours = WORST_FIRST.index(comparison.verdict), comparison.ours
    if comparison.verdict == "undecided" and ours:
        return rank, -(ours.seeds_needed(comparison.published) or np.inf)
    lead = comparison.released if comparison.verdict == "does not hold" and comparison.released else ours
    return rank, lead.gap if lead else np.inf


def _reproduced(claim: Reproduction, records: Records) -> Iterator[Row]:
    for metric, allowance in ALLOWANCE.items():
        for noise in claim.noises:
            digits, paper = tables.DECIMALS[metric], _published(claim.table, claim.method, metric, noise)
            name = _level(noise)
            row = Row(name, f"{paper:.{digits}f} {UNITS[metric]}", "none", "", "none", "not tested", NOT_RUN)
            for record in records.results.get(noise, {}).values():
                if record.family == claim.method and record.weights == "released":
                    score = getattr(record, metric)
                    row = row._replace(
                        released=f"{score:.{digits}f} {UNITS[metric]}",
                        verdict="holds" if score >= paper - allowance else "does not hold",
                        note="by Wang's definition, which the paper cites" if metric == "ssim" else "",
                    )
            yield row


def _finding(claim: Claim, records: Records) -> Finding:
    if isinstance(claim, Reproduction):
        rows = list(_reproduced(claim, records))
        deciding = min(rows, key=lambda row: WORST_FIRST.index(row.verdict))
        if deciding.verdict == "does not hold" and {row.verdict for row in rows[: len(claim.noises)]} == {"holds"}:
            deciding = deciding._replace(
                note="PSNR is as published, but not SSIM by the definition that the paper cites"
            )
        return Finding(claim, rows, deciding)
    if isinstance(claim, Contest):
        compared = [_contest(claim, noise, rival, records) for rival in claim.rivals for noise in claim.noises]
    else:
        compared = [_step(claim, rival, records) for rival in claim.rivals]
    rows = [_row(each, claim.metric) for each in compared]
    return Finding(claim, rows, rows[compared.index(min(compared, key=_severity))])


def judge(records: Records, claims: Sequence[Claim] = CLAIMS) -> list[Finding]:
    return [_finding(claim, records) for claim in claims]


def comparisons_of(findings: Sequence[Finding], *paper_tables: str) -> pd.DataFrame:
    """Every comparison behind the claims that rest on these of the papers' tables, or behind all the claims."""
    rows = [
        [each.claim.claim, *row]
        for each in findings
        if each.claim.table in paper_tables or not paper_tables
        for row in each.rows
    ]
    columns = ["Claim", "Comparison", "Published", "Our runs", "Interval over", "Released weights", "Verdict", "Note"]
    table = pd.DataFrame(rows, columns=columns).set_index(["Claim", "Comparison"])
    is_empty = table.isin(["", "none"]).all()
    return table.loc[:, ~is_empty]


def summary(findings: Sequence[Finding]) -> pd.DataFrame:
    """`claims.csv`: each claim with the comparison that gives its verdict."""
    rows = []
    for each in findings:
        claim, row = each.claim, each.deciding
        ours = f"{row.over}: {row.ours}" if row.over else row.ours
        released = row.released if row.released == "none" else f"released: {row.released}"
        rows.append([claim.claim, f"{claim.table}: {each.published}", ours, released, row.verdict, row.note])
    return pd.DataFrame(rows, columns=["Claim", "Published", "Our runs", "Released weights", "Verdict", "Note"])


def from_study(study: Study, tasks: Mapping[str, Task]) -> list[Finding]:
    """Every claim, judged on a study's runs on `tasks`. Any unfinished run is done first."""
    results = benchmark.by_task(study.records(benchmark.compared(study, tasks)))
    ablated, losses = study.records(variants.runs(study, study.task("gaussian", 50))), study.records(loss_runs(study))
    from_released = study.committed(variants.at_full_size()) if study.profile == "cpu" else {}
    return judge(Records(tasks, results, ablated, losses, study.steps is not None, from_released))
