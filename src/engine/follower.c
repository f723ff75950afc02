/* The life of a rank other than the leader: it opens its model when summoned, answers commands
 * until the leader closes its own, and waits to be summoned again or dismissed. */
#include "engine/follower.h"

#include <stdlib.h>

#include "blocks/follow.h"
#include "engine/meeting.h"
#include "engine/model.h"

static void answer(weir_model *m)
{
    weir_step step = {.ops = &m->ops,
                      .tensors = m->description.tensors,
                      .trunk = m->trunk,
                      .experts = m->experts,
                      .lookahead = &m->lookahead,
                      .scratch = m->scratch};
    weir_error err;
    weir_lock(&m->scheduler);
    if (!weir_answer_leader(&m->description.blueprint, &step, &err)) m->n_rows += step.n_rows;
    weir_ledger_watch(&m->ledger);
    weir_unlock(&m->scheduler);
}

/* Without a model it only waits for the leader to close its own. */
static weir_status serve(weir_peers *peers, weir_model *m, weir_error *err)
{
    weir_command bare, *message = m ? (void *)m->scratch.base : &bare;
    const uint64_t capacity = m ? m->scratch.capacity : sizeof bare;
    const weir_cpu_set own_cpus = m ? weir_model_confine(m) : (weir_cpu_set){0};
    weir_status st;
    while (!(st = weir_peers_receive(peers, message, capacity, err)) &&
           message->kind != WEIR_COMMAND_CLOSE)
        if (m) answer(m);
    if (m) weir_model_unconfine(m, &own_cpus);
    return st;
}

weir_status weir_follow_leader(const weir_io *io, const char *path, const weir_options *options,
                               weir_error *err)
{
    weir_options o = *options;
    weir_command summons = {.kind = WEIR_COMMAND_OPEN};
    weir_status st = WEIR_OK;
    while (!st && summons.kind == WEIR_COMMAND_OPEN) {
        weir_peers *peers;
        weir_model *m = NULL;
        st = weir_peers_new(o.cluster, &peers, err);
        if (!st) st = weir_peers_receive(peers, &summons, sizeof summons, err);
        if (!st && summons.kind == WEIR_COMMAND_OPEN) {
            weir_error cause;
            weir_take_settings(&summons, &o);
            if (!weir_model_load_among(io, path, &o, peers, &m, &cause) && m->experts)
                weir_idle_watch_new(m, 1, &m->idle_watch, NULL);
            st = serve(peers, m, err);
        }
        weir_model_unload(m);
        free(peers);
    }
    return st;
}

weir_status weir_dismiss_followers(const weir_cluster *cluster, weir_error *err)
{
    weir_peers *peers;
    weir_status st = weir_peers_new(cluster, &peers, err);
    if (!st) st = weir_peers_send(peers, &(weir_command){.kind = WEIR_COMMAND_DISMISS}, err);
    free(peers);
    return st;
}
