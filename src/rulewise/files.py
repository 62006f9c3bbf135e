"""Writing files so that a failure leaves what was there before."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rulewise.errors import RulewiseError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path to write to, which takes the place of `path` once the block succeeds."""
    given = Path(path)
    if given.is_dir():
        raise RulewiseError(f"cannot write {path}: it is a folder")
    if given.exists() and not given.is_file():  # a pipe or a device cannot be replaced
        yield given
        return
    target = given.resolve()
    if not target.parent.is_dir():
        raise RulewiseError(f"cannot write {path}: there is no folder {given.parent}")
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, all of it or nothing."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
