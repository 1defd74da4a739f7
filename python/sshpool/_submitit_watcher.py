"""The states of submitit's jobs, in the words that it knows from Slurm."""

import threading
import time
from typing import Any

from submitit.core import core

from sshpool._connection import Call, Connection
from sshpool._errors import NoJobError
from sshpool._program import Inventory

_STATES = {"waiting": "PENDING", "running": "RUNNING", "done": "COMPLETED", "failed": "FAILED", "cancelled": "CANCELLED"}
_CLEANED = {"State": "CLEANED", "Reason": "no host knows the job, as after pool clean"}
_FRESH_SECONDS = 1

_WATCHERS: dict[Inventory, "PoolWatcher"] = {}


def pool_id(job_id: str) -> str:
    return job_id.replace("_", "/")


def watcher_of(inventory: Inventory) -> "PoolWatcher":
    """Jobs are pickled and outlive their executor, so they find their connection here."""
    if inventory not in _WATCHERS:
        _WATCHERS.setdefault(inventory, PoolWatcher(inventory))
    return _WATCHERS[inventory]


class PoolWatcher(core.InfoWatcher):
    """Reads the counts of all sweeps once a second at most, and a sweep's jobs only when its counts have changed."""

    def __init__(self, inventory: Inventory) -> None:
        super().__init__()
        self._inventory = inventory
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._balancing: Call | None = None
        self._counts: dict[str, object] = {}
        self._counts_when_read: dict[str, object] = {}

    @property
    def connection(self) -> Connection:
        with self._lock:
            if self._connection is None or self._connection.closed:
                self._connection, self._balancing = Connection(self._inventory), None
            return self._connection

    def keep_balancing(self) -> None:
        """Only a master moves jobs to hosts that come free, starts gangs, and fails what can start nowhere."""
        with self._lock:
            connection = self.connection
            if self._balancing is None or self._balancing.done():
                self._balancing = connection.begin("balance")

    def get_state(self, job_id: str, mode: str = "standard") -> str:
        return self.get_info(job_id, mode).get("State", "UNKNOWN")

    def get_info(self, job_id: str, mode: str = "standard") -> dict[str, str]:
        sweep = job_id.partition("_")[0]
        with self._lock:
            if mode == "standard" and time.monotonic() - self._last_status_check > _FRESH_SECONDS:
                self.update()
            changed = job_id not in self._info_dict or self._counts.get(sweep) != self._counts_when_read.get(sweep)
            if mode == "force" or (mode == "standard" and changed):
                self._read(sweep, job_id)
            return self._info_dict.get(job_id, {})

    def update(self) -> None:
        self._counts = {sweep.id: sweep.counts for sweep in self.connection.call("jobs").sweeps}
        self._last_status_check = time.monotonic()
        self._num_calls += 1

    def _read(self, sweep: str, job_id: str) -> None:
        try:
            listing = self.connection.call("jobs", ids=[sweep])
        except NoJobError:
            self._counts.pop(sweep, None)
            self._counts_when_read.pop(sweep, None)
            self._info_dict = {id: info for id, info in self._info_dict.items() if info is _CLEANED or not id.startswith(sweep)}
            self._info_dict[job_id] = _CLEANED
            return
        self._counts[sweep] = self._counts_when_read[sweep] = listing.sweeps[0].counts
        self._info_dict.update({f"{sweep}_{job.index}": _info_of(job) for job in listing.jobs})
        if any(job.state in ("waiting", "running") for job in listing.jobs):
            self.keep_balancing()


def _info_of(job: Any) -> dict[str, str]:
    return {
        "JobID": job.id,
        "State": _STATES.get(job.state, "UNKNOWN"),
        "Reason": job.reason,
        "NodeList": job.host,
        "ExitCode": "" if job.exit_code is None else str(job.exit_code),
    }
