#!/bin/bash
# The server serves only those with its key, whatever else connects, and says what is wrong with an address.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/groups.bash
source "$(dirname "$0")/groups.bash"
actor=$PROGRAMS/actor
export TUTTI_GROUP_SIZE=1

serve --address 127.0.0.1
[[ $(stat -c %a uri) == 600 ]] || fail "others can read the key"
uri=$(<uri) && port=${uri##*:}

# A request to look a name up, with no handshake, gets no answer.
exec {line}<>"/dev/tcp/127.0.0.1/$port"
printf '\0\0\0\13\0\0\0\0\0\0\0\2\0\0\0\1\0\0\0\0x' >&"$line"
timeout 5 cat <&"$line" >answer 2>/dev/null
[[ $? != 124 && ! -s answer ]] || fail "a caller without the key was answered, or kept"

# A caller of another version learns the server's, and nothing else.
exec {line}<>"/dev/tcp/127.0.0.1/$port"
printf 'tutti wire 1\0\0\0\0' >&"$line"
[[ $(timeout 5 cat <&"$line" | tr -d '\0') =~ ^tutti\ wire\ [0-9]+$ ]] || fail "another version was not told the server's"

for _ in {1..400}; do exec {line}<>"/dev/tcp/127.0.0.1/$port"; done
exits 0 env TUTTI_SERVER="$uri" "$actor"
printf '\xef\xbb\xbf\r\n%s\r\n' "$uri" >saved
exits 0 env TUTTI_SERVER=file:saved "$actor"
for option in --server --ompi-server; do
    exits 0 mpiexec "$option" file:saved -n 1 printenv TUTTI_SERVER
    prints file:saved
done

refuses 1 'has another key' env TUTTI_SERVER="tutti://$(printf %032d 0)@${uri#*@}" "$actor"
refuses 1 'KEY@HOST:PORT' env TUTTI_SERVER="${uri#*@}" "$actor"
refuses 1 'from missing: No such file' env TUTTI_SERVER=file:missing "$actor"
refuses 1 'already in use' tutti server --address 127.0.0.1 --port "$port"
refuses 1 'already in use' tutti server -address 127.0.0.1 -report-uri unused -port "$port"
for option in --colour -colour; do
    refuses 1 "cannot take '$option'" tutti server --address 127.0.0.1 "$option"
done
kill "$server" && wait "$server"
refuses 1 'cannot reach the server .*refused' "$actor"
