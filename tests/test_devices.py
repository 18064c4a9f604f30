"""The CUDA path. What can be checked without a GPU is, with the meta device and CPU autocast standing in."""

import os
import sys
from collections import defaultdict

import numpy as np
import pytest
import skimage
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from denoise_lib import denoise, fit, load
from denoise_lib.data.pools import Paired, Pool
from denoise_lib.losses.distances import LOSSES
from denoise_lib.methods import accelerate
from denoise_lib.methods.autoencoder import Autoencoder
from denoise_lib.methods.fdgan import RECIPES, Fdgan
from denoise_lib.noise import NOISES, Noise
from denoise_lib.runs import loop
from tests.helpers import CPU, TINY_FDGAN, shell
from tests.test_runs import interrupt

META, CUDA = torch.device("meta"), torch.device("cuda")
SMALL = {"batch": 2, "patch": 36, "width": 8}
METHODS = [Fdgan(**TINY_FDGAN, **recipe) for recipe in RECIPES.values()] + [
    Autoencoder(loss=name, **SMALL) for name in LOSSES
]


class Operations(TorchDispatchMode):
    """Records, for each operation, the (device, dtype) of its tensor arguments and results, scalars aside."""

    def __init__(self):
        super().__init__()
        self.seen = defaultdict(set)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [each for each in (*args, result) if isinstance(each, torch.Tensor) and each.ndim]
        self.seen[operation.overloadpacket.__name__] |= {(each.device.type, each.dtype) for each in tensors}
        return result


def noisy_cat():
    return (skimage.data.chelsea() / 255 + np.random.default_rng(0).normal(0, 0.1, (300, 451, 3))).clip(0, 1)


def data_on(device, noise="gaussian"):
    return Paired(Pool(torch.rand(2, 3, 40, 50), device), Noise(kind=noise))


@pytest.mark.parametrize("method", METHODS, ids=lambda method: getattr(method, "loss", method.name))
def test_a_step_stays_on_its_device_and_never_reads_a_value_back(method, offline_vgg, monkeypatch):
    """Meta tensors hold no data, so `.item()`, or a branch on a tensor, raises."""
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: None)  # it has no fused kernel for meta
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: None)
    trainer, data = method.trainer(META), data_on(META)
    with Operations() as operations:
        trainer.step(data.batch(method.batch, method.patch, flip=True))
    assert "convolution_backward" in operations.seen
    assert [name for name, kinds in operations.seen.items() if any(device != "meta" for device, _ in kinds)] == []


@pytest.mark.parametrize("noise", NOISES)
def test_batches_are_cut_and_noised_on_the_device(noise):
    for crops in data_on(META, noise).batch(2, 36, flip=True):
        assert crops.is_meta and crops.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(("precision", "dtype"), [("bfloat16", torch.bfloat16), ("auto", torch.float32)])
def test_only_networks_run_in_bfloat16(precision, dtype, offline_vgg):
    trainer = Fdgan(precision=precision, **TINY_FDGAN).trainer(CPU)
    with Operations() as operations:
        losses = trainer.step(data_on(CPU).batch(2, 24, flip=True))
    assert operations.seen["convolution"] == {("cpu", dtype)}
    assert operations.seen["_fft_c2c"] == {("cpu", torch.complex64)}
    assert operations.seen["mv"] == {("cpu", torch.float32)}
    assert all(loss.dtype == torch.float32 and loss.isfinite() for loss in losses.values())


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_every_network_compiles_as_one_graph(precision, offline_vgg, monkeypatch):
    def losses():
        torch.manual_seed(0)
        trainer, data = Fdgan(precision=precision, **TINY_FDGAN).trainer(CPU), data_on(CPU)
        return [{name: loss.item() for name, loss in trainer.step(data.batch(2, 24, True)).items()} for _ in range(3)]

    eager = losses()
    torch.compiler.reset()
    monkeypatch.setattr(
        accelerate,
        "compiled",
        lambda network, *_: torch.compile(network, fullgraph=True, dynamic=False, backend="aot_eager"),
    )
    assert losses()[-1] == pytest.approx(eager[-1], rel=0.02)


@pytest.mark.cuda
@pytest.mark.parametrize(
    "method",
    [Fdgan(**TINY_FDGAN), Fdgan(**TINY_FDGAN, solve_spectral=True), Autoencoder(**SMALL)],
    ids=["fdgan", "solved", "autoencoder"],
)
def test_on_cuda_a_step_matches_the_cpu_and_does_not_synchronise(method, offline_vgg):
    batch, losses = data_on(CPU).batch(method.batch, method.patch, flip=True), {}
    for device in (CPU, CUDA):
        torch.manual_seed(0)
        trainer = method.trainer(device)
        step = trainer.step((batch[0].to(device), batch[1].to(device)))
        losses[device.type] = {name: loss.item() for name, loss in step.items()}
    assert losses["cuda"] == pytest.approx(losses["cpu"], rel=0.1, abs=0.01)
    data = data_on(CUDA)
    trainer.step(data.batch(method.batch, method.patch, flip=True))
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(data.batch(method.batch, method.patch, flip=True))
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.cuda
def test_files_written_on_cuda_resume_there_and_on_a_cpu(study, monkeypatch):
    run = study.autoencoder(study.task("gaussian"), steps=6, **SMALL)
    interrupt(study.store, run, monkeypatch, at=3)
    copy = study.store.out / "copy"
    copy.write_bytes(study.store.checkpoint_path(run).read_bytes())
    assert loop.train(run.method, run.task, 0, copy, CPU)[1].step == 6
    assert study.store.get(run, "quick").provenance.hardware == torch.cuda.get_device_name()
    script = "import sys, numpy, denoise_lib; print(denoise_lib.denoise(numpy.zeros((5, 7)), sys.argv[1]).shape)"
    result = shell(
        sys.executable, "-c", script, study.store.model_path(run), env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert result.stdout == "(5, 7)\n", result.stderr


@pytest.mark.cuda
@pytest.mark.parametrize("model", ["blind", "spectral-awgn25"])
def test_a_shipped_model_gives_on_cuda_what_it_gives_on_a_cpu(model):
    noisy = noisy_cat()
    on_cpu, on_cuda = (denoise(noisy, load(model).to(device)) for device in (CPU, CUDA))
    assert np.abs(on_cuda - on_cpu).max() < 1e-3 < np.abs(on_cpu - noisy).mean()


@pytest.mark.cuda
def test_a_model_that_is_fitted_on_cuda_denoises_on_a_cpu(tmp_path):
    noisy = noisy_cat()
    skimage.io.imsave(tmp_path / "cat.png", skimage.util.img_as_ubyte(noisy))
    fitted = fit(tmp_path, steps=20)
    assert next(fitted.model.parameters()).is_cuda
    fitted.model.save(tmp_path / "model.safetensors")
    assert (denoise(noisy, tmp_path / "model.safetensors") - skimage.data.chelsea() / 255).std() < 0.04
