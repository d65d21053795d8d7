"""Equations that were found, with their terms expanded, in the language of fields."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.inference.weak_form.terms import Factor, FieldTerm, Product
from nullcline.language.field_system import FieldSystem, resolve_field
from nullcline.language.printer import quote
from nullcline.shapes import Float


@dataclass(frozen=True)
class Naming:
    """What the equations call the coordinates and the fields."""

    coordinates: tuple[str, ...]
    fields: tuple[str, ...]

    def written(
        self, fits: Sequence[WeakFit]
    ) -> tuple[FieldSystem, Float[np.ndarray, "theta coefficients"]]:
        """The system; and the matrix that gives its parameters from the coefficients."""
        lines, rows, at = [], [], 0
        count = sum(len(fit.terms) for fit in fits)
        for fit in fits:
            products = self._expanded(fit)
            left = self._product(*fit.target.expanded())
            terms = [self._term(left, each) for each in products]
            lines.append(f"{left} = {' + '.join(terms) or 0}")
            rows += [np.pad(row, (at, count - at - len(row))) for row in products.values()]
            at += len(fit.terms)
        matrix = np.reshape(rows, (len(rows), count))
        system = resolve_field("\n".join(lines), self.coordinates, self.fields)
        return system, matrix

    def briefly(self, fit: WeakFit) -> str:
        """One equation, for a message."""
        values = {each: row @ fit.coefficients for each, row in self._expanded(fit).items()}
        terms = [f"{v:.3g}*{self._product(each)}".removesuffix("*1") for each, v in values.items()]
        right = " + ".join(terms).replace("+ -", "- ")
        return f"{self._product(*fit.target.expanded())} = {right or 0}"

    def term(self, term: FieldTerm) -> str:
        """One term, for a message."""
        return " + ".join(map(self._product, term.expanded()))

    def _expanded(self, fit: WeakFit) -> dict[Product, Float[np.ndarray, " terms"]]:
        """How often each term holds each product; the lowest derivatives first."""
        expanded = [term.expanded() for term in fit.terms]
        products = sorted(
            {product for each in expanded for product in each},
            key=lambda product: (
                sum(sum(o) for _, o in product),
                len(product),
                self._product(product),
            ),
        )
        return {product: np.array([each[product] for each in expanded]) for product in products}

    def _term(self, left: str, product: Product) -> str:
        coefficient = quote(f"{left}: {self._product(product)}")
        return f"{coefficient}*{self._product(product)}" if product else coefficient

    def _product(self, product: Product) -> str:
        powers = Counter(map(self._factor, product)).items()
        return "*".join(name if n == 1 else f"{name}^{n}" for name, n in powers) or "1"

    def _factor(self, factor: Factor) -> str:
        field, orders = factor
        letters = "".join(name * n for name, n in zip(self.coordinates, orders, strict=True))
        return f"{self.fields[field]}_{letters}" if letters else self.fields[field]
