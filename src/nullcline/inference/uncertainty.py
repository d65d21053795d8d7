"""What a finished estimate says about its own precision."""

import jax
import numpy as np
from scipy import linalg, special

from nullcline.fitting.engine.estimate import EXACT, TIGHT, Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.engine.residuals import autocorrelation, correlation_times
from nullcline.fitting.engine.shooting import Linearization
from nullcline.inference.optimize.symmetric import eigenpairs
from nullcline.models.base import Model
from nullcline.models.domain import Domain
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.result import Interval, Uncertainty

# Enough to keep the chain solvable, and too little to pass for information.
_FAINT_DAMPING = 1e-14
_MOST_LAGS = 30
_PATH_POINTS = 50_000


def posterior_of(estimate: Estimate) -> Posterior:
    return Posterior(Linearization.at(estimate, _FAINT_DAMPING))


def quantile(posterior: Posterior) -> float:
    """Student's t for 95%, since the noise was estimated from the same residuals."""
    return float(special.stdtrit(posterior.freedom, 0.975))


def covariance_root(posterior: Posterior) -> np.ndarray:
    """R, with R·Rᵀ the covariance of all of θ; wider where the residuals are correlated."""
    point = posterior.linear.point
    root = np.zeros((len(point.free), point.free.sum()))
    if posterior.linear.finite:
        root[point.free] = posterior.root @ _widening(posterior)
    return root


def _widening(posterior: Posterior) -> np.ndarray:
    """The sandwich estimate, with each column's residuals taken as an autoregression.

    A single correlation time would not do: residuals that oscillate at the system's own frequency
    sum to little, yet they move its parameters most.
    """
    linear, data = posterior.linear, posterior.linear.point.data
    whitened = linear.misfits[:, :, 1:] @ posterior.root
    middle = np.eye(whitened.shape[2])
    for column in np.flatnonzero(correlation_times(linear.misfits[:, :, 0], data) > 1):
        seen = data.seen[:, column]
        filter_, innovation = _autoregression(linear.misfits[seen, column, 0], data.run[seen])
        for run in np.unique(data.run[seen]):
            effects = whitened[seen & (data.run == run), column]
            length = max(4 * len(effects), 256)
            spectrum = innovation / np.abs(np.fft.fft(filter_, length)) ** 2
            waves = np.fft.fft(effects, length, axis=0)
            middle += ((waves.conj().T * (spectrum / spectrum.mean() - 1)) @ waves).real / length
    values, vectors = eigenpairs(middle)
    return vectors * np.sqrt(np.maximum(values, 1.0))


def _autoregression(residuals: np.ndarray, run: np.ndarray) -> tuple[np.ndarray, float]:
    """The whitening filter and its innovation variance, with the order chosen by BIC."""
    most = int(np.clip(len(residuals) // len(np.unique(run)) // 4, 1, _MOST_LAGS))
    found = autocorrelation(residuals, run, most)
    fits = []
    for order in range(1, most + 1):
        weights = linalg.solve_toeplitz(found[:order], found[1 : order + 1])
        innovation = max(1 - weights @ found[1 : order + 1], 1e-12)
        criterion = len(residuals) * np.log(innovation) + order * np.log(len(residuals))
        fits.append((criterion, np.r_[1.0, -weights], innovation))
    return min(fits, key=lambda fit: fit[0])[1:]


def curvature_intervals(model: Model, trust: Uncertainty) -> tuple[Interval, ...]:
    widths = trust.quantile * np.linalg.norm(trust.root, axis=1)
    low, high = (np.clip(model.theta + sign * widths, *model.bounds) for sign in (-1, 1))
    return tuple(
        Interval(name, float(model.theta[index]), float(low[index]), float(high[index]))
        for index, name in enumerate(model.parameter_names)
    )


def uncertainty_of(estimate: Estimate, posterior: Posterior | None = None) -> Uncertainty:
    """Without a posterior, the parameters are taken as exact."""
    # At its floor the looseness is no evidence of drift, and would add up over a long forecast.
    drift = (
        estimate.drift
        if estimate.looseness > 2 * TIGHT
        else estimate.but(looseness=10 * EXACT).drift
    )
    return Uncertainty(
        noise_model=estimate.noise,
        sigma=estimate.sigma,
        growth=estimate.growth,
        column_scales=estimate.column_scales,
        state_scales=estimate.scales,
        drift=drift,
        spacing=estimate.data.spacing,
        root=covariance_root(posterior) if posterior else np.zeros((len(estimate.free), 0)),
        quantile=quantile(posterior) if posterior else 1.96,
        stiff=estimate.scheme == "implicit",
    )


def symplectic_step(estimate: Estimate) -> float | None:
    """A fifth of a radian at the fastest rate that the field has on the nodes."""
    model, data = estimate.model, estimate.data
    if not isinstance(model, HamiltonianNetwork):
        return None
    points = (each[:: len(data) // 500 + 1] for each in (data.times, estimate.nodes, data.inputs))
    slopes = np.nan_to_num(jax.jit(jax.vmap(jax.jacfwd(model.rates, 1)))(*points))
    return 0.2 / max(float(np.abs(np.linalg.eigvals(slopes)).max()), 1 / data.duration)


def placed_model(estimate: Estimate) -> Model:
    """The model, with the region that its nodes and inputs covered."""
    model = estimate.model
    data, inputs = estimate.data, estimate.data.input_ends
    points = np.column_stack([estimate.nodes, data.inputs])
    if not model.interval:
        # A field is also tested on the way from one sample to the next.
        begins = np.column_stack([np.roll(estimate.nodes, 1, axis=0), inputs[0]])[~data.first]
        ends = np.column_stack([estimate.nodes, inputs[1]])[~data.first]
        shares = np.linspace(0, 1, int(np.clip(_PATH_POINTS // len(data), 2, 9)))[1:-1]
        points = np.vstack([points, *(begins + share * (ends - begins) for share in shares)])
    return model.replace(domain=Domain.around(model.states + model.inputs, points))
