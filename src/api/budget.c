/* The public functions by which a program spends a model's budget. */
#include <stdlib.h>

#include "api/sized.h"
#include "base/numbers.h"
#include "engine/model.h"
#include "pass/state.h"

enum {
    MOST_KEPT_IDLE =
        32 << 20, /* of the program's share; more is taken from the cache when needed */
    AMPLE_SHARE = 64 << 20,
};

struct weir_reservation {
    weir_model *model;
    uint64_t bytes;
    bool is_in_share;
};

weir_status weir_reservation_resize(weir_reservation *r, uint64_t bytes, uint32_t in_share,
                                    weir_error *err)
{
    weir_model *m = r->model;
    weir_ledger *ledger = &m->ledger;
    const uint64_t old_share = r->is_in_share ? r->bytes : 0, new_share = in_share ? bytes : 0,
                   more_share = weir_saturating_sub(new_share, old_share),
                   more = weir_saturating_sub(bytes, r->bytes);
    if (!weir_ledger_deduct(&ledger->share_bytes, more_share))
        return weir_fail(err, WEIR_E_BUDGET,
                         "the program's share of the budget has no room for %s; free a reservation",
                         weir_size(bytes).text);
    weir_status st = WEIR_OK;
    if (!weir_ledger_try_reserve(ledger, more)) {
        weir_lock(&m->scheduler);
        st = weir_ledger_reserve(ledger, more, err);
        weir_unlock(&m->scheduler);
    }
    if (st) {
        ledger->share_bytes += more_share;
        return st;
    }
    weir_ledger_release(ledger, weir_saturating_sub(r->bytes, bytes));
    ledger->share_bytes += weir_saturating_sub(old_share, new_share);
    *r = (weir_reservation){m, bytes, in_share != 0};
    return WEIR_OK;
}

weir_status weir_reservation_new(weir_model *model, uint64_t bytes, weir_reservation **reservation,
                                 weir_error *err)
{
    weir_reservation *made = malloc(sizeof *made);
    *reservation = NULL;
    if (!made) return weir_fail_memory(err);
    *made = (weir_reservation){.model = model};
    const weir_status st = weir_reservation_resize(made, bytes, 0, err);
    if (st)
        free(made);
    else
        *reservation = made;
    return st;
}

void weir_reservation_free(weir_reservation *reservation)
{
    if (reservation) weir_reservation_resize(reservation, 0, 0, NULL);
    free(reservation);
}

uint64_t weir_context_bytes(const weir_model *model, uint32_t n_positions)
{
    return weir_context_footprint(&model->description.blueprint, &model->ops, n_positions,
                                  model->layout.held_rows);
}

/* With the model's lock. */
static weir_status divide(weir_model *m, uint32_t position_bytes, weir_shares *out, weir_error *err)
{
    weir_ledger *ledger = &m->ledger;
    uint32_t n = m->layout.figures.context_size;
    const uint64_t room = weir_ledger_room(ledger), promised = weir_context_bytes(m, n);
    if (ledger->least_pool_bytes || room < promised)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "divide a budget once, before contexts and snapshots take from it");
    /* Of what the plan did not promise, the program gets a quarter, or less once that is ample. */
    const uint64_t spare = room - promised,
                   most = room - WEIR_MIN(spare / 4, WEIR_MAX(AMPLE_SHARE, spare / 16));
    for (uint32_t more = UINT32_C(1) << 31; more; more /= 2)
        if (more <= m->layout.max_positions - n &&
            weir_saturating_add(weir_context_bytes(m, n + more),
                                (uint64_t)(n + more) * position_bytes) <= most)
            n += more;
    /* With at most half in the share, one reservation of its size always fits beside it. */
    const uint64_t all = room + WEIR_PROGRAM_SHARE_BYTES, left = all - weir_context_bytes(m, n),
                   share =
                       WEIR_MIN(left - WEIR_MIN((uint64_t)n * position_bytes, left / 2), all / 2),
                   kept = WEIR_MIN(left - WEIR_PROGRAM_SHARE_BYTES, MOST_KEPT_IDLE);
    /* The pool keeps that much, so that an ordinary request need not wait for a step. */
    const weir_status st = weir_ledger_reserve(ledger, kept, err);
    if (st) return st;
    ledger->total_bytes += WEIR_PROGRAM_SHARE_BYTES;
    ledger->taken_bytes += WEIR_PROGRAM_SHARE_BYTES;
    ledger->pool_bytes += WEIR_PROGRAM_SHARE_BYTES;
    ledger->least_pool_bytes = kept + WEIR_PROGRAM_SHARE_BYTES;
    weir_ledger_release(ledger, ledger->least_pool_bytes);
    ledger->share_bytes = share;
    m->layout.max_positions = n;
    *out = (weir_shares){.context_size = n, .share_bytes = share, .most_bytes = all - share};
    return WEIR_OK;
}

weir_status weir_model_divide(weir_model *model, uint32_t position_bytes, weir_shares *shares,
                              weir_error *err)
{
    if (weir_sized_check(shares, "weir_shares", err)) return WEIR_E_ARGUMENT;
    weir_shares ours;
    weir_lock(&model->scheduler);
    const weir_status st = divide(model, position_bytes, &ours, err);
    weir_unlock(&model->scheduler);
    if (!st) weir_sized_write(shares, &ours, sizeof ours);
    return st;
}
