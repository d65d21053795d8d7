"""Best-subset search in a linear least-squares problem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nullcline.backends.native.beam import LEAST_LENGTH, beam_search
from nullcline.shapes import Columns, Float, PerColumn, PerRow

# The beam multiplies a factor for each column's penalty, and their product must stay finite.
_LARGEST_EXPONENT = 50.0
# Of the largest singular value of columns of unit length: any less is rounding.
_LEAST_SINGULAR = 1e-11


@dataclass(frozen=True)
class Regression:
    """|target − design·c|², with a penalty for each column used.

    The noise level is unknown, so a subset scores `count·log(sum of squares) + penalties`. A sum
    below `floor` earns nothing more.
    """

    design: Columns
    target: PerRow
    penalties: PerColumn
    count: float
    floor: float

    def score(self, squares: np.ndarray, penalty: np.ndarray | float) -> np.ndarray:
        """Of subsets with these sums of squares and total penalties; lower is better."""
        return self.count * np.log(np.maximum(squares, 0) + self.floor) + penalty

    @cached_property
    def _norms(self) -> PerColumn:
        return np.sqrt(np.einsum("ij,ij->j", self.design, self.design)) + 1e-300

    def solve(self, columns: list[int]) -> tuple[Float[np.ndarray, " chosen"], float]:
        """The coefficients of these columns, and their score without the penalties."""
        norms = self._norms.take(columns)
        design = self.design.take(columns, axis=1) / norms
        values = np.linalg.lstsq(design, self.target, rcond=_LEAST_SINGULAR)[0]
        left = self.target - design @ values
        return values / norms, float(self.count * np.log(left @ left + self.floor))

    def prune(self, columns: list[int], most: int) -> tuple[int, ...]:
        """Drop up to `most` columns, each time the one whose loss helps the score most."""
        for _ in range(min(most, len(columns))):
            design = self.design[:, columns] / self._norms[columns]
            inverse = np.linalg.pinv(design, rcond=_LEAST_SINGULAR)
            values, penalties = inverse @ self.target, self.penalties[columns]
            losses = np.r_[0, values**2 / (np.sum(inverse**2, axis=1) + 1e-300)]
            squares = np.sum((self.target - design @ values) ** 2)
            if not (at := int(self.score(squares + losses, -np.r_[0, penalties]).argmin())):
                break
            columns = columns[: at - 1] + columns[at:]
        return tuple(columns)

    def greedy(self, count: int) -> list[int]:
        """Columns one by one, each the best beside those before it."""
        lengths, overlaps = np.sum(self.design**2, axis=0), self.target @ self.design
        least, basis, chosen = LEAST_LENGTH * lengths, np.zeros((len(self.target), 0)), []
        for _ in range(count):
            gains = overlaps**2 / np.where(lengths > least, lengths, np.inf)
            if not gains.any():
                break
            chosen.append(int(gains.argmax()))
            column = self.design[:, chosen[-1]]
            column = column - basis @ (column @ basis)
            basis = np.column_stack([basis, unit := column / np.linalg.norm(column)])
            along = unit @ self.design
            lengths, overlaps = lengths - along**2, overlaps - along * (unit @ self.target)
        return chosen

    def beside(self, kept: list[int], offered: list[int], penalties: PerColumn) -> "Regression":
        """The regression on `offered` alone, with these penalties, less whatever the `kept`
        columns can make up for."""
        columns = np.column_stack([self.design.take(kept + offered, axis=1), self.target])
        left = triangle(columns)[len(kept) :, len(kept) :]
        design, target = left[:, :-1], left[:, -1]
        is_left = np.linalg.norm(design, axis=0) > 1e-10 * self._norms[offered]
        return Regression(design * is_left, target, penalties, self.count, self.floor)

    def search(self, kept: list[int], offered: list[int], most: int) -> list[list[int]]:
        """The best subset of `offered` of each size up to `most`, beside `kept`; best first."""
        found = self.beside(kept, offered, self.penalties[offered]).best_subsets(most)
        return [[offered[index] for index in subset] for subset in found]

    def best_subsets(self, most: int, each: int = 1) -> dict[tuple[int, ...], float]:
        """The `each` best subsets of every size up to `most`, with their scores; best first.

        Library terms are nearly collinear along a run, so the best pair rarely contains the best
        single term. A beam of partial subsets finds what greedy selection misses.
        """
        factors = np.exp(np.minimum(self.penalties / self.count, _LARGEST_EXPONENT))
        columns, squares = beam_search(self.design, self.target, factors, self.floor, most)
        # The index -1 stands for no column.
        scores = self.score(squares, np.append(self.penalties, 0)[columns].sum(axis=2))
        sizes, best = np.arange(most)[:, None], np.argsort(scores, axis=1)[:, :each]
        scores, columns = scores[sizes, best].tolist(), columns[sizes, best].tolist()
        found = [(float(self.score(self.target @ self.target, 0.0)), ())]
        for size in range(most):
            found += [
                (score, tuple(sorted(subset[: size + 1])))
                for score, subset in zip(scores[size], columns[size], strict=True)
                if score < np.inf
            ]
        return {subset: score for score, subset in sorted(found)}


def triangle(matrix: Columns) -> Float[np.ndarray, "columns columns"]:
    """The R of a QR factorisation: the same least-squares problem in as few rows as columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))
