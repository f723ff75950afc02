/* Cuts a rank's slice of a tensor from its whole records: for a share as it is written, and for a
 * rank that runs from a whole model. */
#ifndef WEIR_SOURCE_CUT_H
#define WEIR_SOURCE_CUT_H

#include "source/placement.h"

/* Whether a trunk tensor in this format has rows for every one of that many ranks. */
bool weir_can_slice_trunk(const weir_tensor_spec *spec, weir_format format, uint32_t n_ranks);

/* How a slice lies in memory. It has no more records than the whole tensor. */
weir_storage weir_cut_storage(const weir_tensor *whole, weir_row_slice slice);

/* Brings one of the whole tensor's records to `room`, as a fetch leaves it. */
typedef weir_status weir_whole_reader(void *user, uint32_t record, uint8_t *room, weir_error *err);

/* Writes the payload of one of `part`'s records. `room` has the whole tensor's stride. */
weir_status weir_cut_record(const weir_tensor *whole, const weir_storage *part, uint32_t record,
                            weir_whole_reader *read, void *user, uint8_t *room, uint8_t *into,
                            weir_error *err);

#endif
