"""Numbers and arrays that record what is computed with them, for code in NumPy's style."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nullcline.backends.native import graph
from nullcline.backends.native.derivatives import pushforward
from nullcline.backends.native.graph import ONE, ZERO, Node, apply, constant
from nullcline.models import arrays


def _logical_not(a: Node) -> Node:
    return apply("equal", a, ZERO)


def _expit(a: Node) -> Node:
    """Through tanh, whose slope cannot overflow."""
    half = constant(0.5)
    return graph.add(half, graph.multiply(half, apply("tanh", graph.multiply(half, a))))


def _logaddexp(a: Node, b: Node) -> Node:
    low, high = apply("minimum", a, b), apply("maximum", a, b)
    return graph.add(high, apply("log1p", apply("exp", graph.subtract(low, high))))


# By the name of NumPy's or SciPy's ufunc.
_UFUNCS: dict[str, Callable[..., Node]] = {
    **{name: partial(apply, name) for name in graph.OPERATIONS},
    "add": graph.add,
    "subtract": graph.subtract,
    "multiply": graph.multiply,
    "divide": graph.divide,
    "power": graph.power,
    "where": graph.where,
    "square": lambda a: graph.multiply(a, a),
    "reciprocal": partial(graph.divide, ONE),
    "positive": lambda a: a,
    "greater": lambda a, b: apply("less", b, a),
    "greater_equal": lambda a, b: apply("less_equal", b, a),
    "not_equal": lambda a, b: _logical_not(apply("equal", a, b)),
    "isnan": lambda a: _logical_not(apply("equal", a, a)),
    "invert": _logical_not,
    "expit": _expit,
    "logaddexp": _logaddexp,
}


def _node(value: Any) -> Node:
    if type(value) is Symbol:
        return value.node
    return _node(value.item()) if isinstance(value, np.ndarray) else constant(value)


def _elementwise(name: str, *values: Any) -> Any:
    """A ufunc of symbols and numbers, or of arrays of them."""
    function = _UFUNCS[name]

    def one(*numbers: Any) -> Symbol:
        return Symbol(function(*map(_node, numbers)))

    if not any(isinstance(each, np.ndarray) for each in values):
        return one(*values)
    return _traced(np.frompyfunc(one, len(values), 1)(*map(_objects, values)))


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    function = _UFUNCS[name]

    def operate(own: "Symbol", other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return _elementwise(name, *((other, own) if reflected else (own, other)))
        if reflected:
            return Symbol(function(_node(other), own.node))
        return Symbol(function(own.node, _node(other)))

    return operate


class _Traced:
    """Takes part in NumPy's protocols."""

    __slots__ = ()

    def __array_namespace__(self, **_: Any) -> Any:
        return _NAMESPACE

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **options: Any) -> Any:
        # As in JAX, `a += b` makes a new array.
        options.pop("out", None)
        if method == "__call__" and ufunc is not np.matmul:
            return _elementwise(ufunc.__name__, *values)
        return _traced(getattr(ufunc, method)(*map(_objects, values), **options))

    def __bool__(self) -> bool:
        raise TypeError("A traced value has no truth. Use `where` from its array's namespace.")


class Symbol(_Traced):
    """A number."""

    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")

    def __neg__(self) -> "Symbol":
        return Symbol(apply("negative", self.node))

    def __abs__(self) -> "Symbol":
        return Symbol(apply("absolute", self.node))

    def __invert__(self) -> "Symbol":
        return Symbol(_logical_not(self.node))


class Symbols(_Traced, np.ndarray):
    """An array of them."""


def _objects(value: Any) -> np.ndarray:
    return np.asarray(value, dtype=object)


_as_symbols = np.frompyfunc(
    lambda each: each if type(each) is Symbol else Symbol(_node(each)), 1, 1
)


def _traced(value: Any) -> Any:
    """What NumPy returned, with any array of objects as `Symbols`."""
    if isinstance(value, list | tuple):
        return [_traced(each) for each in value]
    if isinstance(value, np.ndarray) and value.dtype == object:
        found = _as_symbols(_objects(value))
        return found.view(Symbols) if value.ndim else found
    return value


class _Namespace:
    """NumPy, but with results that stay traced."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _UFUNCS:
            return partial(_elementwise, name)
        return lambda *values, **options: _traced(getattr(np, name)(*values, **options))

    def array(self, values: Any, dtype: Any = None) -> Any:
        return _traced(_objects(values))

    asarray = array


_NAMESPACE = _Namespace()


class Untraceable(Exception):
    """A function needs an operation that the graph lacks."""


def is_traced(value: Any) -> bool:
    """Whether it is a symbol or an array of them."""
    return isinstance(value, _Traced)


def symbols(values: Any) -> Symbols:
    """Numbers or symbols as an array, even with no axes."""
    return _objects(_traced(_objects(values))).view(Symbols)


def variables(shape: tuple[int, ...]) -> Any:
    """New variables: a `Symbol` if the shape is empty."""
    return _shaped([Node(graph.VARIABLE) for _ in range(math.prod(shape))], shape)


def nodes(values: Any) -> list[Node]:
    """Those of a number or an array, flattened."""
    return [_node(each) for each in _objects(values).flat]


@arrays.jvp.register
def _jvp(at: Symbols, along: Symbols, function: Callable[[Symbols], Any]) -> tuple[Any, Any]:
    # Nodes of its own, so that whatever else the function uses is held fixed.
    own = [Node("add", (each, ZERO)) for each in nodes(at)]
    found = function(_shaped(own, at.shape))
    return found, _shaped(pushforward(nodes(found), own, nodes(along)), np.shape(found))


def _shaped(flat: list[Node], shape: tuple[int, ...]) -> Any:
    return _traced(_objects([Symbol(each) for each in flat]).reshape(shape))
