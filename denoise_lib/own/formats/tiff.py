"""TIFF of any depth. The output is compressed without loss."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC

from denoise_lib.errors import StudyError
from denoise_lib.own.formats.picture import Picture, Samples, check_header, nearest_entries

COLOURS = {"MINISBLACK": 1, "MINISWHITE": 1, "RGB": 3, "PALETTE": 3, "SEPARATED": 4}
ORIENTATION = 274
KEPT = (269, 270, 271, 272, ORIENTATION, 306, 315, 700, 33432, 33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113)
"""The tags that are copied: descriptions, the camera, orientation, XMP, copyright and GeoTIFF's."""


def _tags(page: Any) -> list[tuple[Any, ...]]:
    return [tag.astuple() for tag in page.tags if tag.code in KEPT]


def read(path: Path) -> Picture:
    with tifffile.TiffFile(path) as file:
        pages: list[Any] = [page for page in file.pages if not getattr(page, "is_reduced", False)] or [file.pages.first]
        page = pages[0]
        frames = max(len(pages), page.imagedepth, (file.imagej_metadata or {}).get("images", 1))
        check_header(page.imagelength, page.imagewidth * max(1, page.samplesperpixel // 4), frames)
        from_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        space = "RGB" if from_jpeg else PHOTOMETRIC(page.photometric).name
        if space not in COLOURS or page.dtype.kind == "c":
            raise StudyError(
                f"a TIFF of {page.dtype} in the colour space {space} is not supported. Save it as RGB or grey."
            )
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise StudyError(f"the codec for its compression ({page.compression!r}) is missing.")
        stored = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        bits, palette = page.bitspersample, page.colormap.T if space == "PALETTE" else None
        options = {
            "photometric": space,
            "planarconfig": "contig" if stored.shape[2] > 1 else None,
            "extrasamples": page.extrasamples or None,
            "colormap": page.colormap if space == "PALETTE" else None,
            "iccprofile": page.iccprofile,
            "extratags": _tags(page),
            "byteorder": file.byteorder,
            **({"resolution": page.resolution, "resolutionunit": page.resolutionunit} if all(page.resolution) else {}),
            **({"compression": "zlib"} if bits == 8 * stored.itemsize else {"bitspersample": bits}),
        }
        exif = Image.Exif()
        exif[ORIENTATION] = int(page.tags.valueof(ORIENTATION, 1))

    if palette is not None:
        palette = (palette[: 2**bits] >> (8 if palette.max() > 255 else 0)).astype(np.uint8)
    inverted = space == "MINISWHITE" and stored.dtype == np.uint8 and stored.shape[2] == 1 and bits == 8

    def encode(result: Samples) -> bytes:
        if bits == 1:
            return path.read_bytes()
        if palette is not None:
            result = np.dstack([nearest_entries(result[..., :3], palette).astype(stored.dtype), stored[..., 1:]])
        buffer, result = io.BytesIO(), ~result if inverted else result
        tifffile.imwrite(buffer, result[..., 0] if result.shape[2] == 1 else result, metadata=None, **options)
        return buffer.getvalue()

    samples = (
        (~stored if inverted else stored) if palette is None else np.dstack([palette[stored[..., 0]], stored[..., 1:]])
    )
    span = (0, 2**bits - 1) if bits < 8 and palette is None else None
    return Picture(samples, COLOURS[space] * (bits > 1), encode, span, icc=page.iccprofile, exif=exif.tobytes())
