"""The folder in which compiled code is kept from one process to the next."""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from nullcline.errors import NullclineError
from nullcline.files import write_whole


def private_folder() -> Path | None:
    """Whoever can write there can run code, so it is None unless it is this user's alone."""
    try:
        folder = user_cache_path("nullcline", appauthor=False)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.lstat()
    except (OSError, RuntimeError):
        return None
    if hasattr(os, "getuid"):
        if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
            return None
        if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            return None
        with suppress(OSError):
            folder.chmod(stat.S_IMODE(found.st_mode) & stat.S_IRWXU)
    return folder


def cached(name: str, version: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this name and version; it is called if that is missing or damaged.

    A file is replaced in one step, so processes may share the folder.
    """
    if (folder := private_folder()) is None:
        return make()
    path = folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.o"

    def sealed(content: bytes) -> bytes:
        return hashlib.sha256(f"{name} {version}".encode() + content).digest() + content

    with suppress(OSError):
        stored = path.read_bytes()
        if stored == sealed(content := stored[hashlib.sha256().digest_size :]):
            return content
    content = make()
    with suppress(NullclineError):
        write_whole(path, sealed(content))
    return content
