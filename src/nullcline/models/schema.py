"""What a model file holds of a dataclass. A value of the wrong type raises a TypeError.

Each stored field states its own key, so that renaming the field cannot change the file.
"""

from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self, TypeVar, cast

import numpy as np

Value = TypeVar("Value")
# What a part of the file holds, by key: JSON values, and arrays.
Header = dict[str, Any]
Arrays = dict[str, np.ndarray]
# Marks a field as hashable structure. Other fields are arrays or models.
STATIC = {"static": True}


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


def as_array(key: str) -> dict[str, Any]:
    """The metadata of a field that is stored among the arrays, under that key."""
    return {"key": key}


def as_value(key: str, kind: type) -> dict[str, Any]:
    """The metadata of a static field that is stored in the header, as one value of that type."""
    return {**STATIC, "key": key, "read": partial(one, kind)}


def as_list(key: str, kind: type) -> dict[str, Any]:
    """The metadata of a static field that is stored in the header, as a list of that type."""
    return {**STATIC, "key": key, "read": partial(several, kind)}


@dataclass(frozen=True, eq=False)
class Stored:
    """A part of a model file, which holds the fields that have a key."""

    def describe(self) -> tuple[Header, Arrays]:
        """What the model file holds of it. A subclass adds what is not simply a field."""
        header, arrays = {}, {}
        for each in fields(self):
            if "read" in each.metadata:
                header[each.metadata["key"]] = getattr(self, each.name)
            elif "key" in each.metadata:
                arrays[each.metadata["key"]] = np.asarray(getattr(self, each.name))
        return header, arrays

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        """The object that `describe` gave these for. A subclass gives the fields with no key."""
        for each in fields(cls):
            if "read" in each.metadata:
                given[each.name] = each.metadata["read"](header[each.metadata["key"]])
            elif "key" in each.metadata:
                given[each.name] = arrays[each.metadata["key"]]
        return cls(**given)
