#!/bin/sh
# Unpacks Debian's current packages into a folder, leaving the system and its package lists alone.
# FOLDER/versions lists them.
# Usage: unpack_packages.sh ARCHITECTURE FOLDER PACKAGE...
set -eu

architecture=$1
folder=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$(dirname "$folder")"
: >"$scratch/status"

own_apt() {
    apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o Acquire::Languages=none \
        -o Dir::State::Lists="$scratch/lists" -o Dir::State::status="$scratch/status" \
        -o Dir::Cache="$scratch" -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 "$@"
}

# A source that has nothing for this architecture does not matter if another has the packages.
(cd "$scratch" && { own_apt update || true; } && own_apt download "$@")
for package in "$scratch"/*.deb; do
    dpkg-deb -x "$package" "$scratch/root"
    dpkg-deb --show "$package" >>"$scratch/root/versions"
done
mv "$scratch/root" "$folder"
