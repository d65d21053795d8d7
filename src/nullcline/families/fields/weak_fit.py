"""The parameters of typed equations, from their weak form."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from nullcline.families.fields.guessing import with_first_coefficients
from nullcline.inference.optimize.subsets import triangle
from nullcline.inference.weak_form.columns import NoiseMap, WeakForm
from nullcline.inference.weak_form.fitting import SYSTEMATIC
from nullcline.inference.weak_form.generalised import generalised_weights, influences
from nullcline.inference.weak_form.residuals import WeakResiduals
from nullcline.models.field import SplineField
from nullcline.shapes import Bool, Complex, CovarianceFactor, Float, Theta

# Points at which the first coefficients are tried.
_SAMPLE = 1000
# Fits, each under the weights of the one before; and the most steps of each.
_ROUNDS, _STEPS = 3, 60
# The width of the prior on a net's weights, whose arguments and value are scaled to about 1.
_PRIOR_WIDTH = 3.0
# Terms that cancel to this share are one; those with under _INVOLVED of it are there by rounding.
_FLAT, _INVOLVED = 1e-6, 0.02


@dataclass(frozen=True, eq=False)
class TypedFit:
    """A least-squares optimum."""

    model: SplineField
    residuals: WeakResiduals
    noise: NoiseMap
    variances: Float[np.ndarray, " modes"]
    # In theta, over each mode's deviation: real parts, imaginary parts, and the prior's rows.
    jacobian: Float[np.ndarray, "rows theta"]
    converged: bool

    @classmethod
    def of(cls, model: SplineField, form: WeakForm, is_near: bool = False) -> Self:
        """From the model's own parameters if they are near, and else from no guess."""
        residuals = WeakResiduals(model.system, form)
        if not is_near:
            model = _started(model, residuals)
        for _ in range(1 if is_near else _ROUNDS):
            noise = residuals.noise_map(model)
            variances = residuals.variances(noise)
            variances += SYSTEMATIC[1] ** 2 * _term_squares(model, residuals)
            model, jacobian, converged = _descended(model, residuals, variances)
        return cls(model, residuals, noise, variances, jacobian, converged)

    @property
    def misfit(self) -> float:
        """The mean square of the residuals over their variances, which is 1 for noise alone. What
        a solver or a finite difference may well have caused is allowed for."""
        allowed = SYSTEMATIC[-1] ** 2 * _term_squares(self.model, self.residuals)
        return float(
            np.mean(np.abs(self.residuals.tested(self.model)) ** 2 / (self.variances + allowed))
        )

    @property
    def unexplained(self) -> float:
        """The residuals, as a share of the terms with a derivative in time."""
        left = np.abs(self.residuals.tested(self.model)) ** 2
        terms = _term_squares(self.model, self.residuals)
        return float(np.sqrt(np.sum(left / self.variances) / np.sum(terms / self.variances)))

    @property
    def lost(self) -> Bool[np.ndarray, " coefficients"]:
        """Those that can change together, or alone, and leave the equations as they are."""
        return lost_coefficients(self.jacobian[:, : len(self.model.parameter_names)])

    def final(self) -> tuple[SplineField, CovarianceFactor]:
        """With the noise's bias and the modes' correlation allowed for; and a factor of theta's
        covariance."""
        model, count = self.model, len(self.variances)
        if not len(model.theta):
            return model, np.zeros((0, 0))
        lengths, deviations = (
            np.linalg.norm(self.jacobian, axis=0) + 1e-300,
            np.sqrt(self.variances),
        )
        gain = np.linalg.pinv(self.jacobian / lengths, _FLAT).T / lengths
        weights = _complex(gain, count) / deviations[:, None]
        values = self.residuals.tested(model)
        misfit = np.mean(np.abs(values) ** 2 / self.variances)
        is_free = (model.bounds[0] < model.theta) & (model.theta < model.bounds[1])
        theta, inverse = model.theta, gain.T @ gain
        if not self.lost.any():
            bias = inverse @ self._noise_gradient()
            theta = theta + is_free * bias
            is_clear = np.all(bias**2 < np.diag(inverse)) and 0.5 < misfit < 1.3
            columns = _complex(self.jacobian, count) * deviations[:, None]
            if is_clear and is_free.all() and not model.nets:
                better = generalised_weights(self.noise, columns, self.variances, inverse)
                weights = weights if better is None else better
                theta = theta - (weights.conj().T @ values).real
        model = model.replace(theta=theta.clip(*model.bounds))
        rows = np.column_stack(influences(self.noise, weights, misfit))
        factor = triangle(np.vstack([rows, gain[2 * count :]])).T
        return model, factor

    def _noise_gradient(self) -> Theta:
        """Half the slope of the cost that the noise alone gives. Least squares lowers that too,
        which shrinks the coefficients of noisy terms."""
        model, residuals, found = self.model, self.residuals, np.zeros(len(self.model.theta))

        def cost(theta: Theta) -> float:
            noise = residuals.noise_map(model.replace(theta=theta))
            return float(np.sum(residuals.variances(noise) / self.variances))

        centre = cost(model.theta)
        for at, value in enumerate(model.theta[: len(model.parameter_names)]):
            step = 1e-3 * (abs(value) or 1.0)
            found[at] = (cost(model.theta + step * np.eye(1, len(found), at)[0]) - centre) / step
        return residuals.measured_share * found / 2


def lost_coefficients(
    effects: Float[np.ndarray, "rows coefficients"],
) -> Bool[np.ndarray, " coefficients"]:
    """Those whose effects are nothing, or cancel."""
    unit = effects / (np.linalg.norm(effects, axis=0) + 1e-300)
    _, sizes, directions = np.linalg.svd(unit, full_matrices=False)
    return np.abs(directions[sizes < _FLAT]).max(axis=0, initial=0) > _INVOLVED


def _complex(rows: np.ndarray, count: int) -> Complex[np.ndarray, "modes theta"]:
    return rows[:count] + 1j * rows[count : 2 * count]


def _term_squares(model: SplineField, residuals: WeakResiduals) -> Float[np.ndarray, " modes"]:
    """Of each equation's part that has a derivative in time."""
    return np.abs(residuals.tested(model) - residuals.tested(model, still=True)) ** 2


def _started(model: SplineField, residuals: WeakResiduals) -> SplineField:
    """With each net scaled and near zero, and the coefficients of about the right size."""
    known, system = residuals.sample(_SAMPLE), model.system

    def at_sample(trial: SplineField, _: bool = True) -> Float[np.ndarray, "sites equations"]:
        return np.column_stack(
            np.broadcast_arrays(known["t"], *trial.values_of(system.equations, known))[1:]
        )

    rng, count = np.random.default_rng(0), len(system.parameters)
    scaling = tuple(np.ones((2, len(call.arguments) + 1)) for call in system.nets)
    weights = [np.zeros(len(net)) for net, _ in model.nets]
    model = model.replace(
        theta=np.concatenate([model.theta[:count], *weights]), net_scaling=scaling
    )
    rates = np.std(
        at_sample(model)
        - np.column_stack(model.values_of(system.equations, residuals.still(known))),
        axis=0,
    )
    for (net, own), call, rows in zip(model.nets, system.nets, scaling, strict=True):
        seen = np.column_stack(np.broadcast_arrays(*model.values_of(call.arguments, known)))
        rows[:, :-1] = (seen.max(axis=0) + seen.min(axis=0)) / 2, np.ptp(seen, axis=0) / 2 + 1e-300
        raised = model.replace(theta=model.theta + np.eye(1, len(model.theta), own.stop - 1)[0])
        effects = np.sqrt(np.mean((at_sample(raised) - at_sample(model)) ** 2, axis=0)) / rates
        rows[1, -1] = 1 / effects.max() if effects.max() > 0 else 1.0
        model.theta[own] = net.draw(rng, 1.5)
        model.theta[own.stop - net.shapes[-1][1] : own.stop] *= 0.01
    return with_first_coefficients(model, at_sample) if count else model


def _descended(
    model: SplineField, residuals: WeakResiduals, variances: np.ndarray
) -> tuple[SplineField, np.ndarray, bool]:
    count = len(model.parameter_names)
    units = np.where(
        (model.theta != 0) & (np.arange(len(model.theta)) < count), np.abs(model.theta), 1.0
    )

    def rows(scaled: Theta) -> np.ndarray:
        found = residuals.tested(model.replace(theta=scaled * units)) / np.sqrt(variances)
        return np.r_[found.real, found.imag, scaled[count:] / _PRIOR_WIDTH]

    if not len(units) or not np.isfinite(first := rows(model.theta / units)).all():
        return model, np.zeros((2 * len(variances), len(units))), not len(units)
    low, high = model.bounds
    found = scipy.optimize.least_squares(
        rows,
        model.theta / units,
        bounds=(low / units, high / units),
        x_scale="jac" if not model.nets else 1.0,
        ftol=1e-2 / len(first) if model.nets else 1e-10,
        max_nfev=_STEPS,
    )
    theta = np.select([found.active_mask < 0, found.active_mask > 0], [low, high], found.x * units)
    return model.replace(theta=theta), found.jac / units, bool(found.success or model.nets)
