#include "source/gguf/header.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

enum { WINDOW_BYTES = 64 << 10, MAX_DIMENSIONS = 4, DEFAULT_ALIGNMENT = 32 };

/* The types of metadata, by their numbers in the file. */
enum { U8, I8, U16, I16, U32, I32, F32, FLAG, TEXT, LIST, U64, I64, F64, N_VALUE_TYPES };

/* Of a text, the least. */
static const uint8_t value_bytes[N_VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};

/* The types of tensors, likewise. */
static const struct {
    const char *name;
    uint8_t type;
} tensor_types[] = {
    [0] = {"F32", WEIR_F32},
    [1] = {"F16", WEIR_F16},
    [2] = {"Q4_0", WEIR_Q4_0},
    [3] = {"Q4_1", WEIR_Q4_1},
    [6] = {"Q5_0", WEIR_Q5_0},
    [7] = {"Q5_1", WEIR_Q5_1},
    [8] = {"Q8_0", WEIR_Q8_0},
    [9] = {"Q8_1", WEIR_TYPE_UNKNOWN},
    [10] = {"Q2_K", WEIR_Q2_K},
    [11] = {"Q3_K", WEIR_Q3_K},
    [12] = {"Q4_K", WEIR_Q4_K},
    [13] = {"Q5_K", WEIR_Q5_K},
    [14] = {"Q6_K", WEIR_Q6_K},
    [15] = {"Q8_K", WEIR_TYPE_UNKNOWN},
    [16] = {"IQ2_XXS", WEIR_IQ2_XXS},
    [17] = {"IQ2_XS", WEIR_IQ2_XS},
    [18] = {"IQ3_XXS", WEIR_IQ3_XXS},
    [19] = {"IQ1_S", WEIR_IQ1_S},
    [20] = {"IQ4_NL", WEIR_IQ4_NL},
    [21] = {"IQ3_S", WEIR_IQ3_S},
    [22] = {"IQ2_S", WEIR_IQ2_S},
    [23] = {"IQ4_XS", WEIR_IQ4_XS},
    [24] = {"I8", WEIR_TYPE_UNKNOWN},
    [25] = {"I16", WEIR_TYPE_UNKNOWN},
    [26] = {"I32", WEIR_TYPE_WORDS},
    [27] = {"I64", WEIR_TYPE_UNKNOWN},
    [28] = {"F64", WEIR_TYPE_UNKNOWN},
    [29] = {"IQ1_M", WEIR_IQ1_M},
    [30] = {"BF16", WEIR_BF16},
    [34] = {"TQ1_0", WEIR_TYPE_UNKNOWN},
    [35] = {"TQ2_0", WEIR_TYPE_UNKNOWN},
    [39] = {"MXFP4", WEIR_MXFP4_GGML},
    [40] = {"NVFP4", WEIR_TYPE_UNKNOWN},
    [41] = {"Q1_0", WEIR_TYPE_UNKNOWN},
    [42] = {"Q2_0", WEIR_TYPE_UNKNOWN},
    [43] = {"F8_E4M3", WEIR_TYPE_UNKNOWN},
};

void weir_gguf_metadata_free(weir_gguf_metadata *m)
{
    weir_buffer_free(&m->keys);
    weir_buffer_free(&m->values);
}

const weir_gguf_value *weir_gguf_find(const weir_gguf_metadata *m, const char *key)
{
    const weir_gguf_value *values = (const void *)m->values.data;
    for (size_t i = 0; i < m->values.length / sizeof *values; i++)
        if (strcmp(m->keys.data + values[i].key_at, key) == 0) return &values[i];
    return NULL;
}

bool weir_gguf_is_text(const weir_gguf_value *value) { return value && value->type == TEXT; }
bool weir_gguf_is_flag(const weir_gguf_value *value) { return value && value->type == FLAG; }

double weir_gguf_single(const weir_gguf_value *value, double fallback)
{
    return value && !value->is_list && value->type != TEXT ? value->number : fallback;
}

weir_gguf_reader weir_gguf_reader_open(const weir_source *source, const weir_shard *file,
                                       weir_error *err)
{
    weir_gguf_reader r = {source, file, .window = malloc(WINDOW_BYTES), .err = err};
    if (!r.window) r.status = weir_fail_memory(err);
    return r;
}

weir_status weir_gguf_reader_close(weir_gguf_reader *r)
{
    free(r->window);
    r->window = NULL;
    return r->status;
}

void weir_gguf_fail(weir_gguf_reader *r, weir_status status, const char *format, ...)
{
    if (r->status) return;
    char message[sizeof r->err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    r->status = weir_fail(r->err, status, "%s", message);
}

/* Whether that many more bytes of the header can follow. */
static bool has_room(weir_gguf_reader *r, uint64_t bytes)
{
    const uint64_t end = weir_saturating_add(r->offset, bytes);
    if (end > r->file->bytes)
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "it is cut short or damaged: at byte %llu its header runs past the end of "
                       "the file; " WEIR_GGUF_REMEDY,
                       (unsigned long long)r->offset);
    if (end > WEIR_GGUF_MAX_HEADER_BYTES)
        weir_gguf_fail(r, WEIR_E_LIMIT,
                       "its header is damaged, or past the limit of 64 MiB; " WEIR_GGUF_REMEDY);
    return !r->status;
}

/* The bytes lie inside the file. */
static void copy_out(weir_gguf_reader *r, void *into, size_t bytes)
{
    for (uint8_t *to = into; bytes && !r->status;) {
        if (r->offset < r->start || r->offset >= r->end) {
            r->start = r->offset;
            r->end = WEIR_MIN(r->start + WINDOW_BYTES, r->file->bytes);
            r->status = r->source->read(r->source->user, r->file->name, r->start, r->window,
                                        r->end - r->start, r->err);
            continue;
        }
        const size_t n = WEIR_MIN(bytes, r->end - r->offset);
        memcpy(to, r->window + (r->offset - r->start), n);
        to += n;
        r->offset += n;
        bytes -= n;
    }
}

static uint64_t read_whole(weir_gguf_reader *r, size_t bytes)
{
    uint64_t number = 0;
    if (has_room(r, bytes)) copy_out(r, &number, bytes);
    return r->status ? 0 : number;
}

static void skip(weir_gguf_reader *r, uint64_t bytes)
{
    if (has_room(r, bytes)) r->offset += bytes;
}

static double read_number(weir_gguf_reader *r, uint32_t type)
{
    const uint64_t bits = read_whole(r, value_bytes[type]);
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    switch (type) {
    case I8: return (int8_t)bits;
    case I16: return (int16_t)bits;
    case I32: return (int32_t)bits;
    case I64: return (double)(int64_t)bits;
    case F32: return weir_float_from_bits((uint32_t)bits);
    case F64: return wide;
    default: return (double)bits;
    }
}

double weir_gguf_number(weir_gguf_reader *r, const weir_gguf_metadata *m,
                        const weir_gguf_value *value, uint64_t nth)
{
    if (value->type == TEXT || (value->is_list && nth >= value->count)) {
        weir_gguf_fail(r, WEIR_E_CORRUPT, "%s %s; " WEIR_GGUF_REMEDY, m->keys.data + value->key_at,
                       value->type == TEXT ? "is text, and must be a number" : "is too short");
        return 0;
    }
    if (!value->is_list) return value->number;
    r->offset = value->offset + nth * value_bytes[value->type];
    return read_number(r, value->type);
}

void weir_gguf_read_text(weir_gguf_reader *r, weir_buffer *out)
{
    const uint64_t length = read_whole(r, 8);
    if (!has_room(r, length)) return;
    void *room = weir_buffer_zeros(out, length);
    if (room)
        copy_out(r, room, length);
    else
        r->status = weir_fail_memory(r->err);
}

float weir_gguf_float(weir_gguf_reader *r, const weir_entry *tensor, uint64_t nth)
{
    float value = 0;
    r->offset = tensor->offset + nth * sizeof value;
    copy_out(r, &value, sizeof value);
    return r->status ? 0 : value;
}

/* A key, or a tensor's name. */
static void read_name(weir_gguf_reader *r, char *name, size_t room)
{
    const uint64_t start = r->offset, length = read_whole(r, 8);
    memset(name, 0, room);
    if (length < room && has_room(r, length)) copy_out(r, name, length);
    if (!length || strlen(name) != length)
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "its header is damaged: the name at byte %llu is not a text of 1 to %zu "
                       "bytes; " WEIR_GGUF_REMEDY,
                       (unsigned long long)start, room - 1);
}

static void read_value(weir_gguf_reader *r, weir_gguf_metadata *m)
{
    char key[WEIR_GGUF_KEY_BYTES];
    read_name(r, key, sizeof key);
    weir_gguf_value v = {m->keys.length, (uint32_t)read_whole(r, 4), .count = 1};
    if ((v.is_list = v.type == LIST)) {
        v.type = (uint32_t)read_whole(r, 4);
        v.count = read_whole(r, 8);
    }
    if (v.type >= N_VALUE_TYPES || v.type == LIST) {
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "its header is damaged: %s has a value of type %u; " WEIR_GGUF_REMEDY, key,
                       v.type);
        return;
    }
    v.offset = r->offset;
    if (!has_room(r, weir_saturating_mul(v.count, value_bytes[v.type]))) return;
    if (v.type == TEXT)
        for (uint64_t i = 0; i < v.count && !r->status; i++) skip(r, read_whole(r, 8));
    else if (v.is_list)
        skip(r, v.count * value_bytes[v.type]);
    else
        v.number = read_number(r, v.type);
    weir_buffer_append(&m->keys, key, strlen(key) + 1);
    if (!m->keys.failed) weir_buffer_append(&m->values, &v, sizeof v);
    if (m->keys.failed || m->values.failed) weir_gguf_fail(r, WEIR_E_MEMORY, "out of memory");
}

static void refuse_type(weir_gguf_reader *r, const char *tensor, uint64_t type)
{
    char name[48];
    if (type < WEIR_COUNT(tensor_types) && tensor_types[type].name)
        snprintf(name, sizeof name, "the type %s", tensor_types[type].name);
    else
        snprintf(name, sizeof name, "an unknown type, number %llu", (unsigned long long)type);
    weir_gguf_fail(r, WEIR_E_UNSUPPORTED,
                   "%s has %s. weir reads F32, F16, BF16, Q4_0 to Q8_0, Q2_K to Q6_K, IQ1 to IQ4 "
                   "and MXFP4; download another quantisation of this model, such as Q4_K_M",
                   tensor, name);
}

/* Tensors lie in the order of their list, each at the next multiple of the alignment. `end` is that
 * of the one before, counted from the first. Returns this one's. */
static uint64_t read_tensor(weir_gguf_reader *r, uint16_t shard, uint64_t alignment, uint64_t end,
                            weir_catalogue *c)
{
    char name[WEIR_NAME_BYTES];
    read_name(r, name, sizeof name);
    weir_entry e = {.rows = 1, .cols = 1, .shard = shard};
    const uint64_t n_dimensions = read_whole(r, 4);
    if (n_dimensions > MAX_DIMENSIONS)
        weir_gguf_fail(r, WEIR_E_CORRUPT, "%s has %llu dimensions; " WEIR_GGUF_REMEDY, name,
                       (unsigned long long)n_dimensions);
    if (n_dimensions) e.cols = read_whole(r, 8);
    for (uint64_t i = 1; i < n_dimensions && !r->status; i++)
        e.rows = weir_saturating_mul(e.rows, read_whole(r, 8));
    const uint64_t type = read_whole(r, 4);
    e.offset = read_whole(r, 8);
    const bool is_known = type < WEIR_COUNT(tensor_types) && tensor_types[type].name;
    e.type = is_known ? tensor_types[type].type : WEIR_TYPE_UNKNOWN;
    if (e.type == WEIR_TYPE_UNKNOWN) refuse_type(r, name, type);
    if (r->status) return end;

    const weir_format sized_as = e.type == WEIR_TYPE_WORDS ? WEIR_F32 : e.type;
    const uint32_t block_cols =
        weir_format_is_ggml(sized_as) ? weir_formats[sized_as].block_cols : 1;
    if (!e.rows || !e.cols || e.cols % block_cols || e.cols > INT32_MAX ||
        weir_saturating_mul(e.rows, e.cols) > UINT64_C(1) << 44)
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "%s has the shape [%llu, %llu], which no tensor of the type %s can "
                       "have; " WEIR_GGUF_REMEDY,
                       name, (unsigned long long)e.rows, (unsigned long long)e.cols,
                       tensor_types[type].name);
    if (e.offset != weir_round_up(end, alignment))
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "its header is damaged: %s does not start where the tensor before it "
                       "ends; " WEIR_GGUF_REMEDY,
                       name);
    if (r->status) return end;
    e.any_shape = e.rows == 1; /* so that parts of a vector can be taken as rows */
    weir_catalogue_add(c, name, tensor_types[type].name, e);
    return e.offset + weir_value_bytes(sized_as, e.rows, (uint32_t)e.cols);
}

/* The constants of an n-gram hash are tensors, which the converter moves into the metadata. */
static void add_hash_constants(const weir_gguf_metadata *m, weir_catalogue *c)
{
    const weir_gguf_value *values = (const void *)m->values.data;
    for (size_t i = 0; i < m->values.length / sizeof *values; i++) {
        const weir_gguf_value *v = &values[i];
        const char *name = strstr(m->keys.data + v->key_at, ".ple.");
        const weir_entry e = {
            .rows = 1, .cols = v->count, .offset = v->offset, .type = WEIR_TYPE_INTEGERS};
        if (name && v->type == U64 && v->count) weir_catalogue_add(c, name + 1, "I64", e);
    }
}

static void read_start(weir_gguf_reader *r)
{
    char magic[4] = {0};
    copy_out(r, magic, WEIR_MIN(sizeof magic, r->file->bytes));
    if (memcmp(magic, "vers", sizeof magic) == 0)
        weir_gguf_fail(r, WEIR_E_CORRUPT, "it is a Git LFS pointer; run git lfs pull");
    if (memcmp(magic, "GGUF", sizeof magic) != 0)
        weir_gguf_fail(r, WEIR_E_CORRUPT, "it %s; " WEIR_GGUF_REMEDY,
                       r->file->bytes ? "does not start as a GGUF file does" : "is empty");
    const uint64_t version = read_whole(r, 4);
    if (version && version % 65536 == 0)
        weir_gguf_fail(r, WEIR_E_UNSUPPORTED, "it is big-endian; download the usual kind");
    if (version != 2 && version != 3)
        weir_gguf_fail(r, WEIR_E_UNSUPPORTED,
                       "it has version %llu of GGUF, and weir reads 2 and 3; %s",
                       (unsigned long long)version,
                       version < 2 ? "download a newer conversion" : "update weir");
}

void weir_gguf_read_header(weir_gguf_reader *r, uint16_t shard, weir_gguf_metadata *m,
                           weir_catalogue *c)
{
    read_start(r);
    const uint64_t n_tensors = read_whole(r, 8), n_keys = read_whole(r, 8);
    if (n_keys > WEIR_GGUF_MAX_KEYS ||
        weir_saturating_add(n_tensors, weir_catalogue_count(c)) > WEIR_GGUF_MAX_TENSORS)
        weir_gguf_fail(r, WEIR_E_LIMIT,
                       "it claims %llu keys and %llu tensors, past the limits of %d and "
                       "%d; " WEIR_GGUF_REMEDY,
                       (unsigned long long)n_keys, (unsigned long long)n_tensors,
                       WEIR_GGUF_MAX_KEYS, WEIR_GGUF_MAX_TENSORS);
    for (uint64_t i = 0; i < n_keys && !r->status; i++) read_value(r, m);
    if (!shard) add_hash_constants(m, c);

    const double stated =
        weir_gguf_single(weir_gguf_find(m, "general.alignment"), DEFAULT_ALIGNMENT);
    const uint64_t alignment = stated >= 1 && stated <= 1 << 30 ? (uint64_t)stated : 0;
    if (!alignment || alignment & (alignment - 1))
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "general.alignment is not a power of two; " WEIR_GGUF_REMEDY);
    const size_t first = weir_catalogue_count(c);
    uint64_t end = 0;
    for (uint64_t i = 0; i < n_tensors && !r->status; i++)
        end = read_tensor(r, shard, alignment, end, c);
    if (r->status || !n_tensors) return;

    const uint64_t start = weir_round_up(r->offset, alignment), needed = start + end;
    weir_entry *entries = (void *)c->entries.data;
    for (size_t i = first; i < weir_catalogue_count(c); i++) entries[i].offset += start;
    if (needed > r->file->bytes)
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "it is cut short: it has %llu bytes, and its tensors need %llu; finish its "
                       "download, or " WEIR_GGUF_REMEDY,
                       (unsigned long long)r->file->bytes, (unsigned long long)needed);
}
