#!/bin/sh
# Writes BUILD/dist/NAME.zip: the program for Windows, its libraries, and their licences.
# Usage: windows.sh BUILD NAME SOURCE_PACKAGE...
set -eu
built=$1/windows
dist=$1/dist
name=$2
shift 2
scratch=$built/zip
root=$scratch/$name
rm -rf "$scratch"
mkdir -p "$dist" "$root/licences" "$root/include" "$root/docs"
trap 'rm -rf "$scratch"' EXIT

cp "$built/weir.exe" "$built"/*.dll "$root"
x86_64-w64-mingw32-strip "$root/weir.exe" "$root"/libweir*.dll
cp LICENSE README.md "$root"
cp docs/* "$root/docs"
cp include/weir.h "$root/include"

for package; do cp "$built/libraries/licences/$package.txt" "$root/licences"; done
# zlib, the runtimes that are linked into each file, and the scripts of the server's page.
for package in libz-mingw-w64 mingw-w64-common gcc-mingw-w64-base node-marked node-dompurify \
    node-prismjs; do
    cp "/usr/share/doc/$package/copyright" "$root/licences/$package.txt"
done
# Debian's notices only point at the texts of the common licences.
grep -rohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$root/licences" | sort -u |
    while read -r text; do [ ! -f "$text" ] || cp "$text" "$root/licences/${text##*/}.txt"; done
# The LGPL asks for these libraries' source to go with them.
for package in libmicrohttpd nettle; do
    tar -C "$built/libraries/sources" --exclude=objects --exclude=.pc --owner=0 --group=0 \
        -czf "$root/licences/$package-source.tar.gz" "$package"
done

(cd "$scratch" && zip -qr9X "$name.zip" "$name")
mv "$scratch/$name.zip" "$dist"
echo "$dist/$name.zip"
