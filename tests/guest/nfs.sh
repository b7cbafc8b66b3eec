#!/bin/bash
# Files on the NFS of Linux. Two mounts that reach the server at different addresses, under different host names, are
# two clients: they cache apart, and the server recalls a delegation from one when the other writes.
set -eu

modprobe --all nfsd nfsv3 nfsv4
id _rpc &>/dev/null || echo '_rpc:x:999:65534::/run/rpcbind:/usr/sbin/nologin' >>/etc/passwd
mkdir -p /run/rpcbind /run/export /var/lib/nfs/v4recovery
touch /var/lib/nfs/{etab,rmtab}
mount -t tmpfs -o size=8m export /run/export # SERVER_BYTES in caching_client.h
mount -t nfsd nfsd /proc/fs/nfsd
rpcbind
exportfs -i -o rw,no_root_squash,no_subtree_check,fsid=0 127.0.0.0/8:/run/export
rpc.mountd
rpc.nfsd --grace-time 10 4

status=0
# try PATH OPTIONS
try() {
    local folder host
    echo "== $2"
    folder=$(mktemp -d -p "$PWD")
    for host in 1 2; do
        mkdir "$folder/$host"
        unshare --uts sh -c "hostname client$host &&
            busybox mount -t nfs -o $2,nosharecache,addr=127.0.0.$host 127.0.0.$host:$1 $folder/$host"
    done
    mpiexec -n 2 "$BUILD/tests/mpi/standard/file_caches" /run/export "$folder"/{1,2} || status=1
    umount "$folder"/{1,2}
}

try /run/export vers=3,nolock,mountproto=tcp
try / vers=4.2
exit $status
