/* Gives a rank its slices from files that hold whole tensors. Any threads may read.
 *
 * A checksum covers a whole record, so an expert's first read takes all of it. The slice's own
 * checksum is then remembered, and later reads from a container take only its rows. */
#ifndef WEIR_STREAM_CUTTER_H
#define WEIR_STREAM_CUTTER_H

#include "source/cut.h"

typedef struct weir_cutter weir_cutter;

/* These take a record's number. */
typedef struct {
    void *user;
    weir_status (*read)(void *user, uint32_t number, void *into, weir_error *err); /* checked */
    /* Some aligned bytes of a record in a container, unchecked. False if that fails. */
    bool (*read_range)(void *user, uint32_t number, uint64_t offset, void *into, size_t bytes);
} weir_whole_reads;

/* The placement's tensors that `cuts` marks take the storage of their slices. It goes on with a
 * copy of them as they were. Free the cutter in any case, and only with the placement. */
weir_status weir_cutter_new(weir_placement *placement, const bool *cuts, weir_row_slice slice,
                            weir_whole_reads reads, weir_cutter **out, weir_error *err);
void weir_cutter_free(weir_cutter *cutter);

uint64_t weir_cutter_footprint(const weir_cutter *cutter);

bool weir_cutter_cuts(const weir_cutter *cutter, uint32_t number);
weir_status weir_cutter_read(weir_cutter *cutter, uint32_t number, void *into, weir_error *err);
/* As weir_store_time_read, of the whole record. */
uint64_t weir_cutter_time_read(weir_cutter *cutter, uint32_t number);

#endif
