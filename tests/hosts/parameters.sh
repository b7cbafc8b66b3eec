#!/bin/bash
# Other MPIs' arguments reach a real ssh, also from a relay, and their choice of components leaves a job its network.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 2
for host in h1 h2; do
    start_second_sshd $host 2222
    on $host nft 'add table inet tests; add chain inet tests input { type filter hook input priority 0; }' \
        '; add rule inet tests input tcp dport 22 reject with tcp reset'
done
program=(-host 'h1,h2' -n 2 "$player" exchange 2 1000 say ready)

fails mpiexec "${program[@]}"
exits 0 mpiexec --set fan_out=1 --mca plm_rsh_args '-o "Port 2222"' --mca pml ucx --mca btl self,vader "${program[@]}"
prints ready ready
HYDRA_LAUNCHER_EXTRA_ARGS='-p 2222 --external-launcher' exits 0 mpiexec -user root --mca btl ^tcp "${program[@]}"
prints ready ready
