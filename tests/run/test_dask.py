"""A real scheduler and worker processes, on loopback."""

import io
import logging
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import distributed
import pandas as pd
import psutil
import pytest
from runs import assert_begins, assert_same_draws, command, draws_of, progress_of, wait_for_draws

import gpusampler
from gpusampler.core.errors import SamplingError
from gpusampler.data.simulate import simulate_results
from gpusampler.run import dask_workers as cluster
from gpusampler.run.jobs.local import LOOPBACK, local_cluster
from gpusampler.run.jobs.plan import read_jobs
from gpusampler.run.jobs.task import run_job

TOY = {"files": "values.txt", "model": "toy"}


@pytest.fixture(scope="module")
def _client():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            preload=["toy"],
            silence_logs=logging.CRITICAL,
        ) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(_client):
    _client.wait_for_workers(2)
    return _client


def batches_held():
    return sum(map(len, cluster._resident.values()))


def test_chains_spread_over_workers_give_the_same_draws_though_one_is_killed(fit, client):
    fit("here.h5", draws=300)
    with ThreadPoolExecutor(1) as pool:
        options = {"draws": 300, "options": {"sleep": 0.006}, "scheduler": client.scheduler.address}
        running = pool.submit(fit, "spread.h5", **options)
        wait_for_draws("spread.h5")
        assert all(client.run(batches_held).values())
        psutil.Process(min(client.run(os.getpid).values())).kill()
        assert progress_of("spread.h5").draws < 300
        running.result()
    assert_same_draws("spread.h5", "here.h5")
    assert not any(client.run(batches_held).values())


def test_a_real_model_moves_between_workers_and_this_process(client):
    race, options = (
        simulate_results(300),
        {"model": "addp", "warmup": 10, "chains_per_launch": 2, "device": "cpu"},
    )
    gpusampler.fit(race, "here.h5", draws=6, **options)
    gpusampler.fit(race, "spread.h5", draws=3, scheduler=client, **options)
    gpusampler.resume("spread.h5", draws=6, device="cpu")
    assert_same_draws("spread.h5", "here.h5")


def test_idle_workers_are_pointed_out(cli, client):
    errors = cli(f"fit TOY -o run.h5 --draws 1 --chains-per-launch 4 --scheduler {client.scheduler.address}")[
        2
    ]
    assert "Using 1 of 2 workers: a lower --chains-per-launch uses more" in errors


def test_a_failure_on_a_worker_is_told_as_it_would_be_here(fit, client):
    with pytest.raises(SamplingError, match=r"non-finite in chain \d at iteration 30"):
        fit(options={"nan_at": 30}, scheduler=client)


def test_a_batch_survives_failed_jobs_and_then_skips_or_resumes(fit, cli, client):
    jobs = """
        files = "values.txt"
        model = "toy"
        [[job]]
        grid.seed = [1, 2]
        [[job]]
        files = "late.txt"
        [[job]]
        options.nan_at = 25
        [[job]]
        name = "short"
        draws = 10
    """
    Path("jobs.toml").write_text(jobs)
    line = f"batch jobs.toml --device cpu --scheduler {client.scheduler.address}"
    status, output, _ = cli(line)
    table = pd.read_csv(io.StringIO(output), index_col="job")
    assert status == 3
    assert table["status"].tolist() == ["converged", "converged", "failed", "failed", "finished"]
    assert table["seed"].tolist()[:2] == [1, 2]
    assert "late.txt" in table.loc["late", "error"]
    assert "non-finite" in table.loc["nan_at-25", "error"]
    judged = gpusampler.summary(fit("alone.h5", seed=2)).query("role == 'judged'")
    assert_same_draws(table.loc["seed-2", "trace"], "alone.h5")
    assert table.loc["seed-2", "r_hat"] == pytest.approx(judged["r_hat"].max(), abs=1e-5)

    finished = Path("fits/seed-1.h5").read_bytes()
    Path("late.txt").write_text("4 5")
    Path("jobs.toml").write_text(jobs.replace("draws = 10", "").replace("options.nan_at = 25", "seed = 3"))
    assert cli(f"{line} -o table.csv")[:2] == (0, "")
    assert pd.read_csv("table.csv")["action"].tolist() == [
        "skipped",
        "skipped",
        "fitted",
        "fitted",
        "resumed",
    ]
    assert Path("fits/seed-1.h5").read_bytes() == finished


def test_a_batch_gives_each_fold_its_held_out_score(client, recwarn):
    simulate_results(300).to_csv("race.csv", index=False)
    jobs = {
        "files": "race.csv",
        "model": "addp",
        "holdout": 0.2,
        "warmup": 10,
        "draws": 8,
        "grid": {"fold": [0, 1]},
    }
    table = gpusampler.batch(jobs, scheduler=client, device="cpu")
    with pytest.warns(UserWarning, match="not converged"):
        expected = [gpusampler.score(trace)["mean_log_density"] for trace in table["trace"]]
    assert table["mean_log_density"].tolist() == pytest.approx(expected)
    assert expected[0] != expected[1]
    assert not table["converged"].any()

    recwarn.clear()
    assert run_job(read_jobs(jobs)[0], "again", "cpu", 1)["mean_log_density"] == pytest.approx(expected[0])
    assert not recwarn  # a worker would print it among the progress lines


def test_a_job_whose_worker_is_killed_goes_on_from_its_last_commit(fit, client):
    jobs = TOY | {"draws": 300, "chains": 2, "options": {"sleep": 0.006}}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(gpusampler.batch, jobs, scheduler=client, device="cpu")
        wait_for_draws("fits/fit.h5")
        (busy,) = (worker for worker, tasks in client.processing().items() if tasks)
        psutil.Process(client.run(os.getpid)[busy]).kill()
        (row,) = running.result().itertuples()
    assert (row.action, row.draws, row.error) == ("resumed", 300, "")
    fit("alone.h5", draws=300, chains=2)
    assert_same_draws(row.trace, "alone.h5")


def test_a_job_that_kills_every_worker_fails_alone(client):
    jobs = TOY | {"job": [{"options": {"crash_at": 3}}, {"grid": {"seed": [0, 1, 2]}}]}
    table = gpusampler.batch(jobs, scheduler=client, device="cpu")
    assert table["status"].tolist() == ["failed", "converged", "converged", "converged"]
    assert "worker died" in table["error"][0]


def test_an_address_with_no_scheduler_is_refused(refused, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{unused.getsockname()[1]}"
        refused(f"fit TOY -o run.h5 --scheduler {address}", f"cannot reach a Dask scheduler at {address}")


def test_a_local_cluster_gives_each_gpu_one_worker_and_listens_only_on_loopback():
    with local_cluster(2, ["5", "7"]) as client:
        assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["5", "7"]
        assert list(client.nthreads().values()) == [1, 1]
        assert all(address.startswith("tls://") for address in [client.scheduler.address, *client.nthreads()])
        processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {LOOPBACK}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_saves_the_jobs_of_a_local_batch(fit):
    Path("jobs.toml").write_text(
        'files = "values.txt"\nmodel = "toy"\noptions = {sleep = 0.001, apart = 9}\ngrid.seed = [0, 1]'
    )
    with command("batch", "jobs.toml", "--workers", 1, "--device", "cpu", start_new_session=True) as child:
        wait_for_draws("fits/seed-0.h5")
        os.killpg(child.pid, signal.SIGINT)  # a terminal signals the whole group
        output, errors = child.communicate()
    assert (child.returncode, "Traceback" in errors) == (3, False), errors
    assert pd.read_csv(io.StringIO(output))["status"].tolist() == ["interrupted", "not started"]
    assert progress_of("fits/seed-0.h5").status == "interrupted"
    fit("whole.h5", draws=progress_of("fits/seed-0.h5").draws + 1, options={"apart": 9})
    assert_begins(draws_of("whole.h5"), draws_of("fits/seed-0.h5"))
