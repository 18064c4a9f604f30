"""JPEG. Only the compressed pixels are replaced: every segment of metadata stays, and all that follows the picture."""

import io
import re
import struct
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, JpegImagePlugin

from denoise_lib.images.formats.frames import Contents, Frame, Output, Results, Samples, check_size

QUALITY = {"quality": 95, "subsampling": 0}
MODES = {1: "L", 3: "RGB", 4: "CMYK"}
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
"""A marker that starts a segment or ends the picture. The bytes left out may occur amid compressed pixels."""
END, ADOBE, COMMENT = 0xD9, 0xEE, 0xFE
INDEX = b"MPF\0"
"""Opens the segment that lists the pictures of a multi-picture file (CIPA DC-007)."""
VIEWS, UNSPECIFIED = (0x020001, 0x020002, 0x020003), (0, 0x030000)
"""Types of picture in that list. A panorama's parts, a stereo pair and several angles are all views."""
NOT_A_VIEW = re.compile(rb"hdr-gain-map|HDRGainMap|urn:iso:std:iso:ts:21496|AuxiliaryImageType|depthData")
"""Metadata that marks a gain map, a depth map or a matte."""
CARRIED = (b"JFIF", b"Exif\0", b"ICC_PROFILE", b"Adobe", INDEX)
NAMES = {b"http://ns.adobe.com/": "XMP", b"Photoshop": "IPTC captions", b"FLIR": "thermal data"}
_PILLOWS_LIMIT = threading.Lock()


def _is_metadata(segment: bytes) -> bool:
    return 0xE0 <= segment[1] <= 0xEF or segment[1] == COMMENT


@dataclass(frozen=True)
class _Picture:
    """One JPEG stream in the file: where it lies, and its segments of metadata by where each starts."""

    start: int
    end: int
    metadata: dict[int, bytes]
    shape: tuple[int, int, int]

    @classmethod
    def at(cls, content: bytes, start: int) -> "_Picture":
        position, metadata = start + 2, {}
        while (marker := MARKER.search(content, position)) and marker[0][1] != END:
            position = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
            if _is_metadata(marker[0]):
                metadata[marker.start()] = content[marker.start() : position]
        end = marker.end() if marker else len(content)
        with _image(content[start:end]) as image:
            return cls(start, end, metadata, (image.height, image.width, len(image.getbands())))


def _image(content: bytes) -> Image.Image:
    """The picture, not yet decoded. Pillow's limit on size would refuse a phone's 200 megapixels, so ours applies.

    That limit is the whole program's, and is lifted only while the header is read.
    """
    with _PILLOWS_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImagePlugin.JpegImageFile(io.BytesIO(content))
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _decoded(content: bytes, picture: _Picture) -> Samples:
    with _image(content[picture.start : picture.end]) as image:
        return np.atleast_3d(np.asarray(image))


def _frame(content: bytes, picture: _Picture) -> Frame:
    colours = picture.shape[2]
    ink = (255, 0) if colours == 4 else None
    return Frame(partial(_decoded, content, picture), picture.shape, colours, channel=picture.shape, span=ink)


def _encoded(samples: Samples, picture: _Picture) -> bytes:
    buffer = io.BytesIO()
    Image.frombytes(MODES[samples.shape[2]], samples.shape[1::-1], samples.tobytes()).save(buffer, "JPEG", **QUALITY)
    fresh = buffer.getvalue()
    place, own = list(_Picture.at(fresh, 0).metadata.items())[-1]
    segments = [fresh[:2]]
    for segment in picture.metadata.values():
        if segment[1] == ADOBE and segment[4:9] == b"Adobe" and len(segment) > 15:
            # This byte says how colours are stored. Pillow stores RGB as YCbCr (1), and the others as they are (0).
            segment = segment[:15] + bytes([samples.shape[2] == 3]) + segment[16:]
        segments.append(segment)
    return b"".join([*segments, fresh[place + len(own) :]])


@dataclass(frozen=True)
class _Index:
    """The list of pictures. Each entry is a type, a size, and an offset from `origin`."""

    origin: int
    layout: struct.Struct
    places: range

    @classmethod
    def of(cls, picture: _Picture) -> "_Index | None":
        for start, segment in picture.metadata.items():
            if segment[4:8] == INDEX:
                table, order = segment[8:], "<" if segment[8:10] == b"II" else ">"
                (directory,) = struct.unpack_from(f"{order}I", table, 4)
                (count,) = struct.unpack_from(f"{order}H", table, directory)
                for entry in range(directory + 2, directory + 2 + 12 * count, 12):
                    tag, _, size, offset = struct.unpack_from(f"{order}HHII", table, entry)
                    if tag == 0xB002 and offset + size <= len(table):
                        first = start + 8 + offset
                        return cls(start + 8, struct.Struct(f"{order}III"), range(first, first + size - 15, 16))
        return None


def _views(content: bytes, first: _Picture, index: _Index) -> list[_Picture]:
    """The further pictures that are photographs in their own right. Previews and maps stay as they are."""
    views: list[_Picture] = []
    entries = [index.layout.unpack_from(content, place) for place in index.places]
    for flags, _, offset in sorted(entries, key=lambda entry: entry[2]):
        start, kind = index.origin + offset, flags & 0xFFFFFF
        # Editors often cut the further pictures off, and leave the list.
        is_present = start >= (views or [first])[-1].end and content.startswith(b"\xff\xd8\xff", start)
        if is_present and kind in (*VIEWS, *UNSPECIFIED):
            picture = _Picture.at(content, start)
            is_map = any(NOT_A_VIEW.search(segment) for segment in picture.metadata.values())
            if kind in VIEWS or (picture.shape[2] == first.shape[2] and not is_map):
                views.append(picture)
    return views


def _write(
    content: bytes, pictures: list[_Picture], index: _Index | None, results: Results, output: Output
) -> list[str]:
    new, position, sizes, growth = bytearray(), 0, {}, {}
    for picture, samples in zip(pictures, results, strict=True):
        if samples is not None:
            encoded = _encoded(samples, picture)
            new += content[position : picture.start] + encoded
            position, sizes[picture.start] = picture.end, len(encoded)
            growth[picture.start] = len(encoded) - (picture.end - picture.start)
    new += content[position:]
    if index and (new_index := _Index.of(_Picture.at(bytes(new), 0))):
        for place in new_index.places:
            flags, size, offset = index.layout.unpack_from(new, place)
            start = index.origin + offset if offset else 0  # the first picture's offset is always given as 0
            moved = start + sum(change for earlier, change in growth.items() if earlier < start)
            index.layout.pack_into(new, place, flags, sizes.get(start, size), max(0, moved - new_index.origin))
    output.file.write(new)
    return []


def _extras(content: bytes, first: _Picture, index: _Index | None) -> list[str]:
    names = []
    for segment in first.metadata.values():
        if not segment[4:].startswith(CARRIED):
            general = "comment" if segment[1] == COMMENT else f"APP{segment[1] - 0xE0} data"
            names.append("its " + next((NAMES[sign] for sign in NAMES if segment[4:].startswith(sign)), general))
    if trailer := content[first.end :].strip(b"\0\xff"):
        names += ["its further pictures"] * bool(index) + ["its video"] * (b"ftyp" in trailer)
        names += ["the data after the image"] * (not index and b"ftyp" not in trailer)
    return list(dict.fromkeys(names))


def read(path: Path, resources: ExitStack) -> Contents:
    content = path.read_bytes()
    first = _Picture.at(content, 0)
    try:
        index = _Index.of(first)
    except struct.error:  # viewers ignore a broken list too
        index = None
    pictures = [first, *(_views(content, first, index) if index else [])]
    check_size([picture.shape for picture in pictures])
    frames = [_frame(content, picture) for picture in pictures]
    with _image(content) as image:
        info = image.info
    return Contents(
        frames,
        partial(_write, content, pictures, index),
        icc=info.get("icc_profile"),
        exif=info.get("exif", b""),
        dpi=info.get("dpi"),
        extras=_extras(content, first, index),
    )
