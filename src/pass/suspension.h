/* What one sequence's part of a step had computed when it stopped between two blocks: the residual
 * stream, and the recurrent states that the finished blocks had written. Their cache columns are in
 * the sequence's pages, beyond its length. From these the step goes on with the same results. */
#ifndef WEIR_PASS_SUSPENSION_H
#define WEIR_PASS_SUSPENSION_H

#include "budget/ledger.h"
#include "pass/forward.h"

enum { WEIR_MAX_MARKS = 16 };

/* Files hold this as it is. */
typedef struct {
    uint32_t n_rows; /* 0: there is no step */
    /* Finished. 0: there was no room for the work, and `n_rows` is a size of step that should end
     * before the next interruption. */
    uint32_t n_blocks;
    uint32_t n_marks;               /* 0 without recurrent state */
    uint32_t marks[WEIR_MAX_MARKS]; /* rows; rising, and below `n_rows` */
} weir_suspension_shape;

typedef struct {
    weir_suspension_shape shape;
    /* The recurrent state at each mark and after the last row, then each row's stream. */
    weir_arena memory;
} weir_suspension;

bool weir_suspension_is_valid(const weir_suspension_shape *shape, const weir_blueprint *bp);
uint64_t weir_suspension_bytes(const weir_suspension_shape *shape, const weir_blueprint *bp);

/* The most rows, up to `most`, that can go on without the others. */
uint32_t weir_suspension_cut(const weir_suspension_shape *shape, const weir_blueprint *bp,
                             size_t most);
/* Keeps only that many. */
void weir_suspension_narrow(weir_suspension *s, const weir_blueprint *bp, uint32_t n_rows);

/* Takes a segment's part of a pass that has stopped, in place of any earlier part of that step. */
void weir_suspension_save(weir_suspension *s, weir_ledger *ledger, const weir_blueprint *bp,
                          const weir_pass *pass, const weir_segment *segment);
/* Gives a segment of the same rows its recurrent states, and returns the stream. */
const float *weir_suspension_restore(const weir_suspension *s, const weir_blueprint *bp,
                                     const weir_segment *segment);

/* Frees the work, and leaves a size of step in its place. */
void weir_suspension_give_up(weir_suspension *s, weir_ledger *ledger, const weir_blueprint *bp);
void weir_suspension_free(weir_suspension *s, weir_ledger *ledger);

#endif
