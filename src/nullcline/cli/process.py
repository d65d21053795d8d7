"""Settings for the whole process, which the command may change and the library may not."""

import gc
import io
import os
import sys
from contextlib import suppress
from pathlib import Path

from nullcline.cache import private_folder
from nullcline.files import cannot_write

# Room for the programs of hundreds of fits, and little of any disk.
CACHE_BYTES = 200_000_000


class _StandardOutput(io.TextIOWrapper):
    """Writes at once, so that a full disk is a refusal and not an error of Python's shutdown."""

    def write(self, text: str) -> int:
        try:
            count = super().write(text)
            self.flush()
        except OSError as error:
            # What is left in the buffer would fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if isinstance(error, BrokenPipeError):
                # The reader has seen enough, as `head` has. Typer then exits in silence.
                raise
            raise cannot_write("to standard output", error) from None
        return count


def tune() -> None:
    """Set up this process, before JAX is imported. What the user has set stands."""
    if sys.__stdout__ and sys.stdout is sys.__stdout__:
        # Under PYTHONUNBUFFERED, Python's own stream takes a partial write for a whole one.
        buffered = open(sys.__stdout__.fileno(), "wb", closefd=False)  # noqa: SIM115
        # Names need not fit the locale's alphabet, and a redirected table must keep them.
        sys.stdout = _StandardOutput(buffered, encoding="utf-8", errors="backslashreplace")
    # Imports and tracing make a million objects, and almost no garbage.
    gc.set_threshold(200_000, 20, 20)
    # The library sets no such limit beside other threads, and a Dask client has some.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A failed solve is NaN here, and a program that can raise is never cached.
    os.environ.setdefault("EQX_ON_ERROR", "nan")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError):
            _use_cache()


def _use_cache() -> None:
    if (folder := private_folder()) and os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
        # JAX's own floor, a second, would leave out most of the programs of a small fit.
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
        _restore_access_times(folder)


def _restore_access_times(folder: Path) -> None:
    """JAX stores nothing while any entry lacks its file of the last use. Empty means long ago."""
    names = set(os.listdir(folder))
    needed = {name.removesuffix("-cache") + "-atime" for name in names if name.endswith("-cache")}
    for name in needed - names:
        (folder / name).touch()
