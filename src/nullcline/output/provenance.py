"""How a fit was asked for, and with which versions."""

import os
import platform
import re
import shlex
from collections.abc import Mapping
from functools import cache
from typing import Any

from nullcline.files import file_name

# From a drive, the root, a home or a folder above; alone or joined to its flag.
_PATH = re.compile(r"(?P<flag>--[-\w]+=|-[mo]=?)?(?P<path>([A-Za-z]:|(~\w*|\.\.)?[/\\]).*)", re.S)
# Files of a list that are named; more would bury the options.
_MOST_LISTED = 20


def provenance(command: str) -> tuple[tuple[str, str], ...]:
    """The command and the versions, each with a heading."""
    return ("Command", command), ("Versions", _versions())


@cache
def _versions() -> str:
    # Imported late, so that help does not wait for them.
    from importlib import metadata

    import numpy
    import pandas
    import scipy

    # These three know their own, and their metadata are long to parse.
    versions = {
        name: metadata.version(name) for name in ("nullcline", "llvmlite", "jax", "diffrax")
    }
    versions |= {each.__name__: each.__version__ for each in (numpy, scipy, pandas)}
    versions["Python"] = platform.python_version()
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def shell_command(words: list[str]) -> str:
    """An absolute path is cut to its name, since a report travels."""
    cut = (
        (found["flag"] or "") + file_name(found["path"]) if (found := _PATH.match(word)) else word
        for word in words
    )
    return shlex.join(["nullcline", *cut])


def python_call(table: Any, model: Any, options: Mapping[str, Any]) -> str:
    """The call of `nc.fit`, as it could have been typed."""
    given = [
        _shown(table, "table"),
        _shown(model),
        *(f"{k}={_shown(v)}" for k, v in options.items()),
    ]
    return f"nc.fit({', '.join(given)})"


def _shown(value: Any, stand_in: str | None = None) -> str:
    """A file by its name alone, since a report travels; data in memory not at all."""
    if isinstance(value, list | tuple):
        shown = [_shown(each, stand_in) for each in value[:_MOST_LISTED]]
        return f"[{', '.join(shown)}{', ...' if len(value) > _MOST_LISTED else ''}]"
    if isinstance(value, os.PathLike) or (stand_in and isinstance(value, str)):
        name = repr(file_name(value))
        return name if stand_in else f"Path({name})"
    prefix = "nc." if type(value).__module__.startswith("nullcline") else ""
    return prefix + repr(value) if value is None or not stand_in else stand_in
