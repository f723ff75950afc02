#!/bin/sh
# Installs the system packages that are missing. As root it just does so; otherwise it shows the
# command and asks. Usage: deps.sh demo|features|mpi|deb|dist|check-dist|windows|wine|check|all
set -eu

CC=${CC:-cc}
PYTHON=${PYTHON:-python3}

demo="compiler pkgconfig curl jansson nettle certificates"
features="$demo libedit microhttpd marked dompurify prismjs jpeg png webp zip expat pdftotext vulkan glslangValidator"
check="$features cmocka sanitizers python lavapipe validation"
linters="clang-format clang-tidy shellcheck fuzzer"
test_tools="c++ zsh mandoc haproxy chromium mpirun openmpi mktorrent aria2c dpkg-shlibdeps"
cross_tools="arm64_gcc qemu-aarch64"
mingw="mingw cmake dpkg-source"
case ${1:-} in
demo) needs=$demo ;;
features) needs=$features ;;
mpi) needs="$features mpirun openmpi" ;;
deb) needs="$features dpkg-shlibdeps" ;;
dist) needs="$features dpkg-shlibdeps cmake" ;;
check-dist) needs="debootstrap lintian" ;;
windows) needs="compiler pkgconfig marked dompurify prismjs vulkan glslangValidator $mingw mingw_zlib m4 zipper" ;;
wine) needs="$check wine xvfb-run" ;;
check) needs=$check ;;
all) needs="$check $linters $test_tools $cross_tools $mingw wine" ;;
*) echo "usage: $0 demo|features|mpi|deb|dist|check-dist|windows|wine|check|all" >&2 && exit 2 ;;
esac

scratch=$(mktemp -d "${TMPDIR:-/tmp}/weir.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

# links HEADER [FLAG...]
links() {
    printf '#include <stdio.h>\n#include <%s>\nint main(void) { return 0; }\n' "$1" >"$scratch/probe.c"
    shift
    $CC "$scratch/probe.c" "$@" -o "$scratch/probe"
}

# has_library PKG_CONFIG_NAME HEADER
has_library() {
    # shellcheck disable=SC2046 # one word for each flag
    links "$2" $(pkg-config --cflags --libs "$1")
}

has() {
    case $1 in
    compiler) links pthread.h ;;
    pkgconfig) command -v pkg-config ;;
    curl) has_library libcurl curl/curl.h ;;
    jansson) has_library jansson jansson.h ;;
    nettle) has_library nettle nettle/sha2.h ;;
    libedit) has_library libedit histedit.h ;;
    microhttpd) has_library libmicrohttpd microhttpd.h ;;
    jpeg) has_library libjpeg jpeglib.h ;;
    png) has_library libpng png.h ;;
    webp) has_library libwebpdemux webp/demux.h ;;
    vulkan) has_library vulkan vulkan/vulkan.h ;;
    lavapipe) ls /usr/share/vulkan/icd.d/lvp_icd*.json ;;
    validation) ls /usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json ;;
    openmpi) has_library ompi-c mpi.h ;;
    zip) has_library libzip zip.h ;;
    expat) has_library expat expat.h ;;
    marked | dompurify | prismjs) [ -d "/usr/share/nodejs/$1" ] ;;
    certificates) [ "$manager" != apt-get ] || [ -s /etc/ssl/certs/ca-certificates.crt ] ;;
    cmocka) pkg-config --exists cmocka ;;
    sanitizers) links stdlib.h -fsanitize=address,undefined ;;
    python) $PYTHON -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 10))' ;;
    fuzzer) (CC=${CLANG:-clang} && links stdlib.h -fsanitize=thread,fuzzer-no-link) ;;
    arm64_gcc) (CC=aarch64-linux-gnu-gcc && links pthread.h) ;;
    mingw) command -v x86_64-w64-mingw32-gcc-posix ;;
    mingw_zlib) [ -f /usr/x86_64-w64-mingw32/include/zlib.h ] ;;
    zipper) command -v zip ;;
    *) (PATH=$PATH:/usr/sbin && command -v "$1") ;;
    esac >/dev/null 2>&1
}

# Columns: the need, then its packages for apt-get, dnf, pacman and brew; - where it does without.
packages() {
    while read -r need apt dnf pacman brew; do
        [ "$need" = "$1" ] || continue
        case $manager in
        dnf) echo "$dnf" ;;
        pacman) echo "$pacman" ;;
        brew) echo "$brew" ;;
        *) echo "$apt" ;;
        esac
    done <<TABLE | tr , '\n'
compiler       gcc,libc6-dev         gcc,glibc-devel     gcc               gcc
pkgconfig      pkg-config            pkgconf-pkg-config  pkgconf           pkgconf
curl           libcurl4-openssl-dev  libcurl-devel       curl              curl
jansson        libjansson-dev        jansson-devel       jansson           jansson
nettle         nettle-dev            nettle-devel        nettle            nettle
libedit        libedit-dev           libedit-devel       libedit           libedit
microhttpd     libmicrohttpd-dev     libmicrohttpd-devel libmicrohttpd     libmicrohttpd
marked         node-marked           -                   -                 -
dompurify      node-dompurify        -                   -                 -
prismjs        node-prismjs          -                   -                 -
jpeg           libjpeg-dev           libjpeg-turbo-devel libjpeg-turbo     jpeg-turbo
png            libpng-dev            libpng-devel        libpng            libpng
webp           libwebp-dev           libwebp-devel       libwebp           webp
zip            libzip-dev            libzip-devel        libzip            libzip
expat          libexpat1-dev         expat-devel         expat             expat
pdftotext      poppler-utils         poppler-utils       poppler           poppler
vulkan         libvulkan-dev         vulkan-loader-devel vulkan-headers,vulkan-icd-loader vulkan-headers,vulkan-loader,molten-vk
glslangValidator glslang-tools       glslang             glslang           glslang
lavapipe       mesa-vulkan-drivers   mesa-vulkan-drivers vulkan-swrast     -
validation     vulkan-validationlayers vulkan-validation-layers vulkan-validation-layers -
certificates   ca-certificates       ca-certificates     ca-certificates   ca-certificates
cmocka         libcmocka-dev         libcmocka-devel     cmocka            cmocka
sanitizers     gcc                   libasan,libubsan    gcc               llvm
python         python3,python3-venv  python3             python            python
clang-format   clang-format          clang-tools-extra   clang             clang-format
clang-tidy     clang-tidy            clang-tools-extra   clang             -
fuzzer         clang,libclang-rt-dev clang,compiler-rt   clang,compiler-rt -
shellcheck     shellcheck            ShellCheck          shellcheck        shellcheck
c++            g++                   gcc-c++             gcc               gcc
zsh            zsh                   zsh                 zsh               zsh
mandoc         mandoc                mandoc              -                 mandoc
haproxy        haproxy               haproxy             haproxy           haproxy
mpirun         openmpi-bin           openmpi             openmpi           open-mpi
openmpi        libopenmpi-dev        openmpi-devel       openmpi           open-mpi
chromium       chromium              chromium            chromium          -
mktorrent      mktorrent             mktorrent           mktorrent         mktorrent
aria2c         aria2                 aria2               aria2             aria2
dpkg-shlibdeps dpkg-dev              -                   -                 -
debootstrap    debootstrap           -                   -                 -
lintian        lintian               -                   -                 -
arm64_gcc      gcc-aarch64-linux-gnu,libc6-dev-arm64-cross -                   -                 -
qemu-aarch64   qemu-user             -                   -                 -
mingw          gcc-mingw-w64-x86-64-posix -              -                 -
mingw_zlib     libz-mingw-w64-dev    -                   -                 -
cmake          cmake                 -                   -                 -
m4             m4                    -                   -                 -
dpkg-source    dpkg-dev              -                   -                 -
zipper         zip                   -                   -                 -
wine           wine,wine64           -                   -                 -
xvfb-run       xvfb,xauth            -                   -                 -
TABLE
}

find_missing() {
    missing=
    for each in $needs; do
        has "$each" || [ "$(packages "$each")" = - ] || missing="$missing $each"
    done
}

for manager in apt-get dnf pacman brew none; do
    if command -v "$manager" >/dev/null; then break; fi
done

find_missing
[ -n "$missing" ] || exit 0
wanted=$(for each in $missing; do packages "$each"; done | sort -u | paste -s -d ' ' -)

if [ "$(id -u)" = 0 ]; then sudo=; else sudo="sudo "; fi
case $manager in
apt-get) install="${sudo}apt-get update && ${sudo}apt-get install -y --no-install-recommends $wanted" ;;
dnf) install="${sudo}dnf install -y $wanted" ;;
pacman) install="${sudo}pacman -S --needed --noconfirm $wanted" ;;
brew) install="brew install $wanted" ;;
*) echo "Install your system's equivalents of these Debian packages: $wanted" >&2 && exit 1 ;;
esac

printf 'Some packages are missing. This installs them:\n    %s\n' "$install" >&2
if [ -n "$sudo" ]; then
    printf 'Run it now? [y/N] ' >&2
    read -r answer || answer=
    case $answer in
    [yY]*) ;;
    *) printf '\nNothing was installed. Run that command, then make again.\n' >&2 && exit 1 ;;
    esac
fi
DEBIAN_FRONTEND=noninteractive sh -c "$install"

find_missing
if [ -n "$missing" ]; then
    echo "Still missing:$missing. Check PATH, and that CC ($CC) and PYTHON ($PYTHON, 3.10 or later) work." >&2
    exit 1
fi
