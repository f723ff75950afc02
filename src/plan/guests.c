#include "plan/guests.h"

#include "base/numbers.h"
#include "pass/state.h"
#include "plan/slicing.h"

enum {
    MOST_DRAFT_POSITIONS = 2048,
    TEXT_BYTES = 1 << 20 /* for turning its tokens into the host's */
};

typedef struct {
    weir_guest_plan *guest;
    weir_options options;
    uint64_t besides; /* memory that its layout does not cover */
} guest_planner;

/* A guest with recurrent state or a window keeps a copy of its state to go back to. */
static uint64_t copy_bytes(const guest_planner *p)
{
    return weir_context_footprint(&p->guest->description.blueprint, &p->guest->layout.ops,
                                  2 * WEIR_PAGE_POSITIONS, WEIR_PAGE_POSITIONS);
}

static uint64_t floor_of(const guest_planner *p)
{
    return p->guest->layout.figures.floor_bytes + copy_bytes(p) + p->besides;
}

/* Plans within `most` bytes, or at its floor. `taken` leaves out what it has no use for. */
static weir_status plan_guest(guest_planner *p, uint64_t most, uint64_t *taken, weir_error *err)
{
    const weir_description *d = &p->guest->description;
    weir_layout *layout = &p->guest->layout;
    p->options.budget_bytes = WEIR_MAX(weir_saturating_sub(most, copy_bytes(p) + p->besides),
                                       WEIR_MAX(layout->figures.floor_bytes, 1));
    weir_layout_free(layout);
    const weir_status st = weir_layout_plan(layout, d, &p->options, err);
    if (st) return st;
    const weir_plan *figures = &layout->figures;
    const uint64_t useful = figures->cache_bytes +
                            weir_context_footprint(&d->blueprint, &layout->ops,
                                                   figures->context_size, layout->held_rows),
                   unused = weir_saturating_sub(layout->flexible_bytes, useful);
    layout->flexible_bytes += copy_bytes(p) - unused;
    *taken =
        WEIR_MAX(figures->budget_bytes, figures->floor_bytes) - unused + copy_bytes(p) + p->besides;
    return WEIR_OK;
}

static guest_planner planner_for(weir_guest_plan *guest, const weir_options *host)
{
    guest_planner p = {guest, *host, 0};
    p.options.cache_bytes = p.options.prompt_tokens = p.options.n_mirrors = 0;
    return p;
}

static uint64_t tokenizer_bytes(const weir_description *d)
{
    return WEIR_MAX(6 * weir_folder_file_bytes(d->folder, "tokenizer.json"),
                    (uint64_t)WEIR_TOKEN_BYTES * d->blueprint.vocab_size);
}

/* `floor` and `taken` are the guest's. */
static weir_status plan_model(weir_guest_plan *guest, const weir_description *host,
                              const weir_plan *alone, const weir_options *o, uint64_t *floor,
                              uint64_t *taken, weir_error *err)
{
    weir_description *d = &guest->description;
    guest_planner p = planner_for(guest, o);
    p.options.experts = WEIR_PRECISION_DEFAULT;
    p.options.context_size =
        WEIR_MIN(alone->context_size + WEIR_PAGE_POSITIONS, MOST_DRAFT_POSITIONS);
    weir_status st = weir_description_open_for(d, host->folder->io, o->draft, &p.options, err);
    if (st || (st = weir_folder_require_weights(d->folder, err)) ||
        (st = weir_check_share(d, (weir_row_slice){0}, err)))
        return st;
    d->is_guest = true;
    p.besides = tokenizer_bytes(host) + tokenizer_bytes(d) + TEXT_BYTES;
    if ((st = plan_guest(&p, 0, taken, err))) return st;
    *floor = floor_of(&p);
    const uint64_t spare = weir_saturating_sub(alone->budget_bytes, alone->floor_bytes + *floor);
    return plan_guest(&p, *floor + spare / 4 * 3, taken, err);
}

static uint64_t expert_bytes(const weir_description *d)
{
    return weir_description_info(d).expert_bytes;
}

/* `spare` is what the budget has beyond the host's trunk. The head's experts get the share of that
 * which they have of all the experts' bytes. `taken` is 0 if the head does not fit. */
static weir_status plan_head(weir_guest_plan *guest, const weir_description *host,
                             const weir_plan *alone, const weir_options *o, uint64_t spare,
                             uint64_t *taken, weir_error *err)
{
    const weir_blueprint *bp = &guest->description.blueprint;
    guest_planner p = planner_for(guest, o);
    p.options.context_size =
        (uint32_t)WEIR_MIN(alone->context_size + (uint64_t)WEIR_MAX_TRACED_ROWS, INT32_MAX);
    p.besides = (WEIR_PENDING_STATES + 2ULL) * bp->n_streams * bp->width * sizeof(float);
    const weir_status st = plan_guest(&p, 0, taken, err);
    const weir_plan *figures = &guest->layout.figures;
    const uint64_t least = floor_of(&p) - figures->floor_bytes + figures->resident_bytes;
    *taken = 0;
    if (st || least > spare / 2) return st;
    const double own = (double)expert_bytes(&guest->description),
                 share = own / (own + (double)expert_bytes(host) + 1);
    return plan_guest(
        &p, least + (uint64_t)(WEIR_MAX(WEIR_MIN(share, 0.5), 0.01) * (double)(spare - least)),
        taken, err);
}

static void free_guest(weir_guest_plan *guest)
{
    weir_layout_free(&guest->layout);
    weir_description_close(&guest->description);
}

/* A model runs without its head, so one that is damaged is only a notice. */
static weir_status open_head(weir_guest_plan *guest, const weir_description *host,
                             const weir_options *o, weir_error *err)
{
    weir_error cause;
    const weir_status st = weir_description_open_head(&guest->description, host, o, &cause);
    if (!st) return WEIR_OK;
    free_guest(guest);
    if (st == WEIR_E_MEMORY) return weir_fail_memory(err);
    weir_notice(&o->log, "the draft head is left out: %s", cause.message);
    return WEIR_OK;
}

weir_status weir_layout_plan_with_guests(weir_layout *layout, weir_guest_plan guests[WEIR_N_GUESTS],
                                         const weir_description *d, const weir_options *o,
                                         weir_error *err)
{
    weir_guest_plan *head = &guests[WEIR_DRAFT_HEAD];
    memset(guests, 0, WEIR_N_GUESTS * sizeof *guests);
    weir_status st = d->peers ? WEIR_OK : weir_check_share(d, (weir_row_slice){0}, err);
    if (!st) st = weir_layout_plan(layout, d, o, err);
    if (st || o->no_speculation || weir_is_follower(d->peers) || (st = open_head(head, d, o, err)))
        return st;
    const weir_plan alone = layout->figures;
    const uint64_t disk_bytes = alone.disk_bytes + head->description.disk_bytes;
    uint64_t floor = 0, for_model = 0, for_head = 0;
    if (o->draft &&
        (st = plan_model(&guests[WEIR_DRAFT_MODEL], d, &alone, o, &floor, &for_model, err))) {
        weir_error_prefix(err, "the draft model");
        return st;
    }
    const uint64_t spare =
        weir_saturating_sub(alone.budget_bytes, alone.resident_bytes + for_model);
    if (head->description.tensors && (st = plan_head(head, d, &alone, o, spare, &for_head, err)))
        return st;
    if (!for_head) free_guest(head);

    if (for_model || for_head) {
        weir_options rest = *o;
        rest.budget_bytes =
            WEIR_MAX(weir_saturating_sub(alone.budget_bytes, for_model + for_head), 1);
        weir_layout_free(layout);
        if ((st = weir_layout_plan(layout, d, &rest, err))) return st;
    }
    weir_plan *figures = &layout->figures;
    figures->budget_bytes = alone.budget_bytes;
    figures->floor_bytes += floor;
    figures->resident_bytes += for_model;
    figures->disk_bytes = disk_bytes;
    figures->drafting_bytes = for_model + for_head;
    figures->has_draft_head = for_head != 0;
    return WEIR_OK;
}

void weir_guests_free(weir_guest_plan guests[WEIR_N_GUESTS])
{
    for (size_t i = 0; i < WEIR_N_GUESTS; i++) free_guest(&guests[i]);
}
