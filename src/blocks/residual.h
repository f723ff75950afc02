/* The residual stream: what carries each row from block to block.
 *
 * A row is the blueprint's `n_streams` vectors, which all start as the embedding, and then
 * `kept_width` floats, which start as zeros. Each block has a reading, whose table of operations
 * makes the block's input from the row and afterwards adds the block's output to it. */
#ifndef WEIR_BLOCKS_RESIDUAL_H
#define WEIR_BLOCKS_RESIDUAL_H

#include <stdatomic.h>

#include "blocks/norm.h"

enum { WEIR_MAX_STREAMS = 8 };

/* ---- Readings; blocks/hyper.h has those for several streams ---- */

/* The block reads the stream through the norm named `norm`, and its output is added. */
weir_reading weir_add_reading(weir_blueprint *bp, const char *norm);

/* The output is normalised too. `scale` is NULL, or names one number that scales the sum. */
weir_reading weir_add_sandwich_reading(weir_blueprint *bp, const char *norm, const char *out_norm,
                                       const char *scale);

/* Attention residuals: the block reads a softmax blend of the stream and of those that were saved,
 * by the tensors MIX_norm and MIX_proj. If it `saves`, the stream then starts again. */
weir_reading weir_add_mixed_reading(weir_blueprint *bp, const char *norm, const char *mix,
                                    bool saves);

/* For a block without input or output, which changes weir_residual_row(step->residual, row) itself.
 * It must not fail once it has begun to. */
weir_reading weir_direct_reading(void);

/* The tables of the first three, and what is a sandwich's own and a mixed reading's. */
extern const weir_residual_ops weir_plain_residual, weir_mixed_residual;

typedef struct {
    weir_norm out_norm;
    weir_tensor_id scale;
} weir_sandwich;

typedef struct {
    weir_tensor_id gains, query;
    uint32_t n_saved; /* before this block */
    bool saves;
} weir_mixing;

/* ---- For the forward pass ---- */

struct weir_residual {
    const weir_blueprint *blueprint;
    float *rows;        /* [row][weir_residual_floats] */
    float *mixed, *out; /* [row][width] */
    weir_normed normed;
    const weir_reading *last; /* of the block whose `out` is yet to be added, if any */
};

static inline size_t weir_residual_floats(const weir_blueprint *bp)
{
    return (size_t)bp->n_streams * bp->width + bp->kept_width;
}

/* After a read, whether that failed or not, a copy of the rows gives the same input again. */
static inline float *weir_residual_row(const weir_residual *r, uint32_t row)
{
    return r->rows + row * weir_residual_floats(r->blueprint);
}

static inline float *weir_residual_kept(const weir_residual *r, uint32_t row)
{
    return weir_residual_row(r, row) + (size_t)r->blueprint->n_streams * r->blueprint->width;
}

weir_residual weir_residual_layout(weir_arena *arena, const weir_blueprint *bp, const weir_ops *ops,
                                   uint32_t n_rows);

/* Takes what a read takes from the step's scratch. */
void weir_reading_plan(const weir_reading *reading, const weir_ops *ops, uint32_t n_rows,
                       weir_arena *arena);

/* Completes a row whose first stream has been set. */
void weir_residual_start(const weir_residual *residual, uint32_t row);

/* Adds the last block's output, and gives the step the next block's input and output. */
weir_status weir_residual_read(weir_residual *residual, weir_step *step,
                               const weir_reading *reading, bool *is_finite, weir_error *err);

/* ---- For lookahead ---- */

/* Scratch for a preview; it is empty where none is made. */
weir_arena weir_preview_layout(weir_arena *arena, const weir_reading *reading, const weir_ops *ops,
                               uint32_t n_rows);

/* What a later reading would make of the rows as they are now. False, with nothing done, if the
 * running block's own unnormed rows are as good a guess, or if it would have to read the disk. */
bool weir_residual_preview(const weir_step *step, const weir_reading *reading, weir_arena scratch,
                           const weir_normed *normed);

/* ---- For a kind of reading ---- */

typedef struct {
    const weir_residual *residual;
    const weir_step *step;
    const weir_reading *reading;
    bool is_preview; /* the rows must not change, not even what they keep */
    atomic_bool is_finite;
} weir_read_job;

struct weir_residual_ops {
    /* NULL if `read` takes no scratch. */
    void (*plan)(const weir_reading *reading, const weir_ops *ops, uint32_t n_rows,
                 weir_arena *arena);
    /* Settles every row before anything can fail. Then fills `mixed` and `normed.values`, and
     * publishes each row. It changes nothing that it depends on. */
    weir_status (*read)(weir_read_job *job, weir_error *err);
    /* Adds a row of `out`, which it may change. NULL if there is none. */
    void (*write)(const weir_read_job *job, const weir_reading *reading, uint32_t row,
                  uint32_t thread);
    /* NULL if it is never previewed. */
    bool (*can_preview)(const weir_reading *reading, const weir_step *step);
};

/* Adds the last block's output to a row, if that is still to be done. */
void weir_residual_settle(const weir_read_job *job, uint32_t row, uint32_t thread);

/* Readies a row of `normed.values` for multiplying. */
void weir_residual_publish(weir_read_job *job, uint32_t row, uint32_t thread);

/* Normalises a row of `mixed` with the reading's norm, and publishes that. */
void weir_residual_normalise(weir_read_job *job, uint32_t row, uint32_t thread);

#endif
