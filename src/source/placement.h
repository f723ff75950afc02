/* Where a model's records lie, and the part of `place` and `fetch` that every catalogue shares.
 * What a kernel can take as it is lands behind a block that holds its views; the rest is converted
 * as it is read. */
#ifndef WEIR_SOURCE_PLACEMENT_H
#define WEIR_SOURCE_PLACEMENT_H

#include "source/encoder.h"
#include "source/folder.h"

enum { WEIR_VIEW_BYTES = WEIR_IO_ALIGNMENT };

typedef struct {
    uint32_t checksum; /* if a container has one */
    uint32_t tensor;
    uint64_t offset; /* in a container's file */
} weir_record;

struct weir_placement {
    const weir_folder *folder;
    weir_tensor *tensors;
    size_t n_tensors;
    weir_precision trunk;
    weir_encoder encoder;
    weir_buffer records; /* weir_record, by number */
    bool *used;          /* [file] by a tensor that has been placed */
};

/* Given its first four fields, places every tensor. Free it in any case. */
weir_status weir_placement_init(weir_placement *p, weir_error *err);
void weir_placement_free(weir_placement *p);

static inline weir_record *weir_record_at(const weir_placement *p, uint32_t number)
{
    return (weir_record *)(void *)p->records.data + number;
}

/* Gives a tensor's records the next numbers. */
weir_status weir_number_records(weir_placement *p, weir_tensor *tensor, weir_error *err);

/* Finds a tensor in the catalogue, and fills in its storage. */
weir_status weir_place_published(weir_placement *p, weir_tensor *tensor, weir_error *err);
/* Has `place` do that for each tensor, and numbers their records. */
weir_status weir_place_each(weir_placement *p,
                            weir_status (*place)(weir_placement *, weir_tensor *, weir_error *),
                            weir_error *err);

weir_status weir_fetch_published(const weir_placement *p, const weir_shard_reader *reader,
                                 const weir_tensor *tensor, uint32_t record, bool only_read,
                                 uint8_t *into, weir_error *err);

/* What a fetch left in `into`: some of a trunk tensor's rows, or an expert. */
weir_matrix weir_tensor_rows(const weir_tensor *tensor, uint32_t record, const uint8_t *into);
weir_expert weir_tensor_expert(const weir_tensor *tensor, const uint8_t *into);

#endif
