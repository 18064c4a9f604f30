"""Where the study's files are, and how they are written."""

import os
import uuid
from pathlib import Path

PACKAGE = Path(__file__).parent


def bundled(folder: str) -> Path:
    """`notebooks` or `results`: inside the package when installed, beside it in a checkout."""
    inside = PACKAGE / folder
    return inside if inside.is_dir() else PACKAGE.parent / folder


def write_atomically(path: Path, content: bytes) -> None:
    """Leave `path` either as it was or complete, whatever interrupts the write."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
