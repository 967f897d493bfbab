"""Length-prefixed MessagePack over a socket. Decoding only ever builds the protocol's structs."""

import selectors
import socket
import struct
from typing import Any

import msgspec

from grader.runner.protocol.errors import ProtocolError
from grader.runner.protocol.messages import FromWorker, ToWorker

HEADER = struct.Struct("!I")
CHUNK_BYTES = 1 << 16

TO_WORKER_DECODER = msgspec.msgpack.Decoder(ToWorker)
FROM_WORKER_DECODER = msgspec.msgpack.Decoder(FromWorker)


class Channel:
    def __init__(self, connection: socket.socket, decoder: msgspec.msgpack.Decoder[Any]) -> None:
        self.connection = connection
        self.received_bytes = 0
        self._decoder = decoder
        self._buffer = bytearray()

    def send(self, message: msgspec.Struct) -> None:
        body = msgspec.msgpack.encode(message)
        self.connection.sendall(HEADER.pack(len(body)) + body)

    def poll(self, max_bytes: int = 2**32) -> Any:
        """Return the next message, or None if one more read does not complete it.

        The socket's timeout bounds the read, so a slow sender cannot block the caller.
        """
        if (message := self._decode_message(max_bytes)) is not None:
            return message
        try:
            chunk = self.connection.recv(CHUNK_BYTES)
        except (TimeoutError, BlockingIOError):
            return None
        except ConnectionError:
            chunk = b""
        if not chunk:
            raise EOFError
        self._buffer += chunk
        return self._decode_message(max_bytes)

    def receive(self) -> Any:
        while (message := self.poll()) is None:
            pass
        return message

    def is_readable(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            return bool(selector.select(0))

    def _decode_message(self, max_bytes: int) -> Any:
        if len(self._buffer) < HEADER.size:
            return None
        (size,) = HEADER.unpack_from(self._buffer)
        if size > max_bytes:
            raise ProtocolError(f"message size {size} exceeds max_bytes={max_bytes}")
        end = HEADER.size + size
        if len(self._buffer) < end:
            return None
        try:
            with memoryview(self._buffer)[HEADER.size : end] as body:
                message = self._decoder.decode(body)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise ProtocolError(str(error)[:200]) from None
        del self._buffer[:end]
        self.received_bytes += end
        return message
