"""A fit for each group, here and on a cluster on loopback."""

import io
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from distributed import Client, Event, LocalCluster
from samples import run

import nullcline as nc
from nullcline.api import groups
from nullcline.arguments import check_positive
from nullcline.language.tree import Name
from nullcline.time_limit import limited, out_of_time
from nullcline.workers import everywhere, later, working_on

DECAY, RATES = "x' = -k*x", {"a": 0.3, "b": 0.6, "c/../d": 0.9, "e": 1.2}


@pytest.fixture
def cells():
    t, rng = np.arange(25) / 6, np.random.default_rng(0)
    tables = [
        pd.DataFrame({"cell": name, "t": t, "x": np.exp(-k * t) + rng.normal(0, 0.003, 25)})
        for name, k in RATES.items()
    ]
    return pd.concat(
        [*tables, pd.DataFrame({"cell": "short", "t": [0], "x": [1]})], ignore_index=True
    )


def test_each_group_gets_a_row_and_a_failure_is_one(cells):
    found = nc.fit(cells, DECAY, each="cell").set_index("cell")
    np.testing.assert_allclose(found.k[list(RATES)], list(RATES.values()), rtol=0.01)
    assert found.verdict.tolist() == ["good"] * 4 + ["failed"]
    assert "Too few rows" in found.reason["short"]
    assert found.k_high["b"] == nc.fit(cells[cells.cell == "b"], DECAY).parameters.high.k
    with pytest.raises(nc.NullclineError, match="no column 'tt'"):
        nc.fit(cells, DECAY, each="cell", time="tt")


def test_an_interrupted_job_keeps_what_finished_and_goes_on_from_there(
    cells, tmp_path, monkeypatch
):
    fitted, record = [], groups._record

    def counted(*arguments):
        fitted.append(arguments)
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return record(*arguments)

    monkeypatch.setattr(groups, "_record", counted)
    with pytest.warns(nc.NullclineWarning, match="Interrupted"):
        found = nc.fit(cells, DECAY, each="cell", output=tmp_path)
    expected = ["good", "good", "unfinished", "unfinished", "failed"]
    assert found.verdict.tolist() == pd.read_csv(tmp_path / "fits.csv").verdict.tolist() == expected
    found = nc.fit(cells, DECAY, each="cell", output=tmp_path)
    assert len(fitted) == 5 and nc.load(tmp_path / found.file[2]).parameters.value.k == found.k[2]
    cells.loc[3, "x"] += 0.001
    nc.fit(cells, DECAY, each="cell", output=tmp_path)
    assert len(fitted) == 6


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        silence_logs=50,
    )


def kill_a_busy_worker(client, killed):
    pids = client.run(os.getpid)
    for _ in range(3000):
        if busy := [worker for worker, tasks in client.processing().items() if tasks]:
            os.kill(pids[busy[0]], signal.SIGKILL)
            killed.append(busy[0])
            return
        time.sleep(0.01)


def test_a_cluster_gives_the_serial_results_even_if_a_worker_is_killed(cells, tmp_path):
    serial, one, killed = nc.fit(cells, DECAY, each="cell"), cells[cells.cell == "b"], []
    with local_cluster(2) as cluster, Client(cluster) as client:
        killer = threading.Thread(target=kill_a_busy_worker, args=(client, killed))
        killer.start()
        found = nc.fit(cells, DECAY, each="cell", scheduler=client)
        killer.join()
        assert killed
        pd.testing.assert_frame_equal(found, serial, check_exact=True)

        for model, options in ((DECAY, {"intervals": "profile"}), ("auto", {})):
            before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            assert (
                nc.fit(one, model, scheduler=client, **options).to_dict()
                == nc.fit(one, model, **options).to_dict()
            )
            assert (
                client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) >= before + 2
            )

        with working_on(client), limited(1e-9) as deadline:
            assert later(out_of_time)() and deadline.reached

        cells.to_csv(tmp_path / "a.csv", index=False)
        done = run(
            "fit",
            tmp_path / "a.csv",
            "-m",
            DECAY,
            "--each",
            "cell",
            "--scheduler",
            cluster.scheduler_address,
        )
        assert done.returncode == 3
        np.testing.assert_allclose(pd.read_csv(io.StringIO(done.stdout)).k, serial.k)


def test_ctrl_c_stops_the_running_task_and_drops_those_that_wait(cells, tmp_path):
    def endless(index):
        (tmp_path / str(index)).touch()
        Event("begun").set()
        while True:
            nc.fit(cells[cells.cell == "a"], DECAY)

    with local_cluster(1) as cluster, Client(cluster) as client:
        with pytest.raises(KeyboardInterrupt), working_on(client):
            # A notebook keeps these alive in the same way, through the traceback.
            held = [later(endless, index) for index in range(5)]
            assert Event("begun").wait(60)
            raise KeyboardInterrupt
        assert client.submit(abs, -1).result(timeout=60) == 1
        assert len(held) == 5 and len(list(tmp_path.iterdir())) == 1


BARE_SCHEDULER = """
import asyncio, sys
from distributed import Scheduler

sys.modules["nullcline"] = None

async def serve():
    async with Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(serve())
"""


def test_only_the_workers_need_the_package():
    with ExitStack() as stack:

        def start(*words):
            process = subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        address = start("-c", BARE_SCHEDULER).stdout.readline().strip()
        loopback = "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"
        start("-m", "dask", "worker", address, "--no-nanny", "--no-dashboard", *loopback)
        with working_on(address):
            assert list(everywhere(Name, "xy")) == [Name("x"), Name("y")]
            with pytest.raises(nc.NullclineError, match="positive"):
                later(check_positive, "step", 0)()
