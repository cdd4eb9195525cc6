"""A Dask cluster on this machine: one worker a GPU, or else a share of the cores each."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gpusampler.backends.cuda.device import import_cupy
from gpusampler.backends.select import select_backend
from gpusampler.core.errors import InputError
from gpusampler.run.dask_workers import dask, distributed

LOOPBACK = "127.0.0.1"


def visible_gpus(device: str) -> list[str]:
    """Each GPU, as CUDA_VISIBLE_DEVICES names it. Counting them leaves them all free for the workers."""
    count = 0
    if device in ("auto", "cuda"):
        with suppress(ImportError, RuntimeError):  # no CuPy, or no driver
            count = import_cupy().cuda.runtime.getDeviceCount()
    if not count:
        select_backend(device)  # refuses "cuda", with the cause
    allotted = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (allotted.split(",") if allotted else [str(number) for number in range(count)])[:count]


class _LeaveCtrlCToClient(distributed.WorkerPlugin):
    """A terminal signals the workers too, which would end them before their jobs have saved."""

    def setup(self, worker: distributed.Worker) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def local_cluster(workers: int, gpus: list[str]) -> Iterator[distributed.Client]:
    """Workers are restarted if they die. TLS with fresh keys keeps the machine's other users out."""
    try:
        security = distributed.Security.temporary()
    except ImportError as error:
        raise InputError(
            "a local cluster needs cryptography: install gpusampler with its `dask` extra"
        ) from error
    network = {"host": LOOPBACK, "protocol": "tls", "security": security}
    scheduler = network | {"port": 0, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    worker = network | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    environments = [{"CUDA_VISIBLE_DEVICES": gpus[at % len(gpus)]} if gpus else {} for at in range(workers)]
    with (
        dask.config.set({"distributed.worker.daemon": False}),  # so that a job may have child processes
        distributed.SpecCluster(
            {
                at: {"cls": distributed.Nanny, "options": worker | {"env": x}}
                for at, x in enumerate(environments)
            },
            {"cls": distributed.Scheduler, "options": scheduler},
            security=security,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        client.register_plugin(_LeaveCtrlCToClient())
        yield client
