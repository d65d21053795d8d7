import pytest
from pipeline.cases.markov import snapshots, two_boxes
from pipeline.cases.parameters import with_input

from nullcline.families.markov.checks import snapshot_concerns

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize(
    ("members", "codes"),
    [
        (30, []),
        (300, ["miscalibrated"]),
        (1000, ["miscalibrated"]),
        (3000, ["miscalibrated"]),
    ],
)
def test_snapshots_that_differ_beyond_sampling_are_miscalibrated(members, codes):
    # The G statistic is 0.46 times the members, on six degrees of freedom.
    found = snapshot_concerns(two_boxes(1.0), snapshots(0.15, members), 6.0)
    assert [each.code for each in found] == codes


def test_a_sum_is_not_called_a_product():
    (concern,) = with_input(0.0, (1.0, 0.5, 0.5))
    assert "a*b" not in concern.message


def test_a_combination_with_a_value_of_zero_has_finite_changes():
    (concern,) = with_input(0.0, (1.0, 0.5, 0.0))
    assert "inf%" not in concern.message
