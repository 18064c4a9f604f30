import numpy as np
import pytest
import skimage.data
import torch
from safetensors.torch import save_file
from skimage.metrics import peak_signal_noise_ratio as psnr

from denoise_lib import StudyError, arrays, denoise, load
from denoise_lib.models.model import NETWORKS, Model, build, shipped_models

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    return load("fdgan-awgn25")


def noisy_copy(clean):
    return (clean + 25 * RNG.standard_normal(clean.shape)).clip(0, 255).round().astype(np.uint8)


@pytest.mark.parametrize("name", shipped_models())
@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (37, 53, 1), (9, 8, 2), (1, 1, 3), (37, 53, 3), (6, 7, 4)])
def test_any_shape_comes_back_with_its_alpha(name, shape):
    image = RNG.integers(0, 256, shape, dtype=np.uint8)
    original = image.copy()
    result = denoise(image, name)
    assert (result.shape, result.dtype) == (shape, np.uint8) and np.array_equal(image, original)
    if shape[2:] in ((2,), (4,)):
        assert np.array_equal(result[..., -1], image[..., -1])


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), (">u2", 65535), ("f2", 1), ("f4", 1), ("f8", 1)])
def test_every_depth_gives_the_same_picture(model, dtype, white):
    image = noisy_copy(skimage.data.chelsea()[:40, :50])[::-1]
    result = denoise((image * (white / 255)).astype(dtype), model)
    assert result.dtype == dtype
    np.testing.assert_allclose(result.astype(float) * 255 / white, denoise(image, model), atol=1)


@pytest.mark.parametrize(
    "clean", [skimage.data.coffee()[100:300, 200:400], skimage.data.camera()[50:250, 150:350]], ids=["colour", "grey"]
)
def test_gain_on_a_photograph(model, clean):
    noisy = noisy_copy(clean)
    assert psnr(clean, denoise(noisy, model)) > psnr(clean, noisy) + 6


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((3, 40, 40)), "channels last"),
        (np.zeros((0, 4)), "shape"),
        (np.zeros(9), "shape"),
        (np.full((4, 4), np.nan), "NaN"),
        (np.full((4, 4), 200.0), r"scaled to \[0, 1\]"),
        (np.zeros((4, 4), np.int64), "not int64"),
    ],
)
def test_what_is_not_an_image_is_refused(model, image, cause):
    with pytest.raises(StudyError, match=cause):
        denoise(image, model)


@pytest.mark.parametrize("name", NETWORKS)
def test_tiles_leave_no_seams(name, monkeypatch):
    network = build(name, width=4).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.15)
    monkeypatch.setattr(arrays, "TILE", 64)
    model, images = Model(network), torch.rand(1, 3, 131, 150).double()
    assert model(images).std() > 0
    torch.testing.assert_close(arrays.tiled(model, images), model(images), atol=1e-13, rtol=0)


def test_bad_model_files_and_names(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(shipped_models()["fdgan-awgn25"].read_bytes()[:-9])
    torch.save({}, tmp_path / "pickle.pth")
    save_file({"a": torch.zeros(1)}, tmp_path / "foreign.safetensors")
    save_file({}, tmp_path / "new.safetensors", {"format_version": "99"})
    causes = {"cut": "damaged", "pickle": "not a denoise_lib", "foreign": "not a denoise_lib", "new": "upgrade"}
    for path in tmp_path.iterdir():
        with pytest.raises(StudyError, match=causes[path.stem]):
            load(path)
    with pytest.raises(StudyError, match="Did you mean 'fdgan-awgn25'"):
        load("fdgan-awgn52")
    with pytest.raises(StudyError, match="No model file"):
        load(tmp_path / "absent.safetensors")
