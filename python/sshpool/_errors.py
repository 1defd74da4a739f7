"""The kinds of pool's errors, as exceptions."""

from collections.abc import Mapping, Sequence
from typing import Any


class PoolError(Exception):
    """Something that pool could not do. The text is pool's own."""

    kind = "failed"
    hosts: Sequence[str] = ()
    """The hosts that did not answer, if that is among the causes."""


class ConfigError(PoolError, ValueError):
    """A mistake in the config, a worker or an argument."""

    kind = "config"
    problems: Sequence[str] = ()


class NoCapacityError(PoolError):
    """Not now: the hosts that fit are full, drained or disabled."""

    kind = "no_capacity"


class UnsatisfiableError(PoolError):
    """No host could ever hold the request."""

    kind = "unsatisfiable"


class UnusableError(PoolError):
    """No node of the worker can start, as when one of its files cannot be read."""

    kind = "unusable"


class OutcomeUnknownError(PoolError):
    """A host fell silent during a start or a submit, which may have taken effect."""

    kind = "outcome_unknown"


class NoNodeError(PoolError, LookupError):
    """The host knows no node by that id."""

    kind = "no_node"


class NoJobError(PoolError, LookupError):
    """No host knows a sweep or a job by that id."""

    kind = "no_job"


class NoFileError(PoolError):
    """A path to copy is not there."""

    kind = "no_file"


class PartialError(PoolError):
    """Hosts that the call needs did not answer."""

    kind = "partial"


class ClosedError(PoolError):
    """The Pool has been closed, or its process has ended."""

    kind = "cancelled"


# Made here, before a program can add subclasses of its own.
_CLASSES = {each.kind: each for each in PoolError.__subclasses__()} | {"protocol": ConfigError}


def exception_of(error: Mapping[str, Any]) -> PoolError:
    """Return the exception for the error of a response. A kind that is newer than this package is a PoolError."""
    data = error.get("data", {})
    exception = _CLASSES.get(data.get("kind"), PoolError)(error["message"])
    vars(exception).update(data)
    return exception
