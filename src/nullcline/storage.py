"""Model files: one safetensors file with a JSON header. docs/files.md gives the format."""

import hashlib
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from nullcline.data.dataset import Roles
from nullcline.errors import NullclineError
from nullcline.files import read_bytes, write_whole
from nullcline.limits import MODEL_BYTES
from nullcline.models.autoencoder import Autoencoder
from nullcline.models.base import Model
from nullcline.models.domain import Domain
from nullcline.models.equations import Equations
from nullcline.models.field import FieldNetwork
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.models.markov import MarkovGrid
from nullcline.models.network import FlowMap, Network
from nullcline.models.noisy import Noisy
from nullcline.models.stable import StableNetwork
from nullcline.result import (
    ColumnScore,
    DensityScore,
    Finding,
    History,
    Interval,
    LearnedTerm,
    Record,
    Rival,
    Uncertainty,
    Validation,
)

FORMAT = 2
_KINDS: dict[str, type[Model]] = {
    each.kind: each
    for each in (
        Equations,
        Network,
        FlowMap,
        HamiltonianNetwork,
        StableNetwork,
        FieldNetwork,
        Noisy,
        MarkovGrid,
    )
}
_LISTS = {
    "parameters": Interval,
    "noise_intervals": Interval,
    "findings": Finding,
    "rivals": Rival,
    "learned_terms": LearnedTerm,
}


def save(record: Record, path: Path) -> None:
    model = record.model
    arrays: dict[str, np.ndarray] = {}
    description, weights = model.describe()
    assert model.domain is not None
    header: dict[str, Any] = {"format": FORMAT, "kind": model.kind}
    parts = {
        "model": description | weights,
        "domain": {each.name: getattr(model.domain, each.name) for each in fields(Domain)},
        "uncertainty": vars(record.uncertainty),
    }
    if record.autoencoder:
        parts["autoencoder"] = vars(record.autoencoder)
    for part, values in parts.items():
        header[part] = {
            name: value for name, value in values.items() if not isinstance(value, np.ndarray)
        }
        arrays |= {
            f"{part}.{name}": np.array(values[name], order="C")
            for name in values.keys() - header[part]
        }
    header["fit"] = {
        each.name: getattr(record, each.name)
        for each in fields(record)
        if each.name not in (*parts, "autoencoder", "shown", "samples")
    }
    text = json.dumps(header, default=asdict)
    write_whole(path, safetensors.numpy.save(arrays, {"nullcline": _digest(text, arrays) + text}))


def is_model_file(path: Path) -> bool:
    """By its name or its first bytes, so that a damaged one is still reported as a model."""
    return path.suffix == ".ncl" or read_bytes(path, MODEL_BYTES)[8:10] == b'{"'


def load(path: Path) -> Record:
    content = read_bytes(path, MODEL_BYTES)
    try:
        arrays = safetensors.numpy.load(content)
        length = int.from_bytes(content[:8], "little")
        stored = json.loads(content[8 : 8 + length])["__metadata__"]["nullcline"]
        digest, text = stored[: stored.index("{")], stored[stored.index("{") :]
        header = json.loads(text)
        if header["format"] > FORMAT:
            raise NullclineError(
                f"{path} was saved by a newer nullcline, in format {header['format']}; this one "
                f"reads up to format {FORMAT}. Upgrade nullcline."
            )
        if digest != _digest(text, arrays):
            raise ValueError("checksum")
        return _record(_migrated(header), arrays)
    except (
        safetensors.SafetensorError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        RecursionError,
    ):
        raise NullclineError(
            f"{path} is not a whole nullcline model: it is cut off, damaged, or another kind of "
            "file. Copy it again, or fit the model again."
        ) from None


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    """A changed byte must not load as a slightly different model."""
    return hashlib.sha256(
        b"".join([text.encode(), *(arrays[name].tobytes() for name in sorted(arrays))])
    ).hexdigest()


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] == 1:
        header["domain"]["resolution"] = 8
        header["fit"]["noise_intervals"] = header["fit"]["validation"]["densities"] = []
    return header


def _record(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Record:
    header = _tuples(header)

    def of(part: str) -> dict[str, Any]:
        return {
            name.partition(".")[2]: value
            for name, value in arrays.items()
            if name.startswith(f"{part}.")
        }

    model = _KINDS[header["kind"]].restore(header["model"], of("model"))
    fit = header["fit"]
    for name, kind in (("scores", ColumnScore), ("densities", DensityScore)):
        fit["validation"][name] = tuple(kind(**each) for each in fit["validation"][name])
    fit |= {name: tuple(kind(**each) for each in fit[name]) for name, kind in _LISTS.items()}
    fit |= {
        "roles": Roles(**fit["roles"]),
        "validation": Validation(**fit["validation"]),
    }
    if fit.get("history"):
        fit["history"] = History(**fit["history"])
    if "autoencoder" in header:
        fit["autoencoder"] = Autoencoder(**header["autoencoder"], **of("autoencoder"))
    return Record(
        model=model.replace(domain=Domain(**header["domain"], **of("domain"))),
        uncertainty=Uncertainty(**header["uncertainty"], **of("uncertainty")),
        **fit,
    )


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(each) for key, each in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
