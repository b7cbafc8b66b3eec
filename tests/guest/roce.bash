# Makes two Soft-RoCE devices that reach each other: rxe0 on eth0, 192.0.2.1, and rxe1 on eth1, 192.0.2.2. It follows
# lib.bash.

# shellcheck disable=SC2034
readonly USUAL_LIMIT=$((8 << 20))
declare -A packets

if [[ ! -e /sys/class/infiniband/rxe1 ]]; then
    set -e
    modprobe --all crc32_generic rdma_rxe rdma_ucm veth
    ip link add eth0 type veth peer name eth1
    sysctl -q net.ipv4.conf.all.{accept_local,arp_ignore}=1
    for number in 0 1; do
        ip link set eth$number mtu 4200 up
        ip address add 192.0.2.$((number + 1))/24 dev eth$number
        rdma link add rxe$number type rxe netdev eth$number
    done
    chmod a+rw /dev/infiniband/* # as udev would
    set +e
fi
sysctl -q kernel.yama.ptrace_scope=1

sent_by() { cat "/sys/class/infiniband/$1/ports/1/hw_counters/sent_pkts"; }

# count_packets COMMAND...: runs it, and notes in `packets` how many each device has sent meanwhile.
count_packets() {
    local device
    for device in rxe0 rxe1; do packets[$device]=$(sent_by $device); done
    "$@"
    for device in rxe0 rxe1; do packets[$device]=$(($(sent_by $device) - packets[$device])); done
}
