#include "generate/picker.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/elementary.h"
#include "base/numbers.h"

static bool penalises(const weir_sampling *s)
{
    return s->presence_penalty != 0 || s->frequency_penalty != 0 ||
           (s->repetition_penalty != 0 && s->repetition_penalty != 1);
}

weir_status weir_picker_check(const weir_generate_options *o, uint32_t vocab_size, weir_error *err)
{
    const weir_sampling *s = o->sampling;
    if (!isfinite(s->presence_penalty) || !isfinite(s->frequency_penalty))
        return weir_fail(err, WEIR_E_ARGUMENT, "%s_penalty must be a finite number",
                         isfinite(s->presence_penalty) ? "frequency" : "presence");
    if (!isfinite(s->repetition_penalty) || s->repetition_penalty < 0)
        return weir_fail(err, WEIR_E_ARGUMENT, "repetition_penalty is %g; it must be above 0",
                         s->repetition_penalty);
    if (o->n_top_logprobs > WEIR_MAX_TOP_LOGPROBS)
        return weir_fail(err, WEIR_E_ARGUMENT, "top_logprobs is %u; it must be from 0 to %d",
                         o->n_top_logprobs, WEIR_MAX_TOP_LOGPROBS);
    if (s->n_biases && !s->biases)
        return weir_fail(err, WEIR_E_ARGUMENT, "the biases are NULL but have a count");
    for (uint32_t i = 0; i < s->n_biases; i++) {
        const weir_bias b = s->biases[i];
        if (b.id < 0 || (uint32_t)b.id >= vocab_size)
            return weir_fail(err, WEIR_E_ARGUMENT,
                             "logit_bias names token %d, which is outside the vocabulary of %u",
                             b.id, vocab_size);
        if (!isfinite(b.bias))
            return weir_fail(err, WEIR_E_ARGUMENT,
                             "the logit_bias of token %d must be a finite number", b.id);
    }
    return weir_sampler_check(s, vocab_size, err);
}

static bool changes_logits(const weir_generate_options *o)
{
    return penalises(o->sampling) || o->sampling->n_biases || o->constraint;
}

uint64_t weir_picker_bytes(const weir_generate_options *o, uint32_t vocab_size)
{
    const uint64_t each = (penalises(o->sampling) ? sizeof(uint32_t) + sizeof(int32_t) : 0) +
                          (changes_logits(o) ? sizeof(float) : 0);
    return each * vocab_size + weir_sampler_bytes(o->sampling, vocab_size);
}

weir_status weir_picker_init(weir_picker *p, const weir_generate_options *o, uint32_t vocab_size,
                             weir_error *err)
{
    *p = (weir_picker){.options = o, .vocab_size = vocab_size};
    const weir_status st = weir_sampler_new(o->sampling, vocab_size, &p->sampler, err);
    if (st) return st;
    if (penalises(o->sampling)) {
        p->counts = calloc(vocab_size, sizeof *p->counts);
        p->counted = malloc(vocab_size * sizeof *p->counted);
        if (!p->counts || !p->counted) return weir_fail_memory(err);
    }
    if (!changes_logits(o)) return WEIR_OK;
    p->logits = malloc(vocab_size * sizeof *p->logits);
    return p->logits ? WEIR_OK : weir_fail_memory(err);
}

void weir_picker_close(weir_picker *p)
{
    weir_sampler_free(p->sampler);
    free(p->logits);
    free(p->counts);
    free(p->counted);
}

/* ---- Penalties ---- */

static void count(weir_picker *p, int32_t id, uint32_t n_picks)
{
    if (!p->counts || id < 0 || (uint32_t)id >= p->vocab_size) return;
    if (!p->counts[id]) p->counted[p->n_counted++] = id;
    p->counts[id] = WEIR_MAX(p->counts[id], 1) + n_picks;
}

void weir_picker_recall(weir_picker *p, const int32_t *ids, size_t n_ids)
{
    while (p->n_counted) p->counts[p->counted[--p->n_counted]] = 0;
    for (size_t i = 0; p->counts && i < n_ids; i++) count(p, ids[i], 0);
}

void weir_picker_count(weir_picker *p, const int32_t *ids, size_t n_ids)
{
    for (size_t i = 0; p->counts && i < n_ids; i++) count(p, ids[i], 1);
}

/* A token that is ruled out stays so, and no other becomes so. */
static void change(float *logit, double value)
{
    if (isfinite(*logit)) *logit = (float)WEIR_MIN(WEIR_MAX(value, -FLT_MAX), FLT_MAX);
}

static void adjust(weir_picker *p)
{
    const weir_sampling *s = p->options->sampling;
    for (uint32_t i = 0; i < s->n_biases; i++) {
        float *logit = &p->logits[s->biases[i].id];
        change(logit, (double)*logit + s->biases[i].bias);
    }
    const double repetition = s->repetition_penalty != 0 ? s->repetition_penalty : 1;
    for (uint32_t i = 0; i < p->n_counted; i++) {
        float *logit = &p->logits[p->counted[i]];
        const double n_picks = p->counts[p->counted[i]] - 1;
        change(logit, (*logit > 0 ? *logit / repetition : *logit * repetition) -
                          n_picks * s->frequency_penalty - (n_picks > 0 ? s->presence_penalty : 0));
    }
}

/* ---- Log-probabilities ---- */

/* The logarithm of the sum of the exponentials. */
static double log_total(const float *logits, uint32_t n)
{
    float top = -FLT_MAX;
    double sum = 0;
    for (uint32_t i = 0; i < n; i++)
        if (logits[i] > top) top = logits[i];
    for (uint32_t i = 0; i < n; i++)
        if (logits[i] - top > -40) sum += weir_expf(logits[i] - top);
    return top + weir_ln(sum);
}

/* Finite even if the model's logits are not. */
static float logprob_of(float logit, double total)
{
    const double logprob = logit - total;
    return logprob > -FLT_MAX ? (float)WEIR_MIN(logprob, 0) : -FLT_MAX;
}

static void find_top(const float *logits, uint32_t n, uint32_t n_wanted, double total,
                     weir_pick *pick)
{
    weir_logprob *top = pick->top; /* with logits, until the end */
    float bar = -INFINITY;
    for (uint32_t i = 0; n_wanted && i < n; i++) {
        if (!(logits[i] > bar)) continue;
        uint32_t place = pick->n_top < n_wanted ? pick->n_top++ : n_wanted - 1;
        for (; place && top[place - 1].logprob < logits[i]; place--) top[place] = top[place - 1];
        top[place] = (weir_logprob){(int32_t)i, logits[i]};
        if (pick->n_top == n_wanted) bar = top[n_wanted - 1].logprob;
    }
    for (uint32_t i = 0; i < pick->n_top; i++) top[i].logprob = logprob_of(top[i].logprob, total);
}

/* ---- Picking ---- */

weir_status weir_picker_forced(weir_picker *p, weir_pick *pick, weir_error *err)
{
    weir_constraint *constraint = p->options->constraint;
    int32_t id = WEIR_FREE_CHOICE;
    const weir_status st = constraint ? weir_constraint_forced(constraint, &id, err) : WEIR_OK;
    pick->token = pick->top[0] = (weir_logprob){id, 0};
    pick->n_top = id >= 0 && p->options->n_top_logprobs;
    count(p, id, 1);
    return st;
}

weir_status weir_picker_pick(weir_picker *p, const float *logits, size_t position, weir_pick *pick,
                             weir_error *err)
{
    const weir_generate_options *o = p->options;
    weir_status st = weir_picker_forced(p, pick, err);
    if (st || pick->token.id != WEIR_FREE_CHOICE) return st;
    const float *row =
        p->logits ? memcpy(p->logits, logits, p->vocab_size * sizeof *logits) : logits;
    if (o->constraint &&
        (st = weir_constraint_filter(o->constraint, p->logits, p->vocab_size, err)))
        return st;
    const double total = o->on_logprobs ? log_total(row, p->vocab_size) : 0;
    if (o->on_logprobs) find_top(row, p->vocab_size, o->n_top_logprobs, total, pick);
    if (p->logits) adjust(p);
    const int32_t id = weir_sampler_pick(p->sampler, row, position);
    pick->token = (weir_logprob){id, logprob_of(logits[id], total)};
    count(p, id, 1);
    return WEIR_OK;
}
