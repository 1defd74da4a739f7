"""The submitit plugin: submitit.AutoExecutor(folder, cluster="pool") runs functions as the pool's jobs."""

import atexit
import contextlib
import os
import shlex
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from submitit.core import core, utils

from sshpool._connection import Connection
from sshpool._errors import NoJobError, OutcomeUnknownError
from sshpool._output import last_output
from sshpool._program import Inventory, StrPath
from sshpool._submitit_job import READY, PoolJobEnvironment, can_checkpoint, claim_pickle
from sshpool._submitit_watcher import PoolWatcher, pool_id, watcher_of
from sshpool._worker import choose_python, refuse, worker_params

__all__ = ["PoolExecutor", "PoolJob", "PoolJobEnvironment"]

R_co = TypeVar("R_co", covariant=True)

# A job's __del__ comes too late at the end of the program, when the connection has been closed.
_CANCEL_AT_EXIT: "weakref.WeakSet[PoolJob[Any]]" = weakref.WeakSet()


@atexit.register
def _cancel_marked_jobs() -> None:
    for job in list(_CANCEL_AT_EXIT):
        job.__del__()
        job.cancel_at_deletion(False)


os.register_at_fork(after_in_child=lambda: [job.cancel_at_deletion(False) for job in list(_CANCEL_AT_EXIT)])


class PoolJob(core.Job[R_co]):
    """Its id is SWEEP_INDEX, which the pool command knows as SWEEP/INDEX."""

    _inventory = Inventory()
    _all_tasks = 1

    @property
    def watcher(self) -> PoolWatcher:  # type: ignore[override]
        return watcher_of(self._inventory)

    def _register_in_watcher(self) -> None:
        """The watcher needs no notice, and unpickling a job should start no process."""

    def _belong_to(self, inventory: Inventory) -> "PoolJob[R_co]":
        for job in (self, *self._sub_jobs):
            vars(job).update(_inventory=inventory, _all_tasks=self.num_tasks)
        return self

    def cancel(self, check: bool = True) -> None:
        """Cancel the job and wait until its processes are gone. Without check, only ask for that."""
        stop = self.watcher.connection.begin("stop", ids=[pool_id(self.job_id)])
        if check:
            with contextlib.suppress(NoJobError):
                stop.result()
            self.watcher.get_info(self.job_id, mode="force")

    def cancel_at_deletion(self, value: bool = True) -> core.Job[R_co]:
        _CANCEL_AT_EXIT.add(self)
        return super().cancel_at_deletion(value)

    def _get_outcome_and_result(self) -> tuple[str, Any]:
        """Say why there is no result, and at once: only a job that ran to its end can have one that is still on its way."""
        if not self.paths.result_pickle.exists():
            # A task that raises ends the others.
            for task in range(self._all_tasks):
                theirs = utils.JobPaths(self.paths._folder, self.job_id, task).result_pickle
                if task != self.task_id and theirs.exists() and (result := utils.pickle_load(theirs))[0] == "error":
                    return "error", f"Task {task} failed first:\n{result[1]}"
            info = self.get_info()
            if info["State"] != "COMPLETED" and (info.get("ExitCode") != "1" or self.stdout() is None):
                log = self.stderr() or last_output(self.watcher.connection, pool_id(self.job_id))
                raise utils.UncompletedJobError(f"Job {self.job_id} is {info['State']}: {info['Reason']}\n{log}".strip())
        return super()._get_outcome_and_result()


class _AnyKey(set[str]):
    """Lets every pool_KEY through, for pool to judge.

    It lists none, as submitit would hand the listed names to this plugin even with no prefix, in place of Slurm.
    """

    def __contains__(self, key: object) -> bool:
        return True


class PoolExecutor(core.Executor):
    """Each submit or map_array is one sweep. Any key of a worker in pool.yaml is a parameter: pool_activate, pool_hosts.

    worker: one from the config, whose keys those win over.
    python: the interpreter on the hosts.
    max_num_timeout: how often a function that has a checkpoint method goes on after its time is up.
    """

    job_class = PoolJob

    def __init__(
        self,
        folder: str | Path,
        config: StrPath | None = None,
        owner: str | None = None,
        python: str | None = None,
        max_num_timeout: int = 3,
    ) -> None:
        super().__init__(folder)
        self.max_num_timeout = max_num_timeout
        self._python = python
        self._inventory = Inventory.of(config, None, owner)

    @classmethod
    def affinity(cls) -> int:
        """Installing this package must not move the jobs of a program that names no cluster."""
        return -1

    @classmethod
    def _valid_parameters(cls) -> set[str]:
        return _AnyKey()

    def _internal_update_parameters(self, **kwargs: Any) -> None:
        refuse(kwargs, "submitit", "command", "ready")
        for key in kwargs.keys() & {"config", "owner", "python", "max_num_timeout"}:
            raise TypeError(f"pool_{key} is an argument of AutoExecutor itself, and not a parameter")
        self._connection().call("check", **self._worker({**self.parameters, **kwargs}, staging="", resumes=False))
        super()._internal_update_parameters(**kwargs)

    def _connection(self) -> Connection:
        return watcher_of(self._inventory).connection

    def _root(self) -> Path:
        return utils.JobPaths.get_first_id_independent_folder(self.folder)

    def _worker(self, parameters: Mapping[str, Any], staging: str, resumes: bool) -> dict[str, Any]:
        keys = _worker_keys(parameters)
        arguments = [str(self.folder), staging, f"--tasks-per-node={parameters.get('tasks_per_node', 1)}"]
        if parameters.get("stderr_to_stdout"):
            arguments.append("--stderr-to-stdout")
        if resumes:
            arguments.append("--resumes")
        script = choose_python(self._python, parameters.get("worker"), keys)
        # As under Slurm, so that the modules beside the script can be imported; but not if it has a workdir or files.
        script += f'[ . -ef "$POOL_WORK_DIR" ] && [ -z "$(ls -A)" ] && cd {shlex.quote(os.getcwd())} 2>/dev/null\n'
        keys["command"] = script + 'exec "$python" -m sshpool._submitit_job ' + shlex.join(arguments)
        keys["ready"] = {"log": READY}
        # The grace is the time that a checkpoint may take, and as long as submitit allows under Slurm.
        return worker_params(parameters.get("worker"), parameters.get("name", "submitit"), keys, grace="90s")

    def _internal_process_submissions(self, delayed_submissions: Sequence[utils.DelayedSubmission]) -> list[core.Job[Any]]:
        # Retries are a sweep's, and only functions that can go on from a checkpoint are to have any.
        sweeps = {}
        for resumes in {can_checkpoint(delayed) for delayed in delayed_submissions}:
            alike = [delayed for delayed in delayed_submissions if can_checkpoint(delayed) == resumes]
            sweeps[resumes] = iter(self._submit_sweep(alike, resumes))
        watcher_of(self._inventory).keep_balancing()
        return [next(sweeps[can_checkpoint(delayed)]) for delayed in delayed_submissions]

    def _submit_sweep(self, submissions: Sequence[utils.DelayedSubmission], resumes: bool) -> list[core.Job[Any]]:
        self._root().mkdir(parents=True, exist_ok=True)
        # A job's files are named for its id, which is not known until it may already run.
        staging = Path(tempfile.mkdtemp(prefix=".pool-", dir=self._root()))
        indexes = range(len(submissions))
        nodes = self.parameters.get("nodes", 1)
        try:
            for index, delayed in enumerate(submissions):
                delayed.set_timeout(self.parameters.get("timeout_min", 0), self.max_num_timeout)
                delayed.dump(staging / f"{index}.pkl")
            sweep = self._connection().call(
                "submit",
                indexes=indexes,
                retries=self.max_num_timeout if resumes else 0,
                count=nodes,
                per_host=1 if nodes > 1 else None,
                **self._worker(self.parameters, str(staging), resumes),
            )
        except OutcomeUnknownError:
            raise
        except Exception:
            shutil.rmtree(staging)
            raise
        tasks = range(nodes * self.parameters.get("tasks_per_node", 1))
        jobs: list[core.Job[Any]] = []
        for index in indexes:
            jobs.append(PoolJob(self.folder, f"{sweep.id}_{index}", tasks)._belong_to(self._inventory))
            claim_pickle(staging, index, jobs[-1].paths)
        shutil.rmtree(staging, ignore_errors=True)
        return jobs


def _worker_keys(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Turn submitit's own parameters into a worker's keys. A pool_KEY wins."""
    keys = {key: value for key, value in parameters.items() if key not in ("worker", "name", "nodes", "stderr_to_stdout")}
    tasks = keys.pop("tasks_per_node", 1)
    translated = {}
    if "timeout_min" in keys:
        translated["time"] = f"{keys.pop('timeout_min')}m"
    if "mem_gb" in keys:
        translated["memory"] = f"{keys.pop('mem_gb')}G"
    if "gpus_per_node" in keys:
        translated["gpu"] = keys.pop("gpus_per_node")
    if "cpus_per_task" in keys or tasks > 1:
        translated["cpu"] = keys.pop("cpus_per_task", 1) * tasks
    return {**translated, **keys}
