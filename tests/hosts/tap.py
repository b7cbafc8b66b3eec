"""What somebody on the link between test hosts can do to a control stream.

tap.py watch FILE END       writes all packets to FILE, until the file END exists
tap.py relay PORT FAULT SIDE  prints a port and carries one call from there to head's PORT in the background. It damages
                            the first record after the handshake from SIDE, which is caller or callee
"""
import os
import select
import socket
import sys

HANDSHAKE_PIECES = 2  # of each side, which waits for an answer to each of them but the callee's last
SO_RCVBUFFORCE = 33


def watch(path: str, end: str) -> None:
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
    link.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
    with open(path, "wb") as packets:
        while True:
            is_over = os.path.exists(end)
            if select.select([link], [], [], 0.02)[0]:
                packets.write(link.recv(1 << 17))
            elif is_over:
                return


def damage(piece: bytes, fault: str) -> bytes:
    return {"change": piece[:-1] + bytes([piece[-1] ^ 1]), "replay": piece + piece, "cut": piece[:-1]}[fault]


def relay(port: str, fault: str, side: str) -> None:
    listener = socket.create_server(("", 0))
    print(listener.getsockname()[1], flush=True)
    if os.fork():
        return
    os.close(1)
    caller = listener.accept()[0]
    callee = socket.create_connection(("192.0.2.254", int(port)))
    target, pieces = caller if side == "caller" else callee, 0
    while True:
        for source in select.select([caller, callee], [], [])[0]:
            pieces += source is target
            piece = source.recv(1 if source is target is callee and pieces == HANDSHAKE_PIECES else 1 << 16)
            is_due = source is target and pieces == HANDSHAKE_PIECES + 1
            (callee if source is caller else caller).sendall(damage(piece, fault) if is_due else piece)
            if not piece or is_due and fault == "cut":
                return


if os.environ.get("INSIDE_TEST_HOSTS") != "1":
    sys.exit("this runs only among test hosts")
if sys.argv[1] == "watch":
    watch(*sys.argv[2:])
else:
    relay(*sys.argv[2:])
