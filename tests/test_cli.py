"""The command, as a new process."""

import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import COMMAND, blanked, run, sample


@pytest.fixture
def decay(tmp_path):
    table = sample(lambda _, x: -0.7 * x, [[2.0]], np.arange(30) * 0.2, "x", 0.005).drop(
        columns="run"
    )
    table.to_csv(tmp_path / "decay.csv", index=False)
    return table, tmp_path / "decay.csv"


def test_fit_then_use_the_model_in_other_processes(decay, tmp_path):
    table, path = decay
    model = tmp_path / "model.ncl"
    fitted = run("fit", path, "-o", model, "--json")
    result = json.loads(fitted.stdout)
    assert (fitted.returncode, result["verdict"], result["findings"]) == (0, "good", [])
    assert result["parameters"]["x': x"]["value"] == pytest.approx(-0.7, rel=0.01)
    assert {"equations", "noise", "validation"} < result.keys()
    assert fitted.stderr.startswith("Read 30 rows in 1 run; time: t; measured: x.")

    blanked(table, "x", 5).assign(note="=1+1").to_csv(tmp_path / "blank.csv", index=False)
    filled = pd.read_csv(
        io.StringIO(run("predict", model, tmp_path / "blank.csv", "--bands").stdout)
    )
    assert table.x.between(filled.x_low, filled.x_high).mean() > 0.85
    assert filled.note[0] == "'=1+1"

    rows = json.loads(
        run("simulate", model, "--start", "x=1", "--times", "0:1:0.5", "--json").stdout
    )
    assert rows[-1] == pytest.approx({"t": 1, "x": np.exp(-0.7)}, rel=0.01)
    assert json.loads(run("score", model, path, "--json").stdout)["x"]["rmse"] < 0.01


def test_generate_then_train_by_a_named_method(tmp_path):
    table = tmp_path / "pairs.csv"
    flags = ["--pairs", 60, "--step", 0.5, "--box", "x=-1:1", "--parameters", "k=2", "-o", table]
    assert run("generate", "x' = -k*x", *flags).returncode == 0
    pairs = pd.read_csv(table).x.to_numpy()
    np.testing.assert_allclose(pairs[1::2], pairs[::2] * np.exp(-1), rtol=1e-6)
    flags = ["-m", "map", "--width", 8, "--method", "one-step", "--steps", 300, "--json"]
    result = json.loads(run("fit", table, *flags).stdout)
    assert result["model"] == "a flow map, trained by the one-step method"
    assert result["validation"]["columns"]["x"]["rmse"] < 0.01
    assert "--steps is for 'one-step'" in run("fit", table, "--steps", 5).stderr


def test_a_poor_verdict_exits_with_3_and_still_saves(decay, tmp_path):
    result = run("fit", decay[1], "-m", "x' = k*x; k > 0.5", "-o", tmp_path / "model.ncl")
    assert result.returncode == 3 and (tmp_path / "model.ncl").exists()
    assert result.stdout.startswith("Verdict: poor") and len(result.stdout.splitlines()) < 30


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--time", "tt"], "no column 'tt'"),
        (["-m", "x' = -k*x +"], "Line 1 of the equations"),
        (["-o", "no/such/folder/model.ncl"], "no folder"),
        (["-o", "."], "is a folder"),
        (["-o", "{data}"], "overwrite an input"),
    ],
)
def test_bad_input_is_answered_without_jax(decay, words, message):
    words = [word.format(data=decay[1]) for word in words]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", decay[1], *words],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (2, "")
    assert (
        message in result.stderr
        and "Traceback" not in result.stderr
        and " jax" not in result.stderr
    )


def test_help_needs_no_jax():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert (
        "analyze" in result.stdout
        and " jax" not in result.stderr
        and " pandas" not in result.stderr
    )


@pytest.mark.skipif(sys.platform != "linux", reason="the cache lies elsewhere")
def test_the_cache_is_private_and_one_that_others_can_write_is_not_used(decay, tmp_path):
    variables = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    cache, options = tmp_path / "nullcline", {"env": variables | {"XDG_CACHE_HOME": str(tmp_path)}}
    words = "generate", "x' = -x", "--start", "x=1"
    cache.mkdir()
    cache.chmod(0o777)
    first = run(*words, **options)
    assert not list(cache.iterdir())
    cache.rmdir()
    assert run(*words, **options).stdout == first.stdout
    assert cache.stat().st_mode & 0o777 == 0o700 and list(cache.glob("*.o"))
    for entry in cache.glob("*.o"):
        entry.write_bytes(b"damaged")
    again = run(*words, **options)
    assert (again.stdout, again.stderr) == (first.stdout, "")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_ctrl_c_keeps_the_old_output(decay, tmp_path):
    model = tmp_path / "model.ncl"
    model.write_bytes(b"old")
    # A test runner in the background passes on an ignored Ctrl-C.
    program = """
import signal, nullcline.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
nullcline.cli.main()
"""
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", program, "fit", decay[1], "-o", model],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"},
    ) as process:
        os.close(terminal)
        shown = b""
        while b"Searching for sparse equations" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    os.close(screen)
    assert model.read_bytes() == b"old"


def test_the_library_changes_no_global_setting_and_prints_nothing(decay):
    program = f"""
import nullcline, jax
nullcline.fit({str(decay[1])!r}, "x' = -k*x")
assert not jax.config.x64_enabled
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
