#include "constraint/dfa.h"

#include <stdlib.h>

#include "base/numbers.h"

/* The search for states: how many it keeps at each depth, and the automaton's effort at which it
 * stops. The narrow one is for when the first is cut off before it has found any end. */
typedef struct {
    uint32_t width;
    uint64_t most_effort;
} search;
static const search searches[] = {{WEIR_MAX_DFA_STATES, 10000000}, {16, 17000000}};

typedef struct {
    uint32_t first, column;
} run;

static const run *runs_of(const weir_dfa *dfa) { return (const void *)(dfa + 1); }

static size_t run_with(const run *runs, size_t count, uint32_t code)
{
    size_t at = 0;
    for (size_t half; (half = count / 2); count -= half)
        if (runs[at + half].first <= code) at += half;
    return at;
}

weir_dfa_view weir_dfa_view_of(const weir_dfa *dfa, uint32_t most, weir_escapes escapes)
{
    const weir_dfa_state *states = (const void *)(runs_of(dfa) + dfa->n_runs);
    return (weir_dfa_view){dfa, states, (const void *)(states + dfa->n_states), most, escapes};
}

/* ---- Building ---- */

typedef struct {
    uint32_t sample;      /* one of its characters */
    uint32_t repertoires; /* a bit for each that has some of them */
} column;

typedef struct {
    weir_nfa *nfa;
    weir_dfa head;
    weir_buffer runs, columns, states, edges;
    weir_buffer formulas, seen;   /* uint32_t: of each state, and of those and the ones left out */
    weir_interner known_formulas; /* in `seen`; the value is 1 + the state */
    uint32_t n_found, most_found;
} builder;

static int by_first(const void *left, const void *right)
{
    const run *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Cuts the code points wherever a set starts or ends. */
static bool make_runs(builder *b)
{
    const weir_interval *intervals = (const void *)b->nfa->intervals.data;
    const size_t n = b->nfa->intervals.length / sizeof *intervals;
    run *runs = weir_buffer_zeros(&b->runs, (2 * n + 1) * sizeof *runs);
    if (!runs || !weir_nfa_spend(b->nfa, 32 * n)) return false;
    for (size_t i = 0; i < n; i++) {
        runs[2 * i].first = intervals[i].first;
        runs[2 * i + 1].first = (intervals[i].last + 1) % (WEIR_LAST_CODE + 1);
    }
    qsort(runs, 2 * n + 1, sizeof *runs, by_first);
    for (size_t i = 0; i <= 2 * n; i++)
        if (!i || runs[i].first != runs[i - 1].first) runs[b->head.n_runs++] = runs[i];
    weir_buffer_truncate(&b->runs, b->head.n_runs * sizeof *runs);
    return true;
}

/* Runs that lie in the same sets share a column. They are known by a hash of those sets. */
static bool make_columns(builder *b)
{
    run *runs = (void *)b->runs.data;
    const size_t n_runs = b->head.n_runs;
    weir_buffer hashes = {.quota = b->runs.quota}, distinct = hashes;
    weir_interner known = {0};
    uint64_t *hash = weir_buffer_zeros(&hashes, n_runs * sizeof *hash);
    const weir_interned *sets = (const void *)b->nfa->sets.data;
    for (size_t set = 0; hash && set < b->nfa->sets.length / sizeof *sets; set++) {
        const weir_interval *in = (const void *)(b->nfa->intervals.data + sets[set].offset);
        for (size_t i = 0; i < sets[set].length / sizeof *in; i++)
            for (size_t at = run_with(runs, n_runs, in[i].first);
                 at < n_runs && runs[at].first <= in[i].last && weir_nfa_spend(b->nfa, 1); at++)
                hash[at] = weir_hash_word(hash[at], set);
    }
    for (size_t at = 0; hash && at < n_runs; at++) {
        const size_t offset = distinct.length;
        weir_buffer_append(&distinct, &hash[at], sizeof *hash);
        const weir_interned *place = weir_intern(&known, &distinct, offset);
        if (place && place->offset == offset)
            weir_buffer_append(&b->columns, &(column){runs[at].first, 0}, sizeof(column));
        if (!place || b->columns.failed) break;
        runs[at].column = place->offset / sizeof *hash;
        ((column *)(void *)b->columns.data)[runs[at].column].repertoires |= weir_repertoires_within(
            runs[at].first, at + 1 < n_runs ? runs[at + 1].first - 1 : WEIR_LAST_CODE);
    }
    b->columns.failed |= hashes.failed || distinct.failed;
    b->head.n_columns = (uint32_t)(b->columns.length / sizeof(column));
    weir_buffer_free(&hashes);
    weir_buffer_free(&distinct);
    weir_interner_free(&known);
    if (b->columns.failed) return false;
    for (uint32_t code = 0; code < WEIR_COUNT(b->head.ascii_columns); code++)
        b->head.ascii_columns[code] = (uint16_t)runs[run_with(runs, n_runs, code)].column;
    return true;
}

static uint32_t state_for(builder *b, uint32_t formula)
{
    const size_t offset = b->seen.length;
    if (!formula) return WEIR_DFA_DEAD;
    weir_buffer_append(&b->seen, &formula, sizeof formula);
    weir_interned *known = weir_intern(&b->known_formulas, &b->seen, offset);
    if (known && !known->value && b->n_found < b->most_found) {
        weir_buffer_append(&b->formulas, &formula, sizeof formula);
        known->value = ++b->n_found;
    }
    return known && known->value ? known->value - 1 : WEIR_DFA_DEAD;
}

static bool make_states(builder *b, weir_node root, search limits)
{
    const column *columns = (const void *)b->columns.data;
    const uint32_t n_columns = b->head.n_columns;
    const uint32_t most = WEIR_MIN(WEIR_MAX_DFA_STATES, WEIR_MAX_DFA_EDGES / n_columns);
    weir_buffer *const lists[] = {&b->states, &b->edges, &b->formulas, &b->seen};
    for (size_t i = 0; i < WEIR_COUNT(lists); i++) weir_buffer_truncate(lists[i], 0);
    weir_interner_free(&b->known_formulas);
    b->head.n_states = b->n_found = 0;
    b->most_found = 1;
    state_for(b, weir_nfa_start(b->nfa, root));
    for (uint32_t i = 0, end_of_depth = 0;
         i < b->n_found && !b->formulas.failed && b->nfa->effort < limits.most_effort &&
         weir_nfa_spend(b->nfa, n_columns);
         i++) {
        if (i == end_of_depth) {
            end_of_depth = b->n_found;
            b->most_found = WEIR_MIN(b->n_found + limits.width, most);
        }
        const uint32_t formula = ((const uint32_t *)(const void *)b->formulas.data)[i];
        weir_dfa_state *state = weir_buffer_zeros(&b->states, sizeof *state);
        uint16_t *edges = weir_buffer_extend(&b->edges, n_columns * sizeof *edges);
        if (!state || !edges) return false;
        state->distance = formula & 1 ? 0 : WEIR_DFA_DEAD;
        memset(state->room, WEIR_MAX_ROOM, sizeof state->room);
        state->reach = WEIR_MAX_ROOM + 1;
        for (uint32_t k = 0; k < n_columns; k++)
            edges[k] = (uint16_t)state_for(b, weir_nfa_step(b->nfa, formula, columns[k].sample));
        b->head.n_states++;
    }
    return b->head.n_states && !b->formulas.failed && !b->seen.failed;
}

/* These two go backwards, as most edges go forwards, and say whether anything changed. */
static bool shorten_distances(builder *b)
{
    weir_dfa_state *states = (void *)b->states.data;
    const uint16_t *edges = (const void *)b->edges.data;
    bool changed = false;
    for (size_t i = b->head.n_states; i-- > 0;)
        for (uint32_t k = 0; k < b->head.n_columns; k++) {
            const uint32_t to = edges[i * b->head.n_columns + k];
            if (to >= b->head.n_states || states[to].distance + 1 >= states[i].distance) continue;
            states[i].distance = states[i].farthest = states[to].distance + 1;
            changed = true;
        }
    return changed;
}

static bool narrow_rooms(builder *b)
{
    weir_dfa_state *states = (void *)b->states.data;
    const column *columns = (const void *)b->columns.data;
    bool changed = false;
    for (size_t i = b->head.n_states; i-- > 0;) {
        uint16_t *edges = (uint16_t *)(void *)b->edges.data + i * b->head.n_columns;
        weir_dfa_state state = states[i];
        int reach = 0;
        for (uint32_t k = 0; k < b->head.n_columns; k++) {
            const bool is_dead =
                edges[k] >= b->head.n_states || states[edges[k]].distance == WEIR_DFA_DEAD;
            if (is_dead) edges[k] = WEIR_DFA_DEAD;
            if (!is_dead) reach = WEIR_MAX(reach, states[edges[k]].reach + 1);
            if (!is_dead) state.farthest = WEIR_MAX(state.farthest, states[edges[k]].farthest);
            for (uint32_t r = 0; columns[k].repertoires >> r; r++) {
                const int room = is_dead ? 0 : states[edges[k]].room[r] + 1;
                if (columns[k].repertoires >> r & 1 && room < state.room[r])
                    state.room[r] = (uint8_t)room;
            }
        }
        state.reach = (uint8_t)WEIR_MIN(state.reach, reach);
        changed |= memcmp(&state, &states[i], sizeof state) != 0;
        states[i] = state;
    }
    return changed;
}

/* Whether the states that it finds lead to an end. */
static bool reaches_end(builder *b, weir_node root, search limits)
{
    if (!make_states(b, root, limits)) return false;
    while (shorten_distances(b) && weir_nfa_spend(b->nfa, b->edges.length / 16)) continue;
    return ((weir_dfa_state *)(void *)b->states.data)->distance != WEIR_DFA_DEAD;
}

bool weir_dfa_build(weir_nfa *n, weir_node root, weir_buffer *out)
{
    builder b = {.nfa = n};
    weir_buffer *const all[] = {&b.runs, &b.states, &b.edges, &b.columns, &b.formulas, &b.seen};
    for (size_t i = 0; i < WEIR_COUNT(all); i++) all[i]->quota = out->quota;
    bool is_live = make_runs(&b) && make_columns(&b) && reaches_end(&b, root, searches[0]);
    if (!is_live && b.head.n_states < b.seen.length / sizeof(uint32_t))
        is_live = reaches_end(&b, root, searches[1]);
    while (is_live && narrow_rooms(&b) && weir_nfa_spend(n, b.edges.length / 16)) continue;
    if (is_live) {
        weir_buffer_append(out, &b.head, sizeof b.head);
        for (size_t i = 0; i < 3; i++) weir_buffer_append(out, all[i]->data, all[i]->length);
        weir_buffer_zeros(out, out->length % 4);
    }
    for (size_t i = 0; i < WEIR_COUNT(all); i++) {
        n->nodes.failed |= all[i]->failed || out->failed;
        weir_buffer_free(all[i]);
    }
    weir_interner_free(&b.known_formulas);
    return is_live && weir_nfa_spend(n, 0);
}

/* ---- Listing ---- */

typedef struct {
    weir_nfa *nfa;
    weir_dfa_view view;
    weir_buffer *out;
    uint32_t n_wanted;
    char text[256];
} lister;

/* Those of `view.most` characters that start with the `length` so far, small letters first. */
static void list_from(lister *l, uint32_t state, uint32_t length)
{
    enum { N_PRINTABLE = '~' - ' ' + 1 };
    if (state == WEIR_DFA_DEAD || l->view.states[state].distance > l->view.most - length) return;
    if (length == l->view.most) {
        l->text[length] = 0;
        weir_buffer_append(l->out, l->text, length + 1);
        l->n_wanted--;
        return;
    }
    const uint16_t *edges = l->view.edges + (size_t)state * l->view.dfa->n_columns;
    for (int i = 0; i < N_PRINTABLE && l->n_wanted && weir_nfa_spend(l->nfa, 1); i++) {
        const int code = ' ' + ('a' - ' ' + i) % N_PRINTABLE;
        l->text[length] = (char)code;
        list_from(l, edges[l->view.dfa->ascii_columns[code]], length + 1);
    }
}

void weir_list_shortest_texts(weir_nfa *n, weir_node root, uint32_t most, weir_buffer *out)
{
    weir_buffer table = {.quota = out->quota};
    const weir_node printable = weir_nfa_star(n, weir_nfa_interval(n, ' ', '~'), WEIR_EMPTY_TEXT);
    if (weir_dfa_build(n, weir_nfa_and(n, root, printable), &table)) {
        lister l = {n, weir_dfa_view_of((const void *)table.data, 0, WEIR_ESCAPES_NONE), out, most,
                    ""};
        for (; l.view.most < sizeof l.text && l.n_wanted; l.view.most++) list_from(&l, 0, 0);
    }
    n->nodes.failed |= out->failed;
    weir_buffer_free(&table);
}

/* ---- Following ---- */

enum { ESCAPE = WEIR_DFA_FOUR_BYTES + 1, HEX };

static const char escape_letters[] = "\"\\bfnrt", escaped[] = "\"\\\b\f\n\r\t";

/* The state after a character of column k, if the text can then end in time. */
static uint32_t follow(const weir_dfa_cursor *c, const weir_dfa_view *v, uint32_t k)
{
    const uint32_t to = v->edges[c->state * v->dfa->n_columns + k];
    if (to == WEIR_DFA_DEAD) return to;
    return v->states[to].distance < v->most - c->n_characters ? to : WEIR_DFA_DEAD;
}

static bool takes_some(const weir_dfa_cursor *c, const weir_dfa_view *v, uint32_t first,
                       uint32_t last)
{
    const run *runs = runs_of(v->dfa);
    for (size_t at = run_with(runs, v->dfa->n_runs, first);
         first <= last && at < v->dfa->n_runs && runs[at].first <= last; at++)
        if (follow(c, v, runs[at].column) != WEIR_DFA_DEAD) return true;
    return false;
}

static bool take_character(weir_dfa_cursor *c, const weir_dfa_view *v, uint32_t code)
{
    const run *runs = runs_of(v->dfa);
    const uint32_t to = follow(c, v,
                               code < 0x80 ? v->dfa->ascii_columns[code]
                                           : runs[run_with(runs, v->dfa->n_runs, code)].column);
    *c = (weir_dfa_cursor){c->n_characters + (v->most != UINT32_MAX), .state = (uint16_t)to};
    return to != WEIR_DFA_DEAD;
}

/* After a part of a character, which may be its last. */
static bool go_on(weir_dfa_cursor *c, const weir_dfa_view *v)
{
    static const uint32_t least[] = {[1] = 0x80, [2] = 0x800, [3] = 0x10000, [HEX] = 0x80};
    const int n_bits = c->n_missing * (c->form == HEX ? 4 : 6);
    const uint32_t first = c->code << n_bits;
    const uint32_t last = WEIR_MIN(first + (1U << n_bits) - 1, WEIR_LAST_CODE);
    const bool may_be_control = c->form == HEX && first < ' ';
    if (!c->n_missing) return (may_be_control || first >= 0x80) && take_character(c, v, first);
    return (may_be_control && takes_some(c, v, first, WEIR_MIN(last, ' ' - 1))) ||
           takes_some(c, v, WEIR_MAX(first, least[c->form]), last);
}

static bool begin_hex(weir_dfa_cursor *c, const weir_dfa_view *v)
{
    c->form = HEX;
    c->n_missing = 4;
    return v->escapes == WEIR_ESCAPES_JSON && go_on(c, v);
}

static bool begin_escape(weir_dfa_cursor *c, const weir_dfa_view *v)
{
    weir_dfa_cursor trial = *c;
    c->form = ESCAPE;
    for (const char *at = escaped; *at; at++)
        if (follow(c, v, v->dfa->ascii_columns[(int)*at]) != WEIR_DFA_DEAD) return true;
    return begin_hex(&trial, v);
}

bool weir_dfa_take(weir_dfa_cursor *c, const weir_dfa_view *v, int byte)
{
    if (!c->form && byte < 0x80) {
        if (v->escapes && byte == '\\') return begin_escape(c, v);
        return !(v->escapes && (byte < ' ' || byte == '"')) && take_character(c, v, (uint32_t)byte);
    }
    if (!c->form) {
        c->form = c->n_missing = (uint8_t)(1 + (byte >= 0xe0) + (byte >= 0xf0));
        c->code = (uint32_t)byte & 0x3fU >> c->form;
        return byte >= 0xc2 && byte <= 0xf4 && go_on(c, v);
    }
    if (c->form == ESCAPE) {
        const char *letter = byte ? strchr(escape_letters, byte) : NULL;
        if (letter) return take_character(c, v, (uint32_t)escaped[letter - escape_letters]);
        return byte == 'u' && begin_hex(c, v);
    }
    const int digit = c->form == HEX ? weir_hex_value(byte) : byte - 0x80;
    if (digit < 0 || digit >= 0x40) return false;
    c->code = c->code << (c->form == HEX ? 4 : 6) | (uint32_t)digit;
    c->n_missing--;
    return go_on(c, v);
}
