"""What the exported module holds of a mixture, and of a model in Lamperti's coordinates."""

import numpy as np

from nullcline.models.lamperti import Conjugated
from nullcline.models.mixture import GaussianMixture
from nullcline.models.transforms import SOFTNESS
from nullcline.output.export.sources import Parts

_MIXTURE = '''
def mixture(state):
    """The weights, means and covariances of the normal components of the STATES one LAG later."""
    state = np.asarray(state, float)
    inside = np.clip(state, QUANTILES[:, 0], QUANTILES[:, -1])
    scores = [np.interp(value, knots, LEVELS) for value, knots in zip(inside, QUANTILES)]
    scaled = np.array([(inside - CENTRE) / SPREAD, scores])
    squares = np.sum((scaled.mean(axis=0) - CENTRES.reshape(-1, len(state))) ** 2, axis=1)
    features = np.concatenate([[1], *scaled, np.exp(-squares / (2 * RADII**2))])
    weights = np.exp(WEIGHTS @ features - np.max(WEIGHTS @ features))
    mixing = UNITS[:, None] * np.linalg.inv(np.eye(len(state)) - COUPLINGS)
    offsets = (mixing @ (MEANS @ features)[:, :, None])[:, :, 0]
    factors = mixing * np.exp(WIDTHS @ features)[:, None, :]
    means = (state - CENTRE) @ SLOPES + INTERCEPT + offsets
    return weights / weights.sum(), means, factors @ factors.transpose(0, 2, 1)


def advance(state, rng):
    """A random state one LAG later, from a numpy.random.Generator."""
    weights, means, covariances = mixture(state)
    chosen = rng.choice(len(weights), p=weights)
    return means[chosen] + np.linalg.cholesky(covariances[chosen]) @ rng.normal(size=len(STATES))
'''
_LAMPERTI = '''
def transform(state):
    """z = h(state), in which the noise is additive; and for each state, h' and h"/h'."""
    found = []
    for value, fixed, power, bends in zip(state, FIXED, POWERS, BENDS):
        positive, low, high, centre, unit = fixed
        x, exponent = np.array([low, high, value], float), (1 - power) or 1e-9
        if positive:
            level = np.expm1(exponent * np.log(x / unit)) / exponent
            slope, turn = (x / unit) ** -power / unit, -power / x
        else:
            ratio = (x - centre) / unit
            angle, root = exponent * np.arcsinh(ratio), np.hypot(1, ratio)
            level, slope = np.sinh(angle) / exponent, np.cosh(angle) / (root * unit)
            turn = (exponent * np.tanh(angle) - ratio / root) / (root * unit)
        share, slope = (level - level[0]) / (level[1] - level[0]), slope[2] / (level[1] - level[0])
        gains, count = np.diff(np.exp(np.cumsum([0, *bends]))), max(len(bends), 1)
        distances = (count * share[:, None] - np.arange(len(bends)) - 0.5) / SOFTNESS
        bent = share + np.logaddexp(0, distances) @ gains * SOFTNESS / count
        past, stretch = (1 + np.tanh(distances[2] / 2)) / 2, (high - low) / (bent[1] - bent[0])
        steepness, curvature = 1 + past @ gains, (past * (1 - past)) @ gains * count / SOFTNESS
        z, turn = low + stretch * (bent[2] - bent[0]), turn[2] + slope * curvature / steepness
        found.append([z, stretch * steepness * slope, turn])
    return tuple(np.transpose(found))


def rhs(t, state, inputs=()):
    """The drift of the STATES, pulled back by Ito's formula."""
    z, slopes, turns = transform(state)
    variances = np.sum(FACTOR**2, axis=1)
    return (transformed_rhs(t, z, inputs) - variances * turns / (2 * slopes)) / slopes


def diffusion(t, state, inputs=()):
    """G in the Ito equation d(state) = rhs dt + G dW. That of z is FACTOR."""
    return FACTOR / transform(state)[1][:, None]
'''


def mixture_parts(model: GaussianMixture) -> Parts:
    """The module's constants, and the source of its functions."""
    return {
        "LAG": model.lag,
        "CENTRE": model.centre,
        "SLOPES": model.slopes,
        "INTERCEPT": model.intercept,
        "UNITS": model.units,
        "SPREAD": model.spread,
        "QUANTILES": model.quantiles,
        "LEVELS": model.levels,
        "CENTRES": model.centres,
        "RADII": model.radii,
        **{name.upper(): values for name, values in model.coefficients._asdict().items()},
    }, [_MIXTURE]


def lamperti_parts(model: Conjugated, drift: Parts) -> Parts:
    """The same, given those of the drift of z."""
    (constants, functions), own = drift, np.asarray(model.theta)[model.transform_places]
    constants |= {"FACTOR": model.conjugacy.model.factor, "FIXED": model.fixed}
    constants |= {"POWERS": own[:, 0], "BENDS": own[:, 1:], "SOFTNESS": SOFTNESS}
    renamed = [
        each.replace("def rhs(", "def transformed_rhs(").replace("of the STATES", "of z")
        for each in functions
    ]
    return constants, [*renamed, _LAMPERTI]
