"""Tell whether a TCP connection within this machine was made by the server's own user.

Linux answers through sock_diag(7). psutil gives no socket's user, and /proc/net/tcp takes
milliseconds to read and can skip a line while other connections change.
"""

import os
import socket
import struct
import sys
from collections.abc import Sequence
from typing import Any

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type and flags
_QUESTION = struct.Struct("=BB2xi4s16s16s4xq")  # inet_diag_req_v2
_ANSWER = struct.Struct("=xB62xII")  # inet_diag_msg: state, user and inode
_ANY = -1
_LISTENING = 10
# In a user namespace, every user from outside it appears as this one.
_NOBODY = 65_534


def is_own_user(client: Sequence[Any], server: Sequence[Any]) -> bool:
    """Whether this process's user holds the client's end. False if that cannot be told.

    Both are an address and a port.
    """
    if sys.platform != "linux":
        return False
    try:
        state, user, inode = _describe(client, server)
    except OSError:
        return False
    # A closed socket has no inode and is said to be root's. For one that is gone, Linux describes
    # whichever now listens on its port.
    return inode != 0 and state != _LISTENING and user == os.geteuid() != _NOBODY


def can_tell_users(listener: socket.socket) -> bool:
    """Not on macOS, nor in a sandbox that lacks sock_diag."""
    with socket.socket(listener.family) as probe:
        probe.connect_ex(listener.getsockname())
        return is_own_user(probe.getsockname(), listener.getsockname())


def _describe(local: Sequence[Any], remote: Sequence[Any]) -> tuple[int, ...]:
    family = socket.AF_INET6 if ":" in local[0] else socket.AF_INET
    ports = struct.pack("!HH", local[1], remote[1])
    addresses = (socket.inet_pton(family, end[0]) for end in (local, remote))
    question = _QUESTION.pack(family, socket.IPPROTO_TCP, _ANY, ports, *addresses, _ANY)
    header = _HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.connect((0, 0))  # Then no other process can send to it.
        kernel.send(header + question)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)  # It is there once `send` returns.
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("There is no such connection.")
    return _ANSWER.unpack_from(answer, _HEADER.size)
