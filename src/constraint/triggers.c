#include "constraint/triggers.h"

#include "base/numbers.h"

enum { NOT_IN_UTF8 = 0xff };

weir_watch weir_watch_start(const weir_triggers *t)
{
    if (!t->is_lazy) return (weir_watch){.phase = WEIR_PHASE_CALL};
    return (weir_watch){t->starts_thinking ? WEIR_PHASE_THOUGHT : WEIR_PHASE_TEXT,
                        {WEIR_SYMBOL_END}};
}

static weir_match step_bytes(weir_matcher *m, weir_match match, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        match = weir_matcher_step(m, match, (unsigned char)bytes[i]);
    return match;
}

weir_match weir_step_symbol(const weir_triggers *t, weir_matcher *m, weir_match from, int symbol)
{
    const weir_match match = weir_matcher_step(m, from, symbol);
    const size_t marker = (size_t)(symbol - WEIR_SYMBOL_MARKER);
    if (match.count || marker >= m->grammar->n_markers || !(t->spelled_markers >> marker & 1))
        return match;
    const char *name = m->grammar->marker_names[marker];
    return name ? step_bytes(m, from, name, strlen(name)) : match;
}

static const int16_t *symbols_of(const weir_grammar *g, const weir_rule *text)
{
    return (const int16_t *)(const void *)g->symbols.data + text->parts.first;
}

static bool ends_with(const weir_watch *w, const int16_t *symbols, uint32_t n)
{
    for (uint32_t i = 0; i < n; i++)
        if (w->recent[i] != symbols[n - 1 - i]) return false;
    return true;
}

size_t weir_watch_rest(const weir_watch *w, const weir_grammar *g, weir_rule_id trigger,
                       char rest[WEIR_MOST_RECENT])
{
    const weir_rule *rule = weir_grammar_rule(g, trigger);
    if (w->phase != WEIR_PHASE_TEXT || rule->kind != WEIR_RULE_TEXT) return 0;
    const int16_t *symbols = symbols_of(g, rule);
    const uint32_t n = rule->parts.count;
    for (uint32_t at = n - 1; at && n <= WEIR_MOST_RECENT && symbols[at] < WEIR_SYMBOL_MARKER;
         at--) {
        if (!ends_with(w, symbols, at)) continue;
        for (uint32_t i = at; i < n; i++) rest[i - at] = (char)symbols[i];
        return n - at;
    }
    return 0;
}

/* How many of the latest symbols spell the text, less its last line feeds; 0 if they do not. */
static uint32_t spelled(const weir_watch *w, const weir_grammar *g, weir_rule_id text)
{
    const weir_rule *rule = weir_grammar_rule(g, text);
    if (rule->kind != WEIR_RULE_TEXT) return 0;
    const int16_t *symbols = symbols_of(g, rule);
    uint32_t n = rule->parts.count;
    while (n && symbols[n - 1] == '\n') n--;
    if (n + 2 > WEIR_MOST_RECENT || !ends_with(w, symbols, n)) return 0;
    const int before = w->recent[n + 1];
    const bool is_quoted = w->recent[n] == '`' && (before <= ' ' || before >= WEIR_SYMBOL_MARKER);
    return is_quoted && w->phase == WEIR_PHASE_TEXT ? 0 : n - (*symbols == WEIR_SYMBOL_END);
}

/* A trigger that leads nowhere, since no call can be written, is text. */
static weir_match watch_symbol(weir_watch *w, const weir_triggers *t, weir_matcher *m,
                               weir_match from, int symbol)
{
    if (w->phase == WEIR_PHASE_CALL) return weir_matcher_step(m, from, symbol);
    memmove(w->recent + 1, w->recent, sizeof w->recent - sizeof *w->recent);
    w->recent[0] = (int16_t)symbol;
    uint32_t n_to_match = 0;
    for (size_t i = 0; w->phase == WEIR_PHASE_TEXT && !n_to_match && i < WEIR_COUNT(t->calls); i++)
        n_to_match = spelled(w, m->grammar, t->calls[i]);
    if (n_to_match) {
        weir_match match = from;
        while (n_to_match) match = weir_matcher_step(m, match, w->recent[--n_to_match]);
        w->phase = match.count ? WEIR_PHASE_CALL : WEIR_PHASE_TEXT;
        return match.count ? match : from;
    }
    const bool thinks = w->phase == WEIR_PHASE_THOUGHT;
    if (spelled(w, m->grammar, thinks ? t->thought_end : t->thought_begin))
        w->phase = thinks ? WEIR_PHASE_TEXT : WEIR_PHASE_THOUGHT;
    return from;
}

weir_match weir_watch_step(weir_watch *w, const weir_triggers *t, weir_matcher *m, weir_match from,
                           weir_lexeme token)
{
    weir_match match = from;
    if (w->phase == WEIR_PHASE_CALL) {
        w->recent[0] = 0;
        if (token.symbol != WEIR_NO_SYMBOL)
            match = weir_step_symbol(t, m, from, token.symbol);
        else if (token.bytes && token.length && token.length <= WEIR_MAX_LEXEME_BYTES)
            match = step_bytes(m, from, token.bytes, token.length);
        else
            match.count = 0;
    } else if (token.symbol != WEIR_NO_SYMBOL) {
        match = watch_symbol(w, t, m, from, token.symbol);
    } else {
        for (size_t i = 0; token.bytes && i < token.length; i++)
            match = watch_symbol(w, t, m, match, (unsigned char)token.bytes[i]);
    }
    /* Only the bytes after the calls may be anything at all. */
    if (!t->is_lazy || w->phase != WEIR_PHASE_CALL || !match.count ||
        !weir_matcher_step(m, match, NOT_IN_UTF8).count)
        return match;
    w->phase = WEIR_PHASE_TEXT;
    return weir_matcher_step(m, match, WEIR_SYMBOL_END);
}
