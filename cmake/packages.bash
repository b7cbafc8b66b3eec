# Unpacks Debian's packages without installing them. What a script makes in $work is removed when it ends.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists,archives/partial}

# read_package_lists [OPTION]...: with these options of apt, which ${apt[@]} then has too.
read_package_lists() {
    apt=(-o "Dir::Cache=$work" -o "Dir::State::Lists=$work/lists" -o "APT::Sandbox::User=$(id -un)" "$@")
    apt-get -qq "${apt[@]}" update
}

# unpack_packages FOLDER COMMAND...: unpacks there what this command of apt-get downloads.
unpack_packages() {
    local package
    (cd "$work/archives" && apt-get -qq "${apt[@]}" "${@:2}")
    for package in "$work"/archives/*.deb; do
        dpkg-deb --extract "$package" "$1"
        rm "$package"
    done
}
