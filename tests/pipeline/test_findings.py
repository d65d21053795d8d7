import ast
import re
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pytest
from pipeline import cases
from pipeline.cases import CASES

import nullcline
from nullcline.pipeline.solution import Concern

for module in iter_modules(cases.__path__):
    import_module(f"{cases.__name__}.{module.name}")

pytestmark = pytest.mark.usefixtures("float64")
each_case = pytest.mark.parametrize("case", CASES, ids=lambda each: each.name)
DOCS = Path(__file__).parents[2] / "docs"
# The manual lists it with the findings, but it is a warning from a forecast.
WARNINGS = {"outside-data"}


@pytest.fixture(scope="module")
def calls():
    """Each `Concern(...)` in the source, with its file and whether it makes a constant."""
    found = []
    for path in Path(nullcline.__file__).parent.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        if "Concern(" in text:
            tree = ast.parse(text)
            constants = [each.value for each in tree.body if isinstance(each, ast.Assign)]
            found += [
                (path, node, node in constants)
                for node in ast.walk(tree)
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "Concern"
            ]
    return found


def codes_in(call):
    given = call.args[1:2] + [each.value for each in call.keywords if each.arg == "code"]
    return {ast.literal_eval(each) for each in given}


def documented(page):
    """The codes that begin the rows of its tables of findings."""
    text = (DOCS / page).read_text(encoding="utf-8")
    tables = re.findall(r"^\| (?:Code|Finding) \|.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    return set(re.findall(r"^\| `([a-z-]+)`", "".join(tables), re.MULTILINE))


@each_case
def test_it_is_raised(case):
    assert case.found(case.raised) == [(case.code, case.verdict)]


@each_case
def test_a_near_case_is_spared(case):
    assert case.found(case.spared) == ([(case.code, case.milder)] if case.milder else [])


def test_the_source_the_manual_and_the_cases_have_the_same_codes(calls):
    in_source = set().union(*(codes_in(call) for _, call, _ in calls))
    in_manual = set().union(*map(documented, ["verdicts.md", "stochastic.md", "fields.md"]))
    structure = (DOCS / "structure.md").read_text(encoding="utf-8")
    in_manual |= set(re.findall(r"finding (?:is )?`([a-z-]+)`", structure))
    assert in_source == in_manual - WARNINGS
    assert in_source == {each.code for each in CASES if each.code}


def test_every_place_that_raises_a_concern_has_a_case(calls, monkeypatch):
    begin, made, reached = Concern.__init__, [], set()

    def noted(self, message, *others, **named):
        caller = sys._getframe(1)
        made.append((message, Path(caller.f_code.co_filename), caller.f_lineno))
        begin(self, message, *others, **named)

    monkeypatch.setattr(Concern, "__init__", noted)
    for case in CASES:
        made.clear()
        case.found(case.raised)
        reached |= {(path, line) for message, path, line in made if case.words in message}
    # A constant is made on import. The test of the codes holds it.
    assert {(path, call.lineno) for path, call, constant in calls if not constant} == reached
