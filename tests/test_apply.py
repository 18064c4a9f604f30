import errno
import os
import struct
import sys
import zlib
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import skimage.data
import tifffile
from PIL import Image, ImageCms, ImageOps
from pydicom.data import get_testdata_file

from denoise_lib import apply
from denoise_lib.data import ct
from tests.helpers import command, posix, shell

CLEAN = skimage.data.coffee()[100:196, 200:328] / 255
NOISY = (CLEAN + 0.08 * np.random.default_rng(0).standard_normal(CLEAN.shape)).clip(0, 1)
BYTES = (255 * NOISY).round().astype(np.uint8)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, pixels=BYTES, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name, **options)
    return name


def gain(result, noisy=NOISY, clean=CLEAN):
    return 10 * np.log10(np.mean((noisy - clean) ** 2) / np.mean((result - clean) ** 2))


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (300, 5), (37, 53), (56, 56), (841, 643)])
def test_any_size(shape):
    save("a.png", np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8))
    assert command("apply", "a.png", "-o", "b.png") == 0 and Image.open("b.png").size == shape[::-1]


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [
        ("png", "u2", 65535),
        ("png", "u2", 4095),
        ("tif", "u2", 65535),
        ("tif", "u2", 4095),
        ("tif", "f4", 1),
        ("tif", "f4", 255),
    ],
)
def test_deep_images_keep_their_depth_and_scale(suffix, dtype, white, grey):
    noisy, clean = (each[..., 1] if grey else each for each in (NOISY, CLEAN))
    write_tiff = partial(tifffile.imwrite, photometric="minisblack" if grey else "rgb")
    write, read = imagecodecs.imwrite if suffix == "png" else write_tiff, imagecodecs.imread
    write(f"a.{suffix}", (noisy * white).astype(dtype))
    assert command("apply", f"a.{suffix}", "-o", f"b.{suffix}") == 0
    result = read(f"b.{suffix}")
    assert result.dtype == dtype and len(np.unique(result)) > 256 and gain(result / white, noisy, clean) > 5


def test_highlights_of_a_float_image_survive():
    image = NOISY.astype("f4")
    image[5, 5] = 900
    tifffile.imwrite("a.tif", image, photometric="rgb")
    assert command("apply", "a.tif", "-o", "b.tif") == 0
    result = tifffile.imread("b.tif")
    assert (result[5, 5] == 900).all() and gain(result[20:], NOISY[20:], CLEAN[20:]) > 5


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, "png") for mode in ("1", "L", "LA", "P", "RGBA")]
    + [(mode, "tif") for mode in ("1", "L", "LA", "P", "RGBA", "CMYK")]
    + [("1", "bmp"), ("L", "bmp"), ("P", "bmp"), ("RGB", "bmp"), ("RGBA", "webp"), ("L", "jpg"), ("CMYK", "jpg")],
)
def test_every_mode_looks_the_same_and_keeps_its_alpha(mode, suffix):
    image = Image.fromarray(BYTES).convert(mode, palette=Image.Palette.ADAPTIVE)
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(BYTES[::-1, :, 0]))
    image.save(f"a.{suffix}", quality=98) if suffix in ("jpg", "webp") else image.save(f"a.{suffix}")
    assert command("apply", f"a.{suffix}", "-o", f"b.{suffix}") == 0
    assert Image.open(f"b.{suffix}").mode == mode
    before, after = (np.array(Image.open(f"{name}.{suffix}").convert("RGBA")) / 255 for name in "ab")
    assert np.array_equal(before[..., 3], after[..., 3])
    clean = (
        CLEAN
        if mode[0] in "RPC"
        else np.array(Image.fromarray((255 * CLEAN).astype("u1")).convert("L"))[..., None] / 255
    )
    assert np.array_equal(before, after) if mode == "1" else gain(after[..., :3], before[..., :3], clean) > 2


@pytest.mark.parametrize(
    ("source", "target"), [(each, each) for each in ("jpg", "png", "webp", "tif")] + [("jpg", "png"), ("tif", "jpg")]
)
def test_rotation_and_colour_profile_display_the_same(source, target):
    exif = Image.Exif()
    exif[274] = 6
    save(f"a.{source}", exif=exif, icc_profile=PROFILE)
    assert command("apply", f"a.{source}", "-o", f"b.{target}") == 0
    before, after = (ImageOps.exif_transpose(Image.open(name)) for name in (f"a.{source}", f"b.{target}"))
    assert after.size == before.size == (96, 128) and after.info["icc_profile"] == PROFILE
    assert np.abs(np.array(after) / 255 - np.rot90(CLEAN, -1)).mean() < 0.05
    assert Image.open(f"b.{target}").format == Image.registered_extensions()[f".{target}"]


def test_a_conversion_that_would_lose_alpha_is_refused(capsys):
    save("a.png", np.dstack([BYTES, BYTES[..., 0]]))
    assert command("apply", "a.png", "-o", "b.jpg") != 0 and "would lose" in capsys.readouterr().err


def ct_file(name, units, slope=1, intercept=-1024, dtype="u2", **tags):
    file = pydicom.dcmread(get_testdata_file("CT_small.dcm", download=False))
    del file.PixelPaddingValue
    file.set_pixel_data(((units - intercept) / slope).round().astype(dtype), "MONOCHROME2", 16)
    file.update({"RescaleSlope": slope, "RescaleIntercept": intercept} | tags)
    file.save_as(name)
    return file


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"intercept": 0, "dtype": "i2"},
        {"slope": 0.5, "intercept": -3024},
        {"PhotometricInterpretation": "MONOCHROME1"},
    ],
    ids=str,
)
def test_ct_is_denoised_in_hounsfield_units_and_marked_derived(storage):
    noisy, clean = (each[0, 150:350, 150:350].numpy() * 4096 - 1024 for each in ct.demonstration())
    padding = -3024 if "intercept" in storage else -1024
    noisy[:40, :40] = padding
    original = ct_file("a.dcm", noisy, **storage)
    assert command("apply", "a.dcm", "-o", "b.dcm") == 0
    file = pydicom.dcmread("b.dcm")
    units = pydicom.pixels.apply_modality_lut(file.pixel_array, file)
    assert (units[:32, :32] == padding).all() and abs((units - clean)[50:].mean()) < 2
    assert gain(*(each[50:].clip(-160, 240) for each in (units, noisy, clean))) > 1.3
    assert file.ImageType[0] == "DERIVED" and file.PhotometricInterpretation == original.PhotometricInterpretation
    assert file.file_meta.MediaStorageSOPInstanceUID == file.SOPInstanceUID != original.SOPInstanceUID


def test_a_series_stays_together_and_apart_from_others(tmp_path):
    (tmp_path / "in").mkdir()
    original, _ = (ct_file(f"in/{name}", np.zeros((16, 16))) for name in ("IM1", "IM2"))
    for strength in ("1", "0.5"):
        assert command("apply", "in", "-o", f"out{strength}", "--strength", strength) == 0
    series = [pydicom.dcmread(name).SeriesInstanceUID for name in ("out1/IM1", "out1/IM2", "out0.5/IM1")]
    assert series[0] == series[1] and len({*series, original.SeriesInstanceUID}) == 3


def test_a_model_that_does_not_suit_the_input_is_refused(capsys):
    ct_file("a.dcm", np.zeros((16, 16)))
    assert command("apply", save("a.png", BYTES[..., 0]), "-o", "out", "--model", "spectral-ct") != 0
    assert command("apply", "a.dcm", "-o", "out", "--model", "blind") != 0
    errors = capsys.readouterr().err
    assert "needs a CT slice" in errors and "needs an ordinary image" in errors


def test_a_folder_as_people_have_it(tmp_path):
    names = ["a.jpg", "a.png", "day 2/a.png", "really a png.jpeg", "Été {0}.JPG"]
    for name in names:
        save(f"in/{name}", format="JPEG" if name.lower().endswith(".jpg") else "PNG")
    for name in ("Thumbs.db", ".DS_Store", "._a.png", "notes.txt"):
        (tmp_path / "in" / name).write_bytes(b"clutter")
    assert command("apply", "in", "-o", "in/out") == 0 and written(tmp_path / "in/out") == names
    assert command("apply", "in", "-o", "in/out", "--overwrite") == 0 and written(tmp_path / "in/out") == names


def test_inputs_of_one_name_do_not_replace_each_other(tmp_path):
    assert command("apply", save("x/a.png"), save("y/a.png"), "-o", "out") == 0
    assert written(tmp_path / "out") == ["x/a.png", "y/a.png"]


def test_bad_files_are_named_and_the_rest_go_on(tmp_path, capsys):
    for suffix in ("png", "jpg", "tif", "webp", "bmp"):
        path = tmp_path / save(f"in/cut.{suffix}")
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    ct_file("in/cut.dcm", np.zeros((64, 64)))
    os.truncate("in/cut.dcm", (tmp_path / "in/cut.dcm").stat().st_size - 4000)
    (tmp_path / "in/empty.png").touch()
    (tmp_path / "in/phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    for name, options in (("short", {}), ("short.ij", {"imagej": True}), ("short.one", {"truncate": True})):
        tifffile.imwrite(f"in/{name}.tif", np.stack([BYTES[..., 0]] * 5), photometric="minisblack", **options)
        os.truncate(f"in/{name}.tif", 30_000)
    tifffile.imwrite("in/lab.tif", BYTES, photometric="cielab")
    save("in/good.png")
    assert "1 of 13" in command("apply", "in", "-o", "out") and written(tmp_path / "out") == ["good.png"]
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith("denoise: ")]
    causes = {"cut": "damaged", "short": "damaged", "empty": "damaged", "phone": "not supported", "lab": "CIELAB"}
    for path in (tmp_path / "in").iterdir():
        if path.stem != "good":
            assert any(path.name in line and causes[path.name.split(".")[0]] in line for line in lines), path.name


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.webp", "a.tif"])
def test_pillows_own_limit_on_size_neither_applies_nor_changes(name, tmp_path, monkeypatch):
    save(name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    apply([tmp_path / name], tmp_path / "out")
    assert (tmp_path / "out" / name).is_file() and Image.MAX_IMAGE_PIXELS == 100


def test_a_declared_size_over_the_limit_is_refused_before_decoding(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)))
    for name, size, huge in (("a.jpg", ">HH", (96, 128)), ("a.bmp", "<ii", (128, 96))):
        path = tmp_path / save(name)
        path.write_bytes(path.read_bytes().replace(struct.pack(size, *huge), struct.pack(size, 30_000, 30_000), 1))
    with tifffile.TiffFile(save("a.tif"), mode="r+") as file:
        for code in (256, 257):
            file.pages.first.tags[code].overwrite(30_000)
    ct_file("a.dcm", np.zeros((16, 16)), Rows=30_000, Columns=30_000)
    outcomes = apply([tmp_path], tmp_path / "out")
    assert len(outcomes) == 5 and all("limit is 500 megapixels" in str(each) for each in outcomes.values())


@pytest.mark.parametrize("output", ["a.png", ".", "b.png", pytest.param("link.png", marks=posix)])
def test_nothing_is_overwritten_unasked(output, tmp_path, capsys):
    save("a.png"), save("b.png", BYTES[:9])
    if output == "link.png":
        (tmp_path / output).symlink_to("a.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert command("apply", "a.png", "-o", output) != 0 and "--overwrite" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert command("apply", "a.png", "-o", output, "--overwrite") == 0
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} != before


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_interrupted_write_leaves_nothing(error, tmp_path, monkeypatch):
    def fail(descriptor):
        raise error

    save("a.png")
    monkeypatch.setattr(os, "fsync", fail)
    assert command("apply", "a.png", "-o", "out") != 0 and written(tmp_path) == ["a.png"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("empty -o out", "holds no images"),
        ("absent.png -o out", "does not exist"),
        ("in -o one.png", "name a folder"),
        ("in/a.png -o b.gif", "Cannot write .gif"),
        ("in -o out --strength 3", "strength"),
        ("in -o out --model blnd", "Did you mean 'blind'"),
        ("in -o out --model in/a.png", "not a denoise_lib model"),
    ],
)
def test_a_bad_command_stops_before_any_work(arguments, cause, tmp_path):
    save("in/a.png"), (tmp_path / "empty").mkdir()
    assert cause in command("apply", *arguments.split()) and written(tmp_path) == ["in/a.png"]


def test_the_study_imports_nothing_from_the_commands_for_files():
    script = "import sys, denoise_lib.execute.sweeps; print('denoise_lib.images.apply' in sys.modules)"
    assert shell(sys.executable, "-c", script).stdout.strip() == "False"


@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_every_band_of_a_tiff_is_denoised_in_its_own_layout(layout):
    axis = 0 if layout == "separate" else 2
    tifffile.imwrite("a.tif", np.moveaxis(BYTES, 2, axis), photometric="minisblack", planarconfig=layout)
    assert apply("a.tif", "b.tif") == {Path("a.tif"): Path("b.tif")}
    result = np.moveaxis(tifffile.imread("b.tif"), axis, 2) / 255
    assert all(gain(*(each[..., band] for each in (result, NOISY, CLEAN))) > 3 for band in range(3))


@pytest.mark.parametrize(
    ("dtype", "offset", "scale", "marker"), [("f4", 0, 1, -9999), ("u2", 30_000, 300, 0), ("u2", 0, 1000, 65535)]
)
def test_offsets_saturation_and_no_data_do_not_hide_the_noise(dtype, offset, scale, marker):
    image = (offset + scale * NOISY[..., 1]).astype(dtype)
    image[:8] = marker
    tifffile.imwrite("a.tif", image)
    assert command("apply", "a.tif", "-o", "b.tif") == 0
    result = tifffile.imread("b.tif").astype(float)
    assert (result[:8] == marker).all() and gain((result[24:] - offset) / scale, NOISY[24:, :, 1], CLEAN[24:, :, 1]) > 3


@pytest.mark.parametrize(("source", "target"), [("png", "jpg"), ("jpg", "png"), ("jpg", "tif"), ("jpg", "jpg")])
def test_camera_tags_and_resolution_survive(source, target):
    exif = Image.Exif()
    exif[271] = "Maker"
    save(f"a.{source}", exif=exif, dpi=(600, 600), extra=b"\xff\xed\0\x09caption")
    assert command("apply", f"a.{source}", "-o", f"b.{target}") == 0
    result = Image.open(f"b.{target}")
    assert result.getexif()[271] == "Maker" and result.info["dpi"] == pytest.approx((600, 600), abs=0.1)
    assert source != target or ("APP13", b"caption") in result.applist
