#!/bin/sh
# Unpacks Debian's source packages, with their patches, as FOLDER/PACKAGE, and keeps their files in
# FOLDER/packed. They come from wherever the system's packages do, and its own lists are left alone.
# Usage: unpack_sources.sh FOLDER PACKAGE...
set -eu

mkdir -p "$1"
folder=$(cd "$1" && pwd)
shift
scratch=$(mktemp -d "$folder/apt.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial parts
for list in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
    [ ! -f "$list" ] || sed -e '/^deb-src /d' -e 's/^deb /deb-src /' -e 's/^Types:.*/Types: deb-src/' \
        "$list" >"parts/${list##*/}"
done

source_apt() {
    apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$scratch/parts" \
        -o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch" \
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 "$@"
}

# A list that has no sources does not matter if another has these.
source_apt update 2>update.log || true
source_apt source --download-only "$@" >/dev/null || { cat update.log >&2 && exit 1; }
for package; do
    # apt has checked the files against the signed lists.
    dpkg-source -q --no-check -x "$package"_*.dsc "$package"
    rm -rf "${folder:?}/$package"
    mv "$package" "$folder"
    mkdir -p "$folder/packed" && mv "$package"_* "$folder/packed"
done
