"""A stand-in for `kota stdio` that hands its client to a gateway on a Unix socket: session_stub.py SOCKET [FLAGS]"""

import json
import os
import socket
import sys
import threading

path, *flags = sys.argv[1:]
options = {flag.removeprefix("--"): value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
gateway = socket.socket(socket.AF_UNIX)
gateway.connect(path)
gateway.sendall(json.dumps([options, os.getcwd(), dict(os.environ)]).encode() + b"\n")


def send():
    while data := os.read(0, 1 << 16):
        gateway.sendall(data)
    gateway.shutdown(socket.SHUT_WR)


threading.Thread(target=send, daemon=True).start()
while data := gateway.recv(1 << 16):
    sys.stdout.buffer.write(data)
    sys.stdout.flush()
