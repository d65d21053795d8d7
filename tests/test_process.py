"""The command when its surroundings fail: a full disk, Ctrl-C, redirections, a damaged cache."""

import os
import subprocess
import sys

import pytest
from samples import COMMAND, STORED

import nullcline as nc
from nullcline.files import write_whole

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices")

MODEL = STORED / "format2-typed.ncl"


def run_into(stream, *words, **options):
    return subprocess.run(
        [*COMMAND, *map(str, words)], stdout=stream, stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize(
    "words", [["--help"], ["--version"], ["export", MODEL]], ids=lambda w: w[0]
)
def test_a_full_disk_under_standard_output_is_one_message(words):
    with open("/dev/full", "w") as full:
        done = run_into(full, *words)
    message = "Error: Cannot write to standard output: no space left on device.\n"
    assert (done.returncode, done.stderr) == (2, message)


def test_output_that_only_partly_fits_is_no_success(tmp_path):
    limited = (
        "import resource, nullcline.cli\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "nullcline.cli.main()"
    )
    with (tmp_path / "help.txt").open("w") as file:
        done = subprocess.run(
            [sys.executable, "-uB", "-c", limited, "--help"], stdout=file, stderr=subprocess.PIPE
        )
    assert done.returncode == 2 and b"standard output: file too large" in done.stderr


def test_a_reader_that_has_left_gets_no_message():
    reader, writer = os.pipe()
    os.close(reader)
    done = run_into(writer, "--version")
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_dev_stdout_adds_to_the_file_that_the_shell_opened(tmp_path):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("a") as file:
        assert run_into(file, "export", MODEL, "--to", "latex", "-o", "/dev/stdout").returncode == 0
        file.write("after\n")
    assert log.read_text() == f"before\n{nc.load(MODEL).export('latex')}after\n"


def test_any_open_descriptor_is_written_to_and_not_replaced(tmp_path):
    with (tmp_path / "log").open("w+b") as file:
        (tmp_path / "log").unlink()
        (tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        write_whole(tmp_path / "link", b"one")
        write_whole(tmp_path / "link", b"two")
        assert os.pread(file.fileno(), 100, 0) == b"onetwo"
    assert os.listdir(tmp_path) == ["link"]


def test_a_model_on_standard_output_has_it_to_itself(tmp_path):
    table = nc.generate("x' = -0.5*x", start={"x": 1}, runs=1, step=0.2, noise=0.01)
    table.to_csv(tmp_path / "a.csv", index=False)
    words = "fit", tmp_path / "a.csv", "-m", "x' = -k*x", "-o", "/dev/stdout"
    done = subprocess.run([*COMMAND, *words], capture_output=True)
    (tmp_path / "a.ncl").write_bytes(done.stdout)
    assert nc.load(tmp_path / "a.ncl").parameters.value.k == pytest.approx(0.5, rel=0.05)
    assert b"Verdict: " in done.stderr


INTERRUPTED = """
import signal, sys

def press():
    signal.raise_signal(signal.SIGINT)

def as_a_compiled_module():
    try:
        press()
    except KeyboardInterrupt as interrupt:
        raise ImportError("initialization failed") from interrupt

class Finalised:
    def __del__(self):
        press()

def on_import(event, arguments):
    if event == "import" and arguments[0] == {moment!r}:
        {action}()

def on_open(event, arguments):
    if event == "open" and str(arguments[0]).endswith({moment!r}):
        {action}()

signal.signal(signal.SIGINT, signal.{handler})
sys.addaudithook(on_import)
sys.addaudithook(on_open)
from nullcline.cli import main
main()
"""


@pytest.mark.parametrize(
    ("moment", "action", "handler", "status"),
    [
        ("typer", "press", "default_int_handler", 130),
        ("pandas", "as_a_compiled_module", "default_int_handler", 130),
        ("pandas", "Finalised", "default_int_handler", 130),
        ("a.csv", "press", "default_int_handler", 130),
        ("a.csv", "Finalised", "default_int_handler", 130),
        ("typer", "press", "SIG_IGN", 0),
    ],
)
def test_ctrl_c_at_any_moment_is_silent(moment, action, handler, status, tmp_path):
    (tmp_path / "a.csv").write_text("t,x\n0,1\n1,2\n2,4\n")
    program = INTERRUPTED.format(moment=moment, action=action, handler=handler)
    done = subprocess.run(
        [sys.executable, "-c", program, "inspect", tmp_path / "a.csv"], capture_output=True
    )
    assert (done.returncode, done.stderr, bool(done.stdout)) == (status, b"", status == 0)


def test_the_cache_fills_though_one_of_its_files_is_missing(tmp_path):
    variables = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    cache = tmp_path / "nullcline"
    cache.mkdir(mode=0o700)
    (cache / "old-cache").write_bytes(b"a program without its old-atime")
    program = "import nullcline.cli.process as p; p.tune(); import nullcline as nc; " + (
        "nc.odeint(lambda t, y, _: -y, [1.0], [0, 1])"
    )
    variables["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)
    assert list(cache.glob("jit*-cache"))
