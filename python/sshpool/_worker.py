"""How a worker is described to pool, and what the engines' workers have in common."""

import os
import shlex
import sys
from collections.abc import Mapping
from typing import Any

ENGINE_LEASE = "1m"
"""The node of a lost host is replaced only once its lease is over, which by default takes five minutes."""


def worker_params(base: str | None, name: str | None, keys: Mapping[str, object], **defaults: object) -> dict[str, Any]:
    if base is not None and not isinstance(base, str):
        raise TypeError(f"a worker is named as in the config; to run a command, write command={base!r}")
    return {
        "base": base,
        "name": name,
        "worker": {key: value for key, value in keys.items() if value is not None},
        "defaults": defaults,
        "dir": os.getcwd(),
    }


def choose_python(python: str | None, base: str | None, keys: Mapping[str, object]) -> str:
    """Return shell text that sets $python on a host, and puts its folder first in the PATH.

    An engine wants the same packages on both sides, so this interpreter is the default where a host has it.
    """
    if python is None and (base or keys.get("activate")):
        return "python=python3\n"
    if python is None:
        script = f'python={shlex.quote(sys.executable)}; [ -x "$python" ] || python=python3\n'
    elif python.startswith("~/"):
        script = f"python=~/{shlex.quote(python[2:])}\n"
    else:
        script = f"python={shlex.quote(python)}\n"
    return script + "case $python in */*) PATH=${python%/*}:$PATH ;; esac\n"


def refuse(keys: Mapping[str, object], engine: str, *own: str) -> None:
    """An adapter must not silently replace a key that its user gave."""
    for key in own:
        if key in keys:
            raise TypeError(f"{engine} sets the worker's {key} itself")
