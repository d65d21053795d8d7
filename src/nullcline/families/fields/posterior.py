"""How well a fitted field, and its coefficients, are determined."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from nullcline.backends.jax.field import BATCH, Term
from nullcline.fields.demands import Measured, uniform
from nullcline.fields.problem import FieldProblem
from nullcline.models.field import FieldNetwork

_DIRECTIONS_KEPT = 64
_NEIGHBOURS = 4


@dataclass(frozen=True)
class FieldPosterior:
    # R, with R·Rᵀ the covariance of theta, in the directions that matter to a prediction.
    root: np.ndarray
    # Of each column.
    noise: np.ndarray
    correlation: np.ndarray
    freedom: float
    # Each field's standard deviation over the box, as a share of its size.
    sway: np.ndarray


def posterior_of(
    model: FieldNetwork, problem: FieldProblem, data: np.ndarray, rng: np.random.Generator
) -> FieldPosterior:
    """To first order, with every weight free to make up for a change in the coefficients."""
    root, linear = problem.inverse_root(model)
    count = len(model.parameter_names)
    measured = ~np.isnan(data[:, len(model.middle) :])
    rows = int(measured.sum()) or BATCH
    used = np.sum((linear[0][1] @ root) ** 2) if len(data) else 0
    freedom = max(rows - used, 0.2 * rows)
    noise, correlation = np.zeros((2, measured.shape[1]))
    if len(data):
        misses = Measured().residuals(model, data)
        noise = np.sqrt(np.sum(misses**2, axis=0) / measured.sum(axis=0) * rows / freedom)
        scaled = data[:, : len(model.middle)] / model.half
        correlation = np.array(
            [_correlation(scaled[at], e[at]) for e, at in zip(misses.T, measured.T, strict=True)]
        )
    # Errors that follow a pattern are fewer than they seem.
    alike = correlation.max(initial=0)
    to_one = min(((1 + alike) / (1 - alike)) ** len(model.middle), max(freedom / 10, 1))
    root *= np.sqrt(sum(each @ each for each, _ in linear) / freedom * to_one)
    probes = uniform(model, 2 * BATCH, rng)[:, None]
    moves = Term.of_fields(model).linearize(model, probes).by_theta @ root / model.size[:, None]
    return FieldPosterior(
        root @ _leading(root[:count], moves.reshape(-1, len(root))),
        noise,
        correlation,
        float(freedom),
        np.sqrt(np.mean(np.sum(moves**2, axis=2), axis=0) / to_one),
    )


def _correlation(points: np.ndarray, errors: np.ndarray) -> float:
    """Of each error with those nearest to it; zero unless it is clearly more."""
    near = KDTree(points).query(points, _NEIGHBOURS + 1)[1]
    others = (errors[near] * (near != np.arange(len(near))[:, None])).sum(axis=1) / _NEIGHBOURS
    found = errors @ others / (errors @ errors + 1e-300)
    return float(min(found, 0.99)) if found > 2.5 / np.sqrt(len(errors)) else 0.0


def _leading(coefficients: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Orthonormal directions: all that move a coefficient, and those that move the field most."""
    strongest = np.linalg.svd(np.nan_to_num(moves), full_matrices=False)[2][:_DIRECTIONS_KEPT]
    return np.linalg.qr(np.vstack([coefficients, strongest]).T)[0]
