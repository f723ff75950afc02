/* A model without its weights: the tensor table and the chain of blocks. A family fills one in.
 * The first failure sticks in `status` and later calls do nothing, so a builder checks once. */
#ifndef WEIR_BLOCKS_BLUEPRINT_H
#define WEIR_BLOCKS_BLUEPRINT_H

#include "blocks/block.h"

enum {
    WEIR_MAX_VOCAB = 1 << 22,
    WEIR_MAX_EXPERTS = 1 << 14,
    WEIR_MAX_ACTIVE = 64,
    WEIR_MAX_HEADS = 1024,
    WEIR_MAX_HEAD_WIDTH = 1024,
    WEIR_MAX_EOS_IDS = 16,
    WEIR_EMBEDDING = 0, /* its weir_tensor_id */
};

/* A pass of a block's heads over a cache, for the forecast. */
typedef struct {
    weir_attention_shape shape; /* without a value width, an indexer's scoring */
    uint32_t n_heads, group_heads;
    uint32_t stride;       /* positions an entry */
    uint32_t most_entries; /* that a row sees; 0: all */
    bool keys_are_values;
} weir_scan;

typedef struct {
    char family[32];
    uint32_t n_layers, width, vocab_size, max_positions;
    uint32_t n_experts, n_active;
    uint32_t n_token_classes; /* that its tokenizer must have (text/classes.h); 0: none are used */
    float epsilon;
    float embedding_scale, residual_scale, logit_scale;
    float logit_cap; /* logits become cap * tanh(logit / cap); 0: they do not */
    int32_t stop_ids[WEIR_MAX_EOS_IDS];
    uint32_t n_stop_ids;
    weir_sampling sampling;
    /* A draft head has a blueprint of its own: one layer, numbered `n_layers`, between the model's
     * embedding and output matrix. */
    bool has_draft_head; /* by the config; the weights may lack it */
    bool is_draft_head;
    bool taps_streams; /* a head takes the last streams, rather than the last norm's output */
    /* Published tensors whose names start so are stored as they are; the list ends with NULL. */
    const char *const *carried_prefixes;

    weir_buffer tensors; /* weir_tensor_spec, in the order that a step uses them */
    weir_block *blocks;
    weir_buffer copies; /* void *: what weir_blueprint_keep made */
    weir_reading final_reading;
    weir_tensor_id head;
    size_t body_length; /* of what every layer's published names have before "layers." */
    weir_tensor_spec
        own_head; /* of a tied model: the head that a checkpoint may hold all the same */
    uint32_t n_streams, kept_width;          /* of the residual; see blocks/residual.h */
    uint32_t max_cols;                       /* of any matrix */
    uint64_t state_bytes;                    /* recurrent, for one sequence */
    weir_cache_spec caches[WEIR_MAX_CACHES]; /* the unused ones have no width */
    uint64_t rounded_bytes[WEIR_MAX_CACHES]; /* of each one's entries in 8 bits */
    weir_buffer widths[WEIR_MAX_CACHES];     /* uint32_t: of each one's strips or index keys */
    uint32_t window;                         /* the largest of the caches' */
    weir_buffer scans;                       /* weir_scan */
    uint32_t chosen_width;                   /* words that a row has for lists of chosen entries */
    uint64_t trace_width;                    /* floats that a row leaves for rewinding */

    /* While building: */
    uint32_t layer;
    char prefix[64];    /* that published names have and stored ones drop */
    char scope[64];     /* that both have */
    bool gains_add_one; /* norms store each gain less 1 */
    weir_list choice;   /* the latest indexer's */
    /* The weights come from a GGUF file. Its converter pairs Llama's rotary channels side by side,
     * adds the 1 to gains, tiles delta heads over their keys, parts alternating rows, and narrows
     * a router's table to 32 bits. */
    bool gguf_layout;
    weir_block *last_block;
    weir_status status;
    weir_error *err;
} weir_blueprint;

void weir_blueprint_free(weir_blueprint *bp);

static inline size_t weir_blueprint_count(const weir_blueprint *bp)
{
    return bp->tensors.length / sizeof(weir_tensor_spec);
}

static inline weir_tensor_spec *weir_blueprint_tensor(const weir_blueprint *bp, size_t id)
{
    return (weir_tensor_spec *)(void *)bp->tensors.data + id;
}

/* Whether a tensor of a draft head is the model's own. */
static inline bool weir_is_borrowed(const weir_blueprint *bp, const weir_tensor_spec *spec)
{
    return bp->is_draft_head && spec->layer == WEIR_LAYER_OUTER;
}

/* Tensors added next belong to `layer`, and their published names start with the format's text. */
void weir_blueprint_enter(weir_blueprint *bp, uint32_t layer, const char *format, ...)
    WEIR_PRINTF(3);
void weir_blueprint_scope(weir_blueprint *bp, const char *scope);

/* A tensor of one group that is published under the same name and spec. Adjust it before adding
 * it. */
weir_tensor_spec weir_blueprint_spec(weir_blueprint *bp, weir_tensor_role role, const char *name,
                                     uint64_t rows, uint64_t cols);
weir_tensor_id weir_blueprint_add(weir_blueprint *bp, const weir_tensor_spec *spec);

weir_tensor_id weir_add_matrix(weir_blueprint *bp, weir_tensor_role role, const char *name,
                               uint64_t rows, uint64_t cols);
weir_tensor_id weir_add_vector(weir_blueprint *bp, const char *name, uint64_t length,
                               float typical);

/* Each has 1 or 2 words of 32 bits; see weir_step_integer. Random weights give them any bits. */
weir_tensor_id weir_add_integers(weir_blueprint *bp, const char *name, uint64_t rows, uint64_t cols,
                                 uint8_t n_words);

/* Takes a table's sizes, and returns it whole. A layer has at most one. A '#' in the name, which
 * ends in ".weight", stands for the number of a part of `part_rows`; without one, `part_rows` is
 * not used. For `is_unscaled`, see weir_origin. */
weir_table weir_add_table(weir_blueprint *bp, const char *name, weir_table table, bool is_unscaled);

/* A copy that lasts as long as the blueprint. NULL after any failure. */
void *weir_blueprint_keep(weir_blueprint *bp, const void *data, size_t bytes);

/* Appends a zeroed block of `bytes`, and enters its scope. NULL after any failure. */
void *weir_add_block(weir_blueprint *bp, const weir_block_ops *ops, size_t bytes,
                     weir_reading reading, const char *scope);

/* These reserve state, and return where it starts. */
uint64_t weir_add_state(weir_blueprint *bp, uint64_t n_floats);
/* Specs that differ only in their widths and the size of their windows share one cache. Keys
 * and values are added a strip at a time. */
weir_columns weir_add_entries(weir_blueprint *bp, weir_cache_spec spec);
/* The same for several strips of every position; see weir_step_strip. */
weir_columns weir_add_strips(weir_blueprint *bp, uint32_t n_strips, uint32_t width,
                             uint32_t window);
void weir_add_scan(weir_blueprint *bp, weir_scan scan);
uint64_t weir_add_trace(weir_blueprint *bp, uint64_t width); /* in floats */
weir_list weir_add_list(weir_blueprint *bp, uint32_t capacity);

#endif
