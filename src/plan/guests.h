/* Guests are the models that draft for another: its own draft head, and a draft model. Each is
 * planned as a model of its own, with one context, from a share of the host's budget. */
#ifndef WEIR_PLAN_GUESTS_H
#define WEIR_PLAN_GUESTS_H

#include "plan/plan.h"

typedef enum {
    WEIR_DRAFT_HEAD,
    WEIR_DRAFT_MODEL,
    WEIR_N_GUESTS,
    WEIR_NO_GUEST = WEIR_N_GUESTS
} weir_guest_kind;

/* The host's states that a draft head holds before it takes them in. */
enum { WEIR_PENDING_STATES = 64 + WEIR_MAX_TRACED_ROWS };

typedef struct {
    weir_description description; /* without tensors if there is no such guest */
    weir_layout layout;
} weir_guest_plan;

/* weir_layout_plan, with the guests that the options ask for. A draft model is part of the floor,
 * and gets what it can use before the host's trunk does. A head is left out unless the host's whole
 * trunk fits beside it. The figures are those of all together, but for the cache's. Free the layout
 * and the guests in any case, the guests before the description. */
weir_status weir_layout_plan_with_guests(weir_layout *layout, weir_guest_plan guests[WEIR_N_GUESTS],
                                         const weir_description *description,
                                         const weir_options *options, weir_error *err);
void weir_guests_free(weir_guest_plan guests[WEIR_N_GUESTS]);

#endif
