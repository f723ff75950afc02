#!/bin/sh
# Runs each make target by itself, on a clone of the last commit, in a minimal Debian that has only
# git and make. It needs root and debootstrap. Usage: check_fresh.sh TARGET...
set -eu
unset MAKEFLAGS MAKELEVEL MFLAGS
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
base=$scratch/base
root=$scratch/root

debootstrap --variant=minbase --include=git,make "${SUITE:-bookworm}" "$base" >"$scratch/log" ||
    { tail "$scratch/log" >&2 && exit 1; }
# The new system reaches the network as this one does.
for file in /etc/hosts /usr/local/share/ca-certificates; do
    if [ -e "$file" ]; then cp -RL --parents "$file" "$base"; fi
done

for target; do
    rm -rf "$root"
    cp -a "$base" "$root"
    git clone -q . "$root/srv/weir"
    # The mounts are private to the new namespace, and end with it.
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare --mount sh -ec 'mount -t proc proc "$1/proc"
        mount -t devpts -o newinstance,ptmxmode=666 devpts "$1/dev/pts"
        chroot "$1" env -i HOME=/root PATH=/usr/sbin:/usr/bin \
            PIP_CERT=/etc/ssl/certs/ca-certificates.crt make -C /srv/weir "$2"' sh "$root" "$target"
    echo "make $target succeeded at $(git -C "$root/srv/weir" rev-parse --short HEAD)"
done
