"""Best-subset search in a linear least-squares problem."""

from dataclasses import dataclass, replace

import numpy as np

from nullcline.shapes import Columns, Float, PerColumn, PerRow

# Partial subsets kept at each size. The cost grows in proportion.
_BEAM = 24
# Of a column's squared length: what is left of it beside others is found by subtraction, and
# below this it is rounding.
_LEAST_LENGTH = 1e-12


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

    def score(self, squares: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """Of subsets with these sums of squares and total penalties; lower is better."""
        return self.count * np.log(np.maximum(squares, 0) + self.floor) + penalty

    def solve(self, columns: list[int]) -> tuple[Float[np.ndarray, " chosen"], float]:
        """The coefficients of these columns, and their score."""
        design = self.design[:, columns]
        norms = np.linalg.norm(design, axis=0) + 1e-300
        values = np.linalg.lstsq(design / norms, self.target, rcond=1e-11)[0] / norms
        squares = np.sum((self.target - design @ values) ** 2)
        return values, float(self.score(squares, self.penalties[columns].sum()))

    def prune(self, columns: list[int], most: int) -> tuple[int, ...]:
        """Drop up to `most` columns, each time the one whose loss helps the score most."""
        for _ in range(min(most, len(columns))):
            design = self.design[:, columns]
            design = design / (np.linalg.norm(design, axis=0) + 1e-300)
            inverse = np.linalg.pinv(design, rcond=1e-11)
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
        least, basis, chosen = _LEAST_LENGTH * lengths, np.zeros((len(self.target), 0)), []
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

    def beside(self, kept: list[int], offered: list[int]) -> "Regression":
        """The regression on `offered` alone, less whatever the `kept` columns can make up for."""
        columns = np.column_stack([self.design[:, offered], self.target])
        sizes = np.sum(columns[:, :-1] ** 2, axis=0)
        if kept:
            basis = np.linalg.qr(self.design[:, kept])[0]
            columns = columns - basis @ (basis.T @ columns)
        columns = triangle(columns)
        design = columns[:, :-1] * (np.sum(columns[:, :-1] ** 2, axis=0) > 1e-20 * sizes)
        penalties = self.penalties[offered]
        return replace(self, design=design, target=columns[:, -1], penalties=penalties)

    def search(self, kept: list[int], offered: list[int], most: int) -> list[list[int]]:
        """The best subset of `offered` of each size up to `most`, beside `kept`; best first."""
        found = self.beside(kept, offered).best_subsets(most)
        return [[offered[index] for index in subset] for subset in found]

    def best_subsets(self, most: int, each: int = 1) -> dict[tuple[int, ...], float]:
        """The `each` best subsets of every size up to `most`, with their scores; best first.

        Library terms are nearly collinear along a run, so the best pair rarely contains the best
        single term. A beam of partial subsets finds what greedy selection misses.
        """
        design, penalties = self.design, self.penalties
        # For each subset in the beam: an orthonormal basis, and what that leaves of the target and
        # of each column's squared length.
        bases, residuals = np.zeros((1, 0, len(design))), self.target[None]
        lengths = np.sum(design**2, axis=0)[None]
        least, squares, incurred = (
            _LEAST_LENGTH * lengths,
            np.sum(residuals**2, axis=1),
            np.zeros(1),
        )
        subsets: list[tuple[int, ...]] = [()]
        found = [(float(self.score(squares, incurred)[0]), subsets[0])]
        for _ in range(most):
            usable = lengths > least
            gains = (residuals @ design) ** 2 / np.where(usable, lengths, np.inf)
            scores = self.score(squares[:, None] - gains, incurred[:, None] + penalties)
            chosen = _best_distinct(np.where(usable, scores, np.inf), subsets)
            if not chosen:
                break
            parents, added = np.array(list(chosen.values())).T
            subsets, bases, residuals = list(chosen), bases[parents], residuals[parents]
            units = _orthonormal(design.T[added], bases)
            bases = np.concatenate([bases, units[:, None]], axis=1)
            residuals = residuals - units * np.sum(units * residuals, axis=1, keepdims=True)
            lengths = lengths[parents] - (units @ design) ** 2
            squares, incurred = np.sum(residuals**2, axis=1), incurred[parents] + penalties[added]
            found += sorted(zip(self.score(squares, incurred).tolist(), subsets, strict=True))[
                :each
            ]
        return {subset: score for score, subset in sorted(found)}


def triangle(matrix: Columns) -> Float[np.ndarray, "columns columns"]:
    """The R of a QR factorisation: the same least-squares problem in as few rows as columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _orthonormal(
    vectors: Float[np.ndarray, "subsets rows"], bases: Float[np.ndarray, "subsets chosen rows"]
) -> Float[np.ndarray, "subsets rows"]:
    """Each vector less its part in its own basis, at unit length. A second pass mends rounding."""
    for _ in range(2):
        vectors = vectors - ((bases @ vectors[:, :, None]).transpose(0, 2, 1) @ bases)[:, 0]
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _best_distinct(
    scores: Float[np.ndarray, "subsets columns"], subsets: list[tuple[int, ...]]
) -> dict[tuple[int, ...], tuple[int, int]]:
    """The best extensions, each with the subset it extends and the column it adds."""
    chosen: dict[tuple[int, ...], tuple[int, int]] = {}
    for flat in np.argsort(scores, axis=None, kind="stable"):
        parent, column = divmod(int(flat), scores.shape[1])
        if len(chosen) == _BEAM or not np.isfinite(scores[parent, column]):
            break
        chosen.setdefault(tuple(sorted((*subsets[parent], column))), (parent, column))
    return chosen
