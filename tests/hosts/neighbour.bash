# What the tests with a second user share. It follows lib.bash, and makes two test hosts.
# shellcheck disable=SC2154
make_hosts 2
umask 022
chmod 755 .

# The trees may lie where only root can look.
mkdir /run/public
cp -a "$tree/bin" "$tree/lib" "$player" "$SOURCE/tests/hosts/neighbour.py" /run/public
chmod -R a+rX /run/public
as_neighbour=(setpriv --reuid 4242 --regid 4242 --clear-groups env PATH=/run/public/bin:/usr/bin:/bin
    LD_LIBRARY_PATH=/run/public/lib HOME=/nowhere)
protocol=$(sed -n 's/^#define WIRE_VERSION /tutti wire /p' "$SOURCE/src/net/wire_version.h")
neighbour=("${as_neighbour[@]}" WIRE_PROTOCOL="$protocol" python3 /run/public/neighbour.py)

# neighbour DEED ARGUMENT...: see neighbour.py. HOST says where, if not on head.
neighbour() { ${HOST:+on $HOST} "${neighbour[@]}" "$@" || fail "the neighbour was not kept out: $*"; }

# neighbour_stays DEED ARGUMENT...: until neighbour_leaves. Its output is in the file neighbour.
neighbour_stays() {
    : >neighbour
    ${HOST:+ip netns exec $HOST} "${neighbour[@]}" "$@" >neighbour &
    neighbour_pid=$!
    eventually test -s neighbour
}

neighbour_leaves() {
    kill "$neighbour_pid" || fail "the neighbour has ended by itself"
    wait "$neighbour_pid" 2>/dev/null || true
}

# port_field FILE START END: those bytes of the port's name, in hexadecimal.
port_field() {
    python3 -c 'import base64, sys; print(base64.urlsafe_b64decode(input()[6:] + "==")[int(sys.argv[1]):int(sys.argv[2])].hex())' \
        "$2" "$3" <"$1"
}
identity_in() { port_field "$1" 24 48; }

has_socket() { ss -Hxl | grep -q " @$1"; }
