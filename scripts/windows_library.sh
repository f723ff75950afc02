#!/bin/sh
# Cross-compiles one of the libraries that the program uses on Windows, with no more than it needs.
# Usage: windows_library.sh SOURCE_FOLDER PREFIX, with CC naming MinGW's compiler
set -eu

source=$(cd "$1" && pwd)
mkdir -p "$2/licences"
prefix=$(cd "$2" && pwd)
name=${source##*/}
host=$($CC -dumpmachine)
# Nothing of the make that runs this is meant for theirs, except its share of the CPUs.
MAKEFLAGS=$(echo "${MAKEFLAGS:-}" | grep -oE -e ' -j[0-9]*| --jobserver-[a-z]*=[^ ]*' | tr -d '\n')
export MAKEFLAGS CFLAGS=-O2 CPPFLAGS='' LDFLAGS='-s -static-libgcc' PKG_CONFIG_LIBDIR=/nonexistent
mkdir -p "$source/objects"
cd "$source/objects"

with_cmake() {
    cmake -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_RC_COMPILER="$host-windres" -DCMAKE_FIND_ROOT_PATH="/usr/$host" \
        -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY \
        -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY -DCMAKE_INSTALL_PREFIX="$prefix" \
        -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=OFF "$@"
    make install
}

with_configure() {
    ../configure --host="$host" --prefix="$prefix" --libdir="$prefix/lib" --disable-static \
        --disable-dependency-tracking "$@"
}

# off PREFIX NAME...
off() {
    start=$1
    shift
    for each; do echo "-D$start$each=OFF"; done
}

# shellcheck disable=SC2046 # one word for each option
case $name in
cmocka) with_cmake .. -DWITH_EXAMPLES=OFF ;;
curl)
    with_cmake .. -DCURL_USE_SCHANNEL=ON -DHTTP_ONLY=ON -DENABLE_UNICODE=ON -DPICKY_COMPILER=OFF \
        -DBUILD_CURL_EXE=OFF -DENABLE_MANUAL=OFF $(off CURL_USE_ LIBPSL LIBSSH2) -DUSE_LIBIDN2=OFF
    ;;
expat)
    # Debian's patches expect this to have a value, as it does under Autoconf.
    sed -i 's/^#cmakedefine XML_DTD$/& 1/' ../expat/expat_config.h.cmake
    with_cmake ../expat $(off EXPAT_BUILD_ TOOLS EXAMPLES TESTS DOCS)
    ;;
jansson)
    # json_sprintf must know %zu, as MinGW's printf and Wine's do and that of Windows does not.
    sed -i '/define v*snprintf  *_v*snprintf/d' ../src/jansson_private.h
    CFLAGS="$CFLAGS -D__USE_MINGW_ANSI_STDIO=1"
    with_cmake .. -DJANSSON_BUILD_SHARED_LIBS=ON -DJANSSON_WITHOUT_TESTS=ON \
        $(off JANSSON_ EXAMPLES BUILD_DOCS)
    ;;
libjpeg-turbo) with_cmake .. -DCMAKE_INSTALL_LIBDIR="$prefix/lib" \
    -DENABLE_STATIC=OFF $(off WITH_ SIMD TURBOJPEG) ;;
libmicrohttpd)
    with_configure --disable-https --disable-curl --disable-doc \
        --disable-examples --disable-bauth --disable-dauth --disable-postprocessor \
        --disable-httpupgrade
    make -C src/microhttpd install
    make -C src/include install
    make install-pkgconfigDATA
    ;;
libpng1.6) with_cmake .. $(off PNG_ STATIC TESTS EXECUTABLES) ;;
libwebp)
    with_cmake .. -DWEBP_USE_THREAD=OFF \
        $(off WEBP_BUILD_ ANIM_UTILS CWEBP DWEBP GIF2WEBP IMG2WEBP VWEBP WEBPINFO LIBWEBPMUX WEBPMUX EXTRAS)
    ;;
libzip)
    with_cmake .. $(off ENABLE_ COMMONCRYPTO GNUTLS MBEDTLS OPENSSL WINDOWS_CRYPTO BZIP2 LZMA ZSTD) \
        $(off BUILD_ TOOLS REGRESS EXAMPLES DOC)
    ;;
nettle)
    with_configure --disable-public-key --disable-documentation --disable-openssl
    # In parallel, it would install the DLL before making it.
    make -j1 install-shared-nettle install-headers install-pkgconfig
    ;;
*) echo "$0: no recipe for $name" >&2 && exit 2 ;;
esac

{
    dpkg-parsechangelog -l "$source/debian/changelog" -S Version |
        sed "s/.*/Built from Debian's source package $name, version &./"
    echo
    cat "$source/debian/copyright"
} >"$prefix/licences/$name.txt"
