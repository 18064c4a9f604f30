"""A user's folder as a data set: its layouts, depths, splits and faults."""

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom.data import get_testdata_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from denoise_lib import Study, StudyError
from denoise_lib.data.local import LocalFile
from denoise_lib.data.scenes import set_aside_test, split_by_scene
from denoise_lib.data.sources import Bundled, Item
from tests.helpers import CPU, TINY_AUTOENCODER, TINY_FDGAN, TINY_SPECTRAL

WANG = {"gaussian_weights": True, "use_sample_covariance": False}


def scene(number, shape=(40, 48)):
    """Smooth stripes between 0.2 and 0.8, different for each number."""
    index = np.indices(shape)
    return 0.5 + 0.3 * np.sin(index[0] / (3 + number) + index[1] / 9 + index[2:].sum(0) + number)


def with_noise(image, seed):
    return (image + np.random.default_rng(seed).normal(0, 0.05, image.shape)).clip(0, 1)


def save(path, image, white=255, dtype=np.uint8):
    pixels = (image * white if np.dtype(dtype).kind == "f" else np.round(image * white)).astype(dtype)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".png":
        path.write_bytes(imagecodecs.png_encode(pixels))
    elif path.suffix.lower() in (".tif", ".tiff"):
        tifffile.imwrite(path, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
    else:
        Image.fromarray(pixels).save(path)
    return pixels


def write_pairs(folder, scenes=range(3), shots=1, shape=(40, 48), suffix=".png", **depth):
    """Returns each pair's noisy and clean pixels as they were saved, by name."""
    return {
        f"s{number}_{shot}": (
            save(folder / f"noisy/s{number}_{shot}{suffix}", with_noise(scene(number, shape), shot), **depth),
            save(folder / f"clean/s{number}_{shot}{suffix}", scene(number, shape), **depth),
        )
        for number in scenes
        for shot in range(shots)
    }


def scored(study, run):
    return study.records({"run": run})["run"]


@pytest.mark.parametrize(
    ("shape", "suffix", "white", "dtype"),
    [
        ((40, 48), ".png", 255, np.uint8),
        ((16, 300, 3), ".bmp", 255, np.uint8),
        ((40, 48), ".png", 65535, np.uint16),
        ((37, 53, 3), ".png", 65535, np.uint16),
        ((40, 48), ".tif", 4095, np.uint16),
        ((40, 48, 3), ".tif", 1, np.float32),
        ((40, 48), ".tif", 255, np.float32),
    ],
)
def test_scores_are_scikit_images_at_every_depth(study, tmp_path, shape, suffix, white, dtype):
    saved = write_pairs(tmp_path / "own/test", shape=shape, suffix=suffix, white=white, dtype=dtype)
    task = study.task(data=tmp_path / "own")
    scores = scored(study, study.noisy_input(task)).scores
    assert task.splits.modality == "other" and task.splits.channels == (3 if len(shape) == 3 else 1)
    assert scores.images == list(saved) and study.references(task) == {}
    for (noisy, clean), psnr, ssim in zip(saved.values(), scores.psnr, scores.ssim, strict=True):
        options = WANG | {"data_range": white, "channel_axis": 2 if len(shape) == 3 else None}
        assert psnr == pytest.approx(peak_signal_noise_ratio(clean, noisy, data_range=white), abs=1e-3)
        assert ssim == pytest.approx(structural_similarity(clean, noisy, **options), abs=1e-3)


@pytest.mark.parametrize("shape", [(20, 24), (20, 24, 3)])
def test_a_16_bit_png_in_a_named_data_set_is_read_in_full(tmp_path, shape):
    pixels = save(tmp_path / "a.png", scene(0, shape), 65535, np.uint16)
    loaded = LocalFile("div2k", tmp_path / "a.png").load()
    assert np.array_equal((65535 * loaded).round().permute(1, 2, 0), np.atleast_3d(pixels) * np.ones(3))


def test_training_keeps_all_16_bits(study, tmp_path):
    saved = write_pairs(tmp_path / "own", white=65535, dtype=np.uint16)
    task = study.task(data=tmp_path / "own")
    pool = task.paired(CPU).pool
    assert np.array_equal((65535 * pool[0]).round(), saved[task.splits.paired[0].name])
    assert 0.7 < pool.crops(8, 40, flip=False).max() <= 1
    assert scored(study, study.noisy_input(study.task("none", data=tmp_path / "own"))).psnr == np.inf


def test_floats_from_minus_one_to_one_have_a_range_of_two(study, tmp_path):
    noisy = save(tmp_path / "noisy/a.tif", 2 * with_noise(scene(0), 0) - 1, 1, np.float32)
    clean = save(tmp_path / "clean/a.tif", 2 * scene(0) - 1, 1, np.float32)
    record = scored(study, study.noisy_input(study.task(data=tmp_path)))
    assert record.psnr == pytest.approx(peak_signal_noise_ratio(clean, noisy), abs=1e-3)


def test_sides_saved_in_different_types_share_a_scale(study, tmp_path):
    save(tmp_path / "noisy/a.png", with_noise(scene(0), 0) / 5)
    save(tmp_path / "clean/a.tif", scene(0) / 5, 65535, np.uint16)
    assert scored(study, study.noisy_input(study.task(data=tmp_path))).psnr == pytest.approx(40, abs=0.3)
    save(tmp_path / "clean/a.tif", scene(0) / 5, 4095, np.uint16)
    with pytest.raises(StudyError, match="on one scale"):
        study.task(data=tmp_path)


def test_names_match_whatever_their_suffix_or_case(study, tmp_path):
    names = {
        "A.PNG": "a.tif",
        "sub/Caf\u00e9.bmp": "sub/cafe\u0301.png",
        "b_GT.png": "b_noisy.png",
        "c.1.png": "c.1.tif",
    }
    for number, (clean, noisy) in enumerate(names.items()):
        save(tmp_path / "test/Clean" / clean, scene(number))
        save(tmp_path / "test/NOISY" / noisy, scene(number) + 10 / 255)
    for clutter in ("Thumbs.db", "._a.png", "notes.txt"):
        (tmp_path / "test/NOISY" / clutter).write_text("clutter")
    record = scored(study, study.noisy_input(study.task(data=tmp_path)))
    assert record.scores.psnr == pytest.approx([20 * np.log10(25.5)] * 4, abs=0.01)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda own: (own / "noisy/s1_0.png").unlink(), "noisy has no file, or more than one, for s1_0"),
        (lambda own: (own / "clean/s1_0.png").unlink(), "holds s1_0.png with no clean partner"),
        (lambda own: save(own / "noisy/s1_0.tif", scene(1)), "more than one, for s1_0"),
        (lambda own: save(own / "noisy/s2_0.png", scene(2, (40, 47))), "s2_0.png is 47 x 40 and its partner 48 x 40"),
        (lambda own: (own / "clean/s0_0.png").write_bytes(b"\x89PNG\r\n\x1a\ncut"), r"Cannot read .*s0_0.png"),
        (lambda own: save(own / "clean/s0_0.png", scene(0, (5, 300))), "s0_0.png: it is 300 x 5 pixels"),
        (lambda own: (own / "clean").rename(own / "truth"), "has no clean/"),
        (lambda own: (own / "train").mkdir(), "holds train/ but no test/"),
        (lambda own: own.rename(own.with_name("moved")), "is not a folder"),
    ],
)
def test_a_fault_is_named_before_any_work(study, tmp_path, fault, message):
    write_pairs(tmp_path / "own")
    fault(tmp_path / "own")
    with pytest.raises(StudyError, match=message):
        study.task(data=tmp_path / "own")


def test_nan_is_refused_by_name(study, tmp_path):
    save(tmp_path / "clean/a.tif", np.where(scene(0) > 0.7, np.nan, scene(0)), 1, np.float32)
    with pytest.raises(StudyError, match=r"a\.tif.*NaN"):
        study.task(data=tmp_path)


def test_shots_of_one_clean_image_stay_together_and_the_split_is_shown(study, tmp_path, capsys):
    write_pairs(tmp_path / "own", range(12), shots=3)
    task = study.task(data=tmp_path / "own")
    parts = [task.splits.noisy, task.splits.clean, task.splits.validation, task.splits.test]
    numbers = [{item.name.split("_")[0] for item in part} for part in parts]
    assert list(map(len, numbers)) == [3, 3, 1, 5] and len(set.union(*numbers)) == 12
    assert len(set(task.scenes.values())) == 5
    study.announce({"input": study.noisy_input(task)})
    shown = capsys.readouterr().out
    assert "test, 15 images of 5 scenes" in shown and all(name in shown for name in numbers[-1])
    assert "bundled" not in shown


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 60), min_size=1, max_size=90))
def test_no_split_parts_a_scene_or_loses_one(scenes):
    items = [Item(str(index), Bundled("coffee"), scene=f"scene {each}") for index, each in enumerate(scenes)]
    splits = split_by_scene("", "", *set_aside_test(items))
    parts = [{item.scene for item in part} for part in (splits.noisy, splits.clean, splits.validation, splits.test)]
    assert splits.test and sum(map(len, parts)) == len(set.union(*parts)) == len(set(scenes))
    assert splits.can_train(paired=False) == (len(set(scenes)) > 2)


def test_a_given_split_is_kept_but_no_test_scene_is_trained_on(study, tmp_path):
    write_pairs(tmp_path / "train", range(3))
    write_pairs(tmp_path / "test", range(2, 5))
    splits = study.task(data=tmp_path).splits
    assert [item.name for item in splits.test] == ["s2_0", "s3_0", "s4_0"]
    assert {item.name for item in splits.paired} == {"train/s0_0", "train/s1_0"}
    assert "train/s2_0" in splits.notes[0]


def test_too_few_scenes_can_be_scored_but_not_trained_on(study, tmp_path):
    write_pairs(tmp_path, range(1), shots=3)
    task = study.task(data=tmp_path)
    assert len(task.splits.test) == 3
    with pytest.raises(StudyError, match="too small to train on"):
        study.baseline("DnCNN", task)


def test_clean_images_alone_get_the_noise_asked_for(study, tmp_path):
    save(tmp_path / "clean/a.png", np.full((200, 200), 0.5))
    record = scored(study, study.noisy_input(study.task("gaussian", 10, tmp_path)))
    assert record.psnr == pytest.approx(20 * np.log10(25.5), abs=0.1)
    assert study.task(data=tmp_path).title.endswith("gaussian25 noise")
    assert study.task("real", data=tmp_path).title.endswith("camera25 noise")


def test_grey_stored_as_rgb_is_grey_and_grey_beside_colour_is_colour(study, tmp_path):
    save(tmp_path / "test/clean/a.png", np.dstack([scene(0)] * 3))
    assert [len(pair.noisy) for pair in study.task(data=tmp_path).pairs()] == [1]
    save(tmp_path / "test/clean/b.png", scene(1, (40, 48, 3)))
    assert [len(pair.noisy) for pair in study.task(data=tmp_path).pairs()] == [3, 3]


def test_dicom_slices_are_ct_in_hounsfield_units(study, tmp_path):
    file = pydicom.dcmread(get_testdata_file("CT_small.dcm"))
    for side, units in (("clean", 30), ("noisy", 34)):
        (tmp_path / side).mkdir()
        file.PixelData = np.full((128, 128), 1024 + units, np.int16).tobytes()
        file.save_as(tmp_path / side / "1.dcm")
    task = study.task(data=tmp_path)
    # An error of 4 HU in a window of 400 HU is 40 dB.
    assert task.splits.modality == "ct" and scored(study, study.noisy_input(task)).psnr == pytest.approx(40, abs=0.01)


def test_a_run_follows_the_pixels_and_not_the_folders_place(study, tmp_path):
    write_pairs(tmp_path / "a/test")
    write_pairs(tmp_path / "b/test", suffix=".tif")
    run = study.blur(study.task(data=tmp_path / "a"))
    before = scored(study, run)
    assert study.blur(study.task(data=tmp_path / "b")).id == before.id
    save(tmp_path / "a/test/noisy/s0_0.png", scene(0))
    with pytest.raises(StudyError, match="has changed"):
        scored(study, run)
    assert scored(study, study.blur(study.task(data=tmp_path / "a"))).psnr > before.psnr


def test_each_method_trains_on_small_grey_images_of_mixed_sizes(tmp_path):
    for number in range(8):
        write_pairs(tmp_path / "own", [number], shape=(34 + number, 70 - number))
    study = Study("quick", steps=2)
    task = study.task(data=tmp_path / "own")
    runs = {
        "DnCNN": study.baseline("DnCNN", task),
        "FDGAN": study.fdgan(task, **TINY_FDGAN),
        "autoencoder": study.autoencoder(task, **TINY_AUTOENCODER | {"patch": None}),
        "spectral": study.spectral(task, **TINY_SPECTRAL),
    }
    for record in study.records(runs).values():
        assert record.steps == 2 and np.isfinite(record.psnr) and "validation_psnr" in record.history[-1]


def test_a_stacks_planes_are_one_scene(study, tmp_path):
    for side, offset in (("clean", 0), ("noisy", 10)):
        (tmp_path / side).mkdir()
        stack = np.stack([255 * scene(number) + offset for number in range(5)]).round().astype(np.uint8)
        tifffile.imwrite(tmp_path / side / "cells.tif", stack)
    task = study.task(data=tmp_path)
    assert task.scenes == {f"cells [{number}]": "cells" for number in range(1, 6)}
    for number, pair in enumerate(task.pairs()):
        torch.testing.assert_close(pair.noisy[0], torch.tensor(scene(number) + 10 / 255).float(), atol=0.003, rtol=0)


def test_fdgan_judges_fine_detail_alone_and_stops_early_where_the_pools_hold_few_scenes(tmp_path):
    write_pairs(tmp_path, range(8))
    study = Study("cpu")
    on_many = study.fdgan(study.task("gaussian")).method
    assert not on_many.discriminator_reach and not study.fdgan(study.task("ct")).method.discriminator_reach
    for task in (study.task(data=tmp_path), study.task("gaussian", data=tmp_path), study.task("real")):
        on_few, trunk = (study.fdgan(task, budget=budget).method for budget in ("fdgan", "trunk"))
        control = study.controls(task)["U-Net as FDGAN's generator"].method
        assert on_few.discriminator_reach == trunk.discriminator_reach == control.discriminator_reach > 0
        assert trunk.steps < on_few.steps < on_many.steps


def test_a_readers_own_settings_win_over_those_for_few_scenes():
    study = Study("cpu", steps=30_000)
    method = study.fdgan(study.task("real"), discriminator_reach=0).method
    assert (method.steps, method.discriminator_reach) == (30_000, 0)
