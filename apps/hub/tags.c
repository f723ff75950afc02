#include "hub/tags.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/messages.h"

#define PART_PATTERN "-00000-of-00000" GGUF_SUFFIX

/* A file's path, without its part numbers and suffix, and with '-' for each '/'. Each of these
 * ends of it serves as a tag. */
typedef struct {
    char text[512];
    size_t name; /* the file's own */
    size_t type; /* from the last word that names a type of weights; else as `name` */
} stem;

typedef enum { NO_MATCH, SOME_WORDS, ITS_TYPE, ITS_NAME, ITS_PATH } match;

static bool ends_with(const char *name, const char *pattern)
{
    if (strlen(name) <= strlen(pattern)) return false;
    for (name += strlen(name) - strlen(pattern); *pattern; name++, pattern++)
        if (*pattern == '0' ? !isdigit((unsigned char)*name)
                            : tolower((unsigned char)*name) != *pattern)
            return false;
    return true;
}

size_t gguf_stem_length(const char *name)
{
    return strlen(name) - strlen(ends_with(name, PART_PATTERN) ? PART_PATTERN : GGUF_SUFFIX);
}

unsigned gguf_part_count(const char *name)
{
    return ends_with(name, PART_PATTERN) ? (unsigned)strtoul(strrchr(name, '-') + 1, NULL, 10) : 0;
}

static const char *own_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool starts_gguf_model(const char *name)
{
    name = own_name(name);
    if (!ends_with(name, GGUF_SUFFIX) || *name == '.' || strstr(name, "mmproj") ||
        !strncmp(name, "mtp-", 4) || !strncmp(name, "imatrix", 7) ||
        ends_with(name, "imatrix" GGUF_SUFFIX))
        return false;
    return !ends_with(name, PART_PATTERN) ||
           strtoul(name + gguf_stem_length(name) + 1, NULL, 10) == 1;
}

static bool starts_word(const stem *s, size_t at) { return !at || strchr("-._", s->text[at - 1]); }

static bool names_type(const char *word)
{
    static const char *const starts[] = {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (!strncasecmp(word, starts[i], strlen(starts[i])) &&
            isdigit((unsigned char)word[strlen(starts[i])]))
            return true;
    return false;
}

static stem stem_of(const char *name)
{
    stem s = {.name = 0};
    snprintf(s.text, sizeof s.text, "%.*s", (int)gguf_stem_length(name), name);
    for (char *slash; (slash = strchr(s.text, '/')); s.name = (size_t)(slash + 1 - s.text))
        *slash = '-';
    s.type = s.name;
    for (size_t at = s.name; s.text[at]; at++)
        if (starts_word(&s, at) && names_type(s.text + at)) s.type = at;
    /* Unsloth's mixes: UD-Q4_K_M is not Q4_K_M. */
    if (s.type >= s.name + 3 && !strncasecmp(s.text + s.type - 3, "UD-", 3)) s.type -= 3;
    return s;
}

static match match_of(const char *name, const char *tag)
{
    const stem s = stem_of(name);
    if (!strcasecmp(s.text, tag)) return ITS_PATH;
    if (!strcasecmp(s.text + s.name, tag) || !strcasecmp(own_name(name), tag)) return ITS_NAME;
    if (!strcasecmp(s.text + s.type, tag)) return ITS_TYPE;
    const size_t length = strlen(tag);
    for (size_t at = 0; s.text[at]; at++)
        if (starts_word(&s, at) && !strncasecmp(s.text + at, tag, length) &&
            strchr("-.", s.text[at + length]))
            return SOME_WORDS;
    return NO_MATCH;
}

/* How many fit a tag as well as any does; the last of those, and how well. */
typedef struct {
    size_t count, nth;
    match level;
} matches;

static matches find_matches(const char *tag, const char *const *names, size_t n_names)
{
    matches best = {0};
    for (size_t i = 0; i < n_names; i++) {
        const match level = match_of(names[i], tag);
        if (level && level >= best.level)
            best = (matches){level == best.level ? best.count + 1 : 1, i, level};
    }
    return best;
}

/* Ends the message with the shortest tag of each model, or of each that fits `tag` at `level`. */
static void list_tags(const char *const *names, size_t n_names, const char *tag, match level,
                      weir_error *err)
{
    const char *separator = "";
    for (size_t i = 0; i < n_names; i++) {
        if (level && match_of(names[i], tag) != level) continue;
        const stem s = stem_of(names[i]);
        const size_t starts[] = {s.type, s.name, 0}, *start = starts;
        for (; *start; start++) {
            const matches found = find_matches(s.text + *start, names, n_names);
            if (found.count == 1 && found.nth == i) break;
        }
        const bool fits = strlen(err->message) + strlen(s.text + *start) + 16 < sizeof err->message;
        error_set(err, err->status, "%s%s %s", err->message, separator,
                  fits ? s.text + *start : "and more");
        if (!fits) return;
        separator = ",";
    }
}

weir_status tag_choose(const char *id, const char *tag, const char *const *names, size_t n_names,
                       size_t *chosen, weir_error *err)
{
    const matches found = tag ? find_matches(tag, names, n_names) : (matches){0};
    *chosen = found.nth;
    if (found.count == 1) return WEIR_OK;
    if (!n_names) return fail(err, WEIR_E_NOT_FOUND, "%s has no GGUF model; leave out the tag", id);
    if (!tag)
        error_set(err, WEIR_E_NOT_FOUND,
                  "%s holds GGUF models; give %s:TAG, with one of these tags:", id, id);
    else if (found.count)
        error_set(err, WEIR_E_NOT_FOUND,
                  "%s fits %zu GGUF models of %s; give one of these tags:", tag, found.count, id);
    else
        error_set(err, WEIR_E_NOT_FOUND, "%s has no GGUF model %s; give one of these tags:", id,
                  tag);
    list_tags(names, n_names, tag, found.level, err);
    return WEIR_E_NOT_FOUND;
}
