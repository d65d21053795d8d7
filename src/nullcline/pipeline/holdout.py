"""Which rows a model is not shown: runs, subjects, blocks of runs, snapshots or points."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nullcline.data.dataset import Data
from nullcline.pipeline.sampling import working_part
from nullcline.shapes import Columns, RowIndices, RowMask

# With fewer runs, losing one would change what can be learned.
_LEAST_RUNS = 4
# Of a run's rows. Together they are about a quarter, which leaves the fit much as it is.
_END_SHARE, _INNER_SHARE = 0.18, 0.08
# Points of a field: more would slow each step, or the test, and tell nothing new.
MOST_FITTED_POINTS, _MOST_HELD_POINTS = 5000, 20_000


@dataclass(frozen=True, eq=False)
class Holdout:
    """The data on which candidates are compared, and which of their rows are held out."""

    data: Data
    rows: RowMask
    description: str

    @cached_property
    def training(self) -> Data:
        """The other rows, with a new run after each stretch that is held out."""
        return self.data.keep(~self.rows)


def hold_out(data: Data) -> Holdout:
    """Every fifth run if there are enough; else the end of each, and a block where it moves."""
    held = np.zeros(len(data), dtype=bool)
    measured = [run.start + np.flatnonzero(data.seen[run].any(axis=1)) for run in data.runs]
    usable = [run for run, rows in zip(data.runs, measured, strict=True) if len(rows) > 1]
    # Nothing could predict a whole run that has parameters of its own.
    is_alike = not data.roles.label_numbers
    if (
        is_alike
        and len(usable) >= _LEAST_RUNS
        and max(map(len, measured)) < 0.5 * sum(map(len, measured))
    ):
        chosen = usable[2::5]
        for run in chosen:
            held[run] = True
        return Holdout(data, held, f"{len(chosen)} of {len(data.runs)} runs")
    values = data.filled() / data.scales
    inner = False
    for rows in measured:
        if len(rows) >= 3:
            end = max(1, round(_END_SHARE * len(rows)))
            block = _inner_block(values[rows[:-end]])
            held[rows[-end - 1] + 1 : rows[-1] + 1] = True
            if block:
                held[rows[block.start] : rows[block.stop - 1] + 1] = inner = True
    part = "the end and an inner block" if inner else "the end"
    return Holdout(data, held, f"{part} of {'each' if len(data.runs) > 1 else 'the'} run")


def hold_out_subjects(data: Data, subject: RowIndices) -> Holdout:
    """Every fifth subject of a population, with all of its runs. `subject` numbers each row's."""
    subjects = np.unique(subject)
    chosen = subjects[2::5]
    return Holdout(data, np.isin(subject, chosen), f"{len(chosen)} of {len(subjects)} subjects")


def hold_out_of_sample(data: Data, most: int) -> Holdout:
    """The same, among at most about `most` rows."""
    holdout = hold_out(working_part(data, most))
    if holdout.data is data:
        return holdout
    description = f"{holdout.rows.sum()} rows of a sample of {len(holdout.data)}"
    return replace(holdout, description=description)


def hold_out_snapshots(data: Data) -> Holdout:
    """Every fourth snapshot of a population, of those that do not begin a run."""
    later = ~data.first[data.begins_snapshot]
    held = later & (np.cumsum(later) % 4 == 2)
    return Holdout(data, held[data.snapshot], f"{held.sum()} of {len(held)} snapshots")


def hold_out_points(data: Data, rng: np.random.Generator) -> Holdout:
    """Shuffled points of a field: a tenth of those that are fitted in the end, and the others.

    Rows take turns by column, so that one which is seldom measured is in each part.
    """
    shuffled = data.take(rng.permutation(len(data)))
    seen = shuffled.seen
    turns = np.where(seen, seen.cumsum(axis=0), np.inf).min(axis=1, initial=np.inf)
    order = np.argsort(turns, kind="stable")
    held = (turns[order] % 10 == 1) | (np.arange(len(data)) >= MOST_FITTED_POINTS)
    kept = np.cumsum(held) <= _MOST_HELD_POINTS
    description = f"{held[kept].sum()} of {len(data)} points" if held.any() else "nothing"
    return Holdout(shuffled.take(order[kept]), held[kept], description)


def _inner_block(values: Columns) -> range:
    """Where half of the run's movement is done: its end may be too still to test anything."""
    count = len(values)
    if count < 6:
        return range(0)
    lag = max(1, count // 15)
    # Squares over several rows, so that noise counts for little against real movement.
    moves = np.nansum((values[lag:] - values[:-lag]) ** 2, axis=1)
    moves = np.sqrt(np.maximum(moves - np.quantile(moves, 0.3), 0))
    marks = np.searchsorted(np.cumsum(moves), np.array([0.4, 0.5, 0.6]) * moves.sum()) + lag // 2
    shortest, longest = np.clip(count // 10, 1, 3), max(1, _INNER_SHARE * count)
    length = int(np.clip(marks[2] - marks[0], shortest, longest))
    margin = 3 if count >= 10 else 2
    begin = int(np.clip(marks[1] - length // 2, max(margin, lag // 2), count - length - margin))
    return range(begin, begin + length)
