/* What KDA and Gated DeltaNet share: short convolutions, a gated delta rule for each head, and a
 * gated norm. Prompts use the recurrent form too, so results do not depend on the batch.
 *
 * A block of either kind starts with a weir_delta_block, projects its rows into a job's `drive` and
 * `gate`, and calls weir_delta_finish. */
#ifndef WEIR_BLOCKS_DELTA_H
#define WEIR_BLOCKS_DELTA_H

#include "blocks/blueprint.h"

enum { WEIR_MAX_TAPS = 16 };

/* The parts of a row of the drive, in order. The first three are convolved. */
enum { WEIR_QUERY, WEIR_KEY, WEIR_VALUE, WEIR_DECAY, WEIR_BETA, WEIR_DRIVE_PARTS };

typedef struct {
    uint32_t n_heads;
    uint32_t n_key_heads; /* consecutive heads share queries and keys */
    bool tiles_keys;      /* instead, head h has those of key head h % n_key_heads */
    uint32_t key_width, value_width;
    uint32_t n_taps;   /* of the convolutions */
    bool head_decay;   /* one decay for a head; otherwise one for each key channel */
    float decay_bound; /* the least log decay, which is negative; 0 selects the softplus form */
    bool silu_gate;    /* otherwise the gate is a sigmoid */
} weir_delta_config;

typedef struct {
    weir_tensor_id tensor; /* [n_taps][stride] */
    size_t first, stride;
} weir_taps;

typedef struct {
    weir_block base;
    weir_delta_config config;
    size_t starts[WEIR_DRIVE_PARTS + 1]; /* of the parts in a row of the drive, and its end */
    size_t drive_stride;
    uint64_t matrices; /* state: [head][strip][key][value] */
    uint64_t history;  /* state: [query | key | value][n_taps - 1][its width], oldest first */
    uint64_t trace;    /* of the rows of the drive */

    /* The block adds these: */
    weir_taps taps[WEIR_DECAY];
    weir_tensor_id decay_bias, decay_rate, out_gains, out;
} weir_delta_block;

/* Takes the config and reserves the state. */
void weir_delta_init(weir_delta_block *block, weir_blueprint *bp, const weir_delta_config *config);

static inline size_t weir_delta_width(const weir_delta_block *block, size_t part)
{
    return block->starts[part + 1] - block->starts[part];
}

/* A segment's rows of the drive, in its trace. */
static inline float *weir_delta_trace(const weir_delta_block *block, const weir_segment *segment)
{
    return segment->trace + block->trace + segment->first_traced * block->drive_stride;
}

/* Adds a convolution's weights, which are published as [channel][tap]. */
weir_taps weir_add_taps(weir_blueprint *bp, const char *name, uint64_t n_channels, uint32_t n_taps);

typedef struct {
    const weir_delta_block *block;
    const weir_step *step;
    float *drive;  /* [row][drive_stride]: all that moves the state */
    float *gate;   /* [row][head][value_width]; becomes the heads' output. NULL when rewinding */
    float *staged; /* [thread]: a few rows of one head */
    weir_inputs out_inputs;
} weir_delta_job;

/* The caller sets the job's `step`. */
weir_delta_job weir_delta_layout(const weir_delta_block *block, const weir_ops *ops,
                                 uint32_t n_rows, weir_arena *arena);

/* Writes the next state and the step's output. */
weir_status weir_delta_finish(weir_delta_job *job, weir_error *err);

/* For the block's table of operations. */
void weir_delta_rewind(const weir_block *block, const weir_step *step);

typedef struct {
    weir_delta_block delta;
    weir_tensor_id convolved; /* gives the queries, keys and values */
    weir_tensor_id gate, decay, beta;
} weir_gdn_block;

extern const weir_block_ops weir_gdn_ops;

/* Takes the sizes and the kind of gate from `config`; the kind of decay is its own. */
void weir_add_gdn(weir_blueprint *bp, weir_reading reading, const char *scope,
                  weir_delta_config config);

typedef struct {
    uint32_t n_heads, head_width;
    uint32_t n_taps;   /* of the convolutions */
    float decay_bound; /* as in weir_delta_config */
    bool full_rank_gate;
} weir_kda_config;

enum { WEIR_DECAY_LOW, WEIR_GATE_LOW, WEIR_N_LOW };

typedef struct {
    weir_delta_block delta;
    weir_tensor_id projections[WEIR_DRIVE_PARTS], gate;
    weir_tensor_id down[WEIR_N_LOW]; /* a gate of full rank has none */
} weir_kda_block;

extern const weir_block_ops weir_kda_ops;

void weir_add_kda(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_kda_config *config);

#endif
