#include "engine/widen.h"

#include "base/numbers.h"
#include "pass/forward.h"

/* Nothing is answered or saved until a step ends. */
enum { MOST_ROWS = 1 << 14 };

weir_arena weir_widen_step(weir_model *m, weir_job *first)
{
    weir_arena scratch = {0};
    const uint64_t n_waiting = weir_scheduler_waiting_rows(&m->scheduler, first);
    if (!n_waiting) return scratch;
    /* The contexts are made, so most of the room is idle or the cache's. The rest is for pages. */
    const uint64_t room = WEIR_MIN(weir_ledger_room(&m->ledger) / 4 * 3, m->layout.lendable_bytes);
    const weir_blueprint *bp = &m->description.blueprint;
    /* A GPU's scratch does not grow. */
    const uint32_t n_taken = m->scheduler.long_rows,
                   most = m->layout.figures.gpu_blocks ? m->layout.figures.max_batch : MOST_ROWS;
    uint32_t n_more = 0;
    for (uint32_t more = MOST_ROWS; more; more /= 2)
        if (n_more + more <= n_waiting && n_taken + n_more + more <= most &&
            weir_forward_scratch_bytes(bp, &m->ops, n_taken + n_more + more) <= room)
            n_more += more;
    const uint64_t bytes = weir_forward_scratch_bytes(bp, &m->ops, n_taken + n_more);
    if (n_more && !weir_ledger_map(&m->ledger, bytes, &scratch, NULL))
        weir_scheduler_take_prompts(&m->scheduler, first, n_more);
    return scratch;
}
