"""Models compute in the library of the arrays that they are given, so each is written once.

A back end may register its own form of the functions here, for its own type of array.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
from scipy import special

from nullcline.shapes import Array


def namespace(*values: Any) -> Any:
    """The library of the first array that is not NumPy's; failing that, NumPy."""
    found = (each.__array_namespace__() for each in values if hasattr(each, "__array_namespace__"))
    return next((each for each in found if each is not np), np)


@singledispatch
def jvp(at: Array, along: Array, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """A function's value at a point, and its derivative along a tangent. Only a back end's arrays
    have derivatives."""
    raise TypeError(type(at))


@singledispatch
def sigmoid(z: Array) -> Array:
    """1/(1 + exp(−z)), without overflow."""
    return special.expit(z)


@singledispatch
def elu(z: Array) -> Array:
    """z above zero, and exp(z) − 1 below."""
    xp = namespace(z)
    return xp.where(z > 0, z, xp.exp(xp.where(z > 0, 0.0, z)) - 1)
