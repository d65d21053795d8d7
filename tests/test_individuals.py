import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import STORED

import nullcline as nc
from nullcline.pipeline.record import Individuals


def with_individuals(labels, **more):
    values = np.arange(2.0 * len(labels)).reshape(-1, 2)
    individuals = Individuals("ID", tuple(labels), ("CL", "V"), values, **more)
    return nc.Fit(replace(nc.load(STORED / "format2-typed.ncl").record, individuals=individuals))


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "model.ncl")
    return nc.load(tmp_path / "model.ncl")


def test_a_fit_without_individuals_has_an_empty_table():
    fit = nc.load(STORED / "format2-typed.ncl")
    assert fit.individuals.empty
    assert fit.to_dict()["individuals"] == {}


@pytest.mark.parametrize("labels", [np.array([7, 3]), [0.5, 2.0], ["007", "NaN"]], ids=str)
def test_labels_keep_their_type_in_a_model_file(labels, tmp_path):
    fit = with_individuals(labels)
    assert fit.individuals.loc[labels[1], "CL"] == 2
    pd.testing.assert_frame_equal(reloaded(fit, tmp_path).individuals, fit.individuals)
    assert json.loads(json.dumps(fit.to_dict()))["individuals"][str(labels[1])] == {"CL": 2, "V": 3}


def test_a_date_as_a_label_is_stored_as_text(tmp_path):
    fit = with_individuals([pd.Timestamp("2024-03-01")])
    assert list(reloaded(fit, tmp_path).individuals.index) == ["2024-03-01 00:00:00"]


def test_draws_are_stored(tmp_path):
    draws, factors = np.array([[0.5], [-1.0]]), np.array([[[0.2]], [[0.3]]])
    found = reloaded(with_individuals([1, 2], draws=draws, draw_factors=factors), tmp_path)
    np.testing.assert_equal(found.record.individuals.draws, draws)
    np.testing.assert_equal(found.record.individuals.draw_factors, factors)


def test_draws_that_do_not_match_the_labels_are_damage(tmp_path):
    with pytest.raises(nc.NullclineError, match="damaged"):
        reloaded(with_individuals([1, 2], draws=np.zeros((3, 1))), tmp_path)


def test_the_summary_gives_only_their_range():
    lines = [line.split() for line in with_individuals(range(1001)).summary().splitlines()]
    assert ["CL", "0", "1000", "2000"] in lines
    assert len(lines) < 40


def test_the_summary_leaves_out_the_intervals_of_many_labels():
    table = nc.generate("x' = -0.5*x", runs=13, samples=5, box={"x": (1, 3)}, noise=0.01)
    fit = nc.fit(table, "x' = -k*x; k by run; life = 1/k")
    assert len(fit.parameters) == len(fit.derived) == len(fit.individuals) == 13
    assert "k[2]" not in fit.summary()
    assert fit.summary().count("and 13 for single labels") == 2


def test_a_stored_population_keeps_its_subjects_and_can_be_compared():
    fit = nc.load(STORED / "format5-population.ncl")
    assert list(fit.individuals.index) == list(range(1, 9))
    assert fit.derived.value["half_life"] == pytest.approx(np.log(2) / fit.parameters.value["k0"])
    assert nc.compare({"stored": fit}).aic["stored"] == fit.aic
