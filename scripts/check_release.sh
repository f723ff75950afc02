#!/bin/sh
# Builds and installs the last commit outside the checkout, in each of the ways that users do, and
# has a trained model answer. Linux only. As root it installs and removes the .deb; otherwise it
# unpacks it. Usage: check_release.sh MODEL
set -eu
[ -f "$1/manifest.json" ] || { echo "$1 is no container; run make demo, or set MODEL" >&2 && exit 1; }
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset MAKEFLAGS MAKELEVEL MFLAGS
export XDG_CACHE_HOME="$scratch/cache"
model=$scratch/model.weir
question="What is the capital of France?"
cp -R "$1" "$model"

build() { make -s -j"$(nproc)" "$@"; }

# answers WHAT COMMAND...
answers() {
    what=$1
    shift
    reply=$("$@")
    echo "$what: $reply"
    case $reply in *Paris*) ;; *) echo "That is not the answer." >&2 && exit 1 ;; esac
}

# check_installed WHAT PREFIX LIBDIR [WRAPPER...]
check_installed() {
    how=$1 prefix=$2 libdir=$3
    shift 3
    answers "$how, weir run" "$@" "$prefix/bin/weir" run "$model" "$question" --temp 0 -q
    flags=$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs weir)
    # shellcheck disable=SC2086 # one word for each flag
    ${CC:-cc} "$prefix/share/doc/weir/examples/generate.c" $flags -o "$scratch/generate"
    answers "$how, generate.c" "$@" "$scratch/generate" "$model" "$question"
}

if [ "$(id -u)" = 0 ]; then offline="unshare --net"; else offline="unshare --net --map-root-user"; fi

tar -xzf "$(make -s dist-source BUILD="$scratch")" -C "$scratch"
cd "$scratch"/weir-*/
$offline make -s -j"$(nproc)" install PREFIX="$scratch/tarball"
# shellcheck disable=SC2086 # a command and its flags
check_installed "tarball, without a network" "$scratch/tarball" "$scratch/tarball/lib" $offline

package=$PWD/$(build deb | tail -n 1)
libdir=usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
if [ "$(id -u)" = 0 ] && ! dpkg -s weir >/dev/null 2>&1; then
    trap 'dpkg --purge weir >/dev/null; rm -rf "$scratch"' EXIT
    dpkg -i "$package" >/dev/null
    check_installed ".deb" /usr "/$libdir"
else
    dpkg-deb -x "$package" "$scratch/deb"
    answers ".deb, unpacked" "$scratch/deb/usr/bin/weir" run "$model" "$question" --temp 0 -q
fi

# check_wheel WHAT REQUIREMENT
check_wheel() {
    ${PYTHON:-python3} -m venv --clear "$scratch/python"
    "$scratch/python/bin/pip" install -q --disable-pip-version-check "$2"
    answers "$1" "$scratch/python/bin/python" -I -c 'import sys, weir_engine
print(weir_engine.Model(sys.argv[1]).chat(sys.argv[2], temperature=0))' "$model" "$question"
}

unset BUILD
check_wheel "pip, from a git URL" "git+file://$checkout"
"$scratch/python/bin/pip" wheel -q --disable-pip-version-check -w "$scratch" .
check_wheel "pip, from a wheel" "$scratch"/weir_engine-*.whl

git clone -q "file://$checkout" "$scratch/checkout"
cd "$scratch/checkout"
build install PREFIX="$scratch/clone"
cd /
rm -rf "$scratch/checkout"
check_installed "git clone" "$scratch/clone" "$scratch/clone/lib"
