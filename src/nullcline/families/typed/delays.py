"""The delays with which each start of typed equations begins."""

from collections.abc import Iterable, Iterator

import numpy as np

from nullcline.data.lags import likely_dead_times
from nullcline.inference.dead_times import fitted_delays, longest_delay, with_length
from nullcline.inference.estimate import Estimate

# Multiples of it fill the unit interval evenly, however few are taken.
_GOLDEN = (5**0.5 - 1) / 2


def with_first_delays(starts: Iterable[Estimate], rng: np.random.Generator) -> Iterator[Estimate]:
    """Two starts of three take dead times that the data suggest. Other delays are spread from half
    a row to the longest, in even ratios. One that is guessed stays, in every other start."""
    likely = None
    for count, start in enumerate(starts):
        data, system, inputs = start.data, start.system, start.model.delayed_inputs
        if likely is None:
            likely = likely_dead_times(data) if inputs else []
        shortest = data.spacing / 2
        ratio = max(longest_delay(data) / 2 / shortest, 1.0)
        for place, delay in enumerate(fitted_delays(start)):
            if system.parameters[delay.parameter] in system.first_values and count % 2 == 0:
                continue
            length = shortest * ratio ** (rng.random() if place else (0.5 + count * _GOLDEN) % 1)
            is_first = (
                delay.place < len(inputs) and inputs[delay.place] not in inputs[: delay.place]
            )
            if is_first and likely and count % 3 < 2:
                length = likely[count // 3 % len(likely)][inputs[delay.place]] + shortest
            start = with_length(start, delay, length) or start
        yield start
