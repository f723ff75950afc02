#!/bin/sh
# Unpacks Debian's arm64 packages into a folder, leaving the system and its package lists alone.
# Usage: unpack_arm64.sh FOLDER PACKAGE...
set -eu

folder=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$(dirname "$folder")"
: >"$scratch/status"

arm64_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none \
        -o Dir::State::Lists="$scratch/lists" -o Dir::State::status="$scratch/status" \
        -o Dir::Cache="$scratch" -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 "$@"
}

# A source that has nothing for arm64 does not matter if another has the packages.
(cd "$scratch" && { arm64_apt update || true; } && arm64_apt download "$@")
for package in "$scratch"/*.deb; do dpkg-deb -x "$package" "$scratch/root"; done
mv "$scratch/root" "$folder"
