"""A Dask cluster whose workers are nodes of the pool."""

import asyncio
import contextlib
import inspect
import math
import shlex
import uuid
from collections.abc import Collection, Generator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from dask.utils import parse_bytes
from distributed import Scheduler
from distributed.comm.addressing import get_address_host_port, unparse_host_port
from distributed.core import Status, rpc
from distributed.deploy.adaptive import Adaptive
from distributed.deploy.cluster import Cluster
from distributed.utils import NoOpAwaitable

from sshpool._connection import Call, Connection, logger
from sshpool._errors import ClosedError, PoolError
from sshpool._program import Inventory, StrPath
from sshpool._worker import ENGINE_LEASE, choose_python, refuse, worker_params

__all__ = ["PoolCluster"]

_WORKER = """\
[ "$POOL_MEMORY_MB" = 0 ] && memory=auto || memory=${POOL_MEMORY_MB}MiB
exec "$python" -m distributed.cli.dask_worker "$POOL_MASTER" --name "$POOL_NODE_ID" --host "[$POOL_ADDR]" \\
  --nthreads "$POOL_CPU" --memory-limit "$memory" --local-directory "$POOL_SCRATCH_DIR" --no-dashboard """


class _Adaptive(Adaptive):
    """Dask says how many workers it wants. The pool retires the others, each just before it stops the node."""

    async def scale_down(self, workers: Any) -> None:
        assert isinstance(self.cluster, PoolCluster)
        self.cluster.scale_down(workers)


class PoolCluster(Cluster):
    """A scheduler in this process, and one Dask worker on each node, with a thread for each of its CPUs.

    The keys are a worker's in pool.yaml, such as cpu, memory, gpu, activate and hosts, and win over
    those of the worker that is named. The nodes end with the cluster, or with this process however that ends.

    python: the interpreter on the hosts.
    tunnel: workers reach the scheduler over SSH. If False, it listens on the network.
    worker_args: more arguments for `dask worker`.
    scheduler_options: arguments for distributed.Scheduler.
    """

    def __init__(
        self,
        n_workers: int = 0,
        *,
        worker: str | None = None,
        config: StrPath | None = None,
        owner: str | None = None,
        python: str | None = None,
        tunnel: bool = True,
        worker_args: Sequence[str] = (),
        scheduler_options: Mapping[str, Any] | None = None,
        name: str | None = None,
        asynchronous: bool = False,
        loop: Any = None,
        **keys: Any,
    ) -> None:
        refuse(keys, "PoolCluster", "command")
        _check_arguments(worker_args)
        self._target = _count(n_workers)
        super().__init__(asynchronous=asynchronous, loop=loop, name=name, quiet=True)  # type: ignore[no-untyped-call]
        own = {
            "command": choose_python(python, worker, keys) + _WORKER + shlex.join(worker_args),
            "tunnel": tunnel,
            "ready": {"log": "Registered to:"},
        }
        # Each thread runs a task of its own. Dask's log must reach the pool, as it is the sign of readiness.
        env = {"OMP_NUM_THREADS": "1", "DASK_LOGGING__DISTRIBUTED": "info"}
        # A Scaler takes all nodes of its worker's name for its own.
        unique = f"{name or 'dask'}-{uuid.uuid4().hex[:8]}"
        self._worker = worker_params(worker, unique, {**own, **keys}, env=env, lease=ENGINE_LEASE)
        self._inventory = Inventory.of(config, None, owner)
        self._scheduler_options: dict[str, Any] = {
            "host": "127.0.0.1" if tunnel else None,
            "dashboard": True,
            "dashboard_address": "127.0.0.1:8787",
            **(scheduler_options or {}),
        }
        self._starting: asyncio.Future[None] | None = None
        self._resources = contextlib.AsyncExitStack()
        self._asked: Future[None] = Future()
        self._failure: PoolError | None = None
        self._anyone_joined = False
        if not self.called_from_running_loop:
            self._loop_runner.start()  # type: ignore[no-untyped-call]
            try:
                self.sync(self.__aenter__)  # type: ignore[no-untyped-call]
            except BaseException:
                self.close()
                raise

    def __await__(self) -> Generator[Any, None, "PoolCluster"]:
        self._starting = self._starting or asyncio.ensure_future(self._start())
        yield from asyncio.shield(self._starting).__await__()
        return self

    async def _start(self) -> None:
        self.status = Status.starting
        try:
            self._connection = await asyncio.to_thread(Connection, self._inventory)
            self._resources.push_async_callback(asyncio.to_thread, self._connection.close)
            self.scheduler: Scheduler = await Scheduler(**self._scheduler_options)
            self._resources.push_async_callback(self.scheduler.close)
            # Nodes are stopped before the scheduler goes, or the pool would replace the workers that it closes.
            self._resources.push_async_callback(asyncio.to_thread, self._connection.close)
            self.scheduler_comm = rpc(self.scheduler.address)  # type: ignore[no-untyped-call]
            await self._start_scaler()
            await super()._start()  # type: ignore[no-untyped-call]
        except BaseException:
            await self._resources.aclose()
            self.status = Status.closed
            raise

    async def _start_scaler(self) -> None:
        self._asyncio_loop = asyncio.get_running_loop()
        self._worker["worker"].setdefault("master", unparse_host_port(*get_address_host_port(self.scheduler.address)))
        self._request = (await asyncio.wrap_future(self._connection.begin("check", **self._worker))).request
        # Dask's Adaptive has waited already by the time that it wants fewer workers.
        self._scaler: Call = self._connection.begin("autoscale", self._hear, fresh=True, idle_timeout="1ms", **self._worker)
        self._scaler.add_done_callback(self._scaler_ended)
        await asyncio.wrap_future(self._asked)

    def _scaler_ended(self, call: "Future[Any]") -> None:
        error = call.exception()
        if not self._asked.done():
            self._asked.set_exception(error or ClosedError("the cluster is closed"))
        elif not self._connection.closed_on_purpose:
            logger.error("the cluster gets no more workers: %s", error)

    def _hear(self, method: str, params: Any) -> "Future[Any] | None":
        if method == "demand":
            if not self._asked.done():
                self._asked.set_result(None)
            return asyncio.run_coroutine_threadsafe(self._demand(), self._asyncio_loop)
        if method == "retire":
            return asyncio.run_coroutine_threadsafe(self._retire(params.node), self._asyncio_loop)
        if method == "failure" and params.failure.kind == "start":
            self._failure = PoolError(params.failure.error)
        return None

    def _busy_workers(self) -> dict[str, bool]:
        """A worker that Dask would close to meet the target is not busy: its tasks are run again elsewhere."""
        workers = self.scheduler.workers.values()
        surplus = self.scheduler.workers_to_close(target=self._target) if len(workers) > self._target else []
        return {str(each.name): bool(each.processing) and each.address not in surplus for each in workers}

    async def _demand(self) -> object:
        joined = {name: {"busy": busy} for name, busy in self._busy_workers().items()}
        self._anyone_joined = self._anyone_joined or bool(joined)
        return {"min_nodes": self._target, "joined": joined}

    async def _retire(self, node: str) -> object:
        busy = self._busy_workers().get(node)
        if busy is None or busy:
            return {"retired": not busy}
        moved = await self.scheduler.retire_workers(names=[node], close_workers=False)
        # The last worker has nowhere to put its results, and must go all the same if none is wanted.
        return {"retired": bool(moved) or self._target == 0}

    def _workers_for(self, cores: int | None, memory: str | int | None) -> list[float]:
        """Return how many workers each of the totals that is given comes to."""
        if memory is not None and not self._request.memory:
            raise ValueError("a total of memory needs a cluster whose workers have a memory")
        by_cores = [] if cores is None else [cores / max(self._request.cpu, 1)]
        return by_cores + ([] if memory is None else [parse_bytes(memory) / self._request.memory])

    def scale(self, n: int = 0, memory: str | int | None = None, cores: int | None = None) -> Any:
        """Keep n workers, or enough for the totals, or as many as there is room for. It returns at once; see wait_for_workers."""
        self._target = max([_count(n), *map(math.ceil, self._workers_for(cores, memory))])
        if self.status == Status.running:
            if self._scaler.done():
                self._scaler.result()
            self._connection.notify("wake", call=self._scaler.id)
        elif self.status in (Status.closing, Status.closed):
            raise ClosedError("the cluster is closed")
        return NoOpAwaitable() if self.asynchronous else None

    def scale_down(self, workers: Collection[str]) -> None:
        """Keep so many fewer. Dask's Adaptive calls it."""
        self.scale(max(self._target - len(workers), 0))

    def adapt(
        self,
        Adaptive: type[Adaptive] = _Adaptive,
        *,
        minimum: int = 0,
        maximum: float = math.inf,
        minimum_cores: int | None = None,
        maximum_cores: int | None = None,
        minimum_memory: str | int | None = None,
        maximum_memory: str | int | None = None,
        **kwargs: Any,
    ) -> Adaptive:
        """Follow the scheduler's load. Further options are those of distributed.Adaptive."""
        # Adaptive would keep a misspelt limit for the scheduler, and fail only when it first shrinks.
        known = {"memory_ratio", *inspect.signature(_Adaptive).parameters, *inspect.signature(Adaptive).parameters}
        if unknown := sorted(kwargs.keys() - known):
            raise TypeError(f"adapt has no option {unknown[0]!r}")
        minimum = max([minimum, *map(math.ceil, self._workers_for(minimum_cores, minimum_memory))])
        maximum = min([maximum, *map(math.floor, self._workers_for(maximum_cores, maximum_memory))])
        return super().adapt(Adaptive, minimum=minimum, maximum=maximum, **kwargs)

    @property
    def workers(self) -> set[str]:
        """As many names as workers are wanted: those that have joined, and placeholders for the rest."""
        names = sorted(map(str, self.observed))[: self._target]
        return {*names, *(f"wanted-{i}" for i in range(len(names), self._target))}

    def scaler_status(self) -> Any:
        """Return what the pool runs for the cluster, and why it cannot start more."""
        return self.sync(self._scaler_status)  # type: ignore[no-untyped-call]

    async def _scaler_status(self) -> Any:
        return await asyncio.wrap_future(self._connection.begin("scaler", call=self._scaler.id))

    async def _wait_for_workers(self, n_workers: int = 0, timeout: float | None = None) -> None:
        """Raise pool's own error, where Dask would wait for ever for workers that cannot come."""
        self._failure = None
        waiting = asyncio.ensure_future(super()._wait_for_workers(n_workers, timeout))  # type: ignore[no-untyped-call]
        try:
            while not (await asyncio.wait([waiting], timeout=0.1))[0]:
                if self._scaler.done():
                    self._scaler.result()
                if self._failure is not None and not self._anyone_joined:
                    raise self._failure
        finally:
            waiting.cancel()
        error = waiting.exception()
        if isinstance(error, TimeoutError) and (backoffs := (await self._scaler_status()).backoffs):
            raise error from PoolError(backoffs[0].error)
        waiting.result()

    async def _close(self) -> None:
        if self._starting is not None:
            await asyncio.wait([self._starting])
        await super()._close()  # type: ignore[no-untyped-call]
        await self._resources.aclose()

    def close(self, timeout: float | None = None) -> Any:
        """Stop the nodes and the scheduler, and return once they are gone."""
        closing = super().close(timeout)
        if not self.asynchronous:
            self._loop_runner.stop()  # type: ignore[no-untyped-call]
        return closing


def _count(workers: int) -> int:
    if workers < 0 or workers != int(workers):
        raise ValueError(f"{workers} is not a number of workers")
    return int(workers)


def _check_arguments(worker_args: Sequence[str]) -> None:
    if isinstance(worker_args, str):
        raise TypeError("worker_args takes a list of words")
    for argument in worker_args:
        if argument.partition("=")[0] in ("--nworkers", "--name"):
            raise ValueError(
                f"a node is one Dask worker, named by its id, so it takes no {argument}; for more processes, use cpu=1"
            )
