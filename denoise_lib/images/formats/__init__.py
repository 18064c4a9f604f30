"""Image files. `opened` gives a file's frames and channels, and writes new pixels back with all else in it kept.

A format's module is imported when a file first needs it, since their libraries are slow to import.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path

from denoise_lib.errors import StudyError
from denoise_lib.images.formats.channels import Channel, channels_of
from denoise_lib.images.formats.frames import Contents, Frame, Samples

FORMATS = ("PNG", "JPEG", "TIFF", "WebP", "BMP", "DICOM")
SUFFIXES = {
    **dict.fromkeys((".png", ".apng"), "PNG"),
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), "JPEG"),
    **dict.fromkeys((".tif", ".tiff", ".btf", ".tf2", ".tf8"), "TIFF"),
    ".webp": "WebP",
    ".bmp": "BMP",
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "DICOM"),
}
RAW = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"}
"""Camera raw files. Most look like TIFF inside, where the first page is only a preview."""
MOST_HELD = 40_000_000
"""A file of up to this many samples is small enough to be held in memory, decoded, beside others."""


@dataclass(frozen=True)
class ImageFile:
    """An open file. Its planes are decoded on demand."""

    kind: str
    contents: Contents
    frames: list[Frame]
    is_small: bool

    @property
    def modality(self) -> str:
        return self.contents.modality

    @cached_property
    def channels(self) -> list[Channel]:
        return list(channels_of(self.frames).values())


def format_of(path: Path) -> str | None:
    """The format that a file's first bytes declare, whatever its name says."""
    with path.open("rb") as file:
        head = file.read(132)
    signs = {
        "DICOM": head[128:] == b"DICM",
        "PNG": head.startswith(b"\x89PNG\r\n\x1a\n"),
        "JPEG": head.startswith(b"\xff\xd8\xff"),
        "TIFF": head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+") and path.suffix.lower() not in RAW,
        "WebP": head.startswith(b"RIFF") and head[8:12] == b"WEBP",
        "BMP": head.startswith(b"BM") and head[15:18] == bytes(3),
    }
    return next((name for name, matches in signs.items() if matches), None)


def _supported_format(path: Path) -> str:
    named = SUFFIXES.get(path.suffix.lower())
    if kind := format_of(path) or (named if named == "DICOM" else None):  # older DICOM files have no preamble
        return kind
    cause = (
        f"it is damaged, or is not really {named}"
        if named
        else f"its format ({path.suffix or 'unknown'}) is not supported"
    )
    raise StudyError(f"{cause}. Supported: {', '.join(FORMATS)}.")


def one_line(error: Exception) -> str:
    """An error's message, without the traceback that pydicom puts in some."""
    return " ".join(str(error).partition("\nTraceback")[0].split())


@contextmanager
def _naming_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except (StudyError, MemoryError):
        raise
    except Exception as error:  # each decoder fails on a broken file in its own ways
        raise StudyError(f"the {kind} file is damaged or cut short ({one_line(error)}).") from error


def _decoded(load: Callable[[], Samples], kind: str) -> Samples:
    with _naming_damage(kind):
        return load()


@contextmanager
def opened(path: Path, keep_decoded: bool = True) -> Iterator[ImageFile]:
    """A file, whose planes can be read until the block ends. A small file, or a lone frame, is decoded only once.

    An error's message names the cause, and leaves the file's name to the caller.
    """
    kind = _supported_format(path)
    reader = import_module(f"{__name__}.{kind.lower()}")  # out here, a missing package is not taken for damage
    with ExitStack() as resources:
        with _naming_damage(kind):
            contents = reader.read(path, resources)
        is_small = sum(math.prod(frame.shape) for frame in contents.frames) <= MOST_HELD
        keep_decoded = keep_decoded and (is_small or len(contents.frames) == 1)

        def guarded(load: Callable[[], Samples]) -> Callable[[], Samples]:
            return cache(partial(_decoded, load, kind)) if keep_decoded else partial(_decoded, load, kind)

        frames = [
            replace(frame, load=guarded(frame.load), mask=frame.mask and guarded(frame.mask))
            for frame in contents.frames
        ]
        yield ImageFile(kind, contents, frames, is_small)


def series_of(path: Path) -> str | None:
    """The DICOM series that a file belongs to. A file that cannot be read belongs to none."""
    with suppress(StudyError, OSError, MemoryError):
        if _supported_format(path) == "DICOM":
            with _naming_damage("DICOM"):
                return import_module(f"{__name__}.dicom").series_of(path)
    return None
