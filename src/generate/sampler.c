/* Temperature, then top-k, top-p and min-p, then one draw.
 * Weights are integers, so their sums are exact in any order, and the filters can find their cuts
 * by partitioning instead of sorting. Among equal logits the lower id ranks first. */
#include "generate/sampler.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/numbers.h"

/* The likeliest token weighs 2^WEIGHT_BITS; 2^24 such weights still fit 64 bits. */
enum { WEIGHT_BITS = 39, MAX_VOCAB = 1 << 24 };

typedef struct {
    uint64_t weight;
    float logit;
    int32_t id;
} candidate;

struct weir_sampler {
    weir_sampling settings;
    uint32_t vocab_size;
    candidate candidates[]; /* [vocab_size]; none at temperature 0 */
};

weir_status weir_sampler_check(const weir_sampling *s, uint32_t vocab_size, weir_error *err)
{
    if (!isfinite(s->temperature) || s->temperature < 0)
        return weir_fail(err, WEIR_E_ARGUMENT, "temperature is %g; it must be 0 or more",
                         s->temperature);
    if (!(s->top_p >= 0 && s->top_p <= 1))
        return weir_fail(err, WEIR_E_ARGUMENT, "top_p is %g; it must be from 0 to 1", s->top_p);
    if (!(s->min_p >= 0 && s->min_p <= 1))
        return weir_fail(err, WEIR_E_ARGUMENT, "min_p is %g; it must be from 0 to 1", s->min_p);
    if (!vocab_size || vocab_size > MAX_VOCAB)
        return weir_fail(err, WEIR_E_LIMIT, "a vocabulary of %u tokens; sampling takes 1 to %d",
                         vocab_size, MAX_VOCAB);
    return WEIR_OK;
}

size_t weir_sampler_bytes(const weir_sampling *settings, uint32_t vocab_size)
{
    return sizeof(weir_sampler) + (settings->temperature > 0 ? vocab_size : 0) * sizeof(candidate);
}

weir_status weir_sampler_new(const weir_sampling *settings, uint32_t vocab_size,
                             weir_sampler **sampler, weir_error *err)
{
    *sampler = NULL;
    const weir_status st = weir_sampler_check(settings, vocab_size, err);
    if (st) return st;
    weir_sampler *s = malloc(weir_sampler_bytes(settings, vocab_size));
    if (!s) return weir_fail_memory(err);
    *s = (weir_sampler){.settings = *settings, .vocab_size = vocab_size};
    *sampler = s;
    return WEIR_OK;
}

void weir_sampler_free(weir_sampler *sampler) { free(sampler); }

/* NaNs lose every comparison; if there is nothing else, token 0 is as good as any. */
static int32_t likeliest(const float *logits, uint32_t n)
{
    int32_t best = 0;
    float best_logit = -INFINITY;
    for (uint32_t i = 0; i < n; i++)
        if (logits[i] > best_logit) {
            best_logit = logits[i];
            best = (int32_t)i;
        }
    return best;
}

/* 2^x for x from 0 to WEIGHT_BITS, within 2 parts in 10^7. libm's result varies with the CPU. */
static uint64_t power_of_two(double x)
{
    const int whole = (int)(x + 0.5);
    const double y = (x - whole) * 0.6931471805599453;
    const double tail = 1.0 / 6 + y * (1.0 / 24 + y * (1.0 / 120 + y * (1.0 / 720)));
    const double fraction = 1 + y * (1 + y * (0.5 + y * tail));
    return (uint64_t)(int64_t)(fraction * (double)(INT64_C(1) << whole));
}

/* Lists, in id order, the tokens that weigh anything. */
static size_t weigh(weir_sampler *s, const float *logits, float top)
{
    const double bits_per_logit = 1.4426950408889634 / s->settings.temperature;
    size_t n = 0;
    for (uint32_t i = 0; i < s->vocab_size; i++) {
        const double bits = WEIGHT_BITS + ((double)logits[i] - top) * bits_per_logit;
        if (bits >= 0) s->candidates[n++] = (candidate){power_of_two(bits), logits[i], (int32_t)i};
    }
    return n;
}

static bool ranks_before(const candidate *a, const candidate *b)
{
    return a->logit > b->logit || (a->logit == b->logit && a->id < b->id);
}

static void swap(candidate *a, candidate *b)
{
    const candidate held = *a;
    *a = *b;
    *b = held;
}

static uint64_t total_weight(const candidate *c, size_t n)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i++) sum += c[i].weight;
    return sum;
}

/* Moves to the front the fewest best candidates that number `count` or weigh `weight`, and returns
 * how many they are. Quickselect: expected time is linear. */
static size_t keep_best(candidate *c, size_t n, size_t count, uint64_t weight)
{
    size_t kept = 0; /* c[0..kept) are in, c[n..) are out */
    uint64_t kept_weight = 0, pivots = 0;
    while (kept < n) {
        swap(&c[kept + weir_random(&pivots) % (n - kept)], &c[n - 1]);
        size_t better = kept;
        for (size_t i = kept; i < n - 1; i++)
            if (ranks_before(&c[i], &c[n - 1])) swap(&c[i], &c[better++]);
        swap(&c[better], &c[n - 1]);
        const uint64_t before_pivot = kept_weight + total_weight(c + kept, better - kept);
        if (better >= count || before_pivot >= weight) {
            n = better;
        } else {
            kept = better + 1;
            kept_weight = before_pivot + c[better].weight;
        }
    }
    return kept;
}

static size_t keep_heavier(candidate *c, size_t n, uint64_t least)
{
    size_t kept = 0;
    for (size_t i = 0; i < n; i++)
        if (c[i].weight >= least) c[kept++] = c[i];
    return kept;
}

static uint64_t share_of(uint64_t whole, float share)
{
    return (uint64_t)ceil((double)whole * share);
}

int32_t weir_sampler_pick(weir_sampler *sampler, const float *logits, uint64_t position)
{
    const weir_sampling *settings = &sampler->settings;
    /* The seed is mixed first, or neighbouring seeds would give one stream, shifted. */
    uint64_t seed = settings->seed, key = weir_random(&seed) + position;
    const double draw = weir_random_unit(&key);
    const int32_t best = likeliest(logits, sampler->vocab_size);
    if (settings->temperature == 0 || !isfinite(logits[best])) return best;

    candidate *c = sampler->candidates;
    size_t n = weigh(sampler, logits, logits[best]);
    if (settings->top_k && settings->top_k < n) n = keep_best(c, n, settings->top_k, UINT64_MAX);
    if (settings->top_p > 0 && settings->top_p < 1)
        n = keep_best(c, n, n, share_of(total_weight(c, n), settings->top_p));
    if (settings->min_p > 0)
        n = keep_heavier(c, n, share_of(UINT64_C(1) << WEIGHT_BITS, settings->min_p));

    uint64_t rest = (uint64_t)(draw * (double)total_weight(c, n));
    for (size_t i = 0; i < n; i++) {
        if (rest < c[i].weight) return c[i].id;
        rest -= c[i].weight;
    }
    return best;
}
