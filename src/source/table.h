/* Tables: matrices too large for RAM, of which a token needs a few scattered rows.
 *
 * In a container a table is pages of whole rows, and each page ends in its own checksum, so a row
 * takes one small read and no index in memory. docs/container.md specifies them. */
#ifndef WEIR_SOURCE_TABLE_H
#define WEIR_SOURCE_TABLE_H

#include "source/gather.h"

/* Rows in 8 bits have a bfloat16 scale for this many columns. */
enum { WEIR_TABLE_GROUP = 32 };

/* False for a format that a container's table cannot have. */
bool weir_table_takes(weir_format format);

uint32_t weir_table_page_rows(weir_format format, uint32_t cols);
/* Of the pages that hold that many rows. */
uint64_t weir_table_bytes(weir_format format, uint64_t rows, uint32_t cols);

/* The aligned memory in which that many rows of any format are read and converted. */
uint64_t weir_table_room(uint32_t n_rows, uint32_t cols);

/* Writes pages of a record: `n_rows` from `first`, which starts a page, into zeroed memory. A
 * supplier gives each row's floats through `make`, or has them copied from a catalogue. */
void weir_table_make(const weir_tensor_spec *spec, weir_format format, uint32_t first,
                     uint32_t n_rows, const float *(*make)(void *user), void *user, uint8_t *into);
weir_status weir_table_convert(const weir_shard_reader *reader, const weir_catalogue *catalogue,
                               const weir_tensor_spec *spec, weir_format format, uint32_t first,
                               uint32_t n_rows, uint8_t *room, uint8_t *into, weir_error *err);

/* Read one row as floats. The first takes where a stored table starts in its file, and says
 * whether the page was intact. */
weir_status weir_table_read_stored(const weir_shard_reader *reader, const weir_tensor *table,
                                   uint64_t offset, uint32_t row, uint8_t *room, float *values,
                                   bool *is_intact, weir_error *err);
weir_status weir_table_read_published(const weir_shard_reader *reader,
                                      const weir_catalogue *catalogue, const weir_tensor_spec *spec,
                                      uint32_t row, uint8_t *room, float *values, weir_error *err);

#endif
