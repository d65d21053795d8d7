"""Whole fits of populations, with no guess; and what is done with them."""

import numpy as np
import pandas as pd
import pytest
from inference.dosed import BOLUS, NOISE, ORAL, TIMES, curve, study

import nullcline as nc
from nullcline.pipeline.predictors import predictor_for

pytestmark = pytest.mark.filterwarnings("ignore:outside-data")
TRUTH = pd.Series(
    {"ka": 1.5, "V_pop": 10, "CL_pop": 1.2, "omega_V": 0.3, "omega_CL": 0.3, "b": 0.1}
)


@pytest.fixture(scope="module")
def fitted():
    table, truth = study(ka=1.5)
    # One subject has no sample, and another has one.
    table.loc[(table.ID == 1) | ((table.ID == 2) & (table.TIME != 4)), "DV"] = np.nan
    return nc.fit(table, ORAL + NOISE), table, truth


def codes(fit):
    return [each.code for each in fit.findings]


def test_the_population_is_found_and_absorption_is_the_faster_rate(fitted):
    fit, *_ = fitted
    found = fit.parameters.loc[TRUTH.index]
    assert fit.verdict == "good" and not fit.findings
    assert TRUTH.between(found.low, found.high).all() and (found.high < 2.2 * found.low).all()
    assert fit.aic == pytest.approx(12 - 2 * fit.log_likelihood)
    assert fit.record.validation.held_out == "4 of 19 subjects"


def test_each_subject_has_its_values_and_one_with_no_sample_is_typical(fitted):
    fit, _, truth = fitted
    assert fit.individuals.index.tolist() == truth.index.tolist()
    np.testing.assert_allclose(fit.individuals.loc[3:], truth.loc[3:], rtol=0.15)
    np.testing.assert_allclose(fit.individuals.loc[1], fit.parameters.value[["V_pop", "CL_pop"]])


def test_it_states_the_empty_starts_and_the_shrinkage(fitted):
    fit, *_ = fitted
    assert "No start is stated for 'gut', 'A'" in " ".join(fit.record.reading)
    assert "A(start) = 0" in fit.equations and not fit.starts.to_numpy().any()
    assert "shrunk toward the population's: V by" in " ".join(fit.record.notes)


def test_a_blank_subject_is_itself_if_it_was_seen_and_else_typical(fitted):
    fit, table, _ = fitted
    rows, values = table[table.ID == 5].assign(DV=np.nan), fit.parameters.value
    own, new = (fit.predict(rows.assign(ID=label)).DV[1:] for label in (5, 99))
    np.testing.assert_allclose(own, curve(TIMES, *fit.individuals.loc[5], values.ka), rtol=1e-4)
    np.testing.assert_allclose(new, curve(TIMES, values.V_pop, values.CL_pop, values.ka), rtol=1e-4)
    simulated = fit.simulate({}, rows.TIME, rows[["TIME", "AMT"]])
    np.testing.assert_allclose(simulated.DV[1:], new, rtol=1e-4)


def test_new_subjects_adapt_to_their_first_cells_and_the_bands_hold(fitted):
    fit, *_ = fitted
    table = study(60, ka=1.5, seed=1)[0].eval("ID = ID + 100")
    later, errors, widths = table.TIME > 4, [], []
    for given in (table.assign(DV=np.nan), table.assign(DV=table.DV.mask(later))):
        found = fit.predict(given, bands=True)[later]
        assert 0.9 < table.DV[later].between(found.DV_low, found.DV_high).mean() < 0.995
        errors.append(np.std((found.DV - table.DV)[table.TIME == 8]))
        widths.append(np.mean(found.DV_high - found.DV_low))
    assert errors[1] < 0.9 * errors[0] and widths[1] < 0.9 * widths[0]
    scores = fit.score(table).loc["DV"]
    assert scores.noise < scores.rmse < 0.5 * scores["mean"]


def test_simulated_studies_scatter_about_the_typical_subject(fitted):
    fit, table, _ = fitted
    predictor, data = predictor_for(fit.record), fit.record.shown.data
    studies, early = predictor.studies(data, 100, np.random.default_rng(0)), data.times == 1
    typical = predictor.typical(data)[early]
    assert studies.shape == (100, len(table), 1) and np.ptp(typical) == 0
    assert np.median(studies[:, early]) == pytest.approx(typical[0, 0], rel=0.04)
    assert np.log(studies[:, early]).std() == pytest.approx(0.3, abs=0.07)


def test_a_saved_population_predicts_the_same(fitted, tmp_path):
    fit, table, _ = fitted
    rows = table[table.ID.isin([4, 5])].assign(DV=lambda own: own.DV.mask(own.ID == 4))
    fit.save(tmp_path / "population.ncl")
    loaded = nc.load(tmp_path / "population.ncl")
    pd.testing.assert_frame_equal(loaded.predict(rows, bands=True), fit.predict(rows, bands=True))


@pytest.mark.parametrize(
    ("table", "code"),
    [
        (study(ka=1.5)[0], "correlated-residuals"),
        (study(additive=0.2, seed=1)[0].query("TIME < 20"), "noise-model"),
        (study(power=2)[0], "missing-covariate"),
    ],
    ids=["no absorption", "constant noise", "a covariate"],
)
def test_a_wrong_model_is_not_good(table, code):
    fit = nc.fit(table, BOLUS + NOISE)
    assert fit.verdict != "good" and code in codes(fit)


def test_a_plain_column_gets_noise_that_grows_only_if_the_data_show_it():
    constant, growing = (nc.fit(study(additive=sd)[0], BOLUS + "DV = C") for sd in (0.2, 0))
    assert pytest.approx(0.2, rel=0.2) == constant.noise.DV
    assert constant.verdict == growing.verdict == "good"
    growths = [each.record.uncertainty.observation.growth[0] for each in (constant, growing)]
    assert growths[0] == 0 and growths[1] > 3


def test_the_runs_of_a_subject_share_its_draws():
    table, truth = study(10)
    table = table.assign(EVID=np.where(table.AMT > 0, 4, 0))
    early, late = table.query("TIME <= 2"), table.query("TIME == 0 or TIME > 2")
    fit = nc.fit(pd.concat([early, late]).sort_values("ID", kind="stable"), BOLUS + NOISE)
    assert len(fit.starts) == 20 and len(fit.individuals) == 10
    np.testing.assert_allclose(fit.individuals, truth, rtol=0.15)


def test_a_spread_that_the_data_do_not_show_stops_at_zero():
    table = study(12)[0]
    values = curve(table.TIME, 10, np.exp(table.ID / 12)) * (1 + 0.1 * (-1) ** table.index)
    fit = nc.fit(table.assign(DV=values.mask(table.AMT > 0)), BOLUS + NOISE)
    spread = fit.parameters.loc["omega_V"]
    assert spread.value == spread.low == 0 < spread.high < 0.2 and "at-bound" in codes(fit)


def test_a_factor_of_the_dose_that_the_volume_makes_up_for_is_unidentifiable():
    fit = nc.fit(study()[0], BOLUS.replace("AMT", "F*AMT") + NOISE)
    assert "unidentifiable" in codes(fit) and fit.parameters.high.V_pop == np.inf
    assert fit.parameters.high.omega_V < 0.5


@pytest.mark.parametrize(
    ("subjects", "more", "options", "words"),
    [
        (3, "", {}, "Too few subjects: .* 3 values of ID"),
        (6, "; A(1) = 0", {}, r"stated at time 1, and a run begins at 0"),
        (6, "", {"intervals": "profile"}, "not for a population"),
    ],
)
def test_what_cannot_be_fitted_is_refused(subjects, more, options, words):
    with pytest.raises(nc.NullclineError, match=words):
        nc.fit(study(subjects)[0], BOLUS + NOISE + more, **options)
