#include "prefix/snapshot_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/file.h"

enum { KIND_DIGITS = 16, HISTORY_DIGITS = 32, MAX_LENGTH_DIGITS = 10 };

static const char *const suffixes[WEIR_N_FILE_ROLES] = {".extent", ".snapshot", ".suspended"};
static const char digits[] = "0123456789abcdef";

static char *put_digits(char *text, const weir_digest *digest, size_t n_digits)
{
    for (size_t i = 0; i < n_digits; i++)
        text[i] = digits[digest->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    text[n_digits] = '-';
    return text + n_digits + 1;
}

weir_snapshot_name weir_snapshot_name_of(const weir_digest *kind, const weir_digest *key,
                                         size_t length, weir_file_role role)
{
    weir_snapshot_name name = {0};
    char *end = put_digits(put_digits(name.text, kind, KIND_DIGITS), key, HISTORY_DIGITS);
    snprintf(end, sizeof name.text - (size_t)(end - name.text), "%zu%s", length, suffixes[role]);
    return name;
}

weir_snapshot_label weir_snapshot_label_of(const weir_digest *kind, const char *name)
{
    const weir_snapshot_label none = {0};
    if (strspn(name, digits) != KIND_DIGITS || name[KIND_DIGITS] != '-') return none;
    const char *rest = name + KIND_DIGITS + 1;
    if (strspn(rest, digits) != HISTORY_DIGITS || rest[HISTORY_DIGITS] != '-') return none;
    rest += HISTORY_DIGITS + 1;
    const size_t n_digits = strspn(rest, "0123456789");
    if (!n_digits || n_digits > MAX_LENGTH_DIGITS) return none;

    char ours[KIND_DIGITS + 1];
    put_digits(ours, kind, KIND_DIGITS);
    weir_snapshot_label label = {.length = strtoull(rest, NULL, 10),
                                 .is_of_kind = memcmp(name, ours, sizeof ours) == 0};
    rest += n_digits;
    while (strstr(rest, suffixes[label.role]) != rest)
        if (++label.role == WEIR_N_FILE_ROLES) return none;
    rest += strlen(suffixes[label.role]);
    if (!*rest) return label;
    if (*rest == '-') rest += 1 + strspn(rest + 1, digits); /* which writer's it is */
    label.is_partial = true;
    return strcmp(rest, WEIR_PARTIAL_SUFFIX) == 0 ? label : none;
}
