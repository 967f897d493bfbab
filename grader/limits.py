"""The `[limits]` table of course.toml."""

from typing import Annotated

from msgspec import Meta, Struct

MB = 1 << 20

Amount = Annotated[float, Meta(gt=0, le=1e6)]
Count = Annotated[int, Meta(gt=0)]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """What one submission may use. docs/limits.md describes each field."""

    cell_seconds: Amount = 30
    submission_seconds: Amount = 300
    memory_mb: Amount = 2048
    processes: Count = 64
    output_mb: Amount = 16
    answer_mb: Amount = 64
    scratch_mb: Amount = 256
    file_mb: Amount = 64
    code_mb: Amount = 2
    unpacked_mb: Amount = 128
    files: Count = 2000
    zip_depth: Count = 3
