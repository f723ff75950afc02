#include "source/container/weight_file.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/crc32c.h"
#include "base/numbers.h"

#define TABLE_NAME "checksums"
#define RECIPE_KEY "recipe"
#define SUFFIX ".safetensors"

enum {
    CHECKSUM_BYTES = 4,
    MAX_TABLE_BYTES = WEIR_MAX_RECORDS * CHECKSUM_BYTES + (1 << 17),
    MAX_HEADER_BYTES = WEIR_MAX_FILE_TENSORS * 2048,
};

weir_file_name weir_weight_file_name(const weir_tensor_spec *spec)
{
    weir_file_name name;
    if (spec->role == WEIR_ROLE_TABLE)
        snprintf(name.text, sizeof name.text, "table-%03u-%02u" SUFFIX, spec->layer, spec->file);
    else if (spec->layer >= WEIR_LAYER_OUTER)
        snprintf(name.text, sizeof name.text, "%s" SUFFIX,
                 spec->layer == WEIR_LAYER_OUTER ? "embeddings" : "vision");
    else
        snprintf(name.text, sizeof name.text, "%s-%03u" SUFFIX,
                 spec->role == WEIR_ROLE_EXPERTS ? "experts" : "trunk", spec->layer);
    return name;
}

bool weir_is_weight_file(const char *name)
{
    const size_t length = strlen(name);
    return length > strlen(SUFFIX) && strcmp(name + length - strlen(SUFFIX), SUFFIX) == 0;
}

static void print_entry(weir_buffer *out, const char *name, const char *dtype, uint64_t count,
                        uint64_t begin, uint64_t end)
{
    weir_buffer_append_text(out, ",");
    weir_json_quote(out, name, strlen(name));
    weir_buffer_printf(out, ":{\"dtype\":\"%s\",\"shape\":[%llu],\"data_offsets\":[%llu,%llu]}",
                       dtype, (unsigned long long)count, (unsigned long long)begin,
                       (unsigned long long)end);
}

static const struct {
    const char *name;
    weir_tensor_role role; /* the trunk's stands for all that are not listed */
    bool is_linked;
} kinds[] = {{"matrix", WEIR_ROLE_TRUNK, false},
             {"experts", WEIR_ROLE_EXPERTS, false},
             {"linked", WEIR_ROLE_EXPERTS, true},
             {"table", WEIR_ROLE_TABLE, false},
             {"linked-table", WEIR_ROLE_TABLE, true}};

static const char *kind_of(const weir_placed *t)
{
    size_t i = WEIR_COUNT(kinds) - 1;
    while (i && (kinds[i].role != t->spec->role ||
                 kinds[i].is_linked != (t->storage.kind == WEIR_RECORD_IN_PLACE)))
        i--;
    return kinds[i].name;
}

static void print_header(weir_buffer *out, const weir_placed *tensors, size_t n_tensors,
                         uint32_t recipe_id, uint64_t table_bytes)
{
    weir_buffer_printf(out, "{\"__metadata__\":{\"" RECIPE_KEY "\":\"%08x\"", recipe_id);
    for (const weir_placed *t = tensors; t < tensors + n_tensors; t++) {
        weir_buffer_append_text(out, ",");
        weir_json_quote(out, t->spec->name, strlen(t->spec->name));
        weir_buffer_printf(out, ":\"%s %s %u %u %u %u %llu %u", kind_of(t),
                           weir_format_name(t->storage.format), t->spec->n_groups, t->spec->rows,
                           t->spec->cols, t->storage.record_rows,
                           (unsigned long long)t->storage.stride, t->first_checksum);
        const weir_row_slice slice = t->storage.slice;
        if (slice.n_ranks) weir_buffer_printf(out, " %u/%u", slice.rank, slice.n_ranks);
        weir_buffer_append_text(out, "\"");
    }
    weir_buffer_append_text(out, "}");
    print_entry(out, TABLE_NAME, "U32", table_bytes / CHECKSUM_BYTES, 0, table_bytes);
    uint64_t offset = table_bytes;
    for (const weir_placed *t = tensors; t < tensors + n_tensors; offset += t++->storage.bytes)
        print_entry(out, t->spec->name, "U8", t->storage.bytes, offset, offset + t->storage.bytes);
    weir_buffer_append_text(out, "}");
}

weir_status weir_index_build(weir_index *index, weir_placed *tensors, size_t n_tensors,
                             uint32_t recipe_id, weir_error *err)
{
    *index = (weir_index){0};
    if (n_tensors > WEIR_MAX_FILE_TENSORS)
        return weir_fail(err, WEIR_E_LIMIT, "%s would hold more than %d tensors",
                         weir_weight_file_name(tensors->spec).text, WEIR_MAX_FILE_TENSORS);
    uint32_t n_records = 0;
    for (weir_placed *t = tensors; t < tensors + n_tensors; t++) {
        if (!t->storage.n_records || t->storage.n_records > WEIR_MAX_RECORDS - n_records)
            return weir_fail(err, WEIR_E_LIMIT,
                             "%s is past the limits of 1 GiB a record and 2^24 records a file",
                             t->spec->name);
        t->first_checksum = n_records;
        n_records += t->storage.n_records;
    }
    const uint64_t table_bytes = weir_round_up((n_records + 1ULL) * CHECKSUM_BYTES, 64);
    const bool large = n_tensors == 1 && tensors[0].storage.stride &&
                       tensors[0].storage.stride % (64 * WEIR_KIB) == 0;

    weir_buffer *out = &index->bytes;
    weir_buffer_extend(out, WEIR_SAFETENSORS_PREFIX);
    print_header(out, tensors, n_tensors, recipe_id, table_bytes);
    index->file_bytes =
        weir_round_up(out->length + table_bytes, large ? 64 * WEIR_KIB : WEIR_IO_ALIGNMENT);
    index->table_offset = index->file_bytes - table_bytes;
    weir_buffer_printf(out, "%*s", (int)(index->table_offset - out->length), "");
    void *table = weir_buffer_extend(out, table_bytes);
    if (!table) return weir_fail_memory(err);
    memset(table, 0, table_bytes);
    const uint64_t header_bytes = index->table_offset - WEIR_SAFETENSORS_PREFIX;
    memcpy(out->data, &header_bytes, sizeof header_bytes);

    for (weir_placed *t = tensors; t < tensors + n_tensors; t++) {
        t->offset = index->file_bytes;
        index->file_bytes += t->storage.bytes;
    }
    return WEIR_OK;
}

static uint32_t last_position(const weir_index *index)
{
    return (uint32_t)((index->bytes.length - index->table_offset) / CHECKSUM_BYTES - 1);
}

void weir_index_set_checksum(weir_index *index, uint32_t position, uint32_t checksum)
{
    memcpy(index->bytes.data + index->table_offset + (size_t)position * CHECKSUM_BYTES, &checksum,
           CHECKSUM_BYTES);
}

uint32_t weir_index_checksum(const weir_index *index, uint32_t position)
{
    uint32_t checksum;
    memcpy(&checksum, index->bytes.data + index->table_offset + (size_t)position * CHECKSUM_BYTES,
           CHECKSUM_BYTES);
    return checksum;
}

static uint32_t compute_own_checksum(const weir_index *index)
{
    return weir_crc32c(0, index->bytes.data, index->bytes.length - CHECKSUM_BYTES);
}

void weir_index_seal(weir_index *index)
{
    weir_index_set_checksum(index, last_position(index), compute_own_checksum(index));
}

uint32_t weir_index_own_checksum(const weir_index *index)
{
    return weir_index_checksum(index, last_position(index));
}

uint32_t weir_index_recipe(const weir_index *index)
{
    const char *text = weir_json_string(weir_json_get(index->header.metadata, RECIPE_KEY));
    return text ? (uint32_t)strtoul(text, NULL, 16) : 0;
}

/* Extends the index's bytes to the file's first `end`. */
static weir_status read_up_to(weir_index *index, const weir_file *file, uint64_t end,
                              weir_error *err)
{
    const size_t start = index->bytes.length;
    void *room = weir_buffer_extend(&index->bytes, end - start);
    return room ? weir_file_read(file, start, room, end - start, err) : weir_fail_memory(err);
}

weir_status weir_index_read(weir_index *index, const weir_file *file, weir_error *err)
{
    *index = (weir_index){.file_bytes = file->bytes};
    weir_status st = read_up_to(index, file, WEIR_SAFETENSORS_PREFIX, err);
    if (!st)
        st = weir_safetensors_data_start((uint8_t *)index->bytes.data, file->bytes,
                                         &index->table_offset, err);
    if (!st && index->table_offset > MAX_HEADER_BYTES) st = WEIR_E_CORRUPT;
    if (!st) st = read_up_to(index, file, index->table_offset, err);
    if (!st)
        st = weir_safetensors_parse(&index->header, (uint8_t *)index->bytes.data,
                                    index->table_offset, file->bytes, err);
    const weir_safetensor *table = st ? NULL : weir_safetensors_find(&index->header, TABLE_NAME);
    const bool has_table = table && table->offset == index->table_offset && table->bytes &&
                           table->bytes % CHECKSUM_BYTES == 0 && table->bytes <= MAX_TABLE_BYTES &&
                           weir_index_count(index) <= WEIR_MAX_FILE_TENSORS;
    if (has_table) st = read_up_to(index, file, table->offset + table->bytes, err);
    if (st == WEIR_E_IO || st == WEIR_E_MEMORY) return st;
    if (st || !has_table || compute_own_checksum(index) != weir_index_own_checksum(index))
        return weir_fail(err, WEIR_E_CORRUPT, "%s: its index is damaged; " WEIR_DAMAGE_REMEDY,
                         file->path);
    return WEIR_OK;
}

void weir_index_free(weir_index *index)
{
    weir_safetensors_free(&index->header);
    weir_buffer_free(&index->bytes);
}

/* Reads "KIND FORMAT GROUPS ROWS COLS RECORD_ROWS STRIDE FIRST_CHECKSUM [RANK/RANKS]". */
static weir_status parse_entry(const weir_index *index, const char *name, weir_tensor_spec *spec,
                               weir_placed *placed, weir_error *err)
{
    const char *text = weir_json_string(weir_json_get(index->header.metadata, name));
    const weir_safetensor *tensor = weir_safetensors_find(&index->header, name);
    if (!text || !tensor) return weir_fail(err, WEIR_E_CORRUPT, "it has no tensor %s", name);
    char kind[16], format[16];
    int at = 0;
    *placed = (weir_placed){.spec = spec, .offset = tensor->offset};
    const bool named = sscanf(text, "%15s %15s%n", kind, format, &at) == 2;
    uint32_t numbers[8] = {0};
    char *rest = (char *)text + at;
    for (size_t i = 0; i < WEIR_COUNT(numbers); i++) {
        if (i == 6 && !strchr(rest, '/')) break;
        if (i == 7 && *rest == '/') rest++;
        const unsigned long long number = strtoull(rest, &rest, 10);
        numbers[i] = (uint32_t)WEIR_MIN(number, UINT32_MAX);
    }
    size_t k = 0;
    while (named && k < WEIR_COUNT(kinds) && strcmp(kind, kinds[k].name) != 0) k++;
    if (!named || *rest || k == WEIR_COUNT(kinds) ||
        !weir_format_from_name(format, &placed->storage.format))
        return weir_fail(err, WEIR_E_UNSUPPORTED, "%s has an unknown format; update weir", name);
    *spec = (weir_tensor_spec){
        .role = kinds[k].role, .n_groups = numbers[0], .rows = numbers[1], .cols = numbers[2]};
    snprintf(spec->name, sizeof spec->name, "%s", name);
    if (kinds[k].is_linked) placed->storage.kind = WEIR_RECORD_IN_PLACE;
    placed->storage.record_rows = numbers[3];
    placed->storage.stride = numbers[4];
    placed->first_checksum = numbers[5];
    placed->storage.slice = (weir_row_slice){numbers[6], numbers[7]};
    if (numbers[6] >= WEIR_MAX(numbers[7], 1) || numbers[7] > WEIR_MAX_RANKS || !spec->n_groups ||
        spec->n_groups > WEIR_MAX_COLS || spec->rows > WEIR_MAX_RECORDS || !spec->cols ||
        spec->cols > WEIR_MAX_COLS || !weir_storage_complete(&placed->storage, spec) ||
        placed->storage.bytes != tensor->bytes || tensor->offset % WEIR_IO_ALIGNMENT ||
        (uint64_t)placed->first_checksum + placed->storage.n_records > last_position(index))
        return weir_fail(err, WEIR_E_CORRUPT, "the entry for %s is not valid", name);
    return WEIR_OK;
}

weir_status weir_index_find(const weir_index *index, weir_placed *placed, weir_error *err)
{
    const weir_tensor_spec *wanted = placed->spec;
    weir_tensor_spec stored;
    const weir_status st = parse_entry(index, wanted->name, &stored, placed, err);
    placed->spec = wanted;
    if (st) return st;
    if (stored.n_groups != wanted->n_groups || stored.rows != wanted->rows ||
        stored.cols != wanted->cols ||
        stored.role != (weir_spec_is_linkable(wanted) ? wanted->role : WEIR_ROLE_TRUNK) ||
        !weir_storage_complete(&placed->storage, wanted))
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s does not have the shape that config.json gives it", wanted->name);
    return WEIR_OK;
}

size_t weir_index_count(const weir_index *index) { return index->header.n_tensors - 1; }

weir_status weir_index_at(const weir_index *index, size_t nth, weir_tensor_spec *spec,
                          weir_placed *placed, weir_error *err)
{
    const weir_safetensor *tensor = &index->header.tensors[nth];
    if (tensor >= weir_safetensors_find(&index->header, TABLE_NAME)) tensor++;
    return parse_entry(index, tensor->name, spec, placed, err);
}

weir_status weir_index_load(weir_index *index, const weir_io *io, const char *folder,
                            const weir_manifest_file *listed, weir_error *err)
{
    *index = (weir_index){0};
    weir_file file;
    weir_status st = weir_file_open(&file, io, folder, listed->stored_as, WEIR_OPEN_READ, err);
    if (st == WEIR_E_NOT_FOUND)
        st = weir_fail(err, WEIR_E_NOT_FOUND, "%s/%s is missing; copy it, or convert or pull again",
                       folder, listed->stored_as);
    if (!st && file.bytes != listed->bytes)
        st = weir_fail(err, WEIR_E_CORRUPT,
                       "%s has %llu bytes and should have %llu; " WEIR_DAMAGE_REMEDY, file.path,
                       (unsigned long long)file.bytes, (unsigned long long)listed->bytes);
    if (!st) st = weir_index_read(index, &file, err);
    if (!st && weir_index_own_checksum(index) != listed->checksum)
        st =
            weir_fail(err, WEIR_E_CORRUPT,
                      "%s is not the file that the manifest lists; " WEIR_DAMAGE_REMEDY, file.path);
    weir_file_close(&file);
    return st;
}

weir_status weir_fail_record(const char *path, const weir_tensor_spec *spec, uint32_t record,
                             weir_error *err)
{
    return weir_fail(err, WEIR_E_CORRUPT, "%s: %s, %s %u: bad checksum; " WEIR_DAMAGE_REMEDY, path,
                     spec->name, spec->role == WEIR_ROLE_EXPERTS ? "expert" : "record", record);
}
