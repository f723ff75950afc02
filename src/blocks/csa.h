/* DeepSeek V4's compressed sparse attention. One vector is both key and value, for all heads. A row
 * attends to a window of them, and under the same softmax to compressed entries that stand for the
 * whole past: to all of those, or to the ones that an indexer chooses. */
#ifndef WEIR_BLOCKS_CSA_H
#define WEIR_BLOCKS_CSA_H

#include "blocks/indexer.h"

enum { WEIR_MAX_OUT_GROUPS = 64 };

typedef struct weir_csa weir_csa;

typedef struct {
    uint32_t n_heads, head_width, query_rank;
    /* The heads' results are cut into groups, and each is narrowed alone before the last matrix. */
    uint32_t n_groups, group_rank;
    uint32_t window;
    weir_rope rope; /* of a head's last channels */
    bool norms_queries;

    weir_compressor_config entries; /* without a stride, it makes none */
    const weir_csa *entries_of;     /* an earlier block, whose entries it then reads; or NULL */
    weir_indexer_config indexer;    /* may have no heads */
    bool indexes_entries;           /* index keys come from the entries, not from the input */
    bool reuses_choice;             /* of the latest indexer before it */
} weir_csa_config;

/* NULL after any failure. */
const weir_csa *weir_add_csa(weir_blueprint *bp, weir_reading reading, const char *scope,
                             const weir_csa_config *config);

const weir_indexer *weir_csa_indexer(const weir_csa *block);

#endif
