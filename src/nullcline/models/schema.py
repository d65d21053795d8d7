"""Values from a model file's header. One of the wrong type raises a TypeError."""

from typing import Any, TypeVar, cast

import numpy as np

Value = TypeVar("Value")
# What a part of the file holds, by key: JSON values, and arrays.
Header = dict[str, Any]
Arrays = dict[str, np.ndarray]


def one(kind: type[Value], value: Any) -> Value:
    """The value, which must be of that type. A whole number will do for a float."""
    if not isinstance(value, int | float if kind is float else kind):
        raise TypeError(kind)
    return cast(Value, value)


def several(kind: type[Value], values: Any) -> tuple[Value, ...]:
    """A list of values of that type, as a tuple."""
    if not isinstance(values, list | tuple):
        raise TypeError(tuple)
    return tuple(one(kind, each) for each in values)
