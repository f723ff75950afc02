/* Products with trunk matrices of which each rank of a cluster holds some rows. The leader
 * broadcasts the inputs, and gathers the others' outputs. */
#ifndef WEIR_BLOCKS_SLICED_PRODUCTS_H
#define WEIR_BLOCKS_SLICED_PRODUCTS_H

#include "blocks/project.h"

/* The most that one row takes in a product with such a matrix. */
uint64_t weir_sliced_row_bytes(const weir_tensor_spec *spec);

/* The memory for those of a step, whose rows may go in several pieces. 0 if nothing is sliced. */
uint64_t weir_sliced_products_bytes(const weir_peers *peers, uint32_t n_rows);

/* As weir_project, on the leader. It works in the step's `exchange`. */
weir_status weir_lead_products(const weir_step *step, uint32_t n_rows,
                               const weir_projection *projections, size_t n_projections,
                               weir_error *err);

/* Answers the message that starts the step's scratch. */
weir_status weir_follow_products(const weir_step *step, weir_error *err);

#endif
