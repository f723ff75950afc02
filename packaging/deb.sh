#!/bin/sh
# Makes a Debian package of what `make deb` has installed under BUILD/deb/debian/weir.
# Usage: deb.sh BUILD VERSION ABI_VERSION. DEBFULLNAME and DEBEMAIL name the maintainer.
set -eu
version=$2
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-weir} <${DEBEMAIL:-maintainer@weir.invalid}>"
package=weir_${version}_$architecture.deb
root=debian/weir
umask 022
cd "$1/deb"

library=$(echo $root/usr/lib/*/libweir.so."$version")
chmod 644 $root/usr/lib/*/libweir*.so.*
strip --strip-unneeded -R .comment -R .note $root/usr/bin/weir $root/usr/lib/*/libweir*.so.*
strip --strip-debug -R .comment --enable-deterministic-archives $root/usr/lib/*/libweir.a
gzip -9n $root/usr/share/man/man1/weir.1
rm $root/usr/share/doc/weir/LICENSE
gzip -9n >$root/usr/share/doc/weir/changelog.gz <<END
weir ($version) unstable; urgency=medium

  * Release $version.

 -- $maintainer  $(date -R -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END
mkdir -p $root/usr/share/lintian/overrides
cat >$root/usr/share/lintian/overrides/weir <<END
# One file installs the program, the library and its header.
weir: link-to-shared-library-in-wrong-package
weir: package-name-doesnt-match-sonames
END
cat >$root/usr/share/doc/weir/copyright <<END
Copyright the weir authors.
weir is under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0.
END
for each in marked dompurify prismjs; do
    [ -f /usr/share/doc/node-$each/copyright ] || continue
    printf '\nIts chat page holds %s:\n\n' $each | cat - /usr/share/doc/node-$each/copyright
done >>$root/usr/share/doc/weir/copyright

mkdir $root/DEBIAN
: >debian/control # dpkg-shlibdeps will not start without one
depends=$(dpkg-shlibdeps -O $root/usr/bin/weir "$library")
for each in $root/usr/lib/*/libweir*.so."$3"; do
    echo "$(basename "$each" ".so.$3") $3 weir (>= $version)"
done >$root/DEBIAN/shlibs
echo "activate-noawait ldconfig" >$root/DEBIAN/triggers
(cd $root && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
cat >$root/DEBIAN/control <<END
Package: weir
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk $root/usr | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Recommends: ca-certificates, poppler-utils, libvulkan1
Section: science
Priority: optional
Description: engine for mixture-of-experts models larger than memory
 weir keeps a language model's trunk in RAM and streams its experts from disk.
 This package holds the program, and the C library with its header.
END

mkdir -p ../dist
dpkg-deb --root-owner-group -Zgzip --build $root "../dist/$package" >/dev/null
echo "$1/dist/$package"
