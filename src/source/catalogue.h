/* Where each published tensor lies, whoever wrote the files: safetensors shards, or the trunk of a
 * .waste container. Finding a tensor checks its type and shape against the model's table. */
#ifndef WEIR_SOURCE_CATALOGUE_H
#define WEIR_SOURCE_CATALOGUE_H

#include "source/source.h"
#include "source/tensors.h"

/* The types that are not a weir_format. */
enum {
    WEIR_TYPE_BYTES = WEIR_N_FORMATS,
    WEIR_TYPE_WORDS,
    WEIR_TYPE_SIGNED_BYTES,
    WEIR_TYPE_EXPONENTS,
    WEIR_TYPE_INTEGERS,
    WEIR_TYPE_UNKNOWN
};

/* Its bytes lie inside its shard. Kimi K3 has half a million, so it is kept small. */
typedef struct {
    union {
        const char *name; /* the file's own word for the type follows its NUL */
        size_t name_at;   /* in `names`, until the catalogue is sealed */
    };
    uint64_t rows; /* the product of all dimensions but the last */
    uint64_t cols;
    uint64_t offset;
    uint64_t scale_offset; /* of a type that brings its own scales */
    uint16_t shard;
    uint8_t type;
    bool any_shape; /* only the count of its values has to be right */
} weir_entry;

/* Zero it, set `location`, add to it, and seal it. */
typedef struct {
    const char *location; /* for messages; borrowed */
    weir_buffer shards;   /* weir_shard */
    weir_buffer entries;  /* weir_entry; once sealed, sorted by name */
    weir_buffer names;
    uint64_t parsing_bytes; /* about the most memory that reading the files' headers took */
} weir_catalogue;

void weir_catalogue_add(weir_catalogue *catalogue, const char *name, const char *type_name,
                        weir_entry entry);
weir_status weir_catalogue_seal(weir_catalogue *catalogue, weir_error *err);
void weir_catalogue_free(weir_catalogue *catalogue);

static inline size_t weir_catalogue_count(const weir_catalogue *catalogue)
{
    return catalogue->entries.length / sizeof(weir_entry);
}

static inline const weir_entry *weir_catalogue_at(const weir_catalogue *catalogue, size_t nth)
{
    return (const weir_entry *)(const void *)catalogue->entries.data + nth;
}

/* NULL if it has none of that name. */
const weir_entry *weir_catalogue_entry(const weir_catalogue *catalogue, const char *name);

/* Whether it has a tensor of that name, in any format. */
bool weir_catalogue_has(const weir_catalogue *catalogue, const char *name);

/* The memory that it holds. */
uint64_t weir_catalogue_footprint(const weir_catalogue *catalogue);

/* fp8's scales may be shorter than float32: each of these is half as long as the one before. */
typedef enum { WEIR_USUAL_SCALES, WEIR_BF16_SCALES, WEIR_E8M0_SCALES } weir_scale_type;

/* Rows of a matrix, in their published format and orientation. */
typedef struct {
    const char *name;
    weir_format format;
    uint32_t rows, cols;   /* `cols` is not the origin's if the rows are cut differently */
    uint32_t skipped_rows; /* as in a weir_matrix */
    weir_scale_type scale_type;
    struct {
        uint32_t shard;
        uint64_t offset;
    } values, scales;
} weir_published;

/* Finds all the rows of one matrix of a group. The `scales` of a table in fp8 are an exponent byte
 * for every 32 values of each row, which only source/table.h reads. */
weir_status weir_catalogue_find(const weir_catalogue *catalogue, const weir_tensor_spec *spec,
                                uint32_t matrix, uint32_t group, weir_published *found,
                                weir_error *err);

weir_published weir_published_rows(const weir_published *all, uint64_t first, uint32_t n_rows);

/* The bytes that its scales take in their file. */
uint64_t weir_published_scale_bytes(const weir_published *published);

typedef struct {
    weir_format published; /* float32 if the parts differ */
    weir_format lossless;  /* the smallest format in which a record can hold it */
    bool usable_in_place;  /* a kernel can take its records as they lie in the files */
} weir_inspection;

/* Checks every part of a tensor. `used`, [shard], may be NULL; it marks those that hold a part. */
weir_status weir_catalogue_inspect(const weir_catalogue *catalogue, const weir_tensor_spec *spec,
                                   weir_inspection *out, bool *used, weir_error *err);

#endif
