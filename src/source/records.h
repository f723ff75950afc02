/* How a tensor is cut into records: the units that are read, checksummed and cached. A record is
 * one expert, or a range of a trunk tensor's rows. */
#ifndef WEIR_SOURCE_RECORDS_H
#define WEIR_SOURCE_RECORDS_H

#include "source/tensors.h"

enum { WEIR_MAX_RECORD_BYTES = 1 << 30, WEIR_MAX_RECORDS = 1 << 24 };

#define WEIR_DAMAGE_REMEDY "replace the file, or delete it and convert or pull again"

/* Ends a message about numbers that are not finite. */
#define WEIR_DAMAGED_WEIGHTS                                                                       \
    ", so the model's weights are damaged; download it again, or use another checkpoint"

/* How a record comes to be in memory. */
typedef enum {
    WEIR_RECORD_STORED,   /* read whole from a weir container */
    WEIR_RECORD_IN_PLACE, /* read from others' files, and used as it lands */
    WEIR_RECORD_MADE,     /* read from others' files, and converted to what a container holds */
} weir_record_kind;

/* One rank's part of a tensor: a run of the rows of each of its matrices. Zero is all of it. */
typedef struct {
    uint32_t rank, n_ranks;
} weir_row_slice;

typedef struct {
    uint32_t first, count;
} weir_run;

/* The rows of a slice. They can be none, if there are more ranks than units to cut at. */
weir_run weir_slice_rows(weir_row_slice slice, weir_format format, uint32_t n_rows);

/* The most that any rank can have, in any format. */
static inline uint32_t weir_most_slice_rows(uint32_t n_ranks, uint32_t n_rows)
{
    const uint32_t most = (n_rows / n_ranks / WEIR_SCALE_GROUP + 1) * WEIR_SCALE_GROUP;
    return most < n_rows ? most : n_rows;
}

typedef struct {
    weir_format format;
    weir_record_kind kind;
    uint32_t record_rows; /* in all but the last record */
    uint32_t n_records;   /* 0 in a tensor that this rank of a cluster does not have */
    /* The memory that reading a record takes. In a container, also the bytes of all but the last
     * record, padding included. */
    uint64_t stride;
    uint64_t bytes; /* of all records */
    weir_row_slice slice;
} weir_storage;

/* The rows that are stored of one of a tensor's matrices. */
static inline weir_run weir_stored_rows(const weir_tensor_spec *spec, const weir_storage *storage,
                                        uint32_t matrix)
{
    return weir_slice_rows(storage->slice, storage->format, weir_spec_rows(spec, matrix));
}

/* A tensor of the model, as stored. */
typedef struct {
    const weir_tensor_spec *spec;
    weir_storage storage;
    uint32_t first_record;   /* its records' numbers are consecutive */
    uint32_t file;           /* that holds them, if they are WEIR_RECORD_STORED */
    uint32_t recipe;         /* of that file: it stands for the weights that it was made from */
    const uint8_t *resident; /* the records joined, if they are held in RAM; see stream/trunk.h */
} weir_tensor;

static inline weir_matrix weir_resident_matrix(const weir_tensor *t)
{
    return weir_matrix_at(t->storage.format, weir_stored_rows(t->spec, &t->storage, 0).count,
                          t->spec->cols, t->resident);
}

typedef struct {
    weir_precision experts, trunk;
} weir_recipe;

/* Fills in defaults, and refuses a precision that a class of weights cannot have. */
weir_status weir_recipe_init(weir_recipe *recipe, uint32_t experts, uint32_t trunk,
                             weir_error *err);

/* "4", "exact" and so on, as the command line has it. */
const char *weir_precision_name(weir_precision precision);

/* A block takes each group of such a tensor whole, even if there is only one. */
static inline bool weir_spec_is_grouped(const weir_tensor_spec *spec)
{
    return spec->n_groups > 1 || spec->origins[0].group_stride || spec->role == WEIR_ROLE_EXPERTS;
}

/* How the converter stores a tensor that `lossless` holds as published. It has no records if they
 * would be past the limit. Linked experts are in place, and take no bytes. */
weir_storage weir_storage_choose(const weir_tensor_spec *spec, weir_recipe recipe,
                                 weir_format lossless);

/* The same for a given format, with records of about `record_bytes` where that is a choice. */
weir_storage weir_storage_cut(const weir_tensor_spec *spec, weir_format format,
                              uint64_t record_bytes);

/* How a container stores a slice of a tensor that it would store as `whole`. */
weir_storage weir_storage_slice(const weir_tensor_spec *spec, const weir_storage *whole,
                                weir_row_slice slice);

/* Completes a storage from the fields that a file states. False if they cannot be right. */
bool weir_storage_complete(weir_storage *storage, const weir_tensor_spec *spec);

/* Bytes of a record: those that hold weights, and with padding. */
uint64_t weir_record_payload(const weir_tensor_spec *spec, const weir_storage *storage,
                             uint32_t record);
uint64_t weir_record_bytes(const weir_storage *storage, uint32_t record);

uint32_t weir_record_rows(const weir_tensor_spec *spec, const weir_storage *storage,
                          uint32_t record);

/* Bytes of a tensor's records without their padding. As one matrix it takes the same. */
uint64_t weir_tensor_payload(const weir_tensor_spec *spec, const weir_storage *storage);

/* Copies between two views of one format and shape. */
void weir_matrix_copy(const weir_matrix *to, const weir_matrix *from);

/* A tensor of several groups is one record. This is one of them. */
weir_matrix weir_record_group(const weir_tensor_spec *spec, weir_format format,
                              const uint8_t *record, uint32_t group);

typedef struct {
    weir_matrix matrices[WEIR_EXPERT_MATRICES];
    /* [hidden width], in tiled formats: the down matrix's columns were divided by these to make
     * them equally large, so its input must be multiplied by them. */
    const float *gains;
} weir_expert;

weir_expert weir_record_expert(const weir_tensor_spec *spec, const weir_storage *storage,
                               const uint8_t *record);

#endif
