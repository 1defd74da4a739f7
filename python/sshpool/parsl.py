"""A Parsl provider whose blocks are nodes of the pool."""

import contextlib
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

from parsl.jobs.states import JobState, JobStatus
from parsl.providers.base import ExecutionProvider

from sshpool._connection import Call, Connection, logger
from sshpool._htex import adapt_launch
from sshpool._output import last_output
from sshpool._program import Inventory, StrPath
from sshpool._worker import ENGINE_LEASE, choose_python, refuse, worker_params

__all__ = ["PoolProvider"]

_SHARE = """\
export PARSL_CORES=$POOL_CPU
[ "$POOL_MEMORY_MB" = 0 ] || export PARSL_MEMORY_GB=$((POOL_MEMORY_MB * 1000 / 1024))e-3
"""

# Parsl gives up on an executor whose blocks have all FAILED, so an end that is no fault of the worker's is not that.
_STATES = {
    "time": JobState.TIMEOUT,
    "stop": JobState.CANCELLED,
    "preempt": JobState.CANCELLED,
    "drain": JobState.CANCELLED,
    "reboot": JobState.CANCELLED,
    "lease": JobState.CANCELLED,
}


class _Block:
    """One start, which has a place in the hosts' lines until there is room, and then the wait for its end."""

    def __init__(self, connection: Connection, start: Call) -> None:
        self._connection = connection
        self._start = start
        self._end: Call | None = None
        self.status = JobStatus(JobState.PENDING)

    def _nodes(self) -> list[str]:
        started = self._start.done() and self._start.exception() is None
        return [node.id for node in self._start.result().nodes] if started else []

    def refresh(self, lost: set[str]) -> JobStatus:
        if not self.status.terminal:
            self.status = self._look(lost)
        return self.status

    def _look(self, lost: set[str]) -> JobStatus:
        if not self._start.done():
            return JobStatus(JobState.PENDING)
        if error := self._start.exception():
            return JobStatus(JobState.FAILED, str(error))
        if self._connection.closed:
            return JobStatus(JobState.CANCELLED, "pool api has ended")
        # A wait fails if a host is silent when it begins.
        if self._end is None or (self._end.done() and getattr(self._end.exception(), "kind", "") == "partial"):
            self._end = self._connection.begin("wait", ids=self._nodes())
        if not self._end.done():
            return JobStatus(JobState.RUNNING if lost.isdisjoint(self._nodes()) else JobState.UNKNOWN)
        if error := self._end.exception():
            return JobStatus(JobState.FAILED, str(error))
        node = max(self._end.result().nodes, key=lambda node: bool(node.failed))
        state = _STATES.get(node.cause, JobState.FAILED if node.failed else JobState.COMPLETED)
        log = last_output(self._connection, node.id) if state == JobState.FAILED else ""
        return JobStatus(state, f"node {node.id} has ended: {node.reason or node.cause}\n{log}".strip(), node.exit_code)

    def call_off(self) -> "Future[Any]":
        self._start.call_off()
        return self._start

    def stop(self) -> "Call | None":
        """Return None if it has ended, as the ids of its nodes may be others' by now."""
        ended = self.status.terminal or (self._end is not None and self._end.done() and self._end.exception() is None)
        return None if ended or self._connection.closed else self._connection.begin("stop", ids=self._nodes())


class PoolProvider(ExecutionProvider):
    """Each block is one node, or with nodes_per_block a gang. A block that finds no room is pending until it does.

    The keys are a worker's in pool.yaml, such as cpu, memory, gpu, activate and hosts, and win over
    those of the worker that is named. The nodes end with this process, however that ends.

    python: an interpreter on the hosts, in whose folder Parsl's programs are.
    tunnel: workers reach a HighThroughputExecutor over SSH. If False, they dial its address.
    """

    def __init__(
        self,
        *,
        init_blocks: int = 1,
        min_blocks: int = 0,
        max_blocks: int = 1,
        nodes_per_block: int = 1,
        parallelism: float = 1,
        worker: str | None = None,
        config: StrPath | None = None,
        owner: str | None = None,
        name: str = "parsl",
        python: str | None = None,
        tunnel: bool = True,
        **keys: Any,
    ) -> None:
        refuse(keys, "PoolProvider", "command", "master")
        self.init_blocks = init_blocks
        self.min_blocks = min_blocks
        self.max_blocks = max_blocks
        self.nodes_per_block = nodes_per_block
        self.parallelism = parallelism
        self.script_dir = None
        self.resources = {}
        self._tunnel = tunnel
        self._prologue = choose_python(python, worker, keys) + _SHARE
        # Events come by the worker's name, which must be this provider's alone.
        self._params = worker_params(worker, f"{name}-{uuid.uuid4().hex[:8]}", keys, lease=ENGINE_LEASE)
        self._inventory = Inventory.of(config, None, owner)
        self._lost: set[str] = set()
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        with contextlib.closing(Connection(self._inventory)) as connection:
            self._request = connection.call("check", **self._with(command="true")).request
        self.cores_per_node = self._request.cpu or None
        self.mem_per_node = self._request.memory / 2**30 or None

    def __repr__(self) -> str:
        return f"PoolProvider({self._params['name']})"

    def _with(self, **keys: Any) -> dict[str, Any]:
        own = self._params["worker"]
        secrets = {**own.get("secrets", {}), **keys.pop("secrets", {})}
        return {**self._params, "worker": {**own, **keys, "secrets": secrets}}

    def _hear(self, _: str, event: Any) -> None:
        if event.kind == "lost":
            self._lost.add(event.node.id)
        else:
            self._lost.discard(event.node.id)

    @property
    def label(self) -> str:
        return "pool"

    @property
    def status_polling_interval(self) -> int:
        """A status asks no host."""
        return 1

    @contextlib.contextmanager
    def _changing_blocks(self) -> Iterator[None]:
        """Parsl never says that it is done with a provider, so the connection lasts only while there is a block."""
        with self._lock:
            yield
            if self._connection is not None and all(block.status.terminal for block in self.resources.values()):
                self._connection.close()
                self._connection = None

    def submit(self, command: str, tasks_per_node: int, job_name: str = "parsl.auto") -> object:
        if tasks_per_node != 1:
            raise ValueError("a node runs its command once, so tasks_per_node must be 1")
        command, keys = adapt_launch(command, self._tunnel, self._request.gpu)
        params = self._with(command=self._prologue + command, **keys)
        with self._changing_blocks():
            if self._connection is None or self._connection.closed:
                self._connection = Connection(self._inventory)
                self._connection.begin("watch", self._hear, name=self._params["name"])
            start = self._connection.begin("start", count=self.nodes_per_block, wait="3650d", **params)
            job_id = f"{job_name}-{len(self.resources)}"
            self.resources[job_id] = _Block(self._connection, start)
        return job_id

    def status(self, job_ids: list[object]) -> list[JobStatus]:
        with self._changing_blocks():
            return [self.resources[job_id].refresh(self._lost) for job_id in job_ids]

    def cancel(self, job_ids: list[object]) -> list[bool]:
        with self._changing_blocks():
            blocks = [self.resources[job_id] for job_id in job_ids]
            wait([block.call_off() for block in blocks])
            for block, stop in [(block, block.stop()) for block in blocks]:
                if stop is not None and (error := stop.exception()):
                    logger.warning("%s", error)
                elif not block.status.terminal:
                    block.status = JobStatus(JobState.CANCELLED)
            return [block.status.terminal for block in blocks]
