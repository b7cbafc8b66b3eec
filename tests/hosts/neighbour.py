"""neighbour.py DEED ARGUMENT...: what another user of a test host tries. It fails if a guard lets it through.

A deed that holds sockets prints "ready", and keeps them until it is killed.
"""
import contextlib
import glob
import hashlib
import os
import re
import resource
import select
import signal
import socket
import sys
import time

PATIENCE = 10
LISTENING = 0x10000
held = []


def sockets(pattern):
    """The name and type of each abstract socket that takes connections or datagrams."""
    rows = [line.split() for line in open('/proc/net/unix')]
    return [(row[7][1:], int(row[4], 16)) for row in rows
            if len(row) == 8 and re.match('@' + pattern, row[7])
            and (int(row[3], 16) & LISTENING or int(row[4], 16) == socket.SOCK_DGRAM)]


def some_sockets(pattern):
    return sockets(pattern) or sys.exit(f'no socket matches {pattern}')


def call(name, kind):
    line = socket.socket(socket.AF_UNIX, kind)
    line.settimeout(PATIENCE)
    line.connect('\0' + name)
    return line


def call_port(port):
    return socket.create_connection(('127.0.0.1', int(port)), PATIENCE)


def expect_hangup(line, what):
    try:
        answer = line.recv(1)
    except ConnectionResetError:
        return
    except TimeoutError:
        sys.exit(f'{what} keeps the connection')
    if answer:
        sys.exit(f'{what} has answered')


def hold():
    print('ready', flush=True)
    signal.pause()


def fill_queue(name, kind):
    with contextlib.suppress(BlockingIOError, ConnectionRefusedError):
        while True:
            call(name, kind).close()


def wire_hello(identity):
    """A server has the identity 'none'."""
    name = bytes(24) if identity == 'none' else bytes.fromhex(identity)
    ciphers, nonce, public_key = b'\xff', bytes(16), b'\x09' + bytes(31)
    return os.environ['WIRE_PROTOCOL'].encode().ljust(16, b'\0') + bytes(24) + name + ciphers + nonce + public_key


def calls(*patterns):
    for pattern in patterns:
        for name, kind in some_sockets(pattern):
            expect_hangup(call(name, kind), name)


def calls_ports(*ports):
    for port in ports:
        expect_hangup(call_port(port), f'port {port}')


def forges_proof(port, identity):
    """Says all the right things, with a proof of zeros."""
    line = call_port(port)
    line.sendall(wire_hello(identity))
    if len(line.makefile('rb').read(65)) != 65:
        sys.exit(f'port {port} gave no challenge')
    line.sendall(bytes(32))
    expect_hangup(line, f'port {port}')


def looks():
    """Prints all that it can read about the processes of others."""
    paths = ['/proc/net/unix']
    for process in glob.glob('/proc/[0-9]*'):
        paths += [f'{process}/cmdline', f'{process}/environ', *glob.glob(f'{process}/fd/*')]
    for path in paths:
        with contextlib.suppress(OSError):
            if os.stat(path).st_uid != os.getuid() and os.path.isfile(path):
                sys.stdout.buffer.write(open(path, 'rb').read(1 << 20) + b'\n')


def listen_at(name, kind):
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.bind('\0' + name)
    listener.listen(0)
    held.append(listener)
    return listener


def poses(role, word):
    """Takes a socket of root's, and answers whoever calls."""
    name, kind = {'name': (f'tutti-name-0-{hashlib.sha256(word.encode()).hexdigest()}', socket.SOCK_SEQPACKET),
                  'group': (f'tutti-group-0-{word}', socket.SOCK_STREAM),
                  'agent': (word, socket.SOCK_SEQPACKET)}[role]
    listener = listen_at(name, kind)
    listener.listen(8)
    print('ready', flush=True)
    while True:
        with listener.accept()[0] as line, contextlib.suppress(OSError):
            line.send(b'forged\0')


def lists():
    for name, kind in sockets('tutti-'):
        print(name, kind)


def squats(listing):
    """Takes each name that an earlier job had, also with the pids that come next, and lets nobody connect."""
    pids = range(os.getpid(), os.getpid() + 100)
    for name, kind in {(re.sub(r'-\d+-', f'-{pid}-', name, count=1), int(kind))
                       for name, kind in map(str.split, open(listing)) for pid in pids}:
        listen_at(name, kind)
        fill_queue(name, kind)
    hold()


def overhears(address, *ports):
    """Prints a line for each call."""
    listeners = [socket.create_server((address, int(port))) for port in ports]
    print('ready', flush=True)
    while True:
        for listener in select.select(listeners, [], [])[0]:
            print('called at', listener.getsockname(), flush=True)
            listener.accept()[0].close()


def crowds(port, count, identity=None):
    """Stays silent on so many connections; with an identity, only after a hello."""
    for _ in range(int(count)):
        held.append(call_port(port))
        if identity:
            held[-1].sendall(wire_hello(identity))
            held[-1].recv(1)
    hold()


def displaces(port, waves, identity=None):
    """Each wave is more than may wait unproved; with an identity, more than may wait after a hello."""
    for _ in range(int(waves)):
        time.sleep(0.05)
        wave = [call_port(port) for _ in range(300)]
        for line in wave if identity else []:
            with contextlib.suppress(ConnectionError):
                line.sendall(wire_hello(identity))
        with contextlib.suppress(ConnectionResetError):
            wave[0].makefile('rb').read()
        for line in wave:
            line.close()


def fills(pattern):
    for name, kind in some_sockets(pattern):
        fill_queue(name, kind)


def rings():
    ringer = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    bells = some_sockets('[0-9a-f]{5}$')
    print('ready', flush=True)
    while True:
        for name, _ in bells:
            with contextlib.suppress(BlockingIOError, ConnectionRefusedError):
                ringer.sendto(bytes(8), socket.MSG_DONTWAIT, '\0' + name)
        time.sleep(0.005)


def passes_descriptor(pattern):
    """The owners must be stopped. A pipe ends at once if nobody has taken its writing end."""
    for name, kind in some_sockets(pattern):
        reading, writing = os.pipe()
        line = call(name, kind)
        with contextlib.suppress(PermissionError):
            socket.send_fds(line, [bytes(8)], [writing])
        os.close(writing)
        if not select.select([reading], [], [], 0)[0]:
            sys.exit(f'{name} has taken a descriptor')


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
globals()[sys.argv[1]](*sys.argv[2:])
