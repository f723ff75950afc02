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
    return weir_fail(err, WEIR_E_LIMIT,
                     "the reply has too many keys, or fits the schema in too many ways, to follow "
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

static void allow_up_to(uint8_t *restrict allowed, const uint16_t *restrict lengths, size_t n,
                        uint16_t longest)
{
    enum { BLOCK = 16 }; /* of a fixed size, which compilers vectorise at -O2 */
    size_t i = 0;
    for (; i + BLOCK <= n; i += BLOCK)
        for (size_t j = 0; j < BLOCK; j++) allowed[i + j] = lengths[i + j] <= longest;
    for (; i < n; i++) allowed[i] = lengths[i] <= longest;
}

/* Allows the tokens at and below a node whose bytes, of `n_characters`, led to `match`. Inside a
 * string nearly all tokens are plain text, and whole branches are settled by their lengths. */
static void allow_below(weir_constraint *c, uint32_t at, weir_match match, uint32_t n_characters)
{
    const weir_trie_node *nodes = c->lexicon->nodes;
    for (uint32_t rank = nodes[at].first_rank; rank < nodes[at + 1].first_rank; rank++)
        c->allowed[rank] = 1;
    if (nodes[at].end == at + 1) return;
    const weir_opening open = weir_matcher_opening(&c->matcher, match, at == 0);
    const uint64_t longest = (uint64_t)n_characters + open.room;
    for (uint32_t child = at + 1; child < nodes[at].end; child = nodes[child].end) {
        const weir_trie_node *node = &nodes[child];
        const uint32_t first = node->first_rank, n = nodes[node->end].first_rank - first;
        const bool plain = open.is_open && !(node->classes & open.watched);
        if (plain && node->longest <= longest) {
            memset(c->allowed + first, 1, n);
        } else if (plain && open.watched_by_all != ~0U && !(node->classes & open.watched_by_all)) {
            allow_up_to(c->allowed + first, c->lexicon->lengths + first, n, (uint16_t)longest);
        } else {
            const weir_match next =
                open.are_alike && !(node->classes & WEIR_CLASS_QUOTE)
                    ? weir_matcher_step_one(&c->matcher, match, open.roomiest, node->byte)
                    : weir_matcher_step(&c->matcher, match, node->byte);
            if (next.count)
                allow_below(c, child, next, n_characters + ((node->byte & 0xc0) != 0x80));
        }
    }
}

static void allow_symbol(weir_constraint *c, int symbol)
{
    c->allowed[c->lexicon->n_texts + (uint32_t)(symbol - WEIR_SYMBOL_MARKER)] =
        weir_step_symbol(&c->triggers, &c->matcher, c->match, symbol).count > 0;
}

void weir_constraint_prepare(weir_constraint *c)
{
    if (c->knows_allowed || weir_constraint_is_idle(c)) return;
    memset(c->allowed, 0, c->lexicon->n_ranks);
    allow_below(c, 0, c->match, 0);
    for (size_t i = 0; i < c->grammar.n_markers; i++) allow_symbol(c, WEIR_SYMBOL_MARKER + (int)i);
    allow_symbol(c, WEIR_SYMBOL_END);
    c->knows_allowed = true;
}

weir_status weir_constraint_filter(weir_constraint *c, float *logits, size_t n_logits,
                                   weir_error *err)
{
    weir_constraint_prepare(c);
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
                     "that this model cannot write");
}

/* ---- Tokens ---- */

static weir_lexeme lexeme_of(const weir_constraint *c, int32_t id)
{
    return c->lexicon->describe(c->lexicon->user, id);
}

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
