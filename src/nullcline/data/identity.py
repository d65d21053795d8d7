"""Telling measured cells apart, whatever the file, the order of its rows and the names in it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from nullcline.data.dataset import Data, half_range
from nullcline.shapes import CellMask, Float, Int

# A hash of a cell's column, run, time and value. It is even, and a censored cell's has 1 added.
Keys: TypeAlias = Int[np.ndarray, " cells"]
KeyTable: TypeAlias = Int[np.ndarray, "rows columns"]

# A number that has been through text may differ in its last bits. So it is rounded: to this many
# bits, and for a column that varies little beside its size, to this many of its range as well.
_BITS, _RANGE_BITS = 24, 16
_EVEN = ~np.uint64(1)


@dataclass(frozen=True, eq=False)
class Cells:
    """Every measured cell of some tables, before any is set aside."""

    # By the tables' rows; zero where a cell is blank.
    table: KeyTable

    @classmethod
    def of(cls, data: Data) -> Self:
        """Of data as they were read."""
        filled, places = ~np.isnan(data.readings), np.zeros(len(data), np.uint64)
        # A row without a measurement, as of a dose, is no part of them.
        sites = data.inputs if data.roles.space else data.times[:, None]
        for coordinate in np.where(filled.any(axis=1)[:, None], sites, np.nan).T:
            places = _mixed(places + _hashed(coordinate))
        keys = np.column_stack([_mixed(_mixed(places) + _hashed(each)) for each in data.readings.T])
        if data.censoring:
            keys += data.censoring.sides.astype(np.int64).view(np.uint64)
        keys[~filled] = 0
        # A column and a run are known by what they hold, since their names and labels may change.
        keys = np.where(filled, _mixed(keys + _mixed(keys.sum(axis=0))), 0)
        runs = np.zeros(data.run.max(initial=0) + 1, np.uint64)
        np.add.at(runs, data.run, keys.sum(axis=1))
        own = (keys + _mixed(runs)[data.run, None])[filled]
        keys[filled] = _mixed(own + _earlier_copies(own)) & _EVEN
        table = np.zeros((data.rows.max(initial=0) + 1, keys.shape[1]), np.uint64)
        rows, columns = np.nonzero(filled)
        table[data.rows[rows], columns] = keys[filled]
        return cls(table)

    @cached_property
    def all(self) -> Keys:
        """In rising order."""
        return np.sort(self.table[self.table != 0])

    def beside(self, data: Data) -> KeyTable:
        """At the rows of data that came from the same tables."""
        is_read = (data.rows >= 0) & (data.rows < len(self.table))
        keys = np.where(is_read[:, None], self.table[np.where(is_read, data.rows, 0)], 0)
        return keys + data.censored.astype(np.uint64)

    def keys(self, data: Data, cells: CellMask) -> Keys:
        """Those of some cells of such data."""
        return self.beside(data)[cells]

    def wild_log_density(self, keys: Keys, kept: Data) -> float:
        """Of these cells as wild values: each is the one cell among all that may lie anywhere in
        the range of its column's `kept` cells."""
        counts = np.isin(self.table, as_read(keys)).sum(axis=0)
        return -float(counts @ np.log(len(self.all) * 2 * half_range(kept.readings)))

    def sealed(self, keys: Keys) -> tuple[int, ...]:
        """Numbers that name these cells to someone who has the tables, and tell anyone else only
        how many they are."""
        places = np.searchsorted(self.all, np.sort(as_read(keys)))
        return tuple((places ^ self._pad(len(places))).tolist())

    def unsealed(self, numbers: tuple[int, ...]) -> Keys:
        """The cells that were `sealed`."""
        return self.all[(np.array(numbers, np.int64) ^ self._pad(len(numbers))) % len(self.all)]

    def _pad(self, count: int) -> Int[np.ndarray, " count"]:
        """A one-time pad, which the `digest` does not give away."""
        secret = hashlib.shake_256(self.all.astype("<u8").tobytes() if count else b"")
        return np.frombuffer(secret.digest(4 * count), "<u4")


def as_read(keys: Keys) -> Keys:
    """The same, whether or not a fit took the cells as censored."""
    return keys & _EVEN


def digest(*groups: Keys) -> str:
    """Of all these cells, in any order. No value can be had back from it."""
    return hashlib.sha256(np.sort(np.concatenate(groups)).astype("<u8").tobytes()).hexdigest()


def common(groups: Iterable[Keys]) -> Keys:
    """The cells that are in every group."""
    listed = list(groups)
    keys, counts = np.unique(np.concatenate(listed), return_counts=True)
    return keys[counts == len(listed)]


def _hashed(values: Float[np.ndarray, " rows"]) -> Keys:
    above = np.nan_to_num(values - np.fmin.reduce(values, initial=np.inf))
    shares = np.round(above / (above.max(initial=0) or 1.0) * 2**_RANGE_BITS)
    fractions, exponents = np.frexp(np.nan_to_num(values))
    # Adding zero turns -0 into 0.
    rounded = np.ldexp(np.round(fractions * 2**_BITS), exponents - _BITS) + 0.0
    return _mixed(_mixed(rounded.view(np.uint64)) + shares.astype(np.uint64))


def _mixed(words: Keys) -> Keys:
    """SplitMix64. Model files rely on it."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _earlier_copies(keys: Keys) -> Keys:
    """For each key, how many equal ones come before it."""
    counts, ordered = np.zeros(len(keys), np.uint64), np.sort(keys)
    if np.any(ordered[1:] == ordered[:-1]):
        ranks = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
        counts[np.argsort(keys, kind="stable")] = ranks
    return counts
