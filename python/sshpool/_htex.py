"""Fits the launch command of Parsl's HighThroughputExecutor to a node.

That command expects the master's folders on the host, a route back to the master, and all of the host's GPUs.
"""

import os
import re
import shlex
from typing import Any

_ADDRESSES = re.compile(r"(?<= -a )\S+")
_PORT = re.compile(r"(?<= --port=)\d+")
_CERTIFICATES = re.compile(r"(?<= --cert_dir ).+?(?= --logdir=)")
_LOGS = re.compile(r"(?<= --logdir=).+?(?= --block_id=)")
_ACCELERATORS = re.compile(r"(?<= --available-accelerators )\S.*$")

# A worker reads the interchange's public key from the file that has its secret one too.
_WORKERS_KEYS = ("client.key_secret", "server.key_secret")


def adapt_launch(command: str, tunnel: bool, gpus: int) -> tuple[str, dict[str, Any]]:
    """Return the command for a node's shell, and the worker's keys that it needs. Any other command is left alone."""
    keys: dict[str, Any] = {}
    addresses, port = _ADDRESSES.search(command), _PORT.search(command)
    if not addresses or not port or "--block_id=" not in command:
        return command, keys
    if tunnel:
        # With several addresses the interchange listens on all, and with one on that alone.
        host = "127.0.0.1" if "," in addresses[0] else addresses[0]
        keys.update(tunnel=True, master=f"[{host}]:{port[0]}" if ":" in host else f"{host}:{port[0]}")
        command = _ADDRESSES.sub('"${POOL_MASTER%:*}"', _PORT.sub('"${POOL_MASTER##*:}"', command, 1), 1)
    certificates = _CERTIFICATES.search(command)
    if certificates and certificates[0] != "None":
        folder = os.path.abspath(certificates[0])
        keys["secrets"] = {name: {"file": os.path.join(folder, name)} for name in _WORKERS_KEYS}
        command = _CERTIFICATES.sub('"$POOL_SECRETS_DIR"', command, 1)
    if logs := _LOGS.search(command):
        choice = f'logs={shlex.quote(logs[0])}; [ -w "$logs" ] || [ -w "${{logs%/*}}" ] || logs=$POOL_WORK_DIR/logs\n'
        command = choice + _LOGS.sub('"$logs"', command, 1)
    return _ACCELERATORS.sub(lambda listed: _own_cards(listed[0], gpus), command), keys


def _own_cards(accelerators: str, gpus: int) -> str:
    """Parsl puts these in CUDA_VISIBLE_DEVICES as they are, where card 0 may be a colleague's."""
    words = []
    for accelerator in accelerators.split():
        places = accelerator.split(",")
        if not all(place.isdecimal() and int(place) < gpus for place in places):
            raise ValueError(
                f"available_accelerators counts a node's own cards from 0, and has {accelerator!r}, "
                f"but the provider has gpu={gpus}"
            )
        words.append(f'"$(echo "$POOL_GPUS," | cut -d, -f{",".join(str(int(place) + 1) for place in places)})"')
    return " ".join(words)
