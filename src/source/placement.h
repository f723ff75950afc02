/* Records of the files that weir did not write: published shards, and a .waste container's. What a
 * kernel can take as it is lands behind a block that holds its views; the rest is converted. */
#ifndef WEIR_SOURCE_PLACEMENT_H
#define WEIR_SOURCE_PLACEMENT_H

#include "source/encoder.h"
#include "stream/store.h"

typedef struct {
    const weir_folder *folder;
    weir_precision trunk;
    weir_encoder encoder;
    bool *used; /* [shard] by a tensor that has been placed */
} weir_in_place;

/* Free it in any case. */
weir_status weir_in_place_init(weir_in_place *p, const weir_folder *folder, weir_precision trunk,
                               uint32_t max_cols, weir_error *err);
void weir_in_place_free(weir_in_place *p);

/* Checks a tensor, and fills in its storage. */
weir_status weir_in_place_choose(weir_in_place *p, weir_tensor *tensor, weir_error *err);

/* Reads a record, as weir_store_read does. With `only_read`, nothing is converted. */
weir_status weir_in_place_read(const weir_in_place *p, const weir_shard_reader *reader,
                               const weir_tensor *tensor, uint32_t record, bool only_read,
                               uint8_t *into, weir_error *err);

/* Checks what was read against a checksum, if it brings one. Errors lack the file's name. */
weir_status weir_in_place_check(const weir_in_place *p, const weir_tensor *tensor, uint32_t record,
                                const uint8_t *into, weir_error *err);

#endif
