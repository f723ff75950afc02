/* A block is one half of a layer: a mixer (attention) or a feed-forward network. It declares its
 * tensors and its state to a blueprint, and runs on all the rows of a step.
 *
 * State comes in two kinds, and the engine owns the memory of both, so every block gets snapshots,
 * restores and all-or-nothing steps by declaring how much it needs. Recurrent state is read from
 * one buffer and written whole to another. Cache pages are only ever appended to; in a cache
 * with a window, those that no later position sees are dropped. */
#ifndef WEIR_BLOCKS_BLOCK_H
#define WEIR_BLOCKS_BLOCK_H

#include "ops/attention.h"
#include "ops/matmul.h"
#include "stream/rows.h"
#include "stream/trunk.h"

enum { WEIR_MAX_TRACED_ROWS = 12, WEIR_MAX_CACHES = 8, WEIR_MAX_TABLE_ROWS = 64 };

/* What a cache holds, which decides its number format. */
typedef enum {
    WEIR_KEYS_AND_VALUES, /* strips, for ops/attention.h */
    WEIR_INDEX_KEYS,      /* for ops/index.h */
} weir_cache_type;

/* A cache is a run of entries, in pages of 64. Entry j stands for the `stride` positions from
 * j * stride on, and exists once the last of them does. */
typedef struct {
    uint32_t stride;
    uint32_t window; /* positions that a row sees, its own included; 0: all. Only at stride 1 */
    weir_cache_type type;
    uint64_t width; /* values in an entry */
} weir_cache_spec;

/* Where a block's values start, among those of each entry. */
typedef struct {
    uint32_t cache; /* in the blueprint's list */
    uint64_t first, first_rounded_byte;
} weir_columns;

/* Where each row has room for a list of a cache's entries, which lasts for the step. */
typedef struct {
    uint32_t first;
    uint32_t capacity; /* 0: there is no list */
} weir_list;

/* Who looks inside a step; see weir_feed_options. */
typedef struct {
    weir_observer observer;
    void (*on_chosen)(void *user, uint32_t layer, size_t position, const uint32_t *entries,
                      uint32_t n);
    void *user;
} weir_observers;

/* Asks for the recurrent state as it is after a segment's first `n_rows`. */
typedef struct {
    uint32_t n_rows;
    uint8_t *state;
} weir_mark;

typedef struct weir_twin weir_twin;

/* The rows of a step that continue one sequence. */
typedef struct {
    uint32_t first_row, n_rows;
    size_t position;    /* of the first row */
    const int32_t *ids; /* of the sequence, from position 0 to the last row */
    const uint8_t *state;
    uint8_t *next_state;
    uint8_t *const *pages[WEIR_MAX_CACHES]; /* enough for the last row */
    const float *states; /* for a draft head: [row][n_streams][width], from the model */
    weir_observers observers;
    const weir_mark *marks; /* [n_marks], rising */
    uint32_t n_marks;
    /* NULL, or room for WEIR_MAX_TRACED_ROWS of what blocks need in order to rewind. */
    float *trace;
    uint32_t first_traced; /* its first row's place there; only a lagging twin's is not 0 */
    const weir_twin *twin; /* its state on the step's GPU */
} weir_segment;

/* Attention's work since the model was opened. */
typedef struct {
    _Atomic uint64_t cache_bytes, multiply_adds;
} weir_tally;

typedef struct weir_lookahead weir_lookahead;
typedef struct weir_residual weir_residual;
typedef struct weir_residual_ops weir_residual_ops;
typedef struct weir_experts weir_experts;

/* The rows that a router has sent to a layer's experts. */
typedef struct {
    const weir_experts *experts;
    const weir_input *inputs; /* [n_rows] */
    const uint32_t *choices;  /* [n_rows][n_active] */
    const float *scores;      /* [n_rows][score_stride]: the router's, of every expert */
    size_t score_stride;
    uint32_t n_rows, n_active;
} weir_routed_rows;

/* Calibration quantises weights once it has seen their inputs. So it is called before each
 * projection, which may only then be resident, and before a layer's experts are asked for. */
typedef struct {
    weir_status (*projects)(void *user, weir_tensor_id tensor, const weir_input *inputs,
                            uint32_t n_rows, weir_error *err);
    weir_status (*routes)(void *user, const weir_routed_rows *rows, weir_error *err);
    void *user;
} weir_input_tap;

typedef struct {
    const weir_ops *ops;
    weir_gpu *gpu;                 /* NULL if every block runs on the CPU */
    const weir_tensor *tensors;    /* [weir_tensor_id] */
    const uint32_t *token_classes; /* [vocab], if the blueprint asks for them */
    weir_trunk *trunk;
    weir_row_reader *rows;
    weir_cache *experts;
    weir_lookahead *lookahead; /* NULL if it is off */
    weir_progress progress;    /* asked whether to go on, and told `done` of `total` */
    uint64_t done, total;
    weir_tally *tally;
    const weir_input_tap *input_tap; /* NULL but in calibration */

    uint32_t n_rows, n_segments;
    const weir_segment *segments;
    const weir_segment **segment_of; /* [row] */

    uint32_t *chosen; /* [row][chosen_width]: what indexers leave for later blocks */
    uint32_t chosen_width;
    weir_arena exchange; /* empty unless a cluster has sliced the trunk */

    /* For the block that is running: */
    bool only_caches; /* nothing will read its output */
    const weir_residual *residual;
    const float *unnormed;    /* [row][width] */
    const weir_input *inputs; /* [row] those rows after the block's norm */
    float *out;               /* [row][width] */
    const float *table_rows;  /* [row][n_chosen][cols], if it has a table */
    weir_arena scratch;
} weir_step;

typedef struct weir_block weir_block;

typedef struct {
    /* Takes what `run` takes from the step's scratch, for a step of `n_rows`. */
    void (*plan)(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena);
    weir_status (*run)(const weir_block *block, const weir_step *step, weir_error *err);
    /* After a traced run, writes the next state again for segments that now have fewer rows. NULL
     * in a block without recurrent state. */
    void (*rewind)(const weir_block *block, const weir_step *step);
    /* In a block with a table: names the table's rows that a row needs, from token ids alone. They
     * are taken modulo the table's length. */
    void (*choose_rows)(const weir_block *block, const weir_step *step, uint32_t row,
                        uint64_t *chosen);
} weir_block_ops;

/* A matrix that stays on disk. Its parts are consecutive tensors. */
typedef struct {
    weir_tensor_id first_part;
    uint32_t part_rows, cols;
    uint32_t n_chosen; /* rows for each token, up to WEIR_MAX_TABLE_ROWS; 0: there is no table */
    uint64_t n_rows;
} weir_table;

/* An RMS norm; see blocks/norm.h. */
typedef struct {
    weir_tensor_id gains; /* 0: they are all 1 */
    uint32_t width;       /* 0: there is no norm */
    float epsilon;
    bool adds_one; /* to each stored gain */
} weir_norm;

/* How a block reads the residual stream, and adds to it; see blocks/residual.h. */
typedef struct {
    const weir_residual_ops *ops;
    weir_norm norm;  /* of the block's input */
    const void *own; /* what else its kind needs; the blueprint owns it */
} weir_reading;

/* The first member of every block. */
struct weir_block {
    const weir_block_ops *ops;
    weir_block *next;
    uint32_t layer;
    uint32_t width;
    float epsilon;
    weir_reading reading;
    weir_table table;
    uint64_t first_state; /* its recurrent state lies from here to the next block's */
    weir_tensor_id first_tensor, end_tensor; /* its matrices are among these */
};

static inline const float *weir_step_vector(const weir_step *step, weir_tensor_id id)
{
    return (const void *)step->tensors[id].resident;
}

static inline uint64_t weir_step_integer(const weir_step *step, weir_tensor_id id, size_t nth)
{
    const void *all = step->tensors[id].resident;
    return step->tensors[id].spec->origins[0].n_words == 1 ? ((const uint32_t *)all)[nth]
                                                           : ((const uint64_t *)all)[nth];
}

static inline size_t weir_step_position(const weir_step *step, uint32_t row)
{
    return step->segment_of[row]->position + row - step->segment_of[row]->first_row;
}

/* The token that stands `back` positions before a row's own, or -1 before the sequence's start. */
static inline int32_t weir_step_token(const weir_step *step, uint32_t row, size_t back)
{
    const size_t position = weir_step_position(step, row);
    return back <= position ? step->segment_of[row]->ids[position - back] : -1;
}

/* Strip number `nth` among a block's, which are all of one width. */
static inline weir_strip weir_step_strip(const weir_step *step, uint32_t row, weir_columns columns,
                                         size_t nth, uint32_t width)
{
    const weir_format format = step->ops->kv_format;
    const size_t first = format == WEIR_INT8 ? columns.first_rounded_byte
                                             : columns.first * weir_strip_bytes(format, 1);
    return (weir_strip){step->segment_of[row]->pages[columns.cache], format,
                        first + nth * weir_strip_bytes(format, width), width};
}

/* For writing: a count, and then that many entries. */
static inline uint32_t *weir_step_list(const weir_step *step, uint32_t row, weir_list list)
{
    return step->chosen + (size_t)row * step->chosen_width + list.first;
}

typedef struct {
    const uint32_t *entries; /* rising */
    uint32_t count;
} weir_chosen;

/* For reading. A resumed step's lists come from a file, so this stops at any entry that is not
 * below `n_entries`. */
static inline weir_chosen weir_step_chosen(const weir_step *step, uint32_t row, weir_list list,
                                           size_t n_entries)
{
    const uint32_t *words = weir_step_list(step, row, list);
    uint32_t n = 0;
    while (n < words[0] && n < list.capacity && words[1 + n] < n_entries) n++;
    return (weir_chosen){words + 1, n};
}

static inline weir_status weir_step_check(const weir_step *step, weir_error *err)
{
    return weir_report(&step->progress, step->done, step->total, err);
}

#endif
