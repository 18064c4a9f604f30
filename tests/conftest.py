import pytest
import torch

from benchmarks.step import seeded_vgg
from denoise_lib import Study
from denoise_lib.data import registry
from denoise_lib.losses import perceptual


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for source in marker.args:
            if any(file.remedy() for file in registry.files_of(source)):
                pytest.skip(f"needs data: run `denoise data {source}`")
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path, request):
    """Each test is seeded, writes only under its own folder, and stays on the CPU unless it is marked `cuda`."""
    torch.manual_seed(0)
    for name in ("DENOISE_PROFILE", "DENOISE_NOT_BEFORE", "DENOISE_REUSE_ONLY", "DENOISE_REPORT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DENOISE_OUT", str(tmp_path / "out"))
    if not request.node.get_closest_marker("cuda"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture
def no_data(monkeypatch, tmp_path):
    folder = tmp_path / "data"
    monkeypatch.setenv("DENOISE_DATA", str(folder))
    return folder


@pytest.fixture
def offline_vgg(monkeypatch):
    monkeypatch.setattr(perceptual, "pretrained_vgg", seeded_vgg)


@pytest.fixture
def study(_isolated):
    return Study("quick")
