"""Best-subset search in a linear least-squares problem."""

from dataclasses import dataclass

import numpy as np

from nullcline.shapes import Columns, Float, PerColumn, PerRow

# Partial subsets kept at each size. The cost grows in proportion.
_BEAM = 24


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
        least, basis, chosen = 1e-12 * lengths, np.zeros((len(self.target), 0)), []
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

    def search(self, kept: list[int], offered: list[int], most: int) -> list[list[int]]:
        """The best subset of `offered` of each size up to `most`, beside `kept`; best first.

        Library terms are nearly collinear along a run, so the best pair rarely contains the best
        single term. A beam of partial subsets finds what greedy selection misses.
        """
        columns = np.column_stack([self.design[:, offered], self.target])
        sizes = np.sum(columns[:, :-1] ** 2, axis=0)
        if kept:
            basis = np.linalg.qr(self.design[:, kept])[0]
            columns = columns - basis @ (basis.T @ columns)
        penalties = self.penalties[offered]
        beam = triangle(columns)[None]
        subsets: list[tuple[int, ...]] = [()]
        found = [(float(self.score(np.sum(beam[0, :, -1] ** 2), np.zeros(()))), subsets[0])]
        for _ in range(most):
            lengths = np.einsum("brc,brc->bc", beam, beam)
            overlap = np.einsum("brc,br->bc", beam[:, :, :-1], beam[:, :, -1])
            usable = lengths[:, :-1] > 1e-20 * sizes
            gain = overlap**2 / np.where(usable, lengths[:, :-1], np.inf)
            incurred = np.array([penalties[list(subset)].sum() for subset in subsets])
            scores = self.score(lengths[:, -1:] - gain, incurred[:, None] + penalties)
            chosen = _best_distinct(np.where(usable, scores, np.inf), subsets)
            if not chosen:
                break
            parents, added = np.array(list(chosen.values())).T
            subsets = list(chosen)
            unit = beam[parents, :, added] / np.sqrt(lengths[parents, added])[:, None]
            beam = beam[parents] - unit[:, :, None] * (unit[:, None, :] @ beam[parents])
            found.append((scores[parents[0], added[0]], subsets[0]))
        return [[offered[index] for index in subset] for _, subset in sorted(found)]


def triangle(matrix: Columns) -> Float[np.ndarray, "columns columns"]:
    """The R of a QR factorisation: the same least-squares problem in as few rows as columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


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
