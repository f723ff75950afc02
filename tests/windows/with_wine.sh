#!/bin/sh
# Runs a command while Wine's server runs for a prefix, which is made if need be. Left to itself, the
# server would start with each program, and its helpers would hold that program's pipes open.
# Usage: with_wine.sh PREFIX COMMAND...
set -eu

# Without Mono and Gecko, a new prefix asks no questions. Wine decodes arguments by the locale.
export WINEPREFIX="$1" WINEDEBUG="${WINEDEBUG:--all}" LC_ALL=C.UTF-8
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
shift
mkdir -p "$WINEPREFIX"
if wineserver --persistent </dev/null >/dev/null 2>&1; then
    trap 'wineserver --kill; wineserver --wait' EXIT
    trap 'exit 130' INT TERM
    wine wineboot </dev/null >"$WINEPREFIX/boot.log" 2>&1
fi
"$@"
