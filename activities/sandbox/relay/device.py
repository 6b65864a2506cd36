"""A network device that leads nowhere: a veth pair whose far end only the relay listens to. See rtnetlink(7)."""

import errno
import os
import socket
import struct

ADDRESS = "198.19.255.254"
_NEAR, _FAR = "relay0", "relay1"

_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 20, 24
_REQUEST, _ACKNOWLEDGE, _CREATE = 0x1, 0x4, 0x400
_UP, _NO_ARP = 0x1, 0x80
_IFNAME, _MTU, _LINK_INFO, _KIND, _KIND_DATA, _PEER = 3, 4, 18, 1, 2, 1
_LOCAL, _OUT_DEVICE = 2, 4
_MAIN_TABLE, _STATIC, _SCOPE_LINK, _UNICAST = 254, 4, 253, 1
_ETH_P_IP, _SOL_PACKET, _PACKET_VNET_HDR = 0x800, 263, 15


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _link(name: str, flags: int = 0) -> bytes:
    return struct.pack("BxHiII", 0, 0, 0, flags, flags) + _attribute(_IFNAME, f"{name}\0".encode())


def _request(kind: int, body: bytes) -> None:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(body), kind, _REQUEST | _ACKNOWLEDGE | _CREATE, 0, 0) + body)
        code = -struct.unpack_from("i", kernel.recv(4096), 16)[0]
    if code not in (0, errno.EEXIST):
        raise OSError(code, os.strerror(code))


def set_up() -> socket.socket:
    """Route everything to the device. Gives a socket that reads those frames, and can send frames back."""
    _request(_NEW_LINK, _link("lo", _UP))
    mtu = _attribute(_MTU, struct.pack("I", 32_000))
    if _NEAR not in (name for _, name in socket.if_nameindex()):  # An earlier relay may have made it.
        pair = _attribute(_KIND, b"veth") + _attribute(_KIND_DATA, _attribute(_PEER, _link(_FAR) + mtu))
        _request(_NEW_LINK, _link(_NEAR) + mtu + _attribute(_LINK_INFO, pair))
    # Without ARP a frame is addressed to its own sender: the far end ignores it, and the near end takes it back.
    for name in (_FAR, _NEAR):
        _request(_NEW_LINK, _link(name, _UP | _NO_ARP))
    index = struct.pack("I", socket.if_nametoindex(_NEAR))
    _request(_NEW_ADDRESS, bytes([socket.AF_INET, 32, 0, 0]) + index + _attribute(_LOCAL, socket.inet_aton(ADDRESS)))
    everywhere = struct.pack("8BI", socket.AF_INET, 0, 0, 0, _MAIN_TABLE, _STATIC, _SCOPE_LINK, _UNICAST, 0)
    _request(_NEW_ROUTE, everywhere + _attribute(_OUT_DEVICE, index))

    frames = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    frames.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
    frames.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    frames.bind((_FAR, _ETH_P_IP))
    return frames
