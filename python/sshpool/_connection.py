"""A JSON-RPC client of one `pool api` process."""

import atexit
import contextlib
import datetime
import io
import itertools
import json
import logging
import operator
import os
import queue
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any

from sshpool._errors import ClosedError, PoolError, exception_of
from sshpool._program import Inventory, find_program, start_server
from sshpool._records import Record

logger = logging.getLogger("sshpool")

Listener = Callable[[str, Any], "Future[Any] | None"]
"""Gets the method and params of each message about a call, and gives a request's answer. It must not block."""

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING}
_CLOSED = "the pool is closed"
_OPEN: set["Connection"] = set()


class Call(Future[Any]):
    """A request that has been sent."""

    def __init__(self, connection: "Connection", number: int, listener: Listener | None) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self.connection = connection
        self.id = number
        self.listener = listener

    def call_off(self) -> None:
        """Ask pool to give the call up. It ends with an error once that is done, unless it was too late."""
        if not self.done():
            self.connection.notify("cancel", call=self.id)


class Connection:
    """Safe for use by several threads. The process stops its leased nodes when our end of its stdin closes."""

    def __init__(self, inventory: Inventory) -> None:
        self._program = find_program()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - the reader closes it
        self._process = start_server(self._program, inventory, self._stderr)
        # The garbage collector may run a __del__ that makes a call, in a thread that holds the lock.
        self._lock = threading.RLock()
        self._numbers = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._ended: str | None = None
        self._refusal: PoolError | None = None
        # A thread writes, so that Ctrl-C cannot leave half a message in the pipe.
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, name="sshpool-reader", daemon=True)
        _OPEN.add(self)
        threading.Thread(target=self._write, name="sshpool-writer", daemon=True).start()
        self._reader.start()
        try:
            self.call("version")
        except BaseException:
            self.close()
            raise

    @property
    def closed(self) -> bool:
        return self._ended is not None

    @property
    def closed_on_purpose(self) -> bool:
        return self._ended == _CLOSED

    def begin(self, method: str, listener: Listener | None = None, /, **params: object) -> Call:
        call = Call(self, next(self._numbers), listener)
        line = _encode(id=call.id, method=method, params=params)
        with self._lock:
            if self._ended is not None:
                raise self._refusal or ClosedError(self._ended)
            self._calls[call.id] = call
            self._lines.put(line)
        return call

    def call(self, method: str, /, **params: object) -> Any:
        return finish(self.begin(method, **params))

    def notify(self, method: str, /, **params: object) -> None:
        self._lines.put(_encode(method=method, params=params))

    def close(self) -> None:
        """Return once the leased nodes have been stopped. pool cancels the calls that wait, and finishes the others."""
        with self._lock:
            if self._ended is None:
                self._ended = _CLOSED
                self._lines.put(None)
        if self in _OPEN and threading.current_thread() is not self._reader:
            self._reader.join()

    def _write(self) -> None:
        assert self._process.stdin is not None
        # The reader tells of a process that has ended.
        with contextlib.suppress(BrokenPipeError), self._process.stdin as pipe:
            for line in iter(self._lines.get, None):
                rest = memoryview(line)
                while rest:
                    rest = rest[pipe.write(rest) :]

    def _read(self) -> None:
        assert isinstance(self._process.stdout, io.RawIOBase)
        with io.BufferedReader(self._process.stdout) as pipe:
            for line in pipe:
                try:
                    self._receive(json.loads(line, object_hook=Record))
                except Exception:
                    logger.exception("cannot handle this from pool api: %.200r", line)
        self._lines.put(None)
        code = self._process.wait()
        with self._stderr:
            self._stderr.seek(0)
            said = self._stderr.read().decode(errors="replace").strip()
        with self._lock:
            if self._ended is not None and code != 0 and self._refusal is None:
                logger.warning("%s", said)
            self._ended = self._ended or f"{self._program} api has ended with code {code}\n{said}".strip()
            calls, self._calls = self._calls, {}
        for call in calls.values():
            call.set_exception(self._refusal or ClosedError(self._ended))
        _OPEN.discard(self)

    def _receive(self, message: Mapping[str, Any]) -> None:
        if message.get("method") == "log":
            logger.log(_LEVELS.get(message["params"].level, logging.ERROR), "%s", message["params"].text)
        elif "method" in message:
            self._pass_on(message)
        elif message["id"] is None:
            # We send nothing whose id pool cannot read, so this is why it could not begin.
            self._refusal = exception_of(message["error"])
        else:
            with self._lock:
                call = self._calls.pop(message["id"])
            if "error" in message and self.closed_on_purpose and message["error"].data.kind == "cancelled":
                call.set_exception(ClosedError(_CLOSED))
            elif "error" in message:
                call.set_exception(exception_of(message["error"]))
            else:
                call.set_result(message["result"])

    def _pass_on(self, message: Mapping[str, Any]) -> None:
        call = self._calls.get(message["params"].get("call"))
        answer = call.listener(message["method"], message["params"]) if call and call.listener else None
        if answer is not None and "id" in message:
            answer.add_done_callback(lambda done: self._respond(message["id"], done))

    def _respond(self, request: object, answer: "Future[Any]") -> None:
        if error := "cancelled" if answer.cancelled() else answer.exception():
            self._lines.put(_encode(id=request, error={"code": 1, "message": repr(error)}))
        else:
            self._lines.put(_encode(id=request, result=answer.result()))

    def _disown(self) -> None:
        """A child of a fork that kept the pipe open would keep the nodes running after its parent's death."""
        self._lock = threading.RLock()
        self._ended = "the pool belongs to the process that this one was forked from; make a new one"
        assert self._process.stdin is not None
        self._process.stdin.close()


def finish(call: Call, timeout: float | None = None) -> Any:
    """Return a call's result. Ctrl-C and the timeout call it off, and wait until pool has undone it."""
    try:
        if not wait([call], timeout).done:
            raise TimeoutError(f"the timeout of {timeout} s came first")
    except BaseException:
        call.call_off()
        wait([call])
        raise
    return call.result()


def _encode(**members: object) -> bytes:
    # Text that is not Unicode fails here, where an escape would let it arrive as something else.
    text = json.dumps({"jsonrpc": "2.0", **members}, ensure_ascii=False, allow_nan=False, default=_plain)
    return text.encode() + b"\n"


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (range, set, frozenset)):
        return list(value)
    if hasattr(value, "__index__"):  # NumPy's integers
        return operator.index(value)
    raise TypeError(f"pool cannot take a value of type {type(value).__name__}")


def _close_all() -> None:
    for connection in list(_OPEN):
        connection.close()


def _disown_all() -> None:
    while _OPEN:
        _OPEN.pop()._disown()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown_all)
