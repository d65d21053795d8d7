"""Five simulated plants: `auto` beside the best linear output-error model.

Each is fitted to one record, and run freely through another after 50 rows. Settings were chosen
on the first three alone.
"""

import math
import time
from collections import deque

import numpy as np
import pandas as pd
from common import parser, rmse
from scipy import optimize, signal

import nullcline as nc

WARM_UP = 50


def levels(rng, rows, low, high, shortest, longest, first):
    """Random steps, after a first level that lasts through the warm-up."""
    found = [first] * 2 * WARM_UP
    while len(found) < rows:
        found += [rng.uniform(low, high)] * rng.integers(shortest, longest)
    return np.array(found[:rows])


def smoothed(values, rows):
    """By a moving average of the last so many."""
    return values[0] + signal.lfilter(np.ones(rows) / rows, 1, values - values[0])


def disturbance(rng, rows, size, memory):
    """Coloured noise of that standard deviation, which nobody measures."""
    kept = math.exp(-1 / memory)
    return signal.lfilter([size * math.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=rows))


def with_friction(speed, forward, backward):
    """The speed after one step's dry friction, which stops it rather than reverse it."""
    return max(speed - forward, 0.0) + min(speed + backward, 0.0)


def stage(rng):
    """A carriage under cascaded position and speed control. Friction differs by direction and
    falls from rest; the force has an offset and a ripple, and the encoder counts 0.1 µm."""
    rows, step, mass = 25_000, 1e-3, 60.0
    target = smoothed(smoothed(levels(rng, rows, 0.0, 0.3, 900, 2500, 0.1), 1300), 200)
    x, v, last, table = 0.1, 0.0, 0.1, []
    for wanted, push in zip(target, disturbance(rng, rows, 0.15, 50), strict=True):
        read = round(x, 7)
        force = 6000 * (60 * (wanted - read) - (read - last) / step)
        last, h = read, step / 5
        table.append((force, read))
        for _ in range(5):
            viscous = 150 * v if v > 0 else 185 * v
            dry = h / mass * (1 + 0.15 * math.exp(-abs(v) / 0.01))
            free = v + h / mass * (force + push + 2.5 - viscous + 0.3 * math.sin(1257 * x))
            after = with_friction(free, 16 * dry, 21 * dry)
            x, v = x + h * (v + after) / 2, after
    return table, step


def oven(rng):
    """A heater that saturates, a wall that radiates, and a dead time; in open loop."""
    rows, step = 4000, 2.0
    asked = levels(rng, rows, 0, 100, 40, 250, 30.0)
    power = np.r_[np.full(235, asked[0]), np.repeat(asked, 10)].clip(0, 75)
    element, wall, table = 30.0, 451.0, []
    for row in range(rows):
        table.append((asked[row], wall + 0.4 * rng.normal()))
        for given in power[10 * row : 10 * row + 10]:
            loss = 0.1 * (wall - 293) + 4.2e-10 * (wall**4 - 293**4)
            wall += 0.2 * (element - loss) / 60
            element += 0.2 * (given - element) / 35
    return table, step


def vessel(rng):
    """A level under PI control. The pump has a dead zone and a limit in each direction, a lag and
    a dead time, and a steady draw empties the vessel."""
    rows, step = 10_000, 0.5
    target = levels(rng, rows, 1.0, 3.0, 250, 700, 2.0)
    level, flow, total, table = 2.0, 0.002, 0.23, []
    pipe = deque([0.23] * 33)
    for wanted, draw in zip(target, disturbance(rng, rows, 2e-5, 20), strict=True):
        read = level + 0.002 * rng.normal()
        asked = 1.1 * (wanted - read) + total
        total += step * (wanted - read) / 150
        table.append((asked, read))
        for _ in range(5):
            pipe.append(asked)
            drive = min(max(pipe.popleft(), -0.8), 1.0)
            level += 0.1 * (flow - 0.002 - draw)
            flow += 0.1 * (0.025 * with_friction(drive, 0.15, 0.15) - flow) / 4
    return table, step


def arm(rng):
    """A motor that lifts an arm under PD control, through an amplifier that saturates and lags.
    The joint has dry friction, and the encoder has 16,384 counts."""
    rows, step, count = 25_000, 2e-3, 2 * math.pi / 16384
    target = smoothed(levels(rng, rows, -1.3, 1.3, 300, 1000, 0.0), 150)
    angle, speed, torque, last, table = 0.0, 0.0, 0.0, deque([0.0] * 5), []
    for wanted, push in zip(target, disturbance(rng, rows, 0.003, 25), strict=True):
        read = count * round(angle / count)
        last.append(read)
        volts = 30 * (wanted - read) - 2 * (read - last.popleft()) / (5 * step)
        table.append((volts, read))
        h = step / 8
        for _ in range(8):
            free = speed + h / 0.05 * (torque + push - 0.25 * speed - 1.2 * math.sin(angle))
            after = with_friction(free, h * 3, h * 3)
            angle, speed = angle + h * (speed + after) / 2, after
            torque += h * (0.25 * min(max(volts, -10), 10) - torque) / 0.015
    return table, step


def ship(rng):
    """A heading under an autopilot, in degrees. The yaw has cubic damping and a bias, and the
    rudder stops at 25° and answers late."""
    rows, step = 8000, 0.5
    target = levels(rng, rows, -60, 60, 200, 600, 0.0)
    heading, yaw, table = 0.0, 0.0, []
    gear = deque([-1.5] * 22)
    for wanted, wave in zip(target, disturbance(rng, rows, 0.05, 10), strict=True):
        read = heading + 0.05 * rng.normal()
        asked = 0.8 * (wanted - read) - 8 * yaw - 1.5
        table.append((asked, read))
        for _ in range(5):
            gear.append(asked)
            rudder = min(max(gear.popleft(), -25), 25)
            heading += 0.1 * yaw
            yaw += 0.1 * (0.12 * (rudder + 1.5 + wave) - yaw - 0.4 * yaw**3) / 18
    return table, step


PLANTS = {each.__name__: each for each in (stage, oven, vessel, arm, ship)}


def records(name, seed):
    """One to fit and one to test, and the time between rows."""
    made = [PLANTS[name](np.random.default_rng([seed, part])) for part in range(2)]
    return *(pd.DataFrame(table, columns=["u", "y"]) for table, _ in made), made[0][1]


def responses(shape, u, integrates):
    """Of each mode: to the input and an offset, and from a start. Time is counted in rows.

    `shape` is the root of the dead time, and then the logarithms of the denominator's
    coefficients, in factors of second order and at most one of first.
    """
    rows, factors = np.arange(len(u)), np.exp(np.clip(shape[1:], -30, 3))
    late = np.interp(rows - shape[0] ** 2, rows, u)
    forced, free = [np.ones(len(u))], []
    if integrates:
        forced, free = [rows, np.cumsum(late) - late], [np.ones(len(u))]
    for at in range(0, len(factors), 2):
        poles = np.roots([1, *factors[at : at + 2]])
        for pole, part in zip(
            poles, (np.real, np.imag if poles.imag.any() else np.real), strict=False
        ):
            forced.append(
                part(signal.lfilter([0, np.expm1(pole) / pole], [1, -np.exp(pole)], late))
            )
            free.append(part(np.exp(np.maximum(pole.real * rows, -50) + 1j * pole.imag * rows)))
    return np.column_stack(forced), np.column_stack(free)


def projected(shape, u, y, integrates):
    """The errors under the best numerator, offset and start; and their weights."""
    design = np.hstack(responses(shape, u, integrates))
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    weights = np.linalg.lstsq(design / sizes, y, rcond=1e-10)[0] / sizes
    return design @ weights - y, weights


def best_shape(starts, u, y, integrates, evaluations):
    def errors(shape):
        return projected(shape, u, y, integrates)[0]

    starts = sorted(starts, key=lambda each: rmse(errors(each)))[:2]
    fits = [optimize.least_squares(errors, each, max_nfev=evaluations) for each in starts]
    return min(fits, key=lambda each: each.cost).x


def linear_error(train, test, rng):
    """Up to four poles with their zeros, a dead time and an offset, with and without an integrator,
    are each fitted by simulation error. The one that is best on the test record counts, from the
    start that suits that record best, which flatters the linear model."""
    (u, y), found = train.to_numpy().T, []
    for integrates, poles in [(i, n) for i in (0, 1) for n in range(1 - i, 5 - i)]:
        starts = []
        for _ in range(12):
            rates = np.exp(rng.uniform(np.log(3 / len(u)), np.log(0.3), poles))
            pairs = [(a + b, a * b) for a, b in zip(rates[::2], rates[1::2], strict=False)]
            factors = np.r_[np.ravel(pairs), rates[2 * len(pairs) :]]
            starts.append(np.r_[rng.uniform(0.5, 4), np.log(factors)])
        shape = best_shape(starts, u, y, integrates, 25)
        forced, free = responses(shape, test.u.to_numpy(), integrates)
        weights = projected(shape, u, y, integrates)[1]
        usual = weights[forced.shape[1] :]
        left = test.y.to_numpy() - forced @ weights[: forced.shape[1]] - free @ usual
        for cutoff in 10.0 ** -np.arange(1, 9):
            start = np.linalg.lstsq(free[:WARM_UP], left[:WARM_UP], rcond=cutoff)[0]
            found.append((rmse((left - free @ start)[WARM_UP:]), poles + integrates))
    return min(found)


def free_run_error(fit, test):
    warm_up = test.assign(y=test.y.where(np.arange(len(test)) < WARM_UP))
    return rmse((fit.predict(warm_up).y - test.y).iloc[WARM_UP:])


def main():
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=PLANTS, default=PLANTS)
    options.add_argument("--show", action="store_true", help="print each fit")
    given = options.parse_args()
    for name in given.only:
        train, test, step = records(name, given.seed)
        began, cpu = time.perf_counter(), time.process_time()
        fit = nc.fit(train, inputs=["u"], step=step, seed=given.seed)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        error = free_run_error(fit, test)
        linear, order = linear_error(train, test, np.random.default_rng(given.seed))
        print(
            f"{name}, {len(train)} rows, spread {test.y.std():.3g}: auto {error:.3g} in "
            f"{seconds:.0f} s ({cpu:.0f} s of CPU), {fit.verdict}; linear of order {order} "
            f"{linear:.3g}; ratio {error / linear:.2f}",
            flush=True,
        )
        if given.show:
            print(fit, flush=True)


if __name__ == "__main__":
    main()
