#include "batch/items.h"

#include <stdlib.h>

batch_item *items_add(item_list *list)
{
    if (!list->indexes && !(list->indexes = json_object())) return NULL;
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 16;
        batch_item *grown = realloc(list->items, capacity * sizeof *grown);
        if (!grown) return NULL;
        list->items = grown;
        list->capacity = capacity;
    }
    list->items[list->count] = (batch_item){0};
    return &list->items[list->count++];
}

/* As JSON, so that 1 and "1" differ. */
static char *key_of(const json_t *id) { return id ? json_dumps(id, JSON_ENCODE_ANY) : NULL; }

const batch_item *items_find(const item_list *list, const json_t *id)
{
    char *key = key_of(id);
    const json_t *index = json_object_get(list->indexes, key);
    free(key);
    return index ? &list->items[json_integer_value(index)] : NULL;
}

const batch_item *items_name(item_list *list, batch_item *item, json_t *id)
{
    const batch_item *earlier = items_find(list, id);
    if (earlier) return earlier;
    char *key = key_of(item->id = id);
    list->text.failed |=
        json_object_set_new(list->indexes, key, json_integer(item - list->items)) != 0;
    free(key);
    return NULL;
}

void items_free(item_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        json_decref(list->items[i].id);
        free(list->items[i].problem);
        free(list->items[i].path);
    }
    free(list->items);
    json_decref(list->indexes);
    json_decref(list->defaults);
    json_decref(list->instructions);
    json_decref(list->schema);
    bytes_free(&list->text);
}

uint64_t fingerprint_bytes(uint64_t hash, const void *data, size_t length)
{
    if (!hash) hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static int add_to_fingerprint(const char *text, size_t length, void *user)
{
    uint64_t *hash = user;
    *hash = fingerprint_bytes(*hash, text, length);
    return 0;
}

uint64_t fingerprint_json(const json_t *value)
{
    uint64_t hash = 0;
    json_dump_callback(value, add_to_fingerprint, &hash,
                       JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);
    return hash;
}
