#!/bin/sh
# Prints C that defines the table of apps/server/page.h. Usage: embed_files.sh FILE...
set -eu

echo '#include "server/page.h"'
echo 'const page_file page_files[] = {'
for file; do
    case $file in
    *.html) type=html ;;
    *.css) type=css ;;
    *) type=javascript ;;
    esac
    # One string compiles many times faster than as many numbers.
    printf '{"%s", "text/%s; charset=utf-8", (const unsigned char *)""\n' "${file##*/}" "$type"
    od -An -v -tx1 "$file" | sed 's/ *\([0-9a-f][0-9a-f]\) */\\x\1/g; s/.*/"&"/'
    printf ', %d},\n' "$(($(wc -c <"$file")))"
done
echo '{0}};'
