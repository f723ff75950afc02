/* The rows that a step takes from the embedding and from tables. They depend only on token ids, so
 * all their reads start before the first block runs. */
#ifndef WEIR_PASS_LOOKUPS_H
#define WEIR_PASS_LOOKUPS_H

#include "blocks/residual.h"

typedef struct {
    const weir_block *block; /* NULL for the embedding */
    float *values;           /* a table's: [row][n_chosen][cols] */
    weir_row_batch batch;
} weir_lookup;

/* The embedding's, and then one for each block that has a table. */
typedef struct {
    weir_lookup *all;
    uint32_t count;
} weir_lookups;

weir_lookups weir_lookups_layout(weir_arena *arena, const weir_blueprint *bp, uint32_t n_rows);

/* Asks for a row's own embedding, to start its stream with. */
void weir_lookups_embed(const weir_lookups *lookups, const weir_residual *residual, uint32_t row,
                        uint32_t id);

/* Starts the reads for the blocks from `first` on, and completes the rows that were asked for.
 * Afterwards weir_lookups_end must be called, whether it fails or not. */
weir_status weir_lookups_start(const weir_lookups *lookups, const weir_step *step,
                               const weir_residual *residual, const weir_block *first,
                               weir_error *err);

/* Waits for a block's rows, if it has a table, and gives them to the step. */
weir_status weir_lookups_wait(const weir_lookups *lookups, weir_step *step, const weir_block *block,
                              weir_error *err);

/* Returns once nothing is being read into the step's scratch. */
void weir_lookups_end(const weir_lookups *lookups, const weir_step *step);

#endif
