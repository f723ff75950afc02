#include "constraint/constraint.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

/* Enough of a dictated text to tell how its first token is cut. */
enum { LOOKAHEAD_BYTES = 64 };
/* For the ids of so much text, and for the tokenizer's work on it. */
enum { ENCODING_BYTES = 16 << 10 };

weir_status weir_quota_refusal(const weir_quota *quota, weir_error *err)
{
    return weir_fail(err, WEIR_E_BUDGET,
                     "enforcing the schemas takes more than the %s that there is for it; use "
                     "smaller schemas, or raise the budget",
                     weir_size(quota->most).text);
}

static weir_status status_of(const weir_constraint *c, weir_error *err)
{
    if (!c->matcher.status) return WEIR_OK;
    if (c->matcher.status == WEIR_E_BUDGET) return weir_quota_refusal(&c->grammar.quota, err);
    return weir_fail(
        err, WEIR_E_LIMIT,
        "the reply has too large a map or set, or fits the schema in too many ways, to follow "
        "in %s; give the branches of each anyOf different first keys or values",
        weir_size(c->matcher.memory.length).text);
}

size_t weir_constraint_bytes(const weir_constraint *c) { return c ? c->grammar.quota.held : 0; }

weir_status weir_constraint_start(weir_constraint *c, weir_rule_id reply,
                                  const weir_buffer *written, weir_error *err)
{
    c->mask.quota = &c->grammar.quota;
    if (!weir_quota_take(c->mask.quota, sizeof *c + ENCODING_BYTES) ||
        !(c->allowed = weir_buffer_extend(&c->mask, c->lexicon->n_ranks)) ||
        !weir_matcher_init(&c->matcher, &c->grammar))
        return weir_fail_memory(err);
    c->match = weir_matcher_start(&c->matcher, reply);
    for (size_t i = 0; written && i < written->length && c->match.count; i++) {
        c->match = weir_matcher_step(&c->matcher, c->match, (unsigned char)written->data[i]);
        if (c->match.count) c->match = weir_matcher_settle(&c->matcher, c->match);
    }
    c->settled = c->match;
    c->settled_watch = c->watch = weir_watch_start(&c->triggers);
    if (c->match.count || c->matcher.status) return status_of(c, err);
    return weir_fail(
        err, WEIR_E_ARGUMENT,
        "the message to be continued is not the start of an answer that fits the schema");
}

void weir_constraint_free(weir_constraint *c)
{
    if (!c) return;
    weir_grammar_free(&c->grammar);
    weir_matcher_free(&c->matcher);
    weir_buffer_free(&c->ids);
    weir_buffer_free(&c->mask);
    free(c);
}

/* ---- Masks ---- */

static weir_lexeme lexeme_of(const weir_constraint *c, int32_t id)
{
    return c->lexicon->describe(c->lexicon->user, id);
}

/* Outside a call, only a token that completes a trigger and goes on can be wrong. */
static void filter_near_triggers(weir_constraint *c, float *logits, size_t n_logits)
{
    for (size_t i = 0; i < WEIR_COUNT(c->triggers.calls); i++) {
        char rest[WEIR_MOST_RECENT];
        const size_t n = weir_watch_rest(&c->watch, &c->grammar, c->triggers.calls[i], rest);
        for (size_t id = 0; n && id < WEIR_MIN(n_logits, c->lexicon->n_tokens); id++) {
            const weir_lexeme token = lexeme_of(c, (int32_t)id);
            if (!token.bytes || token.length <= n || memcmp(token.bytes, rest, n) != 0) continue;
            weir_watch watch = c->watch;
            if (!weir_watch_step(&watch, &c->triggers, &c->matcher, c->match, token).count)
                logits[id] = -INFINITY;
        }
    }
}

weir_status weir_constraint_filter(weir_constraint *c, float *logits, size_t n_logits,
                                   weir_error *err)
{
    weir_constraint_prepare(c);
    filter_near_triggers(c, logits, n_logits);
    if (c->matcher.status || weir_constraint_is_idle(c)) return status_of(c, err);
    const size_t n_known = WEIR_MIN(n_logits, c->lexicon->n_tokens);
    const uint32_t *ranks = c->lexicon->ranks;
    const uint8_t *allowed = c->allowed;
    unsigned any = 0;
    for (size_t id = 0; id < n_known; id++) {
        /* Even a NaN must beat the tokens that are ruled out. Masks are too irregular for a branch.
         */
        const uint32_t kept = weir_float_bits(logits[id] > -FLT_MAX ? logits[id] : -FLT_MAX);
        const uint32_t keep = 0U - allowed[ranks[id]];
        logits[id] = weir_float_from_bits((kept & keep) | (weir_float_bits(-INFINITY) & ~keep));
        any |= keep;
    }
    for (size_t id = n_known; id < n_logits; id++) logits[id] = -INFINITY;
    if (any) return WEIR_OK;
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "no token can come next: the reply has ended, or the schema needs a character "
                     "that this model cannot write, or more distinct items or keys than there are");
}

/* ---- Tokens ---- */

bool weir_constraint_is_end(const weir_constraint *c, int32_t id)
{
    return id == WEIR_REPLY_OVER || lexeme_of(c, id).symbol == WEIR_SYMBOL_END;
}

weir_status weir_constraint_try(weir_constraint *c, int32_t id, weir_error *err)
{
    weir_watch watch = c->watch;
    const weir_match match =
        weir_watch_step(&watch, &c->triggers, &c->matcher, c->match, lexeme_of(c, id));
    if (c->matcher.status) return status_of(c, err);
    if (!match.count)
        return weir_fail(err, WEIR_E_ARGUMENT, "the constraint does not allow token %d here", id);
    c->knows_allowed &= weir_matcher_same(&c->matcher, c->match, match);
    c->match = weir_matcher_lower(&c->matcher, match, c->settled);
    c->watch = watch;
    return WEIR_OK;
}

void weir_constraint_rewind(weir_constraint *c)
{
    c->knows_allowed &= weir_matcher_same(&c->matcher, c->match, c->settled);
    c->match = c->settled;
    c->watch = c->settled_watch;
}

weir_status weir_constraint_push(weir_constraint *c, int32_t id, weir_error *err)
{
    weir_constraint_rewind(c);
    const weir_status st = weir_constraint_try(c, id, err);
    if (!st) c->settled = c->match = weir_matcher_settle(&c->matcher, c->match);
    c->settled_watch = c->watch;
    return st;
}

/* Whether some token may start with the dictated text, which led to `match`, and go on. */
static bool may_run_on(weir_constraint *c, const char *text, size_t length, weir_match match)
{
    const weir_trie_node *nodes = c->lexicon->nodes;
    const uint32_t at = weir_lexicon_find(c->lexicon, text, length);
    for (uint32_t child = at + 1; at && child < nodes[at].end; child = nodes[child].end)
        if (weir_matcher_step(&c->matcher, match, nodes[child].byte).count) return true;
    return false;
}

static weir_status first_token(weir_constraint *c, const char *text, size_t length, int32_t *id,
                               weir_error *err)
{
    weir_buffer_truncate(&c->ids, 0);
    if (c->encode(c->lexicon->user, text, length, &c->ids)) return weir_fail_memory(err);
    if (!c->ids.length) return WEIR_OK;
    int32_t first;
    memcpy(&first, c->ids.data, sizeof first);
    const weir_lexeme token = lexeme_of(c, first); /* a tokenizer may normalise or drop bytes */
    if (token.bytes && token.length && token.length <= length &&
        !memcmp(token.bytes, text, token.length))
        *id = first;
    return WEIR_OK;
}

weir_status weir_constraint_forced(weir_constraint *c, int32_t *id, weir_error *err)
{
    *id = WEIR_FREE_CHOICE;
    if (c->triggers.is_lazy) return WEIR_OK;
    char text[LOOKAHEAD_BYTES];
    size_t length = 0;
    weir_match match = c->match;
    int symbol = weir_matcher_only_symbol(&c->matcher, match);
    while (symbol != WEIR_NO_SYMBOL && symbol < WEIR_SYMBOL_MARKER && length < sizeof text) {
        text[length++] = (char)symbol;
        match = weir_matcher_step(&c->matcher, match, symbol);
        symbol = weir_matcher_only_symbol(&c->matcher, match);
    }
    if (c->matcher.status) return status_of(c, err);
    if (length)
        return may_run_on(c, text, length, match) ? WEIR_OK : first_token(c, text, length, id, err);
    if (symbol == WEIR_SYMBOL_END)
        *id = WEIR_REPLY_OVER;
    else if (symbol != WEIR_NO_SYMBOL)
        *id = c->grammar.marker_ids[symbol - WEIR_SYMBOL_MARKER];
    return WEIR_OK;
}
