#!/bin/sh
# The files of an installation, for `make install` and `make uninstall`, which set the variables.
set -eu
action=$1
umask 022

# True if the caller is to write $to. An old file is removed, not overwritten: it may be running.
begin() {
    to=$DESTDIR$1
    rm -f "$to"
    [ "$action" = install ] || return 1
    mkdir -p "${to%/*}" || exit 1
}

# copy MODE FILE TO
copy() { if begin "$3"; then install -m "$1" "$2" "$to"; fi; }

# link TARGET TO
link() { if begin "$2"; then ln -s "$1" "$to"; fi; }

# write TO COMMAND...
write() { if begin "$1"; then shift && "$@" >"$to"; fi; }

escaped() { printf '%s\n' "$1" | sed 's/[ "#\\]/\\&/g'; }

pkg_config_file() {
    # The loader searches /usr/lib, but may not search any other place.
    # shellcheck disable=SC2016 # pkg-config expands it
    case $LIBDIR in /usr/lib*) rpath= ;; *) rpath=' -Wl,-rpath,${libdir}' ;; esac
    cat <<END
prefix=$(escaped "$PREFIX")
libdir=$(under_prefix "$LIBDIR")
includedir=$(under_prefix "$INCLUDEDIR")

Name: weir
Description: Runs mixture-of-experts models that are larger than memory
Version: $VERSION
Cflags: -I\${includedir}
Libs: -L\${libdir}$rpath -lweir
Libs.private: -lm -pthread
END
}

under_prefix() {
    case $1 in
    "$PREFIX"/*) escaped "\${prefix}${1#"$PREFIX"}" ;;
    *) escaped "$1" ;;
    esac
}

service_file() {
    PROGRAM=$BINDIR/weir awk '{ at = index($0, "/usr/local/bin/weir") }
        at { $0 = substr($0, 1, at - 1) "\"" ENVIRON["PROGRAM"] "\"" substr($0, at + 19) } 1' \
        packaging/weir.service
}

copy 755 "$BUILD/weir" "$BINDIR/weir"
copy 644 include/weir.h "$INCLUDEDIR/weir.h"
copy 644 "$BUILD/libweir.a" "$LIBDIR/libweir.a"
copy 755 "$BUILD/$SHARED_FILE" "$LIBDIR/$SHARED_FILE"
link "$SHARED_FILE" "$LIBDIR/$SONAME"
link "$SONAME" "$LIBDIR/$SHARED_LINK"
if [ -f "$BUILD/$MODULE" ] || [ "$action" = uninstall ]; then
    copy 755 "$BUILD/$MODULE" "$LIBDIR/$MODULE"
fi
write "$LIBDIR/pkgconfig/weir.pc" pkg_config_file
write "$DATADIR/man/man1/weir.1" sh packaging/man_page.sh "$HELP_PROGRAM" "$VERSION" "$DOCDIR"
copy 644 packaging/weir.bash "$DATADIR/bash-completion/completions/weir"
copy 644 packaging/weir.zsh "$ZSHDIR/_weir"
write "$DOCDIR/examples/weir.service" service_file
for file in README.md CONTRIBUTING.md LICENSE docs/* examples/*.*; do
    if [ -f "$file" ]; then copy 644 "$file" "$DOCDIR/$file"; fi
done

if [ "$action" = uninstall ]; then
    for folder in /docs /examples ""; do rmdir "$DESTDIR$DOCDIR$folder" 2>/dev/null || true; done
fi
echo "weir $VERSION is ${action}ed: $DESTDIR$PREFIX"
