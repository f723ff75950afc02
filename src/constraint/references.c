/* Finds what a $ref names within its own document. */
#include <stdlib.h>
#include <string.h>

#include "constraint/keywords.h"

/* Takes a character of a JSON pointer in a URI's fragment. */
static char take_decoded(const char **at)
{
    const char *p = *at;
    if (p[0] == '~' && (p[1] == '0' || p[1] == '1')) {
        *at += 2;
        return p[1] == '0' ? '~' : '/';
    }
    if (p[0] == '%' && p[1] && p[2]) {
        const char digits[] = {p[1], p[2], 0};
        if (strspn(digits, "0123456789abcdefABCDEF") == 2) {
            *at += 3;
            return (char)strtol(digits, NULL, 16);
        }
    }
    return *(*at)++;
}

static const weir_json *child_named(weir_schema *s, const weir_json *parent, const char *name,
                                    const char *end)
{
    if (parent->type == WEIR_JSON_ARRAY) {
        char *after;
        const unsigned long index = strtoul(name, &after, 10);
        return name < end && after == end && index < parent->length ? &parent->items[index] : NULL;
    }
    for (uint32_t i = parent->type == WEIR_JSON_OBJECT ? parent->length : 0; i-- > 0;) {
        const weir_json *member = &parent->items[i];
        const char *at = name;
        uint32_t n = 0;
        while (at < end && n < member->key_length && take_decoded(&at) == member->key[n]) n++;
        if (at == end && n == member->key_length) return member;
        if (!weir_schema_spend(s, 1 + n / 4)) break;
    }
    return NULL;
}

static const weir_json *follow_pointer(weir_schema *s, const weir_json *target, const char *pointer)
{
    for (const char *at = pointer, *end; target && *at; at = end) {
        end = at + 1 + strcspn(at + 1, "/");
        target = child_named(s, target, at + 1, end);
    }
    return target;
}

/* Draft 4 has it without the dollar. */
static const char *id_of(weir_schema *s, const weir_json *schema)
{
    if (schema->type != WEIR_JSON_OBJECT || !weir_schema_spend(s, schema->length)) return NULL;
    const char *id = weir_json_string(weir_json_get(schema, "$id"));
    return id ? id : weir_json_string(weir_json_get(schema, "id"));
}

/* The innermost schema around a reference that has an address of its own, or else the root. */
static const weir_json *resource_around(weir_schema *s, const weir_json *ref)
{
    const weir_json *resource = s->root;
    for (const weir_json *at = s->root; at->type >= WEIR_JSON_ARRAY && at->length;) {
        const char *id = id_of(s, at);
        if (id && *id && *id != '#') resource = at;
        size_t count = at->length;
        at = at->items;
        for (size_t half; (half = count / 2); count -= half)
            if (at[half].source_offset <= ref->source_offset) at += half;
    }
    return resource;
}

/* `name` is an anchor with its '#', or an address, which may be the last segments of one. */
static bool is_called(weir_schema *s, const weir_json *schema, const char *name, size_t length)
{
    const char *id = id_of(s, schema);
    if (*name == '#')
        return (id && !strcmp(id, name)) ||
               weir_json_equals(weir_json_get(schema, "$anchor"), name + 1);
    const size_t n = id ? strcspn(id, "#") : 0;
    weir_schema_spend(s, n / 16);
    return n >= length && !memcmp(id + n - length, name, length) &&
           (n == length || *name == '/' || id[n - length - 1] == '/');
}

static const weir_json *find(weir_schema *s, const weir_json *at, const char *name, size_t length)
{
    if (at->type < WEIR_JSON_ARRAY || !weir_schema_spend(s, 4 + (uint64_t)at->length)) return NULL;
    const weir_json *found = is_called(s, at, name, length) ? at : NULL;
    for (uint32_t i = 0; i < at->length && !found; i++)
        found = find(s, &at->items[i], name, length);
    return found;
}

bool weir_reference_is_pointer(const weir_json *ref)
{
    return ref->text[0] == '#' && (!ref->text[1] || ref->text[1] == '/');
}

const weir_json *weir_schema_target(weir_schema *s, const weir_json *ref)
{
    const size_t n_address = strcspn(ref->text, "#");
    const char *fragment = ref->text + n_address;
    if (s->rigor == WEIR_RIGOR_BASIC)
        return weir_reference_is_pointer(ref) ? follow_pointer(s, s->root, fragment + 1) : NULL;
    const weir_json *resource =
        n_address ? find(s, s->root, ref->text, n_address) : resource_around(s, ref);
    if (!resource || !*fragment) return resource;
    if (fragment[1] && fragment[1] != '/') return find(s, resource, fragment, strlen(fragment));
    /* Generators give parts an id, and still mean the root. */
    const weir_json *target = follow_pointer(s, resource, fragment + 1);
    return target || n_address ? target : follow_pointer(s, s->root, fragment + 1);
}
