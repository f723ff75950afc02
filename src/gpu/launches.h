/* What each shader is told, as both C and GLSL. Every struct fits 128 bytes of push constants.
 *
 * A uint64_t is an address on the device, where 0 is none. A **vector** is the index of a float in
 * the one allocation that has the model's small tensors; 0 is none there too.
 * Strides count floats unless they are called bytes. */
#ifndef WEIR_GPU_LAUNCHES_H
#define WEIR_GPU_LAUNCHES_H

#ifdef __STDC__
#include <stdint.h>
#define WEIR_STRUCT(name)                                                                          \
    typedef struct name name;                                                                      \
    struct name
#endif

/* The shaders, by their files' names, with their specialization constants. */
#define WEIR_SHADERS(X)                                                                            \
    X(product_few)    /* bits, inputs at once */                                                   \
    X(product_many)   /* bits */                                                                   \
    X(product_matrix) /* bits, threads, the side and the depth of a cooperative matrix */          \
    X(product_mxfp4)  /* inputs at once, whether fma is fused */                                   \
    X(product_floats) /* WEIR_CODED_*, bits, threads, rows and inputs at once */                   \
    X(inputs)         /* these six: threads, the width, the rotation's span in fours */            \
    X(activate)       /* and its form */                                                           \
    X(read)                                                                                        \
    X(combine)                                                                                     \
    X(heads)                                                                                       \
    X(merge)                                                                                       \
    X(attend) /* bits of the cache, and the three widths */                                        \
    X(delta)  /* key width, taps */                                                                \
    X(route)  /* threads */                                                                        \
    X(sweep)

/* ---- Rows ---- */

/* Where a row's other forms go; see weir_input. `padded` is its padded width. */
WEIR_STRUCT(weir_gpu_forms)
{
    uint64_t vectors;
    uint64_t rotated; /* [row][padded] floats, in exact mode */
    uint64_t rounded; /* [row]: `padded` levels, then the scale in 16 bytes */
    uint64_t blocks;  /* [row]: `padded` levels, then each block's scale, padded to 16 bytes */
    uint32_t cols;
    float rotation_scale;
};

#define WEIR_ROUNDED_BYTES(padded) ((padded) + 16U)
#define WEIR_BLOCKS_BYTES(padded) ((padded) + ((padded) / 8U + 15U) / 16U * 16U)

WEIR_STRUCT(weir_gpu_norm)
{
    uint32_t gains; /* a vector */
    float epsilon;  /* negative: there is no norm */
    float offset;   /* added to each gain */
};

/* A workgroup takes part x of row y, which is number y * n_parts + x among the forms. */
WEIR_STRUCT(weir_inputs_args)
{
    weir_gpu_forms forms;
    uint64_t from;
    uint64_t to, gate; /* [row][part][cols], if set: for the values; its sigmoid scales them */
    uint32_t row_stride, part_stride;
    weir_gpu_norm norm;
};

/* Settles row x of the residual stream, and reads it for the next block. */
WEIR_STRUCT(weir_read_args)
{
    weir_gpu_forms forms;
    uint64_t rows, mixed, values;
    uint64_t outs;  /* the last block's output, if that is still to be added */
    uint64_t fault; /* becomes `block`, unless it is lower, if a row is not finite */
    uint32_t block, row_stride;
    weir_gpu_norm norm;
    uint32_t out_gains, sum_scale; /* vectors, of a sandwich */
    float out_scale;
    uint32_t saves_at; /* if not 0, the stream is saved there in its row and starts again */
    uint32_t blend_gains, blend_query, n_saved; /* of attention residuals */
};

    /* ---- Products ---- */

#define WEIR_CODED_FLOATS 0U
#define WEIR_CODED_BF16 1U
#define WEIR_CODED_TILES 2U
#define WEIR_CODED_MXFP4 3U

/* One expert and its rows. */
WEIR_STRUCT(weir_gpu_job)
{
    uint64_t weights[3], scales[3], gains;
    uint32_t expert, n_pairs, first_pair;
    uint32_t first_hidden; /* row among the wave's hidden values */
};

#define WEIR_STORES 0U
#define WEIR_ADDS 1U
#define WEIR_GATES_AND_UPS 2U /* workgroup z takes matrix z % 2 of job z / 2 */
#define WEIR_DOWNS 3U

/* Without jobs, workgroup z takes the matrix, inputs and outputs that lie z steps further on. */
WEIR_STRUCT(weir_product_args)
{
    uint64_t weights, scales, inputs, outs, bias;
    uint64_t jobs, sources; /* sources: [pair], its input */
    uint32_t rows, cols, n_inputs, input_bytes, out_stride, mode;
    uint32_t weight_step_bytes, input_step_bytes, out_step;
    uint32_t levels[8]; /* a byte each */
};

/* ---- Feed-forward networks ---- */

/* The forms of a weir_activation. The first two go together. */
#define WEIR_BOUNDS_GATE 1U
#define WEIR_BOUNDS_UP 2U
#define WEIR_GELU 4U
#define WEIR_CLAMPED 8U

/* Row x, or row x of job y. */
WEIR_STRUCT(weir_activate_args)
{
    weir_gpu_forms forms;
    uint64_t hidden; /* [row][gate | up] */
    uint64_t values; /* [row][cols]; only float weights need them */
    uint64_t jobs;
    uint32_t paired_biases;
    float gate_bound, up_bound, limit, slope, up_offset;
};

#define WEIR_MAX_GPU_EXPERTS 2048U

/* Routes are three arrays of [row][n_active]: experts, their weights and their pairs. */
WEIR_STRUCT(weir_route_args)
{
    uint64_t vectors, logits, routes;
    /* With a directory, which is a job for each expert, every pair gets a job and a source. */
    uint64_t directory, jobs, sources;
    uint32_t n_pairs, n_experts, n_active, n_groups, n_kept_groups, scoring, renormalises;
    uint32_t logit_bias, bias, expert_scales;
    float logit_scale, scale;
};

WEIR_STRUCT(weir_combine_args)
{
    weir_gpu_forms forms; /* of `sums`; its width is the experts' */
    uint64_t outs;        /* holds the shared experts' result, if `has_shared` */
    uint64_t inputs, pair_outputs, routes;
    uint64_t sums; /* if set, takes the experts' sum, which otherwise goes to `outs` */
    uint32_t n_active, n_pairs, has_shared, shared_gate, biases;
    weir_gpu_norm shared_norm, sum_norm;
};

/* ---- Attention ---- */

/* Position p is in page p / 64 % n_pages. */
WEIR_STRUCT(weir_gpu_pages)
{
    uint64_t first;
    uint32_t page_bytes, n_pages;
};

/* Readies head x of row y: as a query, or as an entry of the cache. */
WEIR_STRUCT(weir_heads_args)
{
    weir_gpu_pages pages; /* of an entry */
    uint64_t vectors, from;
    uint64_t angles; /* [row][pair][cosine, sine] */
    /* Queries, [row][head]: floats, or for an 8-bit cache as `rounded` in weir_gpu_forms. For
     * entries, a copy for the host: [head], its rows and then any scales. */
    uint64_t to;
    uint32_t row_stride, head_stride, n_pairs, span, bits;
    uint32_t position, strip_at, strip_step; /* the last two in bytes */
    float rotation_scale;
    weir_gpu_norm norm;
};

#define WEIR_GPU_QUERIES 16U /* that a workgroup takes */
#define WEIR_GPU_SHARES 64U
#define WEIR_GPU_SPAN 128U

/* Workgroup (x, y, z) takes some queries of KV head z through share y. A partial is the padded sum
 * of values, and then the top score and the sum of weights in 16 bytes: [row][head][share]. */
WEIR_STRUCT(weir_attend_args)
{
    weir_gpu_pages pages;
    uint64_t queries, more_queries, partials;
    uint32_t keys_at, more_at, values_at, strip_step; /* bytes */
    uint32_t n_heads, group_heads;
    uint32_t n_rows, position, window;
    float scale;
};

/* Head x of row y. */
WEIR_STRUCT(weir_merge_args)
{
    uint64_t vectors, partials, results, gate;
    uint32_t n_shares, is_rotated, sinks;
    uint32_t gate_stride; /* from head to head */
    float rotation_scale;
};

#define WEIR_MAX_GPU_DELTA_WIDTH 128U

/* Takes head x through a segment's rows from `first_row` to `end_row`; see blocks/delta.h. */
WEIR_STRUCT(weir_delta_args)
{
    uint64_t vectors, drive, gate;
    uint64_t state, next_state; /* of the block: its matrices, and then its history */
    uint32_t history_at, first_row, end_row, drive_stride;
    uint32_t n_heads, n_key_heads, tiles_keys, value_width, head_decay, silu_gate;
    uint32_t taps[3], tap_strides[3], decay_bias, decay_rate, out_gains;
    float decay_bound, epsilon;
};

    /* ---- Timing ---- */

#define WEIR_SWEPT_BYTES 65536U /* by a workgroup */

WEIR_STRUCT(weir_sweep_args) { uint64_t first; };

#endif
