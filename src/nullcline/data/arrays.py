"""Arrays from .mat, .npz and .npy files as a table: columns side by side, or a grid made long."""

import io
import math
import re
import tokenize
import zipfile
import zlib
from typing import Any

import numpy as np
import pandas as pd

from nullcline import limits
from nullcline.data.cells import Conventions
from nullcline.data.names import names_time
from nullcline.data.table import Table
from nullcline.data.workbooks import check_unpacked
from nullcline.errors import NullclineError, listed

SUFFIXES = (".mat", ".npz", ".npy")
# What NumPy and SciPy raise on a damaged file.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, LookupError, MemoryError),
    *(OSError, OverflowError, RuntimeError, SyntaxError, TypeError, ValueError),
)
# Along a side this short, a vector is more often a start or a setting than a coordinate.
_SHORT = 8
_NOT_ARRAYS = ("function", "object", "opaque", "sparse")
# SciPy's names for an object of a class, and for the bytes in which MATLAB keeps such objects.
_NAMELESS, _WORKSPACE = "None", "__function_workspace__"
# An imaginary part this much smaller than the values is under the least noise that a fit assumes.
_ROUNDING = 1e-5

Arrays = dict[str, np.ndarray]


def load(content: bytes, suffix: str, source: str) -> tuple[Arrays, list[str]]:
    """The arrays by name, and the variables of other kinds that were passed over."""
    from scipy.io import matlab

    file = io.BytesIO(content)
    try:
        if suffix == ".npy":
            return {"": np.lib.format.read_array(file, allow_pickle=False)}, []
        if suffix == ".npz":
            check_unpacked(content, source)
            return dict(np.lib.npyio.NpzFile(file)), []
        return _matlab_arrays(file, source)
    except (matlab.MatReadError, *DAMAGE):
        if content.startswith(b"MATLAB 7.3"):
            raise NullclineError(f"{source} is in MATLAB's format 7.3. Save it with -v7.") from None
        raise NullclineError(
            f"{source} is not a whole {suffix} file of numeric arrays. Save it again."
        ) from None


def _matlab_arrays(file: io.BytesIO, source: str) -> tuple[Arrays, list[str]]:
    from scipy.io import loadmat, matlab, whosmat

    # SciPy cannot list a file that holds an object of a class, so each variable is taken alone.
    # Format 4 has no objects.
    parts = matlab.varmats_from_mat(file) if matlab.matfile_version(file)[0] == 1 else [("", file)]
    wanted, others, size = [], [], 0
    for label, part in parts:
        if label == _NAMELESS:
            others.append("an object")
            continue
        for name, shape, kind in whosmat(part):
            if kind in _NOT_ARRAYS or (kind == "struct" and math.prod(shape) != 1):
                others.append(name)
            elif name != _WORKSPACE:
                wanted.append((name, part))
                size += 8 * math.prod(shape)
    limits.check_size(f"{source}, unpacked,", size, limits.TABLE_BYTES)
    found = {n: loadmat(part, variable_names=[n], simplify_cells=True)[n] for n, part in wanted}
    return _without_structs(found), list(dict.fromkeys(others))


def _without_structs(found: dict[str, Any]) -> Arrays:
    arrays: Arrays = {}
    for name, value in found.items():
        inner = _without_structs(value) if isinstance(value, dict) else {name: value}
        arrays |= {f"{name}.{n}" if n in arrays else n: a for n, a in inner.items()}
    return {name: a for name, a in arrays.items() if isinstance(a, np.ndarray)}


def from_arrays(given: Arrays, source: str, conventions: Conventions) -> Table:
    """The largest arrays as a table: a grid if each side has a coordinate, and else columns."""
    arrays: Arrays = {}
    for name, array in given.items():
        fields = array.dtype.names
        arrays |= {field: array[field] for field in fields} if fields else {name: array}
    arrays = {n: a.squeeze() for n, a in arrays.items() if a.dtype.kind in "biufcM" and a.size > 1}
    arrays, split = _without_complex(arrays)
    if not arrays:
        raise NullclineError(f"There is no array of numbers in {source}.")
    shape = max(arrays.values(), key=np.size).shape
    limits.check_table(source, max(shape), 1)
    values = {name: _numbers(a) for name, a in arrays.items() if a.shape == shape}
    vectors = {name: a for name, a in arrays.items() if _is_coordinate(name, a, shape)}
    meshed = len(values) > 1 and any(map(_runs_along_one_side, values.values()))
    sides = sorted(map(len, vectors.values()))
    spanned = all(sides.count(side) >= shape.count(side) for side in shape)
    axes: tuple[str, ...] = ()
    if len(shape) > 2 or (len(shape) == 2 and (meshed or spanned)):
        limits.check_table(source, math.prod(shape), len(values) + len(vectors))
        columns = _coordinates(vectors, values, shape, source) | values
        axes = tuple(name for name, array in columns.items() if _runs_along_one_side(array))
        used = list(columns)
    else:
        rows = max((side for side in shape if side in sides), default=max(shape))
        used = [name for name, a in arrays.items() if a.ndim <= 2 and rows in a.shape]
        limits.check_table(source, rows, sum(arrays[name].size for name in used) // rows)
        columns = {}
        for name in used:
            columns |= _columns(name, _numbers(arrays[name]), rows)
    left_out = [name for name in arrays if name not in used]
    notes = tuple(f"{n!r} is complex, and is read as {n}_real and {n}_imag." for n in split)
    notes += (f"Left out, for their shape: {', '.join(left_out)}.",) if left_out else ()
    frame = pd.DataFrame({name: array.ravel() for name, array in columns.items()})
    return Table(frame, source, notes=notes, conventions=conventions, axes=axes)


def _columns(name: str, array: np.ndarray, rows: int) -> Arrays:
    if array.ndim == 1:
        return {name or "column1": array}
    stem = f"{name}_" if name[-1:].isdigit() else name or "column"
    return {
        f"{stem}{n}": each for n, each in enumerate(array.T if len(array) == rows else array, 1)
    }


def _is_coordinate(name: str, array: np.ndarray, shape: tuple[int, ...]) -> bool:
    named = names_time(name) or re.fullmatch(r"(?i)[txyz]{1,2}", name)
    return array.ndim == 1 and len(array) in shape and bool(len(array) > _SHORT or named)


def _coordinates(vectors: Arrays, values: Arrays, shape: tuple[int, ...], source: str) -> Arrays:
    columns = {}
    for name, vector in vectors.items():
        if shape.count(len(vector)) > 1:
            raise NullclineError(
                f"In {source}, {listed(values)} has shape {shape}, so it is not clear along which "
                f"side {name!r} runs. Save each coordinate as a whole array of that shape, as "
                "meshgrid gives, or give a long table."
            )
        along = [len(vector) if side == len(vector) else 1 for side in shape]
        columns[name] = np.broadcast_to(_numbers(vector).reshape(along), shape)
    return columns


def _without_complex(arrays: Arrays) -> tuple[Arrays, list[str]]:
    """Each complex array as two, and their names; or as one, if its imaginary part is only what a
    spectral solver's rounding leaves."""
    found, split = {}, []
    for name, array in arrays.items():
        if array.dtype.kind != "c":
            found[name] = array
        elif np.any(np.abs(array.imag) > _ROUNDING * np.nanmax(np.abs(array))):
            split.append(stem := name or "column")
            parts = {f"{stem}_real": array.real, f"{stem}_imag": array.imag}
            if taken := [each for each in parts if each in arrays]:
                raise NullclineError(f"{name!r} is complex, and {taken[0]!r} is taken. Rename one.")
            found |= parts
        else:
            found[name] = array.real
    return found, split


def _numbers(array: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return array if array.dtype.kind == "M" else array.astype(float)


def _runs_along_one_side(array: np.ndarray) -> bool:
    varies = [np.any(array != array.take([0], side)) for side in range(array.ndim)]
    return array.ndim > 1 and sum(varies) == 1
