"""Reading and writing whole files, with failures as clear refusals."""

import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path, PureWindowsPath

from nullcline.errors import NullclineError, suggest
from nullcline.limits import TABLE_BYTES, check_size

STANDARD_INPUT = Path("-")


def read_bytes(path: Path, most: int = TABLE_BYTES) -> bytes:
    """The content of a file of at most `most` bytes, or of standard input for the path -."""
    try:
        piped = path == STANDARD_INPUT
        with nullcontext(sys.stdin.buffer) if piped else path.open("rb") as file:
            check_size(path, 0 if piped else path.stat().st_size, most)
            # A pipe or a device tells its size only by being read.
            content = bytearray()
            for block in iter(partial(file.read, 1 << 24), b""):
                content += block
                check_size(path, len(content), most)
            return bytes(content)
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
        if path.is_file() and any(other.exists() and path.samefile(other) for other in inputs):
            raise NullclineError(f"Writing {path} would overwrite an input. Give another name.")
        if _is_stream(path):
            return
        if not path.resolve().parent.is_dir():
            raise NullclineError(f"Cannot write {path}: there is no folder {path.parent}.")
        probe = _beside(path.resolve())
        probe.touch(exist_ok=False)
        probe.unlink()
    # Before Python 3.13, a loop of links is a RuntimeError.
    except (OSError, RuntimeError, ValueError) as error:
        raise cannot_write(path, error) from None


def cannot_write(place: object, error: Exception) -> NullclineError:
    """The refusal for a write that failed with this error."""
    return NullclineError(f"Cannot write {place}: {_reason(error)}.")


def make_folder(path: Path) -> Path:
    """The folder, made with its parents if it is missing."""
    if path.exists() and not path.is_dir():
        raise NullclineError(f"{path} is a file, and a folder is needed. Give another name.")
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        raise NullclineError(f"Cannot make the folder {path}: {_reason(error)}.") from None
    return path


def write_whole(path: Path, content: bytes) -> None:
    """Replace the file in one step, so that a failure or Ctrl-C leaves the old one as it was."""
    check_writable(path)
    try:
        if not _is_stream(path):
            _replace(path.resolve(), content)
        elif (number := descriptor(path)) is None:
            path.write_bytes(content)
        else:
            # Opening it again by name would empty a file that the shell is appending to.
            with open(number, "wb", closefd=False) as stream:
                stream.write(content)
    except OSError as error:
        raise cannot_write(path, error) from None


def descriptor(path: Path) -> int | None:
    """The open file descriptor that a path names, as /dev/stdout names 1; otherwise None."""
    while path.exists():
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def file_name(path: str | os.PathLike[str]) -> str:
    """The last part of a path, with either kind of slash. Folders often name their user."""
    return PureWindowsPath(path).name


def without_folders(notes: Iterable[str], paths: Iterable[str]) -> tuple[str, ...]:
    """The notes with each of these paths cut to its file's name, since a report travels."""
    found = tuple(notes)
    for path in sorted(set(paths), key=len, reverse=True):
        found = tuple(note.replace(path, file_name(path)) for note in found)
    return found


def _is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor is written to, never replaced."""
    return descriptor(path) is not None or (path.exists() and not path.is_file())


def _replace(target: Path, content: bytes) -> None:
    draft = _beside(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _beside(path: Path) -> Path:
    return path.with_name(f".nullcline-{os.urandom(6).hex()}.tmp")


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
