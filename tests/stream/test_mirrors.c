/* Mirrors: how reads are shared out, and that a bad one changes nothing. */
#include "convert/convert.h"
#include "stream/balance.h"
#include "support/rig.h"

#define MIRROR "mirror"
#define EXPERTS "/experts-001.safetensors"

enum { N_IDS = 12 };

/* Drives that serve one read at a time, in layers of 16 reads with 8 in flight. Returns the time.
 */
static double simulate(const double *rates, uint32_t n_drives)
{
    enum { N_LAYERS = 200, N_READS = 16, DEPTH = 8, BYTES = 1 << 20 };
    weir_balance balance = {0};
    double now = 1, free_at[WEIR_MAX_DRIVES] = {0}, ends[DEPTH] = {0};
    uint32_t drives[DEPTH] = {0}, n_flying = 0;
    for (int layer = 0; layer < N_LAYERS; layer++) {
        for (int n_left = N_READS; n_left || n_flying;) {
            for (; n_left && n_flying < DEPTH; n_left--) {
                const uint32_t d = drives[n_flying] =
                    weir_balance_begin(&balance, (1U << n_drives) - 1, BYTES, now);
                if (d == WEIR_MAX_DRIVES) break;
                ends[n_flying++] = free_at[d] = WEIR_MAX(free_at[d], now) + BYTES / rates[d];
            }
            uint32_t first = 0;
            for (uint32_t i = 1; i < n_flying; i++) first = ends[i] < ends[first] ? i : first;
            now = ends[first];
            weir_balance_end(&balance, drives[first], BYTES, now);
            ends[first] = ends[--n_flying];
            drives[first] = drives[n_flying];
        }
    }
    return now - 1;
}

static void reads_are_shared_by_rate(void **state)
{
    (void)state;
    const double alone = simulate((double[]){1e9}, 1);
    assert_true(alone / simulate((double[]){1e9, 1e9}, 2) > 1.9);
    assert_true(alone / simulate((double[]){1e9, 1e9, 1e9, 1e9}, 4) > 3.5);
    assert_true(alone / simulate((double[]){1e9, 5e8}, 2) > 1.3);
    for (int slowdown = 3; slowdown < 80; slowdown += 2) {
        assert_true(simulate((double[]){1e9, 1e9 / slowdown}, 2) < 1.03 * alone);
        assert_true(simulate((double[]){1e9 / slowdown, 1e9}, 2) < 1.03 * alone);
    }
}

static rig *rig_with_mirror(uint64_t seed)
{
    rig *r = rig_with_model(rig_k3);
    const weir_convert_options options = {.n_jobs = 1, .seed = seed};
    assert_succeeds(weir_convert_random(&r->disk.io, RIG_SOURCE, MIRROR, &options, &err));
    return r;
}

static void check_run(rig *r, const char *mirror, int n_drops)
{
    notice_counter drops = {.topic = "dropping the mirror"};
    const rig_logits want = rig_reference(r, 0, N_IDS);
    weir_model *model = rig_open(r, (weir_options){.cache_bytes = 1,
                                                   .mirrors = &mirror,
                                                   .n_mirrors = 1,
                                                   .log = {count_notice, &drops}});
    const rig_logits got = rig_run(model, 0, N_IDS);
    assert_same_logits(got, want);
    assert_int_equal(drops.count, n_drops);
    weir_model_close(model);
}

static void whole_and_partial_mirrors_give_the_same_logits(void **state)
{
    (void)state;
    rig *r = rig_with_mirror(0);
    check_run(r, MIRROR, 0);
    assert_int_equal(r->disk.io.remove(&r->disk.io, MIRROR EXPERTS), 0);
    assert_int_equal(r->disk.io.remove(&r->disk.io, MIRROR "/manifest.json"), 0);
    check_run(r, MIRROR, 0);
    rig_free(r);
}

static void a_mirror_that_differs_or_is_absent_is_dropped(void **state)
{
    (void)state;
    rig *r = rig_with_mirror(7);
    check_run(r, MIRROR, 1);
    check_run(r, "nowhere", 1);
    rig_free(r);
}

static void a_damaged_mirror_is_dropped_when_read(void **state)
{
    (void)state;
    rig *r = rig_with_mirror(0);
    for (memory_node *n = r->disk.nodes; n < r->disk.nodes + MEMORY_IO_FILES; n++)
        if (strncmp(n->path, MIRROR, strlen(MIRROR)) == 0 && strstr(n->path, ".safetensors"))
            memset(n->data + WEIR_IO_ALIGNMENT, 1, n->bytes - WEIR_IO_ALIGNMENT);
    check_run(r, MIRROR, 1);
    rig_free(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_are_shared_by_rate),
        cmocka_unit_test(whole_and_partial_mirrors_give_the_same_logits),
        cmocka_unit_test(a_mirror_that_differs_or_is_absent_is_dropped),
        cmocka_unit_test(a_damaged_mirror_is_dropped_when_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
