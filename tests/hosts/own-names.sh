#!/bin/bash
# This host, which has no sshd, is known under each of its addresses and names, and a silent resolver holds nothing up.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 1
printf '%s\n' '192.0.2.254 master Master.example # h1' '127.0.1.1 laptop' >>/etc/hosts
exits 0 timeout 30 mpiexec -host 192.0.2.254,2001:db8::254,h1,master.example,laptop,127.0.0.9 hostname
prints head head head head head h1

# A name server that knows only one name, and says nothing about others.
printf '%s\n' 'passwd: files' 'group: files' 'shadow: files' 'hosts: files dns' >/etc/nsswitch.conf
printf '%s\n' 'nameserver 127.0.0.1' 'options timeout:30' | replace_file /etc/resolv.conf
python3 -u - >asked <<'END' &
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
print("ready")
while True:
    query, client = server.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    print(question[1:1 + question[0]].decode())
    record = bytes([192, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4, 192, 0, 2, 254]) if question[-3] == 1 else b""
    if question.startswith(b"\5login"):
        server.sendto(query[:2] + bytes([129, 128, 0, 1, 0, bool(record), 0, 0, 0, 0]) + question + record, client)
END
eventually grep -q ready asked
# A busy machine may miss the resolver's deadline.
runs_here() { timeout 30 mpiexec -host login:1,h1:1 hostname >out 2>err; }
eventually runs_here
prints head h1

seq -f 'silent%g:1' 5000 | cat <(echo master:1) - >many
exits 0 mpiexec --dry-run -f many hostname
! grep -q silent asked || fail "a dry run has asked the resolver"
exits 0 timeout 20 mpiexec -f many -n 1 hostname
prints head
! grep -q silent2 asked || fail "the resolver was asked again after its silence"
