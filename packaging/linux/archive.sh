#!/bin/sh
# Packs what `make dist-linux` has left in FOLDER, and the sources of the libraries in it that are
# under the LGPL. Usage: archive.sh FOLDER DIST NAME RELEASE
set -eu
libraries=$1/libraries
top=$1/root/$3
sources=$4-library-sources.tar
umask 022
mv "$1/root/usr/local" "$top"
licences=$top/share/doc/weir/licences
mkdir -p "$2" "$top/libexec" "$top/share/weir" "$licences"

install -m 755 "$1/weir-glibc" "$1/weir-static" "$top/libexec"
install -m 755 packaging/linux/weir.sh "$top/bin/weir"
strip --strip-unneeded "$top"/lib/libweir*.so.*
strip --strip-debug --enable-deterministic-archives "$top/lib/libweir.a"
if objdump -T "$1/weir-glibc" "$top"/lib/*.so.* | grep -E 'GLIBC_2\.(3[5-9]|[4-9][0-9])'; then
    echo "These need a glibc newer than 2.34. Build the archive on Debian 12." >&2 && exit 1
fi
# shellcheck disable=SC2016 # pkg-config expands it
sed -i 's|^prefix=.*|prefix=${pcfiledir}/../..|' "$top/lib/pkgconfig/weir.pc"
awk 1 "$libraries"/usr/share/ca-certificates/mozilla/*.crt >"$top/share/weir/certificates.pem"
install -D -m 644 -t "$top/share/weir/locale/C.utf8" "$libraries/usr/lib/locale/C.utf8/LC_CTYPE"

grep -v '^[^[:space:]]*-dev[[:space:]]' "$libraries/versions" | while read -r package version; do
    printf "Debian's package %s, version %s.\n\n" "$package" "$version" |
        cat - "$libraries/usr/share/doc/$package/copyright" >"$licences/$package.txt"
done
for name in curl libzip libmicrohttpd; do
    version=$(dpkg-parsechangelog -l "$libraries/sources/$name/debian/changelog" -S Version)
    printf "Built from Debian's source package %s, version %s.\n\n" "$name" "$version" |
        cat - "$libraries/sources/$name/debian/copyright" >"$licences/$name.txt"
done
for name in marked dompurify prismjs; do cp "/usr/share/doc/node-$name/copyright" "$licences/$name.txt"; done
# Debian's files refer to these, rather than repeat them.
mkdir "$licences/common-licenses"
cp /usr/share/common-licenses/* "$licences/common-licenses"
cat >"$licences/README" <<END
The programs in libexec hold the libraries that these files name, and share/weir holds Mozilla's
certificates and a locale of glibc's. Where a file refers to /usr/share/common-licenses, see
common-licenses here.
This software is based in part on the work of the Independent JPEG Group.

glibc (libc6), Nettle and libmicrohttpd are used under the GNU Lesser General Public License. Their
sources are in $sources, and weir's are in $4.tar.gz. Both are offered
beside this archive. To link weir with a changed library, replace its .a file under
build/linux/libraries, remove build/linux/weir-*, and run 'make dist-linux' again.
END

pack() { tar --owner=0 --group=0 --numeric-owner --sort=name "$@"; }
pack -C "$1/root" -I 'gzip -9n' -cf "$2/$3.tar.gz" "$3"
(cd "$libraries/sources/packed" && pack -c glibc_* nettle_* libmicrohttpd_*) >"$2/$sources"
echo "$2/$3.tar.gz"
