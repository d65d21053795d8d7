import warnings

import numpy as np
import pytest
from inference.tank import series

from nullcline.data.arranging import Arranged
from nullcline.models.base import Model
from nullcline.models.domain import Domain
from nullcline.pipeline.predictors.cautions import warn_of_trouble


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (1.09, None),
        (1.11, "outside-data: the model was fitted for x from 0 to 1,"),
        (0.25, None),
        (0.5, "outside-data: the model saw no data near x = 0.5,"),
        (np.nan, "The simulation blew up in run 1 at time 1;"),
    ],
)
def test_a_state_beyond_the_data_or_in_a_gap_is_outside_them(state, expected):
    seen = np.r_[np.linspace(0, 0.2, 50), np.linspace(0.8, 1, 50)]
    model = Model(np.zeros(0), ("x",), ("x",), (), domain=Domain.around(("x",), seen[:, None]))
    states = np.array([[0.1], [state]])
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_of_trouble(model, Arranged(series(states), ("run 1",), ()), states, np.ones(2, bool))
    assert len(caught) == (1 if expected else 0)
    assert all(str(each.message).startswith(expected) for each in caught)
