/* Which of the models are loaded, and who is using them.
 *
 * A model is UNLOADED, LOADING, LOADED or UNLOADING. Only its keeper, a thread of its own, changes
 * that: it loads the model for a waiting lease, and unloads it once it has no users and either has
 * been idle for long or is in another's way. Of the models without room of their own, one at a time
 * is anything but UNLOADED. A pinned model has no keeper, and is LOADED from the start to the end.
 *
 * A lease is WAITING, and then HELD or FAILED. Waiting ones are listed in order of arrival. A lease
 * does not pass an earlier one that needs its model's room, except when that model has just loaded.
 *
 * roster->lock guards the states, the leases and the counters. A model's handles belong to its
 * keeper unless it is LOADED; then they last while a lease, or the lock, is held. */
#ifndef WEIR_SERVER_ROSTER_H
#define WEIR_SERVER_ROSTER_H

#include "served_model.h"

typedef enum { MODEL_UNLOADED, MODEL_LOADING, MODEL_LOADED, MODEL_UNLOADING } model_state;
typedef enum { LEASE_NONE, LEASE_WAITING, LEASE_HELD, LEASE_FAILED } lease_state;

typedef struct model_roster model_roster;

typedef struct {
    served_model model;
    model_roster *roster;
    model_state state;
    uint32_t n_users;
    double changed_at;            /* when it began to load, or lost a user */
    uint64_t n_loaded, n_to_load; /* bytes, while it loads */
    weir_stats past;              /* the counters of its earlier loads */
    pthread_t keeper;
    bool has_keeper;
} roster_entry;

/* Zero-initialise it. */
typedef struct model_lease {
    struct model_lease *next;
    roster_entry *entry;
    lease_state state;
    api_fault fault; /* if it has failed */
} model_lease;

struct model_roster {
    roster_entry *entries;
    uint32_t n_entries;
    bool is_pinned;
    uint32_t idle_seconds;
    uint64_t budget_bytes; /* of the whole server */
    uint64_t intake_bytes; /* 0 if a pinned model's budget holds every request from its start */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    model_lease *waiting;
    bool is_closed;
};

/* Checks the models and shares out the budget. Destroy it whatever the result. */
weir_status roster_init(model_roster *r, const server_options *options, weir_error *err);
/* Call one of these: the first loads a pinned model, and the second starts the keepers. */
weir_status roster_pin(model_roster *r, weir_progress progress, weir_error *err);
weir_status roster_start(model_roster *r, weir_error *err);
/* Fails the waiting leases, and cancels loads and all work on the models. */
void roster_close(model_roster *r);
/* Once no lease is left. */
void roster_destroy(model_roster *r);

/* The model of that name; without a name, the first that suits; or a server's only one. NULL after
 * a fault. */
roster_entry *roster_find(model_roster *r, const char *name, bool embeds, api_fault *fault);

void roster_ask(model_roster *r, model_lease *lease, roster_entry *entry);
lease_state roster_wait(model_roster *r, model_lease *lease, double seconds);
/* In any state. */
void roster_release(model_roster *r, model_lease *lease);

/* With the lock held: the counters of all its loads. */
weir_stats roster_stats(roster_entry *entry);

#endif
