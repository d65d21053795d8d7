"""Named arrays in a .mat or .npz file, as a long table."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from nullcline.data.cells import Conventions
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed
from nullcline.files import read_bytes

GRID_SUFFIXES = (".mat", ".npz")


def read_grid(path: Path, conventions: Conventions) -> Table:
    """The largest arrays are the values. A vector as long as one of their sides is a coordinate."""
    arrays = {name: array.squeeze() for name, array in _load(path).items()}
    arrays = {name: a for name, a in arrays.items() if a.dtype.kind in "iufc" and a.size > 1}
    if not arrays:
        raise NullclineError(f"There is no array of numbers in {path}.")
    shape = max(arrays.values(), key=np.size).shape
    values = {name: _real(name, a, path) for name, a in arrays.items() if a.shape == shape}
    vectors = {
        name: a for name, a in arrays.items() if a.ndim == 1 < len(shape) and len(a) in shape
    }
    columns = {}
    for name, vector in vectors.items():
        if shape.count(len(vector)) > 1:
            raise NullclineError(
                f"In {path}, {listed(values)} has shape {shape}, so it is not clear along which "
                f"side {name!r} runs. Save each coordinate as a whole array of that shape, as "
                "meshgrid gives, or give a long table."
            )
        along = [len(vector) if side == len(vector) else 1 for side in shape]
        columns[name] = np.broadcast_to(_real(name, vector, path).reshape(along), shape)
    columns |= values
    axes = tuple(name for name, array in columns.items() if _runs_along_one_side(array))
    left_out = [name for name in arrays if name not in columns]
    notes = (f"Left out, for their shape: {', '.join(left_out)}.",) * bool(left_out)
    frame = pd.DataFrame({name: array.ravel() for name, array in columns.items()})
    return Table(frame, str(path), notes=notes, conventions=conventions, axes=axes)


def _load(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import loadmat, matlab

    content = io.BytesIO(read_bytes(path))
    try:
        found = loadmat(content) if path.suffix.lower() == ".mat" else np.lib.npyio.NpzFile(content)
        return {name: np.asarray(found[name]) for name in found if not name.startswith("__")}
    except NotImplementedError:
        raise NullclineError(f"{path} is in MATLAB's format 7.3. Save it with -v7.") from None
    except (
        matlab.MatReadError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        OSError,
        TypeError,
        ValueError,
    ):
        raise NullclineError(
            f"{path} is not a whole {path.suffix} file of numeric arrays. Save it again."
        ) from None


def _real(name: str, array: np.ndarray, path: Path) -> np.ndarray:
    """Spectral solvers leave an imaginary part that is only rounding."""
    if np.any(np.abs(array.imag) > 1e-6 * np.nanmax(np.abs(array))):
        raise NullclineError(
            f"In {path}, {name!r} is complex. Save its real and imaginary parts as two arrays."
        )
    return array.real.astype(float)


def _runs_along_one_side(array: np.ndarray) -> bool:
    return array.ndim > 1 and sum(np.ptp(array, axis=side).any() for side in range(array.ndim)) == 1
