"""Of the measurements themselves."""

from dataclasses import replace

import numpy as np
from inference.tank import TIMES, driven, estimate_on, noisy
from pipeline.cases import case

from nullcline.data.arranging import Arranged
from nullcline.data.sensors import Sensor
from nullcline.pipeline.checks.measurements import checks_of
from nullcline.pipeline.scores import Validation
from nullcline.pipeline.solution import Evidence, Solution
from nullcline.spec.options import Options
from nullcline.spec.screening import screen

CLIPS, WRAPS = (Sensor("x", high=9.0),), (Sensor("x", 0.0, 360.0, wraps=True),)


def _screening(data=None, **options):
    arranged = Arranged(data or noisy(0.05), ("the table",), ())
    return screen(arranged, Options(**options), (), ())[0]


def _concerns(screening):
    estimate = estimate_on(screening.data, sigma=0.05)
    evidence = Evidence(replace(Solution.of(estimate), straying=estimate), Validation("", ()))
    return [concern for check in checks_of(screening) for concern in check(evidence)]


def _marked(rows):
    return np.isin(np.arange(len(TIMES)), rows)[:, None]


@case("It was unwrapped", "wrapped-angle", "good", raised=WRAPS, spared=())
@case("readings there", "clipped-sensor", "good", raised=CLIPS, spared=())
def sensors_in_use(sensors):
    return _concerns(_screening().with_sensors(sensors))


@case("wraps from 360 to 0. Fit with", "wrapped-angle", raised=WRAPS, spared=())
@case("clipped at 9. Fit with", "clipped-sensor", raised=CLIPS, spared=())
def sensors_taken_as_plain(sensors):
    return _concerns(replace(_screening(), unused=sensors))


@case("Over 10% of the values of x", "outliers", raised=5, spared=4)
@case("Set aside", "outliers", "good", raised=1, spared=0)
def wild_cells(count):
    return _concerns(_screening().with_wild(_marked(3 * np.arange(count)), _marked([])))


def _kept(size, **options):
    data = driven(noisy(0.05).measured + size * _marked([9, 10, 11]))
    return _concerns(_screening(data, **options).with_wild(_marked([]), _marked([9, 10, 11])))


@case("kept, as asked", "outliers", raised=0.5, spared=0.02)
def kept_as_asked(size):
    return _kept(size, outliers="keep")


@case("as a real pulse or jump", "local-misfit", raised=0.5, spared=0.02)
def kept_as_a_pulse(size):
    return _kept(size)


@case("looks like doses", "dose-as-input", raised=[3, 9], spared=[3, 4, 5, 9, 10, 11])
def doses_in_an_input(rows):
    data = noisy(0.05)
    inputs = np.column_stack([100.0 * _marked(rows), TIMES])
    return _concerns(_screening(replace(data, inputs=inputs)))
