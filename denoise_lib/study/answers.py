"""What the released generators answered to `methods/questions.py`, as tables."""

from collections.abc import Mapping

import pandas as pd

from denoise_lib.runs.record import Record
from denoise_lib.study.comparisons import paired


def _with_interval(values: list[float], digits: int) -> str:
    return paired(values, len(values) * [0]).text(digits)


def of_the_spectrum(records: Mapping[int, Record]) -> pd.DataFrame:
    """For each level of noise: the discriminator's AUC, and what each gain per ring does to PSNR, over the crops."""
    rows = {
        f"sigma {sigma}": {
            "Held-out AUC": f"{record.findings['auc'][0]:.2f}",
            "Matching the clean power (dB)": _with_interval(record.findings["matched gain"], 2),
            "The best gain (dB)": _with_interval(record.findings["best gain"], 2),
        }
        for sigma, record in records.items()
    }
    return pd.DataFrame.from_dict(rows, "index")


def of_the_gradients(records: Mapping[int, Record], place: str) -> pd.DataFrame:
    """Each term's cosine with the truth on the `output` or on the `weights`, with its interval over the batches."""
    ending = f" on the {place}"
    columns = {
        f"sigma {sigma}": {
            name.removesuffix(ending): _with_interval(cosines, 3)
            for name, cosines in record.findings.items()
            if name.endswith(ending)
        }
        for sigma, record in records.items()
    }
    return pd.DataFrame(columns)
