"""Finds the pool command, and starts it as a server."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import IO

from sshpool._errors import PoolError

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Inventory:
    """The command's global flags. None leaves the choice to the command."""

    config: str | None = None
    hosts: str | None = None
    owner: str | None = None

    @classmethod
    def of(cls, config: StrPath | None, hosts: str | Sequence[str] | None, owner: str | None) -> "Inventory":
        return cls(
            config=None if config is None else os.path.abspath(os.path.expanduser(config)),
            hosts=hosts if hosts is None or isinstance(hosts, str) else ",".join(hosts),
            owner=owner,
        )


def find_program() -> str:
    """Prefer the command that came in this package's wheel, as its environment need not be activated."""
    for distribution in metadata.distributions(name="sshpool"):
        for file in distribution.files or ():
            if file.name == "pool" and os.access(path := str(file.locate()), os.X_OK):
                return path
    if found := shutil.which("pool"):
        return found
    raise PoolError("there is no pool command on the PATH; install it, or a wheel of sshpool that holds it")


def start_server(program: str, inventory: Inventory, stderr: IO[bytes]) -> "subprocess.Popen[bytes]":
    flags = [f"--{name}={value}" for name, value in vars(inventory).items() if value is not None]
    return subprocess.Popen(
        [program, "api", *flags],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        # On a terminal it may have to ask for a passphrase. Elsewhere it stays out of our process group,
        # so that it is left to stop the nodes when that is killed, as a notebook's kernel is.
        start_new_session=not os.isatty(0),
    )
