# For tests that make real images.

# need_criu: puts the CRIU that `make tests` has unpacked first in PATH, or skips the test where it cannot work.
need_criu() {
    local folder=$SOURCE/build/criu/bin said
    if ((EUID != 0)) || [[ $(uname -m) != x86_64 || ! -e /usr/share/keyrings/debian-archive-keyring.gpg ]]; then
        echo "skipped: CRIU's tests need root on Debian for x86-64"
        exit 77
    fi
    [[ -x $folder/criu ]] || { echo "$folder/criu is missing; run make build/criu" && exit 1; }
    PATH=$folder:$PATH
    if [[ ! -e /proc/sys/kernel/ns_last_pid ]] || ! said=$(unshare --pid --fork --mount-proc true 2>&1); then
        echo "skipped: CRIU needs CONFIG_CHECKPOINT_RESTORE and pid namespaces. ${said:-}"
        exit 77
    fi
}
