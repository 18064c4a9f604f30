"""What each shipped model is for. It imports nothing heavy, so that `denoise models` is instant."""

from typing import NamedTuple

BSDS = "BSDS500: non-commercial research and education"


class Entry(NamedTuple):
    use: str
    trained_on: str
    terms: str


CATALOGUE = {
    "blind": Entry(
        "Any image with unknown noise, on any scale. The default",
        "CBSD432, CID22, GB82 and made-up scenes under many synthetic noises and JPEG, and 240 SIDD pairs",
        f"{BSDS}. CID22: CC BY-SA 4.0. GB82: CC0. SIDD: MIT",
    ),
    "spectral-ct": Entry(
        "Low-dose CT. The default for CT in DICOM",
        "CBSD432, then 34 TCGA slices with simulated low dose, without pairs",
        f"{BSDS}. TCGA: CC BY 3.0",
    ),
    "spectral-awgn15": Entry("Colour, white noise near sigma 15", "CBSD432, without pairs", BSDS),
    "spectral-awgn25": Entry("Colour, white noise near sigma 25", "CBSD432, without pairs", BSDS),
    "spectral-awgn50": Entry("Colour, white noise near sigma 50", "CBSD432, without pairs", BSDS),
    "spectral-sidd": Entry("Phone noise in sRGB", "CBSD432, then 240 SIDD blocks, without pairs", f"{BSDS}. SIDD: MIT"),
    "fdgan-awgn25": Entry("Colour, white noise near sigma 25", "CBSD432, without pairs", BSDS),
    "autoencoder-sidd": Entry("Phone noise in sRGB", "240 SIDD pairs", "SIDD: MIT"),
}
STARTS = ("spectral-base", "estimator-1", "blind-1", "estimator-2", "blind-2", "estimator", "blind-3")
"""Earlier stages of training. They ship so that the runs which go on from them can be repeated. `estimator` is also
what `measure` uses, and it has seen only CBSD432 and synthetic noise."""
