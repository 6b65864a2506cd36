"""Catching every outgoing connection, with the kernel's own TCP at both ends.

A packet for the outside comes straight back with its addresses swapped and its ports changed, so that it arrives at the
relay's listener. A connection's first packet is held until the far host has answered. If that is a no, the packet is
turned to a closed port instead, and the program's `connect` fails as it would anywhere.
"""

import asyncio
import itertools
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from . import device
from .streams import Stream, splice

_VIRTIO = 10
_IP = _VIRTIO + 14  # After the virtio and Ethernet headers.
_NEEDS_CHECKSUM, _CHECKSUM_AT = 1, 16
_SYN, _ACK = 0x02, 0x10
_MOST_CONNECTIONS = 512
_HANDSHAKE_SECONDS = 10
_WINDOW = 1 << 16  # Keeps what is in flight within the packet socket's buffer.


@dataclass
class _Flow:
    key: tuple[str, int, int]  # The far address, the far port and the program's port.
    first_sequence: bytes
    alias: int  # The port that it seems to the listener to come from.
    accepted: asyncio.Future[Stream]
    turned_to: int = 0  # Until the far host has answered.


class Mirror:
    def __init__(
        self, dial: Callable[[str, int], Awaitable[Stream | None]], report_datagram: Callable[[str, int], None]
    ) -> None:
        self._dial, self._report_datagram = dial, report_datagram
        self._frames = device.set_up()
        self._listener, self._closed = socket.create_server((device.ADDRESS, 0)), socket.socket()
        for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            self._listener.setsockopt(socket.SOL_SOCKET, option, _WINDOW)
        self._closed.bind((device.ADDRESS, 0))
        self._open_port, self._closed_port = self._listener.getsockname()[1], self._closed.getsockname()[1]
        self._by_key: dict[tuple[str, int, int], _Flow] = {}
        self._by_alias: dict[int, _Flow] = {}
        self._aliases = itertools.cycle(range(10_000, 20_000))  # A flow is forgotten when its alias comes round.
        self._carrying: dict[int, asyncio.Task[None]] = {}

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._accept, sock=self._listener, backlog=_MOST_CONNECTIONS)
        asyncio.get_running_loop().add_reader(self._frames, self._read)

    def _read(self) -> None:
        with suppress(OSError, struct.error):
            for _ in range(64):
                self._take(bytearray(self._frames.recv(1 << 17)))

    def _take(self, frame: bytearray) -> None:
        start, address = _IP + (frame[_IP] & 0xF) * 4, socket.inet_ntoa(frame[_IP + 16 : _IP + 20])
        source, port = struct.unpack_from("!HH", frame, start)
        if frame[_IP + 9] == socket.IPPROTO_UDP:
            self._report_datagram(address, port)
        elif frame[_IP + 9] != socket.IPPROTO_TCP:
            return
        elif source in (self._open_port, self._closed_port):
            if flow := self._by_alias.get(port):
                self._send_back(frame, *flow.key[1:])
        else:
            flow, sequence = self._by_key.get(key := (address, port, source)), bytes(frame[start + 4 : start + 8])
            if frame[start + 13] & (_SYN | _ACK) == _SYN and not (flow and flow.first_sequence == sequence):
                self._open(key, sequence, frame)
            elif flow and flow.turned_to:
                self._send_back(frame, flow.alias, flow.turned_to)

    def _send_back(self, frame: bytearray, source: int, port: int) -> None:
        frame[_IP + 12 : _IP + 20] = frame[_IP + 16 : _IP + 20] + frame[_IP + 12 : _IP + 16]
        struct.pack_into("!HH", frame, start := _IP + (frame[_IP] & 0xF) * 4, source, port)
        # The kernel takes a checksum that is "yet to be computed" as good, since the frame never left the machine.
        frame[0] = _NEEDS_CHECKSUM
        struct.pack_into("HH", frame, 6, start - _VIRTIO, _CHECKSUM_AT)
        with suppress(OSError):  # TCP sends again what is lost.
            self._frames.send(frame)

    def _open(self, key: tuple[str, int, int], sequence: bytes, frame: bytearray) -> None:
        if len(self._carrying) >= _MOST_CONNECTIONS:
            return
        alias = next(alias for alias in self._aliases if alias not in self._carrying)
        if (old := self._by_alias.get(alias)) and self._by_key.get(old.key) is old:
            del self._by_key[old.key]
        flow = self._by_key[key] = self._by_alias[alias] = _Flow(key, sequence, alias, asyncio.Future())
        self._carrying[alias] = asyncio.create_task(self._carry(flow, frame))
        self._carrying[alias].add_done_callback(lambda _: self._carrying.pop(alias))

    async def _carry(self, flow: _Flow, first_frame: bytearray) -> None:
        far = await self._dial(*flow.key[:2])
        flow.turned_to = self._open_port if far else self._closed_port
        self._send_back(first_frame, flow.alias, flow.turned_to)
        if far:
            with suppress(TimeoutError):
                await splice(await asyncio.wait_for(flow.accepted, _HANDSHAKE_SECONDS), far)
            far[1].close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address, alias = writer.get_extra_info("peername") or ("", 0)
        if (flow := self._by_alias.get(alias)) and flow.key[0] == address and not flow.accepted.done():
            flow.accepted.set_result((reader, writer))
        else:
            writer.close()
