#!/bin/sh
# Fills a folder, laid out as a root, with the static libraries of the Linux archive. They are
# Debian's current ones, whatever is installed here. Usage: libraries.sh FOLDER
set -eu
root=$1
libdir=usr/lib/$($CC -print-multiarch)
rm -rf "$root"

# Each library's licence is in the second package of its line.
sh scripts/unpack_packages.sh "$(dpkg --print-architecture)" "$root" \
    libc6-dev libc6 libc-bin \
    libssl-dev libssl3 \
    nettle-dev libnettle8 \
    libjansson-dev libjansson4 \
    libedit-dev libedit2 \
    libncurses-dev libtinfo6 \
    libbsd-dev libbsd0 \
    libmd-dev libmd0 \
    libexpat1-dev libexpat1 \
    libjpeg62-turbo-dev libjpeg62-turbo \
    libpng-dev libpng16-16 \
    libwebp-dev libwebp7 \
    zlib1g-dev zlib1g \
    ca-certificates

# Debian's builds of these three are not static, or need many more libraries. The sources of glibc
# and Nettle are only passed on, as their licences ask.
sh scripts/unpack_sources.sh "$root/sources" curl libzip libmicrohttpd glibc nettle
rm -rf "$root/sources/glibc" "$root/sources/nettle"

# Nothing of the make that runs this is meant for theirs, except its share of the CPUs.
MAKEFLAGS=$(echo "${MAKEFLAGS:-}" | grep -oE -e ' -j[0-9]*| --jobserver-[a-z]*=[^ ]*' | tr -d '\n')
export MAKEFLAGS CFLAGS="-O2 -fPIE -ffunction-sections -fstack-protector-strong"
export CPPFLAGS=-D_FORTIFY_SOURCE=2 LDFLAGS=

# with_cmake NAME ARCHIVE OPTION...
with_cmake() {
    folder=$root/sources/$1 archive=$2
    shift 2
    cmake -S "$folder" -B "$folder/objects" -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF \
        -DCMAKE_C_FLAGS="$CFLAGS $CPPFLAGS" "$@"
    make -C "$folder/objects"
    cp "$folder/objects/lib/$archive" "$root/$libdir"
}

# shellcheck disable=SC2046 # one word for each option
{
    # The launcher finds the system's certificates, which each distribution keeps elsewhere.
    with_cmake curl libcurl.a -DHTTP_ONLY=ON -DBUILD_CURL_EXE=OFF -DCURL_USE_OPENSSL=ON \
        -DOPENSSL_INCLUDE_DIR="$root/usr/include" -DOPENSSL_SSL_LIBRARY="$root/$libdir/libssl.a" \
        -DOPENSSL_CRYPTO_LIBRARY="$root/$libdir/libcrypto.a" \
        -DCMAKE_C_STANDARD_INCLUDE_DIRECTORIES="$root/usr/include/${libdir##*/}" \
        -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DCURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON \
        $(printf -- '-D%s=OFF ' CURL_USE_LIBPSL CURL_USE_LIBSSH2 USE_LIBIDN2 ENABLE_MANUAL)
    with_cmake libzip libzip.a $(printf -- '-DBUILD_%s=OFF ' TOOLS REGRESS EXAMPLES DOC) \
        $(printf -- '-DENABLE_%s=OFF ' GNUTLS MBEDTLS OPENSSL BZIP2 LZMA ZSTD)
    cd "$root/sources/libmicrohttpd"
    ./configure $(printf -- '--disable-%s ' shared https curl doc examples bauth dauth \
        postprocessor httpupgrade dependency-tracking)
    make -C src/microhttpd libmicrohttpd.la
    cp src/microhttpd/.libs/libmicrohttpd.a "$root/$libdir"
} >"$root/log"
