import numpy as np
import pytest

from nullcline.inference.multistart import MultiStart, Optimum


class Listed(MultiStart):
    """Each start reaches the next deviance, and its point is its number. None is a failure."""

    def __init__(self, *batches):
        super().__init__()
        self._batches, self.least_before = batches, []

    def batches(self):
        return (map(self._fit, batch) for batch in self._batches)

    def _fit(self, deviance):
        self.least_before.append(self.least_deviance)
        return None if deviance is None else Optimum(len(self.least_before), deviance)


@pytest.mark.parametrize(
    ("deviances", "tried", "best"),
    [
        ([5, 5.9, 5.5, 0], 3, 1),
        ([5, 6.1, 5.5, 0], 4, 4),
        # A better optimum needs agreement of its own.
        ([5, 5, 2, 5, 2.5, 2, 0], 6, 3),
        ([None, np.nan, np.inf, -np.inf, 3, 3, 3, 0], 7, 5),
    ],
)
def test_it_stops_once_three_starts_are_within_1_of_the_best(deviances, tried, best):
    search = Listed(*([each] for each in deviances)).run()
    assert (len(search.least_before), search.best.point) == (tried, best)


def test_a_batch_is_always_finished():
    assert Listed([5, 5, 5, 1], [1, 1, 0.5], [-9]).run().least_deviance == 0.5


def test_each_result_is_recorded_before_the_next_start():
    assert Listed([7, 9, 4], [8]).run().least_before == [np.inf, 7, 7, 4]


def test_if_every_start_fails_there_is_no_optimum():
    search = Listed([None, np.nan], [np.inf]).run()
    assert (search.optima, search.least_deviance) == ([], np.inf)


def test_a_subclass_says_what_is_enough_and_is_asked_only_after_a_success():
    class First(Listed):
        def is_enough(self):
            return True

    assert First([None], [7], [1]).run().least_deviance == 7
