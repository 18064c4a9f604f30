"""Mark the committed records that are still current as checked against today's code, so that no one probes them again.

Only the code's key is renewed. The probes' numbers stay those of the code that did the run, so small edits cannot
add up unseen. `make publish` calls `restamp`; `python -m tools.restamp` does this alone.
"""

from collections.abc import Iterable
from pathlib import Path

from denoise_lib.execute.notebooks import all_notebooks, plan
from denoise_lib.runs.code import code_key
from denoise_lib.runs.record import Record
from denoise_lib.runs.run import Run
from denoise_lib.runs.store import Store
from denoise_lib.study import variants


def wanted_runs(store: Store) -> dict[str, Run]:
    """The runs that the notebooks ask for under `cpu`, and those at full size that notebook 04 only reads, by id."""
    asked = [run for path in all_notebooks() for run in plan(path, {"profile": "cpu"}, store).runs.values()]
    return {run.id: run for run in (*asked, *variants.at_full_size().values())}


def restamp(runs: Iterable[Run], folder: Path) -> list[str]:
    """Renew the key in each run's record in a folder. Returns the ids of the runs that have no current record there."""
    others = []
    for run in runs:
        path = folder / f"{run.id}.json"
        record = Record.read(path) if path.is_file() else None
        if not record or not record.behaviour or record.changes(run).names:
            others.append(run.id)
        elif record.behaviour.code != code_key(run):
            record.behaviour.code = code_key(run)
            record.write(path)
    return others


if __name__ == "__main__":
    store = Store.from_environment()
    for name in restamp(wanted_runs(store).values(), store.committed / "records"):
        print(f"No current record: {name}")
