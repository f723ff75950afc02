/* The sampler against a reference that sorts. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "generate/sampler.h"
#include "support/texts.h"

enum { VOCAB = 40, N_DRAWS = 4000 };

static weir_sampler *new_sampler(weir_sampling settings, uint32_t vocab_size)
{
    weir_sampler *sampler;
    assert_int_equal(weir_sampler_new(&settings, vocab_size, &sampler, NULL), WEIR_OK);
    return sampler;
}

static void expected_shares(const float *logits, const weir_sampling *s, double *shares)
{
    int order[VOCAB];
    for (int i = 0; i < VOCAB; i++) {
        int rank = 0;
        for (int j = 0; j < VOCAB; j++)
            rank += logits[j] > logits[i] || (logits[j] == logits[i] && j < i);
        order[rank] = i;
    }
    double in_top_k = 0, so_far = 0, kept = 0;
    for (uint32_t rank = 0; rank < VOCAB; rank++) {
        const double weight =
            exp((logits[order[rank]] - logits[order[0]]) / (double)s->temperature);
        in_top_k += shares[order[rank]] = !s->top_k || rank < s->top_k ? weight : 0;
    }
    for (int rank = 0; rank < VOCAB; rank++) {
        double *share = &shares[order[rank]];
        const bool past_top_p = s->top_p > 0 && so_far >= s->top_p * in_top_k;
        so_far += *share;
        if (past_top_p || *share < s->min_p) *share = 0;
        kept += *share;
    }
    for (int i = 0; i < VOCAB; i++) shares[i] /= kept;
}

static void draws_follow_the_filtered_distribution(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 64; seed++) {
        uint64_t random = ~seed;
        float logits[VOCAB]; /* with ties */
        for (int i = 0; i < VOCAB; i++) logits[i] = (float)(weir_random(&random) % 24) / 4 - 3;
        const weir_sampling settings = {
            .temperature = 0.3F + 2 * (float)weir_random_unit(&random),
            .top_k = seed & 1 ? 1 + weir_random(&random) % 50 : 0,
            .top_p = seed & 2 ? (float)weir_random_unit(&random) : 0,
            .min_p = seed & 4 ? (float)weir_random_unit(&random) / 2 : 0,
            .seed = seed,
        };
        double shares[VOCAB];
        expected_shares(logits, &settings, shares);
        weir_sampler *sampler = new_sampler(settings, VOCAB);
        int counts[VOCAB] = {0};
        for (int i = 0; i < N_DRAWS; i++) counts[weir_sampler_pick(sampler, logits, (uint64_t)i)]++;
        weir_sampler_free(sampler);
        for (int i = 0; i < VOCAB; i++) {
            const double mean = shares[i] * N_DRAWS, slack = mean ? 5 * sqrt(mean) + 2 : 0;
            if (fabs(counts[i] - mean) > slack)
                fail_msg("seed %d: token %d came %d times, not %.1f", (int)seed, i, counts[i],
                         mean);
        }
    }
}

static void the_seed_decides_and_ties_go_to_the_lower_id(void **state)
{
    (void)state;
    static const float flat[163840];
    weir_sampler *samplers[3];
    for (int i = 0; i < 3; i++)
        samplers[i] = new_sampler((weir_sampling){.temperature = 1, .top_p = 0.5F, .seed = i / 2},
                                  WEIR_COUNT(flat));
    for (int draw = 0; draw < 5; draw++) {
        const int32_t id = weir_sampler_pick(samplers[0], flat, (uint64_t)draw);
        assert_in_range(id, 0, WEIR_COUNT(flat) / 2 - 1);
        assert_int_equal(id, weir_sampler_pick(samplers[1], flat, (uint64_t)draw));
        assert_int_not_equal(id, weir_sampler_pick(samplers[2], flat, (uint64_t)draw));
    }
    for (int i = 0; i < 3; i++) weir_sampler_free(samplers[i]);
}

static void odd_logits_give_a_sensible_token(void **state)
{
    (void)state;
    static const struct {
        float logits[3];
        int32_t want;
    } cases[] = {
        {{NAN, -5, -INFINITY}, 1},
        {{1, NAN, INFINITY}, 2},
        {{NAN, NAN, NAN}, 0},
        {{-3e38F, 3e38F, 0}, 1},
        {{-INFINITY, -INFINITY, -INFINITY}, 0},
    };
    static const float temperatures[] = {0, 1e-44F, 1, 1e30F};
    for (size_t t = 0; t < WEIR_COUNT(temperatures); t++) {
        weir_sampler *sampler =
            new_sampler((weir_sampling){.temperature = temperatures[t], .top_p = 0.9F}, 3);
        for (size_t i = 0; i < WEIR_COUNT(cases); i++)
            assert_int_equal(weir_sampler_pick(sampler, cases[i].logits, i), cases[i].want);
        weir_sampler_free(sampler);
    }
}

static void bad_settings_are_named(void **state)
{
    (void)state;
    static const struct {
        weir_sampling settings;
        const char *name;
    } cases[] = {
        {{.temperature = -1}, "temperature"},
        {{.temperature = NAN}, "temperature"},
        {{.top_p = 1.5F}, "top_p"},
        {{.min_p = NAN}, "min_p"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_sampler *sampler;
        weir_error err;
        assert_error(weir_sampler_new(&cases[i].settings, VOCAB, &sampler, &err), &err,
                     WEIR_E_ARGUMENT, cases[i].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_filtered_distribution),
        cmocka_unit_test(the_seed_decides_and_ties_go_to_the_lower_id),
        cmocka_unit_test(odd_logits_give_a_sensible_token),
        cmocka_unit_test(bad_settings_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
