/* A cluster whose ranks are threads, each with a disk of its own. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "cluster/peers.h"
#include "convert/convert.h"
#include "engine/follower.h"
#include "plan/plan.h"
#include "plan/slicing.h"
#include "support/rig.h"

enum { MOST_RANKS = 5, N_POSITIONS = 21 };

#define SHARE "share"

typedef struct world world;

typedef struct {
    world *world;
    rig *rig;
    const char *path;
    weir_cluster cluster;
    weir_options options;
    pthread_t thread;
    weir_status status;
    /* Of the call that it is in: */
    uint8_t *data;
    uint64_t call; /* which function, and its sizes */
} rank;

struct world {
    uint32_t n_ranks;
    rank ranks[MOST_RANKS];
    pthread_mutex_t lock;
    pthread_cond_t all_here;
    uint32_t n_here, round;
    fault_trigger cut; /* of the link, counted once a call */
    bool is_cut;
};

static void meet(world *w, bool starts_call)
{
    pthread_mutex_lock(&w->lock);
    const uint32_t round = w->round;
    if (++w->n_here == w->n_ranks) {
        w->is_cut |= starts_call && fault_fires(&w->cut);
        w->n_here = 0;
        w->round++;
        pthread_cond_broadcast(&w->all_here);
    }
    while (w->round == round) pthread_cond_wait(&w->all_here, &w->lock);
    pthread_mutex_unlock(&w->lock);
}

/* Ranks that make different calls would hang a real cluster. */
static int collect(rank *own, void *data, const uint64_t *starts, bool takes, uint64_t call)
{
    world *w = own->world;
    own->data = data;
    own->call = call;
    for (uint32_t r = 0; r <= w->n_ranks; r++) own->call = own->call * 31 + starts[r];
    meet(w, true);
    const bool is_cut = w->is_cut;
    for (uint32_t r = 0; r < w->n_ranks; r++) {
        if (w->ranks[r].call != own->call) abort();
        if (takes && !is_cut && r != own->cluster.rank)
            memcpy(own->data + starts[r], w->ranks[r].data + starts[r], starts[r + 1] - starts[r]);
    }
    meet(w, false);
    return is_cut;
}

static int broadcast(void *user, void *data, size_t bytes)
{
    uint64_t starts[MOST_RANKS + 1] = {0};
    for (size_t r = 1; r <= MOST_RANKS; r++) starts[r] = bytes;
    return collect(user, data, starts, true, 1);
}

static int gather(void *user, void *data, const uint64_t *starts)
{
    return collect(user, data, starts, !((rank *)user)->cluster.rank, 2);
}

static int all_gather(void *user, void *data, const uint64_t *starts)
{
    return collect(user, data, starts, true, 3);
}

static void cut_share(rank *own, uint32_t share, uint32_t n_shares)
{
    weir_error err;
    const weir_convert_options options = {.n_jobs = 1, .share_rank = share, .n_shares = n_shares};
    if (weir_convert_folder(&own->rig->disk.io, RIG_MODEL, SHARE, &options, &err))
        fail_msg("%s", err.message);
    own->path = SHARE;
}

static world *world_new(const char *config, uint32_t n_ranks, bool has_shares, uint32_t slicing)
{
    static const char *const machines[] = {"ash", "beech", "cedar", "dogwood", "elm"};
    world *w = calloc(1, sizeof *w);
    assert_non_null(w);
    w->n_ranks = n_ranks;
    pthread_mutex_init(&w->lock, NULL);
    pthread_cond_init(&w->all_here, NULL);
    for (uint32_t r = 0; r < n_ranks; r++) {
        rank *own = &w->ranks[r];
        *own = (rank){w, rig_with_model(config), RIG_MODEL,
                      .options = {.n_threads = 1 + r % 2, .cluster = &own->cluster}};
        own->cluster = (weir_cluster){.rank = r,
                                      .n_ranks = n_ranks,
                                      .trunk_slicing = slicing,
                                      .machine = machines[r],
                                      .user = own,
                                      .broadcast = broadcast,
                                      .gather = gather,
                                      .all_gather = all_gather};
        if (has_shares) cut_share(own, r, n_ranks);
    }
    return w;
}

static void *follow(void *argument)
{
    rank *own = argument;
    weir_error err;
    own->status = weir_follow_leader(&own->rig->faults.io, own->path, &own->options, &err);
    return NULL;
}

static void start_followers(world *w)
{
    for (rank *own = w->ranks + 1; own < w->ranks + w->n_ranks; own++)
        assert_int_equal(pthread_create(&own->thread, NULL, follow, own), 0);
}

static void end_followers(world *w)
{
    if (!w->is_cut) weir_dismiss_followers(&w->ranks[0].cluster, NULL);
    for (rank *own = w->ranks + 1; own < w->ranks + w->n_ranks; own++) {
        pthread_join(own->thread, NULL);
        assert_int_equal(own->status, w->is_cut ? WEIR_E_IO : WEIR_OK);
    }
}

static weir_status lead(world *w, weir_model **model, weir_error *err)
{
    const rank *leader = w->ranks;
    return weir_model_load(&leader->rig->faults.io, leader->path, &leader->options, model, err);
}

static weir_model *start(world *w)
{
    weir_model *model;
    weir_error err;
    start_followers(w);
    if (lead(w, &model, &err)) fail_msg("%s", err.message);
    return model;
}

static void world_free(world *w)
{
    for (uint32_t r = 0; r < w->n_ranks; r++) rig_free(w->ranks[r].rig);
    pthread_cond_destroy(&w->all_here);
    pthread_mutex_destroy(&w->lock);
    free(w);
}

static void finish(world *w, weir_model *model)
{
    weir_model_unload(model);
    end_followers(w);
    world_free(w);
}

/* The budget at which a rank has the smallest cache and steps, and streams its trunk. */
static uint64_t floor_of(const rank *own)
{
    weir_description d;
    weir_peers *peers = NULL;
    weir_layout layout = {0};
    const weir_slicing_terms terms = {
        .seconds_a_byte = own->cluster.trunk_slicing == WEIR_SLICE_ALL ? INFINITY : 0};
    assert_int_equal(
        weir_description_open(&d, &own->rig->disk.io, own->path, (weir_log){0}, NULL) ||
            weir_peers_new(&own->cluster, &peers, NULL) ||
            weir_description_slice(&d, peers, own->options.exact, &terms, NULL) ||
            weir_layout_plan(&layout, &d, &own->options, NULL),
        0);
    const uint64_t floor = layout.figures.floor_bytes;
    weir_layout_free(&layout);
    weir_description_close(&d);
    free(peers);
    return floor;
}

static void starve(rank *own) { own->options.budget_bytes = floor_of(own); }

static rig_logits feed_to(weir_context *context, size_t end)
{
    rig_logits logits;
    weir_error err;
    if (rig_feed(context, 1, end, (weir_feed_options){0}, &logits, &err))
        fail_msg("%s", err.message);
    return logits;
}

/* A starved follower has room for 16 rows, so the prompt goes to it in two pieces. */
static void test_logits_are_those_of_one_machine(void **state)
{
    (void)state;
    const char *const configs[] = {rig_k3, rig_granite, rig_qwen,      rig_gemma,
                                   rig_v4, rig_v41,     rig_glm_flash, rig_flash_next};
    for (uint32_t i = 0; i < 2 * WEIR_COUNT(configs); i++) {
        const uint32_t n_ranks = 2 + (i / 2 + i % 2) % (MOST_RANKS - 1);
        world *w = world_new(configs[i / 2], n_ranks, i % 2, i % 3 ? WEIR_SLICE_ALL : 0);
        const rig_logits wanted = rig_reference(w->ranks[0].rig, 1, N_POSITIONS);
        starve(&w->ranks[i % n_ranks]);
        w->ranks[1].rig->faults.quirks = QUIRK_DELAYS;
        weir_model *model = start(w);
        weir_context *context = rig_context(model);
        feed_to(context, N_POSITIONS - 2);
        feed_to(context, N_POSITIONS - 1);
        assert_same_logits(feed_to(context, N_POSITIONS), wanted);
        weir_context_free(context);
        finish(w, model);
    }
}

static void test_a_token_takes_three_collectives_a_layer(void **state)
{
    (void)state;
    world *w = world_new(rig_granite, 3, true, WEIR_SLICE_NONE);
    weir_model *model = start(w);
    weir_context *context = rig_context(model);
    feed_to(context, 1);
    feed_to(context, 2);
    const uint64_t before = weir_model_counters(model).n_collectives;
    feed_to(context, 3);
    assert_int_equal(weir_model_counters(model).n_collectives - before,
                     3 * model->description.blueprint.n_layers);
    weir_context_free(context);
    finish(w, model);
}

/* Lookahead is off, so that no read is in flight while a fault is armed or ended. */
static void sweep_reads(uint32_t failing, bool has_shares, int code)
{
    world *w = world_new(rig_k3, 2, has_shares, WEIR_SLICE_ALL);
    const rig_logits wanted = rig_reference(w->ranks[0].rig, 1, 3);
    fault_io *faults = &w->ranks[failing].rig->faults;
    faults->failing = FAULT_READ;
    faults->code = code;
    w->ranks[0].options.no_lookahead = 1;
    starve(&w->ranks[failing]);
    weir_model *model = start(w);
    weir_context *context = rig_context(model);
    int n_failures = 0;
    for (long nth = 0, fired = true; fired; nth += 1 + nth / 4) {
        weir_context_reset(context);
        feed_to(context, 1);
        rig_logits logits;
        weir_error err;
        fault_arm(&faults->trigger, nth, true);
        weir_status st = rig_feed(context, 1, 3, (weir_feed_options){0}, &logits, &err);
        faults->trigger.armed = false;
        fired = faults->trigger.fired;
        n_failures += st != WEIR_OK;
        /* A read that went ahead of the step may still meet the fault. */
        for (int i = 0; st; i++) {
            assert_int_equal(st, code ? WEIR_E_IO : WEIR_E_CORRUPT);
            assert_int_equal(strstr(err.message, "rank 1 (beech): ") != NULL, failing);
            assert_non_null(strstr(err.message, w->ranks[failing].path));
            assert_int_equal(weir_context_length(context), 1);
            assert_true(i < 20);
            st = rig_feed(context, 1, 3, (weir_feed_options){0}, &logits, &err);
        }
        assert_same_logits(logits, wanted);
    }
    assert_true(n_failures > 5);
    weir_context_free(context);
    finish(w, model);
}

static void test_a_failed_read_fails_the_step_alone(void **state)
{
    (void)state;
    sweep_reads(0, true, EIO);
    sweep_reads(1, true, EIO);
    sweep_reads(1, false, EIO);
}

/* From a whole container, this meets the reads that take a rank's rows alone. */
static void test_a_flipped_bit_is_never_used(void **state)
{
    (void)state;
    sweep_reads(1, true, 0);
    sweep_reads(1, false, 0);
}

static int cancel_in_time(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return fault_fires(user);
}

static void test_a_cancelled_step_leaves_the_ranks_in_step(void **state)
{
    (void)state;
    world *w = world_new(rig_qwen, 3, true, WEIR_SLICE_ALL);
    const rig_logits wanted = rig_reference(w->ranks[0].rig, 1, 4);
    weir_model *model = start(w);
    weir_context *context = rig_context(model);
    fault_trigger trigger = {0};
    const weir_feed_options options = {.progress = {cancel_in_time, &trigger}};
    rig_logits logits;
    long nth = 0;
    do fault_arm(&trigger, nth++, true);
    while (rig_feed(context, 1, 4, options, &logits, NULL) == WEIR_E_CANCELLED);
    assert_true(nth > 5);
    assert_same_logits(logits, wanted);
    weir_context_free(context);
    finish(w, model);
}

static void test_a_broken_link_ends_every_rank(void **state)
{
    (void)state;
    world *w = world_new(rig_granite, 2, true, WEIR_SLICE_ALL);
    for (long nth = 0, is_cut = true; is_cut; nth += 1 + nth / 8) {
        weir_model *model;
        weir_error err;
        w->is_cut = false;
        fault_arm(&w->cut, nth, false);
        start_followers(w);
        weir_status st = lead(w, &model, &err);
        if (!st) {
            weir_context *context = rig_context(model);
            rig_logits logits;
            st = rig_feed(context, 1, 2, (weir_feed_options){0}, &logits, &err);
            assert_int_equal(weir_context_length(context), st ? 0 : 2);
            weir_context_free(context);
        }
        assert_int_equal(st, (is_cut = w->is_cut) ? WEIR_E_IO : WEIR_OK);
        if (st) assert_non_null(strstr(err.message, "link"));
        w->cut.armed = false;
        weir_model_unload(model);
        end_followers(w);
    }
    world_free(w);
}

static void assert_refused(world *w, weir_status status, const char *rank_name, const char *cause)
{
    weir_model *model;
    weir_error err;
    start_followers(w);
    for (int i = 0; i < 2; i++) { /* the followers wait for another try */
        assert_int_equal(lead(w, &model, &err), status);
        if (!strstr(err.message, rank_name) || !strstr(err.message, cause))
            fail_msg("%s", err.message);
    }
    finish(w, NULL);
}

static void remake(rank *own, weir_convert_options options, bool is_share)
{
    rig_free(own->rig);
    own->rig = rig_new(rig_k3);
    options.n_jobs = 1;
    assert_int_equal(weir_convert_random(&own->rig->disk.io, RIG_SOURCE, RIG_MODEL, &options, NULL),
                     WEIR_OK);
    if (is_share) cut_share(own, own->cluster.rank, own->cluster.n_ranks);
}

static void test_other_models_are_refused_by_name(void **state)
{
    (void)state;
    const weir_convert_options others[] = {{.seed = 77}, {.experts = 2}, {.trunk = 8}};
    for (size_t i = 0; i < 2 * WEIR_COUNT(others); i++) {
        world *w = world_new(rig_k3, 2, i % 2, 0);
        remake(&w->ranks[1], others[i / 2], i % 2);
        assert_refused(w, WEIR_E_UNSUPPORTED, "rank 1 (beech)", "a different model");
    }
}

static void test_what_a_rank_lacks_is_refused_by_name(void **state)
{
    (void)state;
    world *w = world_new(rig_k3, 3, false, 0);
    cut_share(&w->ranks[2], 1, 3);
    assert_refused(w, WEIR_E_UNSUPPORTED, "rank 2 (cedar)",
                   "is share 1/3, and this rank needs 2/3");

    w = world_new(rig_k3, 3, false, 0);
    w->ranks[1].path = "elsewhere";
    assert_refused(w, WEIR_E_NOT_FOUND, "rank 1 (beech)", "elsewhere");

    w = world_new(rig_k3, 3, true, 0);
    w->ranks[2].options.budget_bytes = floor_of(&w->ranks[2]) - 1;
    assert_refused(w, WEIR_E_BUDGET, "rank 2 (cedar)", "needs at least");

    if (!strcmp(weir_best_kernels(), "scalar")) return;
    w = world_new(rig_k3, 2, false, 0);
    w->ranks[1].options.kernels = "scalar";
    assert_refused(w, WEIR_E_UNSUPPORTED, "rank 1 (beech)", "has the kernels scalar");
}

static void test_a_whole_container_leads_shares(void **state)
{
    (void)state;
    world *w = world_new(rig_v41, 3, true, WEIR_SLICE_ALL);
    const rig_logits wanted = rig_reference(w->ranks[0].rig, 1, 3);
    w->ranks[0].path = RIG_MODEL;
    weir_model *model = start(w);
    assert_same_logits(rig_run(model, 1, 3), wanted);
    finish(w, model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_logits_are_those_of_one_machine),
        cmocka_unit_test(test_a_token_takes_three_collectives_a_layer),
        cmocka_unit_test(test_a_failed_read_fails_the_step_alone),
        cmocka_unit_test(test_a_flipped_bit_is_never_used),
        cmocka_unit_test(test_a_cancelled_step_leaves_the_ranks_in_step),
        cmocka_unit_test(test_a_broken_link_ends_every_rank),
        cmocka_unit_test(test_other_models_are_refused_by_name),
        cmocka_unit_test(test_what_a_rank_lacks_is_refused_by_name),
        cmocka_unit_test(test_a_whole_container_leads_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
