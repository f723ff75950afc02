#include "format/checkpoint.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "os/file.h"

#define INDEX_NAME "model.safetensors.index.json"
#define SINGLE_NAME "model.safetensors"

typedef struct {
    char *name;
    weir_safetensors header;
} shard;

typedef struct {
    const weir_safetensor *tensor;
    const shard *shard;
} entry;

struct weir_checkpoint {
    const weir_source *source;
    entry *entries; /* sorted by name */
    size_t n_entries;
    size_t n_shards;
    shard shards[WEIR_MAX_SHARDS];
};

weir_status weir_source_load(const weir_source *source, const char *name, weir_buffer *contents,
                             weir_error *err)
{
    uint64_t bytes;
    const weir_status st = source->file_size(source->user, name, &bytes, err);
    if (st) return st;
    if (bytes > WEIR_JSON_MAX_BYTES)
        return weir_fail(err, WEIR_E_LIMIT, "%s: %s is past the limit of 256 MiB", source->name,
                         name);
    void *room = weir_buffer_extend(contents, bytes);
    if (!room) return weir_fail_memory(err);
    return bytes ? source->read(source->user, name, 0, room, bytes, err) : WEIR_OK;
}

static weir_status read_header(const weir_source *source, shard *s, weir_error *err)
{
    uint64_t file_bytes, start = 0;
    uint8_t prefix[WEIR_SAFETENSORS_PREFIX], *bytes = NULL;
    weir_status st = source->file_size(source->user, s->name, &file_bytes, err);
    if (st == WEIR_E_NOT_FOUND)
        return weir_fail(err, WEIR_E_NOT_FOUND, "%s: %s is missing; download it", source->name,
                         s->name);
    if (st) return st;
    if (file_bytes < sizeof prefix)
        st = weir_fail(err, WEIR_E_CORRUPT, "cut short; download it again");
    if (!st) st = source->read(source->user, s->name, 0, prefix, sizeof prefix, err);
    if (!st) st = weir_safetensors_data_start(prefix, file_bytes, &start, err);
    if (!st && !(bytes = malloc(start))) st = weir_fail_memory(err);
    if (!st) st = source->read(source->user, s->name, 0, bytes, start, err);
    if (!st) st = weir_safetensors_parse(&s->header, bytes, start, file_bytes, err);
    if (st) weir_error_prefix(err, "%s: %s", source->name, s->name);
    free(bytes);
    return st;
}

static weir_status add_shard(weir_checkpoint *c, const char *name, weir_error *err)
{
    for (size_t i = c->n_shards; i-- > 0;)
        if (strcmp(c->shards[i].name, name) == 0) return WEIR_OK;
    if (!weir_path_is_inside(name))
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s: " INDEX_NAME " names %s, which is outside the folder",
                         c->source->name, name);
    if (c->n_shards == WEIR_MAX_SHARDS)
        return weir_fail(err, WEIR_E_LIMIT, "%s has more than %d shards", c->source->name,
                         WEIR_MAX_SHARDS);
    shard *s = &c->shards[c->n_shards];
    if (!(s->name = weir_path_join(NULL, name))) return weir_fail_memory(err);
    c->n_shards++;
    return read_header(c->source, s, err);
}

static weir_status add_indexed_shards(weir_checkpoint *c, const weir_buffer *text, weir_error *err)
{
    weir_json_document *index;
    weir_status st = weir_json_parse_file(text->data, text->length, &index, err);
    if (st) {
        weir_error_prefix(err, "%s: " INDEX_NAME, c->source->name);
        return st;
    }
    const weir_json *map = weir_json_get(weir_json_root(index), "weight_map");
    bool valid = weir_json_is(map, WEIR_JSON_OBJECT);
    for (uint32_t i = 0; !st && valid && i < map->length; i++)
        if ((valid = weir_json_string(&map->items[i]))) st = add_shard(c, map->items[i].text, err);
    weir_json_free(index);
    return valid ? st
                 : weir_fail(err, WEIR_E_CORRUPT,
                             "%s: " INDEX_NAME " has no valid weight_map; download it again",
                             c->source->name);
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const entry *)a)->tensor->name, ((const entry *)b)->tensor->name);
}

static weir_status list_entries(weir_checkpoint *c, weir_error *err)
{
    size_t n = 0;
    for (size_t i = 0; i < c->n_shards; i++) n += c->shards[i].header.n_tensors;
    if (!(c->entries = calloc(n + 1, sizeof *c->entries))) return weir_fail_memory(err);
    for (const shard *s = c->shards; s < c->shards + c->n_shards; s++)
        for (size_t i = 0; i < s->header.n_tensors; i++)
            c->entries[c->n_entries++] = (entry){&s->header.tensors[i], s};
    qsort(c->entries, n, sizeof *c->entries, compare_entries);
    for (size_t i = 1; i < n; i++)
        if (compare_entries(&c->entries[i - 1], &c->entries[i]) == 0)
            return weir_fail(err, WEIR_E_CORRUPT,
                             "%s: %s is in both %s and %s; download them again", c->source->name,
                             c->entries[i].tensor->name, c->entries[i - 1].shard->name,
                             c->entries[i].shard->name);
    return WEIR_OK;
}

weir_status weir_checkpoint_open(const weir_source *source, weir_checkpoint **out, weir_error *err)
{
    weir_checkpoint *c = calloc(1, sizeof *c);
    if (!(*out = c)) return weir_fail_memory(err);
    c->source = source;
    weir_buffer index = {0};
    weir_status st = weir_source_load(source, INDEX_NAME, &index, err);
    if (!st)
        st = add_indexed_shards(c, &index, err);
    else if (st == WEIR_E_NOT_FOUND && (st = add_shard(c, SINGLE_NAME, err)) == WEIR_E_NOT_FOUND)
        st = weir_fail(err, WEIR_E_NOT_FOUND,
                       "%s has neither " SINGLE_NAME " nor " INDEX_NAME
                       "; download the safetensors weights",
                       source->name);
    weir_buffer_free(&index);
    if (!st) st = list_entries(c, err);
    if (st) {
        weir_checkpoint_close(c);
        *out = NULL;
    }
    return st;
}

void weir_checkpoint_close(weir_checkpoint *c)
{
    if (!c) return;
    for (size_t i = 0; i < c->n_shards; i++) {
        weir_safetensors_free(&c->shards[i].header);
        free(c->shards[i].name);
    }
    free(c->entries);
    free(c);
}

size_t weir_checkpoint_count(const weir_checkpoint *c) { return c->n_entries; }

const weir_safetensor *weir_checkpoint_at(const weir_checkpoint *c, size_t nth)
{
    return c->entries[nth].tensor;
}

static const entry *find_entry(const weir_checkpoint *c, const char *name, const char *suffix)
{
    char whole[WEIR_NAME_BYTES + 32];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    const entry key = {.tensor = &(weir_safetensor){.name = whole}};
    return bsearch(&key, c->entries, c->n_entries, sizeof key, compare_entries);
}

/* Checks that a tensor is [origin->rows][cols], and makes it one of the parts. */
static weir_status take_part(const weir_checkpoint *c, const entry *e, const weir_origin *origin,
                             uint64_t cols, uint64_t first_row, weir_published *found, int part,
                             weir_error *err)
{
    const weir_safetensor *t = e->tensor;
    const uint64_t count = t->rows * t->cols;
    const bool fits = origin->may_be_padded ? count >= cols
                      : origin->rows == 1   ? count == cols
                                            : t->rows == origin->rows && t->cols == cols;
    if (!fits)
        return weir_fail(
            err, WEIR_E_CORRUPT,
            "%s: %s: %s has the shape [%llu, %llu] but config.json implies [%llu, %llu]",
            c->source->name, e->shard->name, t->name, (unsigned long long)t->rows,
            (unsigned long long)t->cols, (unsigned long long)origin->rows,
            (unsigned long long)cols);
    found->parts[part].file = e->shard->name;
    found->parts[part].row_bytes = t->bytes / count * cols;
    found->parts[part].offset = t->offset + first_row * found->parts[part].row_bytes;
    return WEIR_OK;
}

static weir_status refuse_type(const weir_checkpoint *c, const entry *e, weir_error *err)
{
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s: %s: %s has the type %s; weir reads BF16, F16, F32 and MXFP4",
                     c->source->name, e->shard->name, e->tensor->name, e->tensor->dtype);
}

static bool has_tensor(const void *checkpoint, const char *name)
{
    return find_entry(checkpoint, name, "") || find_entry(checkpoint, name, "_packed");
}

weir_status weir_checkpoint_find(const weir_checkpoint *c, const weir_origin *origin,
                                 uint32_t group, weir_published *found, weir_error *err)
{
    const weir_origin spelled = weir_origin_as_spelled(origin, has_tensor, c);
    origin = &spelled;
    *found = (weir_published){.cols = origin->cols};
    const char *mark = strchr(origin->name, '#');
    if (mark)
        snprintf(found->name, sizeof found->name, "%.*s%u%s", (int)(mark - origin->name),
                 origin->name, group, mark + 1);
    else
        snprintf(found->name, sizeof found->name, "%s", origin->name);
    const uint64_t first_row = origin->first_row + (uint64_t)group * origin->group_stride;

    const entry *plain = find_entry(c, found->name, "");
    if (plain) {
        static const char *const dtypes[] = {
            [WEIR_F32] = "F32", [WEIR_BF16] = "BF16", [WEIR_F16] = "F16"};
        for (found->format = 0; found->format < WEIR_COUNT(dtypes); found->format++)
            if (strcmp(plain->tensor->dtype, dtypes[found->format]) == 0)
                return take_part(c, plain, origin, origin->cols, first_row, found, 0, err);
        return refuse_type(c, plain, err);
    }
    const entry *parts[2] = {find_entry(c, found->name, "_packed"),
                             find_entry(c, found->name, "_scale")};
    if (!parts[0] || !parts[1] || origin->cols % WEIR_MXFP4_GROUP)
        return weir_fail(err, WEIR_E_NOT_FOUND,
                         "%s has no tensor %s%s, which its config.json calls for", c->source->name,
                         found->name,
                         parts[0]   ? "_scale"
                         : parts[1] ? "_packed"
                                    : "");
    found->format = WEIR_MXFP4;
    weir_status st = WEIR_OK;
    for (int part = 0; !st && part < 2; part++)
        st = strcmp(parts[part]->tensor->dtype, "U8") != 0
                 ? refuse_type(c, parts[part], err)
                 : take_part(c, parts[part], origin, origin->cols / (part ? WEIR_MXFP4_GROUP : 2),
                             first_row, found, part, err);
    return st;
}

weir_status weir_checkpoint_read(const weir_checkpoint *c, const weir_published *published,
                                 uint32_t first_row, uint32_t n_rows, uint8_t *into,
                                 weir_error *err)
{
    weir_status st = WEIR_OK;
    for (int part = 0; !st && part < 2 && published->parts[part].file; part++) {
        const uint64_t row_bytes = published->parts[part].row_bytes;
        st = c->source->read(c->source->user, published->parts[part].file,
                             published->parts[part].offset + first_row * row_bytes, into,
                             n_rows * row_bytes, err);
        into += n_rows * row_bytes;
    }
    return st;
}
