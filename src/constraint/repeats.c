/* Keeps a reading from running into a repeat with no way out.
 *
 * The matcher refuses an item of a set, or a key, once it has ended and equals an earlier one. If
 * the values are few, that is too late: after "red", an "r" may have no other end. So while an item
 * or key might still come to equal an earlier one, its reading is kept only if a search finds some
 * way on from it that cannot. The search follows little but the earlier texts, and is short. */
#include "base/numbers.h"
#include "constraint/frames.h"

/* A search that gets further than this counts as a success. */
enum { MOST_STEPS = 1 << 14, MOST_DEPTH = 256 };

typedef struct {
    const char *at, *end;
} text;

/* Takes up to the ',' or bracket that ends a value. A marker quotes as Gemma's does. */
static uint64_t take_hash(text *t)
{
    uint64_t hash = 0;
    for (char quote = 0; t->at < t->end && (quote || !strchr(",]}", *t->at));) {
        const char byte = *t->at++;
        hash = weir_hash_word(hash, (unsigned char)byte);
        if (quote == '"' && byte == '\\' && t->at < t->end) {
            hash = weir_hash_word(hash, (unsigned char)*t->at++);
        } else if (quote) {
            if (byte == quote) quote = 0;
        } else if (byte == '"' || byte == WEIR_MARKER_BYTE) {
            quote = byte;
        } else if (byte == '[' || byte == '{') {
            uint64_t all = 0; /* a sum has no order */
            do {
                const uint64_t part = take_hash(t);
                all = byte == '{' ? all + weir_hash_word(part, 0) : weir_hash_word(all, part);
            } while (t->at < t->end && *t->at++ == ',');
            hash = weir_hash_word(hash, all);
        }
    }
    return hash;
}

uint64_t weir_hash_value(const char *start, size_t length)
{
    return take_hash(&(text){start, start + length});
}

static bool starts_with(text whole, text start)
{
    return whole.end - whole.at >= start.end - start.at &&
           !memcmp(whole.at, start.at, (size_t)(start.end - start.at));
}

/* The end of the piece that starts a text. To reorder keys only moves such pieces. */
static const char *end_of_piece(text t)
{
    while (t.at < t.end && *t.at != ',' && *t.at != '{' && *t.at != '}') t.at++;
    return t.at;
}

/* Whether some order of an earlier value's keys might start with the text. */
static bool may_become(text so_far, text earlier)
{
    const size_t length = (size_t)(earlier.end - earlier.at);
    if (!memchr(earlier.at, '{', length)) return starts_with(earlier, so_far);
    if ((size_t)(so_far.end - so_far.at) > length) return false;
    for (const char *end;; so_far.at = end + 1) {
        end = end_of_piece(so_far);
        text rest = earlier;
        while (!starts_with(rest, (text){so_far.at, end})) {
            if ((rest.at = end_of_piece(rest)) == rest.end) return false;
            rest.at++;
        }
        if (end == so_far.end) return true;
    }
}

static bool may_become_used(const weir_matcher *m, const weir_match_frame *container, text so_far)
{
    for (uint32_t cell = container->used; cell; cell = m->cells[cell].frame.below) {
        const weir_match_frame *link = &m->cells[cell].frame;
        const char *start = m->text + link->span.start;
        if (may_become(so_far, (text){start, start + link->span.length})) return true;
    }
    return false;
}

static bool may_become_known(const weir_matcher *m, const weir_match_frame *members, text so_far)
{
    const weir_rule *rule = weir_grammar_rule(m->grammar, members->rule);
    for (uint32_t i = 0; i < rule->parts.count; i++) {
        const weir_literal *word = weir_grammar_word_at(m->grammar, rule, i);
        if (starts_with((text){word->text, word->text + word->length}, so_far)) return true;
    }
    return false;
}

static bool may_repeat(const weir_matcher *m, const weir_match_frame *f, uint32_t n_text)
{
    for (;; f = &m->cells[f->below].frame) {
        const weir_match_frame *container = &m->cells[f->below].frame;
        const bool is_key = f->role == WEIR_DFA_KEY;
        if (f->role == WEIR_BEFORE_ITEM && container->used) return true;
        if (f->role == WEIR_BEFORE_KEY && weir_grammar_rule(m->grammar, f->rule)->needs_text)
            return true;
        if (is_key || f->role == WEIR_IN_ITEM) {
            const text so_far = {m->text + (is_key ? f->dfa.start : f->span.start),
                                 m->text + n_text};
            if (may_become_used(m, container, so_far)) return true;
            if (is_key && may_become_known(m, container, so_far)) return true;
        }
        if (!f->below) return false;
    }
}

static bool has_way_out(weir_matcher *m, weir_match match, uint32_t reading, int depth)
{
    weir_match_frame *top = &m->tops[match.first + reading];
    if (top->is_novel || (top->is_novel = !may_repeat(m, top, match.n_text))) return true;
    if (depth == MOST_DEPTH || m->n_search_steps > MOST_STEPS) return true;
    weir_matcher_advance(m, match, reading, 1, WEIR_PEEK);
    const int only = m->only_symbol, n_symbols = WEIR_SYMBOL_END + 1;
    for (int i = 0; i < (only >= 0 ? 1 : n_symbols); i++) {
        const int symbol = only >= 0 ? only : (i + '0') % n_symbols; /* the likely ones first */
        const weir_match next = weir_matcher_advance(m, match, reading, 1, symbol);
        m->n_search_steps += next.count;
        for (uint32_t k = 0; k < next.count; k++)
            if (has_way_out(m, next, k, depth + 1)) return true;
    }
    return false;
}

weir_match weir_drop_repeats(weir_matcher *m, weir_match match)
{
    uint32_t n_kept = 0;
    m->is_searching = true;
    for (uint32_t i = 0; i < match.count; i++) {
        m->n_search_steps = 0;
        if (has_way_out(m, match, i, 0)) m->tops[match.first + n_kept++] = m->tops[match.first + i];
    }
    m->is_searching = false;
    match.count = m->status ? 0 : n_kept;
    return match;
}
