"""Reading and writing whole files, with failures as clear refusals."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from nullcline.errors import NullclineError, suggest


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        beside = [other.name for other in path.parent.glob("*")]
        raise NullclineError(f"There is no file {path}.{suggest(path.name, beside)}") from None
    except (OSError, ValueError) as error:
        raise NullclineError(f"Cannot read {path}: {_reason(error)}.") from None


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output path now, rather than after the work is done."""
    try:
        if path.is_dir():
            raise NullclineError(f"Cannot write {path}: it is a folder. Give a file name.")
        if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
            raise NullclineError(f"Writing {path} would overwrite an input. Give another name.")
        if not path.resolve().parent.is_dir():
            raise NullclineError(f"Cannot write {path}: there is no folder {path.parent}.")
        if not _is_stream(path):
            probe = _beside(path.resolve())
            probe.touch(exist_ok=False)
            probe.unlink()
    except (OSError, ValueError) as error:
        raise NullclineError(f"Cannot write {path}: {_reason(error)}.") from None


def write_whole(path: Path, content: bytes) -> None:
    """Replace the file in one step, so that a failure or Ctrl-C leaves the old one as it was."""
    check_writable(path)
    target = path.resolve()
    draft = _beside(target)
    try:
        if _is_stream(path):
            path.write_bytes(content)
            return
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise NullclineError(f"Cannot write {path}: {_reason(error)}.") from None
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A device or a pipe is written to, never replaced."""
    return path.exists() and not path.is_file()


def _beside(path: Path) -> Path:
    return path.with_name(f".nullcline-{secrets.token_hex(6)}.tmp")


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
