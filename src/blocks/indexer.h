/* A sparse indexer: the part of an attention block that chooses what each row attends to. It caches
 * one small key for each entry, scores them all (ops/index.h), and leaves the best in a list of the
 * step, where later blocks can read them too. */
#ifndef WEIR_BLOCKS_INDEXER_H
#define WEIR_BLOCKS_INDEXER_H

#include "blocks/compressor.h"
#include "blocks/rope.h"
#include "ops/index.h"

enum { WEIR_MAX_CHOSEN = 1 << 16 };

typedef struct weir_indexer weir_indexer;

/* Names are published ones, within the block's scope and then "indexer.". */
typedef struct {
    uint32_t n_heads, head_width; /* no heads: there is no indexer */
    uint32_t stride;              /* positions an entry */
    uint32_t n_chosen;            /* entries */
    /* The list has the entries' positions instead, and then those after the last whole entry. */
    bool lists_positions;

    /* Its width is the heads'. If it has the queries' name, it follows them in that tensor. */
    weir_compressor_config keys;
    const weir_indexer *keys_of; /* instead: an earlier indexer, whose keys this one scores */
    const char *queries;
    uint32_t query_rank;    /* width of what they are made from; 0: the model's */
    const char *query_norm; /* of each head, or NULL */
    const char *weights;    /* of the heads, or NULL: they are all 1 */
    weir_rope rope;         /* of queries and keys; may have no pairs */
    uint32_t first_turned;  /* channel */

    /* If set, it also lists that many blocks of entries: the newest, and those with the best
     * single scores. */
    uint32_t n_candidates, block_entries;
    const weir_indexer *candidates_of; /* an earlier indexer, within whose blocks it chooses */
} weir_indexer_config;

struct weir_indexer {
    weir_indexer_config config;
    uint32_t layer;
    weir_compressor keys; /* without a width if they are another's */
    weir_columns columns;
    weir_tensor_id queries, weights;
    weir_norm query_norm;
    weir_list choice, candidates;
};

/* Adds the tensors and the cache, and makes its list the blueprint's `choice`. */
void weir_indexer_declare(weir_indexer *ix, weir_blueprint *bp, const weir_indexer_config *config);

/* These three do nothing without heads. `arena` is what the block leaves of the step's scratch. */
void weir_indexer_plan(const weir_indexer *ix, const weir_ops *ops, uint32_t n_rows,
                       weir_arena *arena);
weir_status weir_indexer_run(const weir_indexer *ix, const weir_step *step, weir_arena arena,
                             const weir_input *key_inputs, const weir_input *query_inputs,
                             weir_error *err);
void weir_indexer_rewind(const weir_indexer *ix, const weir_step *step);

#endif
