"""What pool answers with. Each is the command's JSON as a dict, whose keys are attributes too."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any


class Record(dict[str, Any]):
    """A JSON object. Fields that are newer than this package are there, though not typed."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            try:
                return self[name]
            except KeyError:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}") from None

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self]


class Resources(Record):
    """An amount of a host. Sizes are in bytes."""

    cpu: int
    memory: int
    scratch: int
    gpus: list[str]


class Node(Record):
    """One running worker with its share of a host, as it was when pool was asked."""

    id: str
    host: str
    pid: int
    state: str
    reason: str
    account: str
    owner: str
    worker: str
    rank: int | None
    tags: Mapping[str, str]
    resources: Resources
    addr: str
    port: int
    started: str
    ended: str | None
    exit_code: int | None
    cause: str
    failed: bool
    job: str

    def __repr__(self) -> str:
        return f"<Node {self.id} of {self.worker}: {self.state}>"


class Host(Record):
    """One machine."""

    name: str
    state: str
    reason: str
    labels: Mapping[str, str]
    total: Resources
    free: Resources
    nodes: list[Node]
    gpus: list[Mapping[str, Any]]


class Status(Record):
    """Every host at about one moment."""

    hosts: list[Host]


class Sweep(Record):
    """How the jobs of one submit stand."""

    id: str
    owner: str
    worker: str
    counts: Mapping[str, int]
    reason: str
    barred: list[str]


class Job(Record):
    """A worker to run later, with what became of it."""

    id: str
    index: int
    args: list[str]
    state: str
    reason: str
    host: str
    attempts: int
    nodes: list[str]
    exit_code: int | None


class JobList(Record):
    """Some sweeps, and their jobs if they were named."""

    sweeps: list[Sweep]
    jobs: list[Job]
    unreachable: list[str]


class Outcome(Record):
    """How nodes and jobs ended. It has failed unless all did their work."""

    nodes: list[Node]
    sweeps: list[Sweep]
    jobs: list[Job]
    failed: bool
