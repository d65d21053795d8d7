"""Model files: one safetensors file with a JSON header. docs/files.md gives the format."""

import hashlib
import json
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import jax
import numpy as np
import safetensors
import safetensors.numpy

from nullcline.errors import NullclineError
from nullcline.files import read_bytes, write_whole
from nullcline.limits import MODEL_BYTES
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
    Record,
)

FORMAT = 3
# JSON has no such numbers. They are strings in a header, and were bare words up to format 2.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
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
    text = json.dumps(json.loads(json.dumps(header, default=asdict), parse_constant=str))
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
        ArithmeticError,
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
    for each in fields(model):
        if each.metadata.get("static") and each.name != "domain":
            _built(get_type_hints(type(model))[each.name], getattr(model, each.name))
    parts = {"uncertainty": header["uncertainty"] | of("uncertainty")}
    if "autoencoder" in header:
        parts["autoencoder"] = header["autoencoder"] | of("autoencoder")
    if header["kind"] == Equations.kind:
        # Up to format 2, a state with a prime in its name had backticks here.
        header["domain"]["names"] = model.states + model.inputs
    model = model.replace(domain=_built(Domain, header["domain"] | of("domain")))
    record: Record = _built(Record, header["fit"] | parts | {"model": model})
    if not _is_consistent(record):
        raise ValueError("sizes")
    return record


def _built(kind: Any, value: Any) -> Any:
    """The value as the type that is declared for it, or a TypeError."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else _built(inner[0], value)
    if origin is tuple and isinstance(value, tuple):
        kinds = inner[:1] * len(value) if inner[-1] is ... else inner
        return tuple(_built(*each) for each in zip(kinds, value, strict=True))
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        return kind(**{name: _built(hints[name], each) for name, each in value.items()})
    if kind is float and value in _NOT_FINITE:
        return float(value)
    if not isinstance(value, int | float if kind is float else origin or kind):
        raise TypeError(kind)
    return value


def _is_consistent(record: Record) -> bool:
    model, trust, domain = record.model, record.uncertainty, record.model.domain
    assert domain is not None
    states, columns, inputs = map(len, (model.states, model.outputs, model.inputs))
    shapes: list[tuple[int, list[Any]]] = [
        (
            columns,
            [record.noise, record.means, record.roles.outputs, trust.sigma, trust.column_scales],
        ),
        (states, [trust.state_scales, trust.drift]),
        (len(domain.names), [domain.low, domain.high, domain.cells[0]]),
        (len(model.theta), [trust.root[:, :0]]),
    ]
    if not (model.interval or isinstance(model, FieldNetwork)):
        point = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((), (states,), (inputs,)))
        shapes.append((states, [jax.eval_shape(type(model).rates, model, *point)]))
    named = {each.column for each in record.validation.scores} <= set(record.roles.outputs)
    sized = all(len(each) == size for size, group in shapes for each in group)
    return named and sized and 0 < domain.resolution <= 256 and bool(model.text())


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(each) for key, each in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
