"""The machine code that runs any tape, each instruction in all lanes."""

from collections.abc import Callable
from functools import cache

from llvmlite import ir

from nullcline.backends.native import elementary
from nullcline.backends.native.builder import REAL, WHOLE, Builder, Value
from nullcline.backends.native.compiling import address_of
from nullcline.backends.native.tape import CODES

# NaN passes through each, as in NumPy.
_IN_LANES: dict[str, Callable[..., Value]] = {
    "multiply_add": Builder.multiply_add,
    "weigh": lambda code, a, b: code.where(a == 0, 0.0, a * b),
    "weigh_add": lambda code, a, b, c: code.where(a == 0, c, code.multiply_add(a, b, c)),
    "where": lambda code, a, b, c: code.where(a != 0, b, c),
    "add": lambda code, a, b: a + b,
    "subtract": lambda code, a, b: a - b,
    "multiply": lambda code, a, b: a * b,
    "divide": lambda code, a, b: a / b,
    "negative": lambda code, a: -a,
    "sqrt": lambda code, a: code.intrinsic("sqrt", a),
    "absolute": lambda code, a: abs(a),
    "sign": lambda code, a: code.where(a > 0, 1.0, code.where(a < 0, -1.0, a)),
    "minimum": lambda code, a, b: code.where(b != b, b, code.minimum(a, b)),
    "maximum": lambda code, a, b: code.where(b != b, b, code.maximum(a, b)),
    "less": lambda code, a, b: a < b,
    "less_equal": lambda code, a, b: a <= b,
    "equal": lambda code, a, b: a == b,
    "exp": elementary.exp,
    "tanh": elementary.tanh,
}
_COUNTS = dict.fromkeys(("multiply_add", "weigh_add", "where"), 3) | dict.fromkeys(
    (
        *("add", "subtract", "multiply", "weigh", "divide", "power", "arctan2"),
        *("minimum", "maximum", "less", "less_equal", "equal"),
    ),
    2,
)


@cache
def interpreter(lanes: int) -> int:
    """The address of a function of the instructions, the first and the end, and the registers."""
    return address_of(f"interpreter {lanes}", _interpret, [WHOLE] * 4, lanes)


def _interpret(code: Builder, tape: Value, first: Value, end: Value, values: Value) -> None:
    instructions = code.memory(tape, ir.IntType(32), (end, 5))
    registers, names = code.memory(values, code.vector, (0,)), list(CODES)
    for index in code.range(first, end):
        instruction = instructions[index]
        for case in code.cases(instruction[0], len(names)):
            name, result = names[case], instruction[1]
            read = [instruction[2 + place] for place in range(_COUNTS.get(name, 1))]
            if name in _IN_LANES:
                registers[result] = _IN_LANES[name](code, *(registers[each] for each in read))
                continue
            in_c, numbers = name.replace("arc", "a").replace("power", "pow"), registers.by_lane()
            for lane in code.range(code.lanes):
                numbers[result, lane] = code.call(in_c, REAL, *(numbers[at, lane] for at in read))
