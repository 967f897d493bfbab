"""Write files atomically, as a directory tree, or as a zip archive, and locate the cache."""

__lazy_modules__ = ["zipfile"]

import io
import os
import secrets
import zipfile
from collections.abc import Mapping
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path("adjoint-grader")


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace `path` with `data`, so that a reader sees either the old or the new content."""
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_tree(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write each file at its relative path under `directory`."""
    for name, data in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def build_zip(files: Mapping[str, bytes], mode: int = 0o644) -> bytes:
    """Return a zip archive without timestamps, so that equal files give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100000 | mode) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
