"""relay.py FAULT PORT: carries the connections of two test hosts' ranks, and damages what h1 sends once.

It prints how many of the pieces that it has carried showed the player's bytes, when its input ends."""
import os
import socket
import sys
import threading

fault, port = sys.argv[1], int(sys.argv[2])
UNTOUCHED_BYTES = 100000
PLAYERS_BYTES = bytes(range(64, 96))
readable = []


def damage(piece: bytes) -> bytes:
    half = len(piece) // 2
    return {"none": piece,
            "change": piece[:half] + bytes([piece[half] ^ 1]) + piece[half + 1:],
            "replay": piece + piece,
            "reorder": piece[half:] + piece[:half],
            "drop": b"",
            "cut": piece[:half]}[fault]


def carry(source: socket.socket, sink: socket.socket, is_target: bool) -> None:
    carried = 0
    try:
        while piece := source.recv(1 << 16):
            if PLAYERS_BYTES in piece:
                readable.append(len(piece))
            carried += len(piece)
            is_due = is_target and carried > UNTOUCHED_BYTES and len(piece) > 100
            sink.sendall(damage(piece) if is_due else piece)
            is_target &= not is_due
            if is_due and fault == "cut":
                break
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass


def serve(listener: socket.socket, host: int) -> None:
    while True:
        caller = listener.accept()[0]
        callee = socket.create_connection((f"192.0.2.{host}", port))
        threading.Thread(target=carry, args=(caller, callee, host == 2), daemon=True).start()
        threading.Thread(target=carry, args=(callee, caller, host == 1), daemon=True).start()


if os.environ.get("INSIDE_TEST_HOSTS") != "1":
    sys.exit("this runs only among test hosts")
for number in 1, 2:
    threading.Thread(target=serve, args=(socket.create_server((f"198.51.100.{number}", port)), number),
                     daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
print(len(readable))
