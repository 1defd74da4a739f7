"""An elastic node pool of the machines that ssh can reach.

    with Pool() as pool:
        node = pool.start(command=["python", "train.py"], gpu=1, files=["."])
        pool.wait(node)

The engines' adapters are in sshpool.dask, sshpool.parsl and sshpool.submitit.
"""

from sshpool._errors import (
    ClosedError,
    ConfigError,
    NoCapacityError,
    NoFileError,
    NoJobError,
    NoNodeError,
    OutcomeUnknownError,
    PartialError,
    PoolError,
    UnsatisfiableError,
    UnusableError,
)
from sshpool._pool import Pool
from sshpool._records import Host, Job, JobList, Node, Outcome, Resources, Status, Sweep

__all__ = [
    "ClosedError",
    "ConfigError",
    "Host",
    "Job",
    "JobList",
    "NoCapacityError",
    "NoFileError",
    "NoJobError",
    "NoNodeError",
    "Node",
    "Outcome",
    "OutcomeUnknownError",
    "PartialError",
    "Pool",
    "PoolError",
    "Resources",
    "Status",
    "Sweep",
    "UnsatisfiableError",
    "UnusableError",
]
