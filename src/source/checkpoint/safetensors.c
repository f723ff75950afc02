#include "source/checkpoint/safetensors.h"

#include <stdlib.h>

#include "base/numbers.h"

weir_status weir_safetensors_data_start(const uint8_t *prefix, uint64_t file_bytes, uint64_t *start,
                                        weir_error *err)
{
    if (memcmp(prefix, "version ", WEIR_SAFETENSORS_PREFIX) == 0)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "this is a Git LFS pointer, not the weights; run git lfs pull");
    uint64_t length;
    memcpy(&length, prefix, sizeof length);
    if (length > WEIR_SAFETENSORS_MAX_HEADER)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "not a safetensors file (a header is at most 100 MB); download it again");
    *start = WEIR_SAFETENSORS_PREFIX + length;
    if (*start > file_bytes)
        return weir_fail(err, WEIR_E_CORRUPT, "cut short inside its header; download it again");
    return WEIR_OK;
}

/* 0 for a type that we do not know, whose size then goes unchecked: nothing will read it. */
static uint64_t dtype_bytes(const char *dtype)
{
    static const struct {
        const char *name;
        uint64_t bytes;
    } types[] = {{"F32", 4}, {"BF16", 2}, {"F16", 2},     {"U8", 1}, {"U32", 4},
                 {"I32", 4}, {"I64", 8},  {"F8_E4M3", 1}, {"I8", 1}, {"F8_E8M0", 1}};
    for (size_t i = 0; i < WEIR_COUNT(types); i++)
        if (strcmp(dtype, types[i].name) == 0) return types[i].bytes;
    return 0;
}

static bool parse_tensor(const weir_json *entry, uint64_t data_start, weir_safetensor *tensor)
{
    const weir_json *shape = weir_json_get(entry, "shape");
    const weir_json *range = weir_json_get(entry, "data_offsets");
    uint64_t begin, end;
    *tensor =
        (weir_safetensor){entry->key, weir_json_string(weir_json_get(entry, "dtype")), 1, 1, 0, 0};
    if (!tensor->dtype || !weir_json_is(shape, WEIR_JSON_ARRAY) || shape->length > WEIR_MAX_RANK ||
        !weir_json_is(range, WEIR_JSON_ARRAY) || range->length != 2 ||
        !weir_json_uint(&range->items[0], &begin) || !weir_json_uint(&range->items[1], &end) ||
        end < begin)
        return false;
    for (uint32_t i = 0; i < shape->length; i++) {
        tensor->rows = weir_saturating_mul(tensor->rows, tensor->cols);
        if (!weir_json_uint(&shape->items[i], &tensor->cols)) return false;
    }
    tensor->offset = data_start + begin;
    tensor->bytes = end - begin;
    const uint64_t each = dtype_bytes(tensor->dtype);
    return !each || weir_saturating_mul(weir_saturating_mul(tensor->rows, tensor->cols), each) ==
                        tensor->bytes;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const weir_safetensor *)a)->name, ((const weir_safetensor *)b)->name);
}

static weir_status list_tensors(weir_safetensors *header, uint64_t data_start, uint64_t file_bytes,
                                weir_error *err)
{
    const weir_json *root = weir_json_root(header->document);
    if (!weir_json_is(root, WEIR_JSON_OBJECT))
        return weir_fail(err, WEIR_E_CORRUPT, "its header is not an object; download it again");
    if (!(header->tensors = calloc(root->length + 1, sizeof *header->tensors)))
        return weir_fail_memory(err);
    uint64_t needed = 0;
    for (uint32_t i = 0; i < root->length; i++) {
        const weir_json *entry = &root->items[i];
        if (strcmp(entry->key, "__metadata__") == 0) {
            header->metadata = entry;
            continue;
        }
        weir_safetensor *tensor = &header->tensors[header->n_tensors++];
        if (!parse_tensor(entry, data_start, tensor))
            return weir_fail(err, WEIR_E_CORRUPT,
                             "the type, shape and offsets of %s do not agree; download it again",
                             entry->key);
        needed = WEIR_MAX(needed, tensor->offset + tensor->bytes);
    }
    if (needed > file_bytes)
        return weir_fail(err, WEIR_E_CORRUPT, "cut short at %llu of %llu bytes; download it again",
                         (unsigned long long)file_bytes, (unsigned long long)needed);
    qsort(header->tensors, header->n_tensors, sizeof *header->tensors, compare_names);
    return WEIR_OK;
}

weir_status weir_safetensors_parse(weir_safetensors *header, const uint8_t *bytes,
                                   uint64_t data_start, uint64_t file_bytes, weir_error *err)
{
    *header = (weir_safetensors){0};
    weir_status st = weir_json_parse((const char *)bytes + WEIR_SAFETENSORS_PREFIX,
                                     data_start - WEIR_SAFETENSORS_PREFIX, &header->document, err);
    if (!st) st = list_tensors(header, data_start, file_bytes, err);
    if (st) weir_safetensors_free(header);
    return st;
}

void weir_safetensors_free(weir_safetensors *header)
{
    weir_json_free(header->document);
    free(header->tensors);
    *header = (weir_safetensors){0};
}

const weir_safetensor *weir_safetensors_find(const weir_safetensors *header, const char *name)
{
    const weir_safetensor key = {.name = name};
    return bsearch(&key, header->tensors, header->n_tensors, sizeof key, compare_names);
}
