#!/bin/sh
# Writes BUILD/dist/NAME.tar.gz: the last commit, or the files here if this is no git checkout.
# Usage: source.sh NAME BUILD
set -eu
name=$1
build=$(cd "$2" && pwd)
scratch=$build/source
rm -rf "$scratch"
mkdir -p "$scratch/$name" "$build/dist"
trap 'rm -rf "$scratch"' EXIT

if [ -e .git ]; then
    git diff --quiet HEAD || echo "Changes that are not committed are left out." >&2
    git -c tar.umask=022 archive --prefix="$name/" -o "$scratch/$name.tar" HEAD
else
    find . \( -path ./build -o -path "./${build#"$PWD"/}" -o -name __pycache__ -o -name '.*_cache' \) \
        -prune -o ! -type d -print | sort >"$scratch/list"
    tar -cf - -T "$scratch/list" | tar -xf - -C "$scratch/$name"
    # Without the variable, macOS's tar adds a file of attributes beside each.
    COPYFILE_DISABLE=1 tar -cf "$scratch/$name.tar" -C "$scratch" "$name"
fi
gzip -9n "$scratch/$name.tar"
mv "$scratch/$name.tar.gz" "$build/dist"
echo "$2/dist/$name.tar.gz"
