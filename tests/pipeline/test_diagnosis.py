import pytest
from pipeline.cases.markov import snapshots, two_boxes
from pipeline.cases.parameters import with_input

from nullcline.families.markov.checks import snapshot_concerns

pytestmark = pytest.mark.usefixtures("float64")
LINEAR_TERM = pytest.mark.xfail(
    reason="The divergence by chance grows with the counts, as Poisson draws change the totals.",
    strict=True,
)


@pytest.mark.parametrize(
    ("members", "codes"),
    [
        (30, []),
        pytest.param(300, ["miscalibrated"], marks=LINEAR_TERM),
        pytest.param(1000, ["miscalibrated"], marks=LINEAR_TERM),
        (3000, ["miscalibrated"]),
    ],
)
def test_snapshots_that_differ_beyond_sampling_are_miscalibrated(members, codes):
    # The G statistic is 0.46 times the members, on six degrees of freedom.
    found = snapshot_concerns(two_boxes(1.0), snapshots(0.15, members), 6.0)
    assert [each.code for each in found] == codes


@pytest.mark.xfail(reason="At a = b, the sum is mistaken for the product.", strict=True)
def test_a_sum_is_not_called_a_product():
    (concern,) = with_input(0.0, (1.0, 0.5, 0.5))
    assert "a*b" not in concern.message


@pytest.mark.xfail(reason="The change is given as a share of a value of zero.", strict=True)
def test_a_combination_with_a_value_of_zero_has_finite_changes():
    (concern,) = with_input(0.0, (1.0, 0.5, 0.0))
    assert "inf%" not in concern.message
