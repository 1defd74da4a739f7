"""Pool, for scripts and notebooks."""

import datetime
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

from sshpool._connection import Connection, finish, logger
from sshpool._output import read_output
from sshpool._program import Inventory, StrPath
from sshpool._records import Job, JobList, Node, Outcome, Status, Sweep
from sshpool._worker import worker_params

Duration = str | datetime.timedelta
Id = str | Node | Job | Sweep


class Pool:
    """An inventory with its connections. It is safe for use by several threads.

    With no arguments it finds pool.yaml as the command does; they are --config, --hosts and --owner.
    Nodes end with the Pool, or with this process however that ends, unless they have lease="none". Jobs run on.
    """

    def __init__(
        self, config: StrPath | None = None, *, hosts: str | Sequence[str] | None = None, owner: str | None = None
    ) -> None:
        self._connection = Connection(Inventory.of(config, hosts, owner))

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the nodes that have a lease, and return once they are gone."""
        self._connection.close()

    def status(self) -> Status:
        """Ask every host. One that does not answer is no error: its state is "unreachable"."""
        return Status(self._connection.call("status"))

    @overload
    def start(self, worker: str | None = None, *, count: None = None, **keys: Any) -> Node: ...

    @overload
    def start(self, worker: str | None = None, *, count: int, **keys: Any) -> list[Node]: ...

    def start(
        self,
        worker: str | None = None,
        *,
        count: int | None = None,
        name: str | None = None,
        per_host: int | None = None,
        same: str | None = None,
        wait: Duration | None = None,
        queue: bool = False,
        **keys: Any,
    ) -> Node | list[Node]:
        """Start a node and return it once it is ready or, with count, a list of so many, all or none.

        The keys are a worker's in pool.yaml, and win over those of the worker that is named.
        """
        if count == 0:
            return []
        params = worker_params(worker, name, keys)
        call = self._connection.begin("start", count=count, per_host=per_host, same=same, wait=wait, queue=queue, **params)
        try:
            nodes = [Node(node) for node in finish(call).nodes]
        except KeyboardInterrupt:
            if call.done() and call.exception() is None:
                self.stop(*call.result().nodes)
            raise
        # A leader that had to be started comes first.
        return nodes[-1] if count is None else nodes[-count:]

    def nodes(
        self,
        *,
        mine: bool = False,
        owner: str | None = None,
        worker: str | None = None,
        tags: Mapping[str, str] | None = None,
        hosts: str | Sequence[str] | None = None,
        ended: bool = False,
        failed: bool = False,
        usage: bool = False,
    ) -> list[Node]:
        """List the live nodes of every account, or those that match. A warning is logged if hosts are silent."""
        hosts = [hosts] if isinstance(hosts, str) else hosts
        listing = self._connection.call(
            "nodes", mine=mine, owner=owner, worker=worker, tags=tags, hosts=hosts, ended=ended, failed=failed, usage=usage
        )
        if listing.unreachable:
            logger.warning("the list is partial: no answer from %s", ", ".join(listing.unreachable))
        return [Node(node) for node in listing.nodes]

    def stop(self, *ids: Id, grace: Duration | None = None) -> None:
        """End nodes, sweeps and jobs, and return once all of their processes are gone."""
        self._connection.call("stop", ids=_texts(ids), grace=grace)

    def wait(self, *ids: Id, timeout: float | datetime.timedelta | None = None) -> Outcome:
        """Return how nodes, sweeps and jobs ended; a failure is no exception. After a TimeoutError they run on."""
        seconds = timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout
        outcome = Outcome(finish(self._connection.begin("wait", ids=_texts(ids)), seconds))
        outcome["nodes"] = [Node(node) for node in outcome.nodes]
        return outcome

    def submit(
        self,
        worker: str | None = None,
        *,
        array: Iterable[int] | None = None,
        each: Iterable[Sequence[object]] | None = None,
        retries: int = 0,
        after: Id | Sequence[Id] = (),
        count: int | None = None,
        name: str | None = None,
        per_host: int | None = None,
        same: str | None = None,
        **keys: Any,
    ) -> str:
        """Leave jobs on the hosts, to run when there is room, and return the sweep's id.

        There is a job for each index of array, or for each list of words in each, which it appends to the command.
        """
        answer = self._connection.call(
            "submit",
            indexes=None if array is None else list(array),
            each=None if each is None else [_words(words) for words in each],
            retries=retries,
            after=_texts([after] if isinstance(after, (str, dict)) else after),
            count=count,
            per_host=per_host,
            same=same,
            **worker_params(worker, name, keys),
        )
        return str(answer.id)

    def jobs(self, *ids: Id) -> JobList:
        """Describe sweeps and jobs or, with no id, list the sweeps of every account."""
        return JobList(self._connection.call("jobs", ids=_texts(ids)))

    def retry(self, *ids: Id, force: bool = False) -> int:
        """Make the failed and cancelled jobs wait again, and return how many those were."""
        return int(self._connection.call("retry", ids=_texts(ids), force=force).retried)

    def logs(self, id: Id, *, tail: int | None = None, stream: str | None = None) -> str:
        """Return the output of a node, a job or a sweep so far: both streams, or only "stdout" or "stderr"."""
        return "".join(read_output(self._connection, _text(id), tail=tail, stream=stream))

    def follow(self, id: Id, *, tail: int | None = None, stream: str | None = None) -> Iterator[str]:
        """Yield the output in pieces as it comes, until the node or the job has ended."""
        return read_output(self._connection, _text(id), tail=tail, stream=stream, follow=True)

    def copy(self, id: Id, path: StrPath, dest: StrPath = ".") -> None:
        """Bring a file or a folder from a node or a job, as cp -r would. A sweep's jobs fill dest/INDEX/."""
        self._connection.call("copy", id=_text(id), path=path, dest=os.path.join(os.getcwd(), os.path.expanduser(dest)))


def _text(id: Id) -> str:
    if isinstance(id, Mapping):
        return str(id["id"])
    if not isinstance(id, str):
        raise TypeError(f"an id is a str, a Node, a Job or a Sweep, not {type(id).__name__}; pass a list as *ids")
    return id


def _texts(ids: Iterable[Id]) -> list[str]:
    return [_text(id) for id in ids]


def _words(words: Sequence[object]) -> list[str]:
    if isinstance(words, (str, bytes)) or not isinstance(words, Iterable):
        raise TypeError(f"each takes a list of words for each job, as in [[{words!r}]]")
    return [str(word) for word in words]
