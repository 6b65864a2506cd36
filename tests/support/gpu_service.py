"""A stand-in for a GPU server: NAME PORT JOURNAL. It writes down when it takes its memory, and when it frees it."""

import os
import signal
import socket
import sys
import time
from pathlib import Path

name, port, journal = sys.argv[1:]


def note(what):
    with Path(journal).open("a") as file:
        file.write(f"{what} {name} {os.getpid()}\n")


def leave(*_):
    server.close()
    time.sleep(0.2)  # The port closes before the memory is free.
    note("down")
    os._exit(0)


server = socket.socket()
server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
signal.signal(signal.SIGTERM, leave)
note("up")
time.sleep(0.1)
server.bind(("127.0.0.1", int(port)))
server.listen()
while True:
    with server.accept()[0] as connection:
        if connection.recv(1000):
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
