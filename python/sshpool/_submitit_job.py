"""What a job of the submitit plugin runs on its host."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import FrameType
from typing import ClassVar

from submitit.core import job_environment, submission, utils

READY = "The job's output is in"
"""A job that ends before it has printed this has failed to start, and goes on to the other hosts."""

_LOCAL_RANK = "SUBMITIT_POOL_LOCAL_RANK"
_TASKS_PER_NODE = "SUBMITIT_POOL_TASKS_PER_NODE"


def can_checkpoint(delayed: utils.DelayedSubmission) -> bool:
    return hasattr(delayed.function, "checkpoint") or hasattr(delayed.function, "__submitit_checkpoint__")


def claim_pickle(staging: Path, index: int, paths: utils.JobPaths) -> None:
    """The submitter and the job both do this, so that neither depends on the other's being there."""
    with contextlib.suppress(FileNotFoundError):
        paths.move_temporary_file(staging / f"{index}.pkl", "submitted_pickle")


class PoolJobEnvironment(job_environment.JobEnvironment):
    """What submitit.JobEnvironment() gives inside a job."""

    _env: ClassVar[dict[str, str]] = {
        "job_id": "POOL_JOB",
        "array_task_id": "POOL_INDEX",
        "num_nodes": "POOL_SIZE",
        "node": "POOL_RANK",
        "local_rank": _LOCAL_RANK,
    }

    @property
    def array_job_id(self) -> str:
        return self.raw_job_id.partition("/")[0]

    @property
    def num_tasks(self) -> int:
        return self.num_nodes * int(os.environ[_TASKS_PER_NODE])

    @property
    def global_rank(self) -> int:
        return self.node * int(os.environ[_TASKS_PER_NODE]) + self.local_rank

    @property
    def hostnames(self) -> list[str]:
        """The addresses at which the job's nodes reach each other, by rank."""
        peers = os.environ["POOL_PEERS"]
        return [peer.rpartition(":")[0].strip("[]") for peer in peers.split(",")] if peers else [os.environ["POOL_ADDR"]]

    def _handle_signals(self, paths: utils.JobPaths, submission: utils.DelayedSubmission) -> None:
        """TERM ends an attempt, whatever the cause. The pool knows the cause, and decides whether there is another."""

        task = os.getpid()

        def end_attempt(number: int, _: FrameType | None) -> None:
            # A child of a fork, such as a data loader's, has this handler too, and a stale copy of the function.
            if os.getpid() != task:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
            signal.signal(number, signal.SIG_IGN)
            if refusal := job_environment._checkpoint(submission, paths.submitted_pickle, submission._timeout_countdown):
                raise utils.UncompletedJobError(f"Job not requeued because: {refusal}.")
            sys.exit(128 + number)

        # With no handler, TERM also ends a function that is deep in C code.
        if self.global_rank == 0 and can_checkpoint(submission):
            signal.signal(signal.SIGTERM, end_attempt)


def _run_tasks(count: int) -> int:
    """Run each of a node's tasks in a process of its own. The pool ends the others when this one returns."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    command = [sys.executable, "-m", "sshpool._submitit_job", *sys.argv[1:]]
    tasks = [subprocess.Popen(command, env={**os.environ, _LOCAL_RANK: str(rank)}) for rank in range(count)]
    for _ in tasks:
        if code := os.waitstatus_to_exitcode(os.wait()[1]):
            return code if code > 0 else 128 - code
    return 0


def _is_shared(staging: Path, index: int, paths: utils.JobPaths) -> bool:
    for pickle in (staging / f"{index}.pkl", paths.submitted_pickle):
        # Opening its folder makes NFS look again.
        with contextlib.suppress(OSError), os.scandir(pickle.parent):
            if pickle.exists():
                return True
    return False


def _append(stream: int, path: Path) -> None:
    with path.open("ab") as file:
        os.dup2(file.fileno(), stream)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("staging", type=Path)
    parser.add_argument("--tasks-per-node", type=int, required=True)
    parser.add_argument("--stderr-to-stdout", action="store_true")
    parser.add_argument("--resumes", action="store_true")
    args = parser.parse_args()
    os.environ.update({"SUBMITIT_EXECUTOR": "pool", "SUBMITIT_FOLDER": args.folder, _TASKS_PER_NODE: str(args.tasks_per_node)})
    if args.tasks_per_node > 1 and _LOCAL_RANK not in os.environ:
        return _run_tasks(args.tasks_per_node)
    paths = PoolJobEnvironment().paths
    index = int(os.environ["POOL_INDEX"])
    if not _is_shared(args.staging, index, paths):
        sys.exit(f"submitit needs a shared folder, and {os.environ['POOL_HOST']} does not share {args.staging.parent}")
    claim_pickle(args.staging, index, paths)
    print(READY, paths.stdout, "and", paths.stderr, file=sys.stderr, flush=True)
    if args.resumes and paths.result_pickle.exists():
        # The sweep's retries are for going on from a checkpoint, and this function has already returned or raised.
        return 0 if utils.pickle_load(paths.result_pickle)[0] == "success" else 1
    # An earlier attempt may have been killed while it wrote these.
    paths.result_pickle.unlink(missing_ok=True)
    paths.result_pickle.with_suffix(".pkl.save_tmp").unlink(missing_ok=True)
    if paths.task_id == 0:
        paths.submitted_pickle.with_suffix(".pkl.save_tmp").unlink(missing_ok=True)
    _append(1, paths.stdout)
    _append(2, paths.stdout if args.stderr_to_stdout else paths.stderr)
    submission.process_job(args.folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
