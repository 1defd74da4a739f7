"""The output of a node or a job, as text."""

import base64
import codecs
import collections
import queue
from collections.abc import Iterator
from typing import Any

from sshpool._connection import Connection
from sshpool._errors import PoolError


def read_output(
    connection: Connection, id: str, *, tail: int | None, stream: str | None = None, follow: bool = False
) -> Iterator[str]:
    if stream not in (None, "stdout", "stderr"):
        raise ValueError(f'stream is "stdout" or "stderr", not {stream!r}')
    pieces: queue.SimpleQueue[Any] = queue.SimpleQueue()
    call = connection.begin("logs", lambda _, piece: pieces.put(piece), id=id, tail=tail, follow=follow)
    call.add_done_callback(lambda _: pieces.put(None))
    # A piece may end in the middle of a character.
    decoders: dict[object, codecs.IncrementalDecoder]
    decoders = collections.defaultdict(lambda: codecs.getincrementaldecoder("utf-8")("replace"))
    try:
        for piece in iter(pieces.get, None):
            if stream in (None, piece.stream):
                yield decoders[piece.id, piece.rank, piece.stream].decode(base64.b64decode(piece.data))
    finally:
        call.call_off()
    yield from filter(None, (decoder.decode(b"", final=True) for decoder in decoders.values()))
    call.result()


def last_output(connection: Connection, id: str) -> str:
    """Return the end of a log for an error's text, or why it cannot be had."""
    try:
        return "".join(read_output(connection, id, tail=40))
    except PoolError as error:
        return f"(no log: {error})"
