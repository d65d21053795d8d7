"""Sensors with a limited range, beyond which they clip or, for an angle, wrap around."""

from dataclasses import dataclass

import numpy as np

from nullcline.shapes import Columns, PerRow


@dataclass(frozen=True)
class Sensor:
    """The range that one column's readings keep to. An end that is never met is infinite."""

    column: str
    low: float = -np.inf
    high: float = np.inf
    wraps: bool = False

    @property
    def period(self) -> float:
        """Of an angle."""
        return self.high - self.low

    def read(self, values: PerRow) -> PerRow:
        """What it would show of these values."""
        if self.wraps:
            return values - self.period * np.floor((values - self.low) / self.period)
        return values.clip(self.low, self.high)

    def near(self, values: PerRow, readings: PerRow) -> PerRow:
        """The values, to compare with these readings: clipped, or moved by whole turns."""
        if self.wraps:
            return values - self.period * np.nan_to_num(np.round((values - readings) / self.period))
        return self.read(values)

    def unwrapped(self, readings: PerRow) -> PerRow:
        """One run's readings of an angle, made continuous. Blanks stay blank."""
        # What lies far outside the turn is no angle, and stays as wild as it is.
        seen = np.flatnonzero(np.abs(readings - (self.low + self.high) / 2) < 0.6 * self.period)
        values, result = readings[seen], readings.copy()
        steps = np.abs(self.near(np.diff(values), np.zeros(1)))
        # A wild reading between two that agree would add a false turn to all that follow.
        across = np.abs(self.near(values[2:] - values[:-2], np.zeros(1)))
        trusted = np.ones(len(values), dtype=bool)
        trusted[1:-1] = steps[1:] + steps[:-1] < across + self.period / 4
        if len(values):
            path = np.unwrap(values[trusted], period=self.period)
            result[seen] = self.near(values, np.interp(seen, seen[trusted], path))
        return result


def as_read(sensors: tuple[Sensor, ...], columns: tuple[str, ...], values: Columns) -> Columns:
    """What the sensors would show of the values of these columns."""
    values = values.copy()
    for sensor in sensors:
        at = columns.index(sensor.column)
        values[:, at] = sensor.read(values[:, at])
    return values
