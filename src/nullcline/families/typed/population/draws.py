"""Patterns in the subjects' draws, which should be independent and standard normal."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from nullcline.data.dataset import Data
from nullcline.data.table import Table
from nullcline.families.typed.population.residuals import Pattern
from nullcline.inference.mixed.modes import Sample, resampled
from nullcline.inference.mixed.subjects import PerSubject
from nullcline.shapes import Float, RowIndices

Design = Float[np.ndarray, "subjects terms"]

# A column with more labels than this names the subjects, and describes none.
_MOST_LABELS = 6
# Sets of draws whose shape is tested, of which the median counts.
_SETS = 5


def covariates(tables: list[Table], data: Data, subject: RowIndices) -> pd.DataFrame:
    """By subject: each column of the tables that has one value for each, and its first dose."""
    roles, frame = data.roles, pd.concat([table.frame for table in tables], ignore_index=True)
    taken = [roles.time, roles.run, *roles.outputs, *(each.column for each in roles.groupings)]
    taken += [name for name in roles.doses if name not in roles.inputs]
    groups = frame.drop(columns=taken, errors="ignore").iloc[data.rows].groupby(subject)
    found = groups.first().loc[:, groups.nunique().max() <= 1]
    if data.dosing and len(data.dosing.times):
        first = np.unique(subject, return_index=True)[1]
        begin, end = data.dosing.begin[first], data.dosing.end[first]
        doses = data.dosing.values[np.minimum(begin, len(data.dosing.times) - 1)]
        for name, dose in zip(roles.doses, doses.T, strict=True):
            if name not in found:
                found[f"the first {name}"] = np.where(begin < end, dose, np.nan)
    return found


def dependences(names: list[str], means: Design, known: pd.DataFrame) -> Iterator[Pattern]:
    """Of each draw on each covariate. The size is the share of its variance that is explained."""
    for column, values in known.items():
        kept = values.notna().to_numpy()
        if (design := _design(values[kept])) is not None:
            for name, own in zip(names, means[kept].T, strict=True):
                yield Pattern(name, str(column), *_explained(own, design))


def correlations(names: list[str], drawn: Sample) -> Iterator[Pattern]:
    """Of each pair of draws, with the same size. It is their product's posterior mean that counts:
    few cells make the most likely draws go together."""
    products = np.einsum("cs,csi,csj->ij", drawn.weights, drawn.draws, drawn.draws)
    for one, other in combinations(range(len(names)), 2):
        share = products[one, other] ** 2 / (products[one, one] * products[other, other])
        yield Pattern(names[one], names[other], _chance(share, drawn.weights.shape[1], 1), share)


def shapes(names: list[str], drawn: Sample, rng: np.random.Generator) -> Iterator[Pattern]:
    """Anderson and Darling's test, of one draw from each subject's posterior. The size is their
    statistic over the number of subjects."""
    sets = rng.permuted(drawn.draws[resampled(drawn.weights, _SETS, rng)], axis=0)
    for at, name in enumerate(names):
        statistic = np.median([_anderson_darling(own[:, at]) for own in sets])
        # D'Agostino and Stephens's approximation, for a mean and an sd that are estimated.
        yield Pattern(name, "", np.exp(1.2937 - 5.709 * statistic), statistic / sets.shape[1])


def _anderson_darling(values: PerSubject) -> float:
    count, scores = len(values), np.sort((values - values.mean()) / values.std(ddof=1))
    tails = special.log_ndtr(scores) + special.log_ndtr(-scores[::-1])
    statistic = -count - np.arange(1, 2 * count, 2) @ tails / count
    return float(statistic * (1 + 0.75 / count + 2.25 / count**2))


def _design(values: pd.Series) -> Design | None:
    """A few labels each have a term; numbers count by their rank, so that no extreme decides."""
    places, labels = values.factorize()
    if 1 < len(labels) <= min(_MOST_LABELS, len(values) // 3):
        return np.eye(len(labels))[places, 1:]
    numbers = pd.to_numeric(values, errors="coerce")
    if len(labels) < 2 or len(values) < 4 or numbers.hasnans:
        return None
    return np.asarray(special.ndtri(numbers.rank().to_numpy() / (len(values) + 1)))[:, None]


def _explained(values: PerSubject, design: Design) -> tuple[float, float]:
    """The chance of the regression's F, and its R²."""
    values, design = values - values.mean(), design - design.mean(axis=0)
    fitted = design @ np.linalg.lstsq(design, values)[0]
    share = float(np.nan_to_num(fitted @ fitted / (values @ values)))
    return _chance(share, *design.shape), share


def _chance(share: float, subjects: int, terms: int) -> float:
    return float(special.betainc((subjects - terms - 1) / 2, terms / 2, max(1 - share, 0)))
