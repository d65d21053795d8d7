"""Every wanted derivative of a tanh network in one forward pass, as Taylor coefficients."""

from itertools import product

from nullcline.language.field_system import Orders
from nullcline.models.arrays import namespace
from nullcline.shapes import Array, Float


def with_lower_orders(wanted: set[Orders]) -> tuple[Orders, ...]:
    """All that the chain rule needs for these, lowest first."""
    needed = {lower for orders in wanted for lower in _up_to(orders)}
    return tuple(sorted(needed, key=lambda orders: (sum(orders), orders)))


def tanh_series(
    orders: tuple[Orders, ...], series: Float[Array, "orders ..."]
) -> Float[Array, "orders ..."]:
    """The coefficients of y = tanh z from those of z, by y' = (1 − y²)·z'."""
    xp, z = namespace(series), dict(zip(orders, series, strict=True))
    y = {orders[0]: xp.tanh(series[0])}
    slope = {orders[0]: 1 - y[orders[0]] ** 2}
    for whole in orders[1:]:
        side = next(index for index, order in enumerate(whole) if order)
        parts = [(part, _less(whole, part)) for part in _up_to(whole)]
        terms = [
            part[side] / whole[side] * z[part] * slope[rest] for part, rest in parts if part[side]
        ]
        y[whole] = sum(terms[1:], terms[0])
        squares = [y[part] * y[rest] for part, rest in parts]
        slope[whole] = -sum(squares[1:], squares[0])
    return xp.stack(list(y.values()))


def _up_to(orders: Orders) -> list[Orders]:
    return list(product(*(range(order + 1) for order in orders)))


def _less(whole: Orders, part: Orders) -> Orders:
    return tuple(one - other for one, other in zip(whole, part, strict=True))
