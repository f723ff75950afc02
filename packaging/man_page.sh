#!/bin/sh
# Prints weir(1). Its commands and flags are read off the program's help, so they cannot differ.
# Usage: man_page.sh PROGRAM VERSION DOCDIR
set -eu
program=$1

escape() { sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/^\./\\\&./'; }

overview=$("$program" --help)
cat <<END
.TH WEIR 1 "" "weir $2" "User Commands"
.ad l
.nh
.SH NAME
weir \- run mixture-of-experts models that are larger than memory
.SH SYNOPSIS
.B weir
.I COMMAND
.RI [ FLAGS ]
.RI [ OPERANDS ]
.SH DESCRIPTION
weir keeps a model's trunk in RAM and reads each token's experts from disk.
Results go to standard output; progress and notices go to standard error.
.PP
A SIZE is like 800M, 8G or 1.5g, in powers of 1024.
Put \-\- before text that starts with a dash.
.PP
$(printf '%s\n' "$overview" | sed -n '/^Models with short names/,/^$/{s/^ *//;/./p;}' | escape)
.SH COMMANDS
END

for command in $(printf '%s\n' "$overview" | awk '/^  [a-z]+  / { print $1 }'); do
    page=$("$program" "$command" --help)
    echo ".SS $command"
    printf '%s\n' "$page" | escape | awk '
        !NF { next }
        is_example { sub(/^ +/, ""); print; next }
        /^Example/ { print ".PP\nExample:\n.RS\n.nf"; is_example = 1; next }
        sub(/^Usage: /, "") { sub(/ +$/, ""); print ".PP\n\\fB" $0 "\\fR"; next }
        sub(/^  \\-/, "\\-") {
            match($0, /   */)
            print ".TP\n\\fB" substr($0, 1, RSTART - 1) "\\fR\n" substr($0, RSTART + RLENGTH)
            next
        }
        { print }
        END { if (is_example) print ".fi\n.RE" }'
done

cat <<END
.SH ENVIRONMENT
.TP
.BR HF_ENDPOINT ", " HF_TOKEN
The hub that models come from, and the token for gated ones.
.TP
.BR HF_HOME ", " HF_HUB_OFFLINE
As for Hugging Face's own tools.
.TP
.BR WEIR_MODELS ", " XDG_DATA_HOME
Models are kept in the first, or else in weir/models under the second, whose default is
\&~/.local/share.
.TP
.B XDG_CACHE_HOME
What weir learns of the experts' use is kept in weir/usage under it.
.TP
.B NO_COLOR
If set, thinking is not dimmed.
.SH EXIT STATUS
0, 1 for a failure, 2 for a wrong call, or 130 after Ctrl-C.
.SH SEE ALSO
The manual in $(printf '%s\n' "$3" | escape).
END
