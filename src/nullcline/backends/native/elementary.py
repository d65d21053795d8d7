"""Exponentials in all lanes at once, to about two units in the last place.

The C library takes one number at a time, and networks spend most of their time in these.
"""

import math

from nullcline.backends.native.builder import Builder, Value

# log 2 in two parts. The first ends in zero bits, so its whole multiples are exact.
_LOG_2 = 0.693147180369123816490, 1.90821492927058770002e-10
# Adding this rounds to a whole number, which is then in the lowest bits.
_ROUNDER = 1.5 * 2**52
# Of Taylor's series, which within ±(log 2)/2 is then exact to rounding.
_DEGREE = 13


def _reduced(code: Builder, x: Value) -> tuple[Value, Value]:
    """A whole n, and exp(x − n·log 2) − 1."""
    n = code.multiply_add(x, 1 / math.log(2), _ROUNDER) - _ROUNDER
    rest = code.multiply_add(n, -_LOG_2[1], code.multiply_add(n, -_LOG_2[0], x))
    series: Value | float = 1 / math.factorial(_DEGREE)
    for power in range(_DEGREE - 1, 1, -1):
        series = code.multiply_add(series, rest, 1 / math.factorial(power))
    return n, code.multiply_add(series, rest * rest, rest)


def _two_to(n: Value) -> Value:
    return ((n + (_ROUNDER + 1023)).reinterpreted() << 52).reinterpreted()


def exp(code: Builder, x: Value) -> Value:
    """e to that power."""
    # Beyond these it is zero or infinite. The power of two comes in halves, which are neither.
    n, rest = _reduced(code, code.minimum(code.maximum(x, -746.0), 710.0))
    half = (n * 0.5 + _ROUNDER) - _ROUNDER
    return (rest + 1.0) * _two_to(half) * _two_to(n - half)


def tanh(code: Builder, x: Value) -> Value:
    """The hyperbolic tangent."""
    # From 20 on it rounds to 1.
    n, rest = _reduced(code, -2.0 * code.minimum(abs(x), 20.0))
    scale = _two_to(n)
    less_one = code.multiply_add(scale, rest, scale - 1.0)
    return code.intrinsic("copysign", less_one / (less_one + 2.0), x)
