"""Tables as NONMEM and Monolix keep them; labels; and the groups of `by`."""

import io

import numpy as np
import pandas as pd
import pytest

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.data.arranging import arrange
from nullcline.data.table import Table
from nullcline.pipeline.checks.doses import _are_doses
from nullcline.spec.options import Options

BOLUS = "A' = -k*A; A(start) = 0; DV = A/V; A += AMT"
GROUPED = f"{BOLUS}; k by Animal"


def subject(**columns):
    """Doses at 0 and 12, with a trough and a peak beside the second."""
    usual = {
        "TIME": [0, 1, 6, 12, 12, 12, 20],
        "AMT": [100, 0, 0, 0, 50, 0, 0],
        "DV": [0, 4.5, 2.7, 1.5, 0, 4.0, 1.8],
    }
    return pd.DataFrame(usual | columns)


def subjects(column, labels, **columns):
    parts = [subject(**{column: label}, **columns) for label in labels]
    return pd.concat([each.assign(DV=each.DV * n) for n, each in enumerate(parts, 1)])


def read(table, model=BOLUS, **options):
    return prepare(table, model, Options(**options))


def noted(request):
    return " ".join(request.reading)


def on_rows(*rows, value=1, others=0):
    return [value if row in rows else others for row in range(7)]


def test_a_file_with_points_for_blanks_and_spaces_between_cells(tmp_path):
    text = subject(ID=1).replace({"AMT": 0, "DV": 0}, ".").to_string(index=False)
    (tmp_path / "doses.dta").write_text(text)
    data = read(tmp_path / "doses.dta").data
    assert data.dosing.values.tolist() == [[100], [50]] and data.seen.sum() == 5


def test_a_point_for_a_blank_is_no_decimal_point(tmp_path):
    (tmp_path / "doses.csv").write_text("TIME;AMT;DV\n0;2,5;.\n1;.;1,5\n2;.;1,25\n3;.;0,5\n")
    assert read(tmp_path / "doses.csv").data.measured[1:, 0].tolist() == [1.5, 1.25, 0.5]


def test_a_column_named_evid_means_nothing_in_another_kind_of_table():
    table = pd.DataFrame({"t": range(9), "x": np.sqrt(range(9)), "evid": range(9)})
    assert len(read(table, "x' = -k*x").data.runs) == 1


def test_a_learned_model_takes_no_column_of_doses_for_a_state():
    request = read(subjects("ID", "abc", EVID=on_rows(0, 4)), "sparse")
    assert request.data.roles.outputs == ("DV",) and "AMT (of doses" in noted(request)


def test_rows_that_share_a_time_keep_their_order_and_are_no_repeats():
    request = read(subject().iloc[[6, 3, 4, 5, 0, 2, 1]].sort_values("TIME", kind="stable"))
    assert request.data.dosing.given.tolist() == [1, 1, 1, 1, 2, 2, 2]
    np.testing.assert_array_equal(request.data.measured[3:6, 0], [1.5, np.nan, 4])
    assert "repeated" not in noted(request) and "Read 2 doses." in request.reading


def test_doses_may_be_listed_before_the_measurements():
    request = read(subject().iloc[[0, 4, 1, 2, 5, 6]])
    assert request.data.dosing.given.tolist() == [1, 1, 1, 2, 2, 2]
    with pytest.raises(nc.NullclineError, match="as if a new run began"):
        read(subjects("Animal", "ab"))


@pytest.mark.parametrize(
    "columns, unused",
    [
        ({}, [0, 4]),
        ({"MDV": on_rows(0, 2)}, [0, 2]),
        ({"mdv": on_rows(2, others=np.nan)}, [0, 2, 4]),
        ({"EVID": [1, 0, 2, 0, 1, 0, 0]}, [0, 2, 4]),
        ({"EVID": on_rows(0, 4), "MDV": on_rows(6)}, [0, 4, 6]),
        ({"MDV": on_rows(0, 4, 6), "DV": [0, 4, 3, 2, 0, 4, "BLQ"]}, [0, 4, 6]),
    ],
)
def test_which_cells_of_dv_are_no_measurements(columns, unused):
    request = read(subject(**columns))
    assert np.flatnonzero(~request.data.seen).tolist() == unused
    assert f"Left out {len(unused)} cells of DV" in noted(request)


def test_no_other_column_loses_cells_but_its_zeros_are_pointed_out():
    request = read(subject().rename(columns={"DV": "C"}), BOLUS.replace("DV", "C"))
    assert request.data.seen.all() and "C is 0 in 2 rows with a dose" in noted(request)


def test_an_amount_is_given_only_where_evid_says_so():
    request = read(subject(AMT=100, EVID=[1, 0, 2, 0, 1, 0, 0]))
    assert request.data.dosing.times.tolist() == [0, 12]
    assert "No dose was given in 5 rows" in noted(request)


def test_a_reset_begins_a_new_run_of_the_same_subject_with_its_covariates():
    first = subject(EVID=[4, 0, 0, 0, 1, 0, 0], ADDL=on_rows(4, value=3), II=12, Animal="a")
    table = pd.concat([first.assign(WT=on_rows(0, value=3, others=np.nan)), first.assign(ADDL=0)])
    request = read(table, GROUPED.replace("A/V", "A/V/WT"))
    data = request.data
    assert request.run_names == ("run a", "run a after reset 1")
    assert data.dosing.times.tolist() == [0, 12, 24, 36, 48, 0, 12]
    assert set(data.group("Animal")[1]) == {0} and set(data.inputs[:, 0]) == {3}


def test_additional_doses_repeat_their_row_and_come_before_any_at_their_time():
    times = [0, 0.1, 0.25, 0.3, 0.35, 0.4, 0.5]
    more = {"ADDL": on_rows(0, value=3), "II": on_rows(0, value=0.1), "RATE": on_rows(0, value=7)}
    request = read(subject(TIME=times, **more), f"{BOLUS} at rate RATE")
    dosing = request.data.dosing
    assert dosing.times.tolist() == [0, 0.1, 0.2, 0.3, 0.35]
    assert dosing.values.tolist() == [[100, 7]] * 4 + [[50, 0]]
    assert dosing.given.tolist() == [1, 2, 3, 4, 5, 5, 5]
    assert "Read 5 doses, 3 of them by ADDL" in noted(request)
    assert "before the measurement at its time, in 2 rows" in noted(request)


@pytest.mark.parametrize(
    "columns, words",
    [
        ({"SS": on_rows(4), "II": 12}, "row 5, column 'SS'.*steady state"),
        ({"RATE": on_rows(0, value=-2)}, "negative RATE"),
        ({"rate": on_rows(4, value=5)}, "never use RATE.*at rate rate"),
        ({"TINF": on_rows(4)}, "never use TINF.*over TINF"),
        ({"CMT": on_rows(4, value=2, others=1)}, "several values of CMT"),
        ({"ADM": on_rows(4, value=2, others=1)}, "several values of ADM"),
        ({"DVID": on_rows(1, value=2, others=1)}, "--long DVID,DV"),
        ({"CMT": on_rows(1, value=2, others=1)}, "--long CMT,DV"),
        ({"YTYPE": on_rows(1, value="pk", others="pd")}, "--long YTYPE,DV"),
        ({"EVID": on_rows(0, 4, value=101)}, "'101' is no EVID"),
        ({"EVID": 0}, "No row of the table holds a dose"),
        ({"ADDL": on_rows(0)}, "needs a positive II"),
        ({"ADDL": on_rows(0, value=1.5), "II": 1}, "no count"),
        ({"ADDL": on_rows(0, value=1e12), "II": 1}, "over 1,000,000"),
        ({"ADDL": 1, "II": 1, "TIME": pd.date_range("2025", periods=7)}, "rising numbers"),
        ({"BLQ": on_rows(6)}, "no column LLOQ"),
        ({"CENS": on_rows(6), "LIMIT": 0.1}, "both sides"),
        ({"TIME": [0, 1, 6, 12, np.nan, 12, 20]}, "row 5.*time is blank"),
        ({"EVID": [1, 0, 0, 0, 4, 0, 0], "TIME": [0, 1, 6, 12, 5, 2, 9]}, "Beside a reset"),
    ],
)
def test_a_convention_that_is_not_honoured_is_refused_by_name(columns, words):
    with pytest.raises(nc.NullclineError, match=words):
        read(subject(**columns))


def test_a_negative_lag_in_a_column_is_refused():
    with pytest.raises(nc.NullclineError, match=r"row 5, column 'LAG'.*cannot be negative"):
        read(subject(LAG=on_rows(4, value=-1)), f"{BOLUS} after LAG")


def test_rows_that_nonmem_is_told_to_ignore_are_refused():
    table = subject(C=on_rows(2, value="C", others="."))
    with pytest.raises(nc.NullclineError, match=r"row 3.*IGNORE=C"):
        read(table[["C", "TIME", "AMT", "DV"]])


def test_a_start_that_is_taken_from_amt_cannot_ignore_a_convention_either():
    table = subject(AMT=on_rows(0, value=100), ADDL=on_rows(0), II=12)
    with pytest.raises(nc.NullclineError, match="the equations give none"):
        read(table, "A' = -k*A; A(start) = AMT; DV = A/V")


def test_conventions_that_change_nothing_or_that_the_equations_mention_are_accepted():
    assert read(subject(SS=0, RATE=0, II=12, ADDL=0, CMT=on_rows(0, 4, others=2))).data.dosing
    request = read(subject(CMT=on_rows(4, value=2, others=1)), f"{BOLUS}*f*(CMT == 1)")
    assert "give nothing for 1 dose of the table, the first at the table, row 5" in noted(request)
    table = subject(DVID=on_rows(1, value=2, others=1))
    assert read(table, BOLUS.replace("A/V", "if(DVID == 1, A/V, A)")).data.seen.sum() == 5


@pytest.mark.parametrize(
    "columns, limit, side",
    [
        ({"CENS": on_rows(6)}, 1.8, -1),
        ({"cens": on_rows(6, value=-1)}, 1.8, 1),
        ({"BLQ": on_rows(6), "LLOQ": 2}, 2, -1),
    ],
)
def test_flags_censor_cells(columns, limit, side):
    data = read(subject(**columns)).data
    assert np.flatnonzero(data.censored).tolist() == [6] and not data.seen[6, 0]
    assert (data.censoring.limits[6, 0], data.censoring.sides[6, 0]) == (limit, side)


def test_a_covariate_that_scales_the_doses_is_no_dose_and_may_be_written_once():
    for weights in (3, on_rows(0, value=3, others=np.nan), on_rows(2, value=3, others=np.nan)):
        data = read(subject(WT=weights), f"{BOLUS}*WT").data
        assert data.dosing.values.tolist() == [[100, 3], [50, 3]] and data.seen.sum() == 5
    with pytest.raises(nc.NullclineError, match="row 5, column 'WT': the cell is blank"):
        read(subject(WT=on_rows(0, 1, others=np.nan)), f"{BOLUS}*WT")


def test_a_blank_beside_an_amount_may_say_that_another_route_is_taken():
    table = subject(ORAL=on_rows(0, others=np.nan), IV=on_rows(4, others=np.nan))
    dosing = read(table, f"{BOLUS}*IV; A += f*AMT*ORAL").data.dosing
    assert dosing.filled.tolist() == [[True, False, True], [True, True, False]]


def test_screening_leaves_doses_and_their_peaks_alone():
    times = np.arange(120.0)
    level = 2 + 50 * np.exp(-5 * (times % 40)) + np.random.default_rng(0).normal(0, 0.01, 120)
    level[25] += 9
    amounts = np.where(times % 40, 0, [999] * 60 + [9999] * 60)
    request = read(pd.DataFrame({"t": times, "x": level, "AMT": amounts}), "x' = b - k*x; x += AMT")
    assert request.data.dosing.values.ravel().tolist() == [999, 999, 9999]
    assert np.flatnonzero(request.screening.aside).tolist() == [25]
    table = subjects("Animal", "abc").assign(Dose=np.repeat([1, 2, 9999], 7))
    request = read(table, "A' = -k*A; A(start) = Dose; DV = A/V", run="Animal")
    assert request.data.inputs.max() == 9999 and "'AMT' is not used" in noted(request)


def test_only_a_run_with_the_same_doses_is_a_copy():
    table = pd.DataFrame({"t": range(9), "x": np.sqrt(range(9)), "AMT": [1] + [0] * 8})
    tables = [table, table.assign(AMT=2 * table.AMT), table]
    assert len(read(tables, "x' = -k*x; x += AMT").data.runs) == 2


def test_an_event_before_the_start_is_refused_with_the_remedy():
    table, text = subject().iloc[[1, 2, 3, 6], [0, 2]], "A' = -k*A; DV = A/V; at 0, 12: A += 100"
    with pytest.raises(nc.NullclineError, match=r"event at 0 would be lost.*A\(0\) = 0"):
        read(table, f"{text}; A(start) = 0")
    assert read(table, f"{text}; A(0) = 0").usable_data().times[0] == 0


@pytest.mark.parametrize(
    "name, values, wanted",
    [
        ("AMT", [100, 0, 0, 100, 0, 0, 0, 0], True),
        ("AMT", [5, 0, 3, 3, 3, 3, 3, 0], True),
        ("dose (mg)", [100, None, None, 100, None, None, None, None], True),
        ("u", [100, 0, 0, 100, 0, 0, 0, 0], True),
        ("u", [100, None, None, 90, None, None, None, None], False),
        ("u", [0, 1, 0, 1, 0, 0, 1, 0], False),
        ("Dose", [4] * 8, False),
        ("Dose", [4] + [None] * 7, False),
        ("dose", [0, 0, 5, 5, 5, 0, 0, 0], False),
    ],
)
def test_which_inputs_look_like_doses(name, values, wanted):
    data = read(pd.DataFrame({"t": range(8), "x": np.sqrt(range(8))}), "x' = -k*x").data
    assert _are_doses(name, np.array(values, dtype=float), data, stated_hold=False) == wanted


def test_the_column_of_a_population_is_the_run_even_with_one_sample_each():
    table = pd.DataFrame({"Animal": range(20, 0, -1), "t": 3, "DV": [1.5] * 2 + [*range(18)]})
    text = "A' = -k*A; A(0) = 9; DV = A; k ~ lognormal(k_pop, omega) by Animal"
    data = read(table.assign(batch=np.arange(20) // 10), text).data
    labels, places = data.group("Animal")
    assert data.roles.run == "Animal" and labels == tuple(map(str, range(1, 21)))
    assert places.tolist() == list(range(20)) and data.roles.inputs == ()
    with pytest.raises(nc.NullclineError, match=r"Too few rows.* 21 unknown"):
        read(table, "A' = -k*A; A(0) = a; DV = A; k by Animal")


def test_groups_follow_the_rows_and_one_and_one_point_zero_are_one_label():
    tables = [subjects("ID", [1, 2], Animal=10), subjects("ID", [3], Animal=10.0)]
    tables.append(subjects("ID", [4], Animal=on_rows(1, value="9", others=None)))
    data = read(tables, GROUPED, run="ID").usable_data()
    assert data.group("Animal")[0] == ("9", "10")
    assert data.take(data.first).group("Animal")[1].tolist() == [1, 1, 1, 0]


def test_by_run_means_the_run_or_each_file(tmp_path):
    text = f"{BOLUS}; k by run"
    assert read(subjects("trial", "ba"), text).data.group("run")[0] == ("a", "b")
    for name in "xy":
        subject().to_csv(tmp_path / f"{name}.csv", index=False)
    request = read([tmp_path / "x.csv", tmp_path / "y.csv"], text)
    assert request.data.group("run")[0] == ("x.csv", "y.csv") and len(request.data.runs) == 2


def test_a_column_that_marks_the_groups_can_be_a_covariate_too():
    data = read(subjects("level", [1, 5]), f"{BOLUS}; k by level".replace("A/V", "A/level")).data
    assert data.roles.run == "level" and data.inputs[data.first, 0].tolist() == [1, 5]


@pytest.mark.parametrize(
    "table, words",
    [
        (subjects("Animals", "ab"), "'Animal' is no column.*Animals"),
        (subjects("Animal", "ab", ID=1), "row 8, column 'Animal': it changes from 'a' to 'b'"),
        (subject(Animal=np.nan, ID=1), "blank, as on every row of its run"),
    ],
)
def test_a_column_of_groups_that_cannot_be_used_is_refused(table, words):
    with pytest.raises(nc.NullclineError, match=words):
        read(table, GROUPED)


def test_a_later_table_adds_its_new_labels_after_those_of_the_fit():
    roles = read(subjects("Animal", "mn"), GROUPED).data.roles
    data = arrange([Table(subjects("Animal", "anz"))], roles).data
    labels, places = data.take(data.first).group("Animal")
    assert labels == ("m", "n", "a", "z") and places.tolist() == [2, 1, 3]
    data = arrange([Table(subject()), Table(subject())], roles).data
    assert data.take(data.first).group("Animal")[1].tolist() == [2, 3]


def test_a_label_is_held_and_fills_the_blanks_after_it(tmp_path):
    table = subject(DIET=["none", None, "fed", None, None, None, "none"], WT=range(7))
    table.to_csv(tmp_path / "diet.csv", index=False)
    text = BOLUS.replace("-k*A", '-k*A*(DIET == "fed")*WT')
    data = read(tmp_path / "diet.csv", text, hold="linear").data
    assert data.inputs[:, 0].tolist() == [0, 0, 1, 1, 1, 1, 0]
    assert data.input_ends[1][2].tolist() == [0, 2]
    assert data.with_times([3.5]).inputs[2].tolist() == [0, 1.5]


def test_a_text_that_no_row_has_is_refused_and_a_new_label_is_a_caution():
    table = subjects("ID", [1, 2]).assign(SEX=np.repeat(["F", "M"], 7))
    text = BOLUS.replace("A/V", 'A/(V + b*(SEX == "M"))')
    with pytest.raises(nc.NullclineError, match=r"no row has 'male' in SEX.*'F', 'M'"):
        read(table, text.replace('"M"', '"male"'))
    with pytest.raises(nc.NullclineError, match="'SEX' is blank on every row of run 1"):
        read(table.replace("F", None), text)
    roles = read(table, text).data.roles
    assert not arrange([Table(subject(SEX="F"))], roles).cautions
    assert "holds 'm', which the fit" in arrange([Table(subject(SEX="m"))], roles).cautions[0]


LONG = """id,time,amt,dv,dvid,wt
1,0,100,0,.,70
1,0,.,98,2,70
1,24,.,9,1,.
1,24,.,49,2,70
1,24,.,10,1,70
1,24,50,0,1,70
1,24,.,45,2,70
1,30,.,<2,1,70
1,36,.,8,1,70
"""
TWO = "A' = -k*A; A(start) = 0; A += amt; dv_1 = A/wt; dv_2 = 100 - A"


def long_file(tmp_path, text=LONG):
    (tmp_path / "long.csv").write_text(text)
    return tmp_path / "long.csv"


def test_a_long_table_joins_rows_but_keeps_repeats_and_doses_apart(tmp_path):
    request = read(long_file(tmp_path), TWO, long=("dvid", "dv"))
    data = request.data
    assert data.times.tolist() == [0, 0, 24, 24, 24, 24, 30, 36]
    assert data.dosing.given.tolist() == [1, 1, 1, 1, 2, 2, 2, 2]
    wanted = [[0, 0], [0, 98], [9, 49], [10, 0], [0, 0], [0, 45], [2, 0], [8, 0]]
    assert np.nan_to_num(data.readings).tolist() == wanted and data.seen.sum() == 6
    assert data.roles.long == ("dvid", "dv") and "Left out 1 cell of DV" in noted(request)


@pytest.mark.parametrize(
    "old, new, words",
    [
        (",49,", ",4g,", "line 5, column 'dv': '4g' is not a number"),
        (",49,2,", ",49,,", "line 5, column 'dv': '49' belongs to no variable"),
        (",49,2,70", ",49,2,heavy", "line 5, column 'wt'"),
        ("1,30,", "1,,", "line 9, column 'time'"),
        (",49,2,", ",49,wt,", "are named 'wt'"),
        ("dvid", "kind", "no column 'dvid' for long"),
    ],
)
def test_a_fault_of_a_long_table_is_shown_at_its_own_line(tmp_path, old, new, words):
    with pytest.raises(nc.NullclineError, match=words):
        read(long_file(tmp_path, LONG.replace(old, new)), TWO, long="dvid,dv")


@pytest.mark.parametrize("order", [["name", "run", "t"], ["run", "t", "name"], ["t", "value"]])
def test_a_long_table_in_any_order_is_read_as_the_wide_one(order):
    wide = nc.generate("lotka-volterra", runs=2, samples=12).assign(u=np.sin(np.arange(24)))
    wide.iloc[1::4, 2] = np.nan
    long = wide.melt(["run", "t"], var_name="name").dropna().sort_values(order)
    long = long.assign(unit=long.name + " per litre", reading=range(len(long)))
    found = read(long, "sparse", long=("name", "value"), inputs="u").data
    wanted = read(wide, "sparse", inputs="u", states=found.roles.outputs).data
    assert len(found.roles.outputs) == 2
    for part in ("times", "run", "measured", "inputs"):
        np.testing.assert_array_equal(getattr(found, part), getattr(wanted, part))


def test_variables_keep_their_order_and_a_long_table_that_is_not_said_to_be_is_pointed_out():
    long = pd.DataFrame({"t": range(9), "q": np.sqrt(range(9)), "p": np.sin(range(9))}).melt("t")
    assert read(long, "sparse", long="variable,value").data.roles.outputs == ("q", "p")
    assert "--long variable,value" in noted(read(long.sort_values("t"), "sparse"))


def test_a_dose_and_its_rate_may_be_variables():
    rows = [(0, "RATE", 5), (0, "AMT", 9), *((t, "C", 3 / t) for t in (1, 2, 3)), (3, "AMT", 4)]
    table, text = pd.DataFrame(rows, columns=["t", "name", "value"]), BOLUS.replace("DV", "C")
    dosing = read(table, f"{text} at rate RATE", long="name,value").data.dosing
    assert dosing.values.tolist() == [[9, 5], [4, 0]] and dosing.given.tolist() == [1, 1, 1, 1, 2]
    with pytest.raises(nc.NullclineError, match="never use RATE"):
        read(table, text, long="name,value")


def test_a_long_table_keeps_each_error_bar_and_refuses_unmarked_runs():
    text = "t,name,value,sd\n0,x,1,.1\n0,y,2,.2\n1,x,3,.3\n1,y,4,.3\n2,x,5,.5\n"
    table = pd.read_csv(io.StringIO(text))
    model = "a' = -k*a; x ~ normal(a, sd); y ~ normal(2*a, sd)"
    data = read(table, model, long=("name", "value")).data
    assert data.inputs[data.seen[:, 1], 0].tolist() == [0.2, 0.3] and len(data) == 4
    with pytest.raises(nc.NullclineError, match=r"row 6.*as if a new run began"):
        read(pd.concat([table, table]), model, long=("name", "value"))
    with pytest.raises(nc.NullclineError, match="variable,value"):
        read(table, model, long="name")
