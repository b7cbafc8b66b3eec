# What the guest's tests of an ordinary user share. It follows the lib.bash of launcher/ or hosts/.
[[ -e /run/guest/command ]] || fail "this changes the kernel's settings, so it runs only in the guest"

# The owner of the build can read it. One of root's is made reachable, which changes only the guest's view of it.
uid=$(stat -c %u "$BUILD")
((uid)) || uid=1000
above=$BUILD
while [[ $above ]]; do
    [[ $(stat -c %A "$above") == *[xt] ]] || chmod o+x "$above"
    above=${above%/*}
done
chown "$uid" .
export HOME=$PWD

# shellcheck disable=SC2034
as_user=(setpriv --reuid "$uid" --regid "$uid" --clear-groups)
