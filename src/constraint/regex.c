/* A pattern becomes a tree, since a repeat needs its body many times, and the tree becomes nodes,
 * from the end backwards.
 *
 * A backreference is not regular, but it is once its group has a fixed text. So a group that is
 * referred to becomes a choice among its shortest texts, each with its own copy of what follows. */
#include "constraint/regex.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "constraint/dfa.h"

#define UNBOUNDED UINT32_MAX
#define NOT_A_CHARACTER UINT32_MAX

enum { EMPTY, SET, SEQUENCE, CHOICE, REPEAT, START, END, AHEAD, BEHIND, CAPTURE, REFERENCE };
enum { MOST_CAPTURES = 16 };

/* Sequences and choices lean left: `a` has all but the last part, which is `b`. A CAPTURE has
 * its group in `a`, and the rest of the sequence in `b`. */
typedef struct {
    uint8_t kind;
    bool is_negated, is_wide;
    bool is_anchored; /* it matches only at the start */
    uint32_t a, b;    /* trees; a SET's number; what a BEHIND has become */
    uint32_t least, most;
    uint32_t group; /* its number; in a REFERENCE, 0 if its text cannot be known */
} tree;

typedef struct {
    bool is_wide, ignores_case, dot_takes_all, is_multiline, is_verbose, looks_behind;
} mode;

typedef struct {
    const char *name;
    size_t name_length;
    uint32_t body;
    bool is_in_reach; /* it has surely matched, whenever the part being read does */
    bool is_referred_to, is_listed;
    weir_buffer texts; /* each ends in a NUL */
    const char *text;  /* the one being emitted, if any */
} capture;

typedef struct {
    weir_nfa *nfa;
    const char *at, *end;
    const char *fault;
    weir_buffer trees; /* tree 0 is EMPTY */
    mode mode;
    int depth;
    uint32_t boundaries[2][2];       /* the trees of \b and \B, by is_wide, once they are made */
    uint32_t n_groups, n_assertions; /* so far; a reference counts as an assertion */
    uint32_t n_referred_to, n_fixed; /* captures */
    capture captures[1 + MOST_CAPTURES];
} parser;

static uint32_t refuse(parser *p, const char *fault)
{
    if (!p->fault) p->fault = fault;
    p->at = p->end;
    return 0;
}

static tree *tree_at(const parser *p, uint32_t id) { return (tree *)(void *)p->trees.data + id; }

static uint32_t add(parser *p, tree t)
{
    const uint32_t id = (uint32_t)(p->trees.length / sizeof t);
    p->nfa->is_too_large |= id >= WEIR_MAX_NFA_NODES;
    weir_buffer_append(&p->trees, &t, sizeof t);
    p->nfa->nodes.failed |= p->trees.failed;
    return weir_nfa_spend(p->nfa, 8) ? id : refuse(p, NULL);
}

static bool take(parser *p, const char *text)
{
    const size_t length = strlen(text);
    if ((size_t)(p->end - p->at) < length || memcmp(p->at, text, length) != 0) return false;
    p->at += length;
    return true;
}

static bool is_next(const parser *p, const char *bytes)
{
    return p->at < p->end && *p->at && strchr(bytes, *p->at);
}

static uint32_t take_character(parser *p)
{
    uint32_t code;
    if (p->at == p->end) return refuse(p, "ends too soon");
    p->at += weir_utf8_decode(p->at, (size_t)(p->end - p->at), &code);
    return code <= WEIR_LAST_CODE ? code : refuse(p, "is not UTF-8");
}

/* Takes from `least` to `most` digits, or else nothing. The number stops growing at 2^24 or so. */
static bool take_number(parser *p, uint32_t base, int least, int most, uint32_t *number)
{
    int n = 0;
    uint32_t value = 0;
    for (; n < most && is_next(p, base == 10 ? "0123456789" : "0123456789abcdefABCDEF"); n++) {
        const uint32_t digit = (uint32_t)*p->at++;
        value = WEIR_MIN(value, 1U << 24) * base + (digit <= '9' ? digit - '0' : (digit & 7) + 9);
    }
    if (n < least) return p->at -= n, false;
    *number = value;
    return true;
}

/* Takes up to and with `closer`, and gives the length before that. */
static size_t take_name(parser *p, char closer)
{
    const char *start = p->at, *found = memchr(start, closer, (size_t)(p->end - start));
    if (!found) return refuse(p, "ends too soon");
    p->at = found + 1;
    return (size_t)(found - start);
}

/* ---- Sets ---- */

/* After \x or \u. */
static uint32_t take_hex(parser *p, int n_digits)
{
    uint32_t code = 0, low;
    const bool is_braced = take(p, "{");
    if (!take_number(p, 16, is_braced ? 1 : n_digits, is_braced ? 8 : n_digits, &code) ||
        (is_braced && !take(p, "}")) || code > WEIR_LAST_CODE)
        return refuse(p, "has a malformed escape");
    const char *before = p->at;
    if (!(take(p, "\\u") && take_number(p, 16, 4, 4, &low) && weir_utf16_join(&code, low)))
        p->at = before;
    return code;
}

typedef struct {
    weir_buffer members;
    bool is_unicode; /* how shorthands are read */
    bool is_wide;
    bool has_shorthand;
} char_class;

static void take_class_escape(parser *p, char_class *c)
{
    const char letter = *p->at++, lower = (char)(letter | 0x20);
    weir_buffer set = {.quota = c->members.quota};
    if (lower == 'p') {
        const bool is_braced = take(p, "{");
        const char *name = p->at;
        const size_t length = is_braced ? take_name(p, '}') : take_character(p) != 0;
        weir_charset_add_property(&set, name, length, c->is_wide == (letter == lower));
    } else {
        weir_charset_add_shorthand(&set, lower, c->is_unicode);
        c->has_shorthand = true;
    }
    if (letter != lower) weir_charset_invert(&set);
    if (!weir_nfa_spend(p->nfa, set.length + (lower == 'p' || c->is_unicode ? 1024 : 0)))
        refuse(p, NULL);
    weir_charset_absorb(&c->members, &set);
    weir_charset_normalise(&c->members);
}

/* Gives one character, or else adds what an escape stands for. */
static uint32_t take_member(parser *p, char_class *c)
{
    static const char letters[] = "bfnrtv", controls[] = "\b\f\n\r\t\v";
    if (!take(p, "\\")) return take_character(p);
    if (is_next(p, "dDsSwWpP")) return take_class_escape(p, c), NOT_A_CHARACTER;
    if (is_next(p, "123456789k")) return refuse(p, "has a backreference in a class");
    if (is_next(p, letters)) return (uint32_t)controls[strchr(letters, *p->at++) - letters];
    if (take(p, "x")) return take_hex(p, 2);
    if (take(p, "u")) return take_hex(p, 4);
    if (take(p, "U")) return take_hex(p, 8);
    if (take(p, "c")) return take_character(p) % 32;
    if (!take(p, "0")) return take_character(p);
    uint32_t code = 0;
    for (int i = 0; i < 2 && is_next(p, "01234567"); i++)
        code = 8 * code + (uint32_t)(*p->at++ & 7);
    return code;
}

/* A class in brackets, or a single member. */
static void take_class(parser *p, char_class *c)
{
    const bool in_brackets = take(p, "["), is_negated = in_brackets && take(p, "^");
    c->is_wide = p->mode.is_wide != is_negated;
    while (!in_brackets || !take(p, "]")) {
        const uint32_t first = take_member(p, c);
        uint32_t last = first;
        if (in_brackets && p->end - p->at > 1 && p->at[1] != ']' && take(p, "-"))
            last = take_member(p, c);
        if (first != NOT_A_CHARACTER && last != NOT_A_CHARACTER) {
            if (first > last) refuse(p, "has a range that is out of order");
            weir_charset_add(&c->members, first, WEIR_MAX(first, last));
        } else if (first != last) { /* as in [\w-.] */
            weir_charset_add(&c->members, WEIR_MIN(first, last), WEIR_MIN(first, last));
            weir_charset_add(&c->members, '-', '-');
        }
        if (!in_brackets || p->fault || !weir_nfa_spend(p->nfa, 8)) break;
    }
    if (p->mode.ignores_case) weir_charset_fold_case(&c->members, c->is_wide);
    if (is_negated) weir_charset_invert(&c->members);
}

/* The union of both ways to read it, or their intersection. */
static uint32_t take_set(parser *p)
{
    const char *start = p->at;
    char_class ecma = {.members.quota = p->trees.quota}, unicode = ecma;
    take_class(p, &ecma);
    const bool is_plain = p->at - start == 2 && (start[1] == 'd' || start[1] == 'w');
    if (ecma.has_shorthand && !p->fault && (p->mode.is_wide || !is_plain)) {
        p->at = start;
        unicode.is_unicode = true;
        take_class(p, &unicode);
        if (!p->mode.is_wide)
            weir_charset_invert(&ecma.members), weir_charset_invert(&unicode.members);
        weir_charset_absorb(&ecma.members, &unicode.members);
        if (!p->mode.is_wide) weir_charset_invert(&ecma.members);
    }
    return add(p, (tree){.kind = SET, .a = weir_nfa_set(p->nfa, &ecma.members)});
}

/* ---- Trees ---- */

static uint32_t take_choice(parser *p);

/* For what is short for another pattern. */
static uint32_t read_instead(parser *p, const char *pattern)
{
    const char *at = p->at, *end = p->end;
    p->at = pattern;
    p->end = pattern + strlen(pattern);
    const uint32_t id = take_choice(p);
    p->at = p->fault ? end : at;
    p->end = end;
    return id;
}

/* After "(?". True if they hold for the rest of the enclosing group, and open none. */
static bool take_flags(parser *p)
{
    for (bool value = true; !take(p, ":");) {
        if (take(p, ")")) return true;
        if (take(p, "i"))
            p->mode.ignores_case = value;
        else if (take(p, "s"))
            p->mode.dot_takes_all = value;
        else if (take(p, "m"))
            p->mode.is_multiline = value;
        else if (take(p, "x"))
            p->mode.is_verbose = value;
        else if (take(p, "-"))
            value = false;
        else if (!take(p, "u") && !take(p, "a"))
            return !refuse(p, "has a flag or a kind of group that is not supported");
    }
    return false;
}

/* What no automaton can tell: no text if the language is narrow, else any. */
static uint32_t add_unknown(parser *p)
{
    return add(p, (tree){.kind = REFERENCE, .is_wide = p->mode.is_wide});
}

/* By number, or else by a name up to `closer`. */
static uint32_t take_reference(parser *p, char closer)
{
    const char *name = p->at;
    const size_t length = closer ? take_name(p, closer) : 0;
    uint32_t number = 0;
    if (!closer) take_number(p, 10, 1, INT32_MAX, &number);
    for (uint32_t i = 1; length && i <= MOST_CAPTURES; i++)
        if (p->captures[i].name_length == length && !memcmp(p->captures[i].name, name, length))
            number = i;
    p->n_assertions++;
    if (number > MOST_CAPTURES || !p->captures[number].is_in_reach || p->mode.looks_behind ||
        (p->mode.is_wide && p->mode.ignores_case))
        return add_unknown(p);
    p->n_referred_to += !p->captures[number].is_referred_to;
    p->captures[number].is_referred_to = true;
    return add(p, (tree){.kind = REFERENCE, .is_wide = p->mode.is_wide, .group = number});
}

/* Sets `*number` if the group captures, and its texts do not depend on where it stands. */
static uint32_t take_group(parser *p, uint32_t *number)
{
    const mode outer = p->mode;
    const uint32_t n_assertions = p->n_assertions;
    tree look = {.kind = EMPTY};
    capture group = {0};
    if (take(p, "?=") || take(p, "?!"))
        look.kind = AHEAD;
    else if (take(p, "?<=") || take(p, "?<!"))
        look.kind = BEHIND;
    else if (take(p, "?<") || take(p, "?P<"))
        group.name = p->at, group.name_length = take_name(p, '>');
    else if (!take(p, "?"))
        group.name = "";
    else if (take_flags(p))
        return 0;
    look.is_negated = look.kind != EMPTY && p->at[-1] == '!';
    const uint32_t own = group.name ? ++p->n_groups : 0;
    if (p->depth == WEIR_MAX_REGEX_DEPTH) return refuse(p, "nests more than 64 groups");
    p->mode.is_wide ^= look.is_negated;
    p->mode.looks_behind |= look.kind == BEHIND;
    p->depth++;
    look.a = take_choice(p);
    p->depth--;
    p->mode = outer;
    if (!take(p, ")")) return refuse(p, "has a ( that is not closed");
    p->n_assertions += look.kind != EMPTY;
    if (own && own <= MOST_CAPTURES && n_assertions == p->n_assertions && !outer.looks_behind) {
        group.body = look.a;
        p->captures[ *number = own] = group;
    }
    if (look.kind == AHEAD && outer.looks_behind) return add_unknown(p);
    return look.kind == EMPTY ? look.a : add(p, look);
}

/* `number`: as for take_group. */
static uint32_t take_atom(parser *p, uint32_t *number)
{
    const mode m = p->mode;
    if (take(p, "(?P=")) return take_reference(p, ')');
    if (take(p, "(?#")) return take_name(p, ')'), 0;
    if (take(p, "(")) return take_group(p, number);
    if (take(p, "\\k<")) return take_reference(p, '>');
    if (take(p, "\\")) {
        if (is_next(p, "123456789")) return take_reference(p, 0);
        p->n_assertions += is_next(p, "AzZbB");
        p->at--;
    }
    p->n_assertions += is_next(p, "^$");
    if (m.is_multiline && take(p, "^"))
        return read_instead(p, m.is_wide ? "(?<![^\\n\\r\\u2028\\u2029])" : "(?<![^\\n])");
    if (m.is_multiline && take(p, "$"))
        return read_instead(p, m.is_wide ? "(?![^\\n\\r\\u2028\\u2029])" : "(?![^\\n])");
    if (take(p, "^") || take(p, "\\A")) return add(p, (tree){.kind = START, .is_anchored = true});
    if (take(p, "$") || take(p, "\\z") || take(p, "\\Z")) {
        if (m.looks_behind) return add_unknown(p);
        if (m.is_wide && p->at[-1] == '$') return read_instead(p, "(?=\\n?\\z)");
        return add(p, (tree){.kind = END});
    }
    if (take(p, "\\b") || take(p, "\\B")) {
        const bool is_negated = p->at[-1] == 'B';
        uint32_t *known = &p->boundaries[is_negated][m.is_wide];
        if (m.looks_behind) return add_unknown(p);
        if (!*known)
            *known = read_instead(p, is_negated ? "(?<=\\w)(?=\\w)|(?<!\\w)(?!\\w)"
                                                : "(?<=\\w)(?!\\w)|(?<!\\w)(?=\\w)");
        return *known;
    }
    if (take(p, ".")) {
        if (m.dot_takes_all) return read_instead(p, "[^]");
        return read_instead(p, m.is_wide ? "[^\\n]" : "(?-i:[^\\n\\r\\u2028\\u2029])");
    }
    return is_next(p, "*+?") ? refuse(p, "repeats nothing") : take_set(p);
}

/* A brace that opens no count is a character. */
static bool take_counts(parser *p, tree *t)
{
    if (is_next(p, "*+?")) {
        t->least = *p->at == '+';
        t->most = *p->at++ == '?' ? 1 : UNBOUNDED;
        return true;
    }
    const char *start = p->at;
    if (!take(p, "{")) return false;
    const bool has_least = take_number(p, 10, 1, INT32_MAX, &t->least), has_comma = take(p, ",");
    t->most = has_comma ? UNBOUNDED : t->least;
    const bool has_most = has_comma && take_number(p, 10, 1, INT32_MAX, &t->most);
    if ((has_least || has_most) && take(p, "}")) return true;
    p->at = start;
    return false;
}

/* Skips what (?x) has as layout, and says whether anything is left. */
static bool has_more(parser *p)
{
    while (p->mode.is_verbose && is_next(p, " \t\r\n#"))
        for (const bool is_comment = *p->at++ == '#';
             is_comment && p->at < p->end && *p->at != '\n';)
            p->at++;
    return p->at < p->end;
}

static uint32_t take_sequence(parser *p);

/* `part` is the group with its counts. */
static uint32_t take_rest_after(parser *p, uint32_t number, uint32_t part)
{
    p->captures[number].is_in_reach = true;
    const uint32_t rest = take_sequence(p);
    p->captures[number].is_in_reach = false;
    return add(p, (tree){CAPTURE, .is_wide = p->mode.is_wide, .a = part, .b = rest, .group = number,
                         .is_anchored = tree_at(p, part)->is_anchored});
}

static uint32_t take_sequence(parser *p)
{
    uint32_t all = 0;
    while (has_more(p) && !is_next(p, "|)") && weir_nfa_spend(p->nfa, 8)) {
        uint32_t number = 0, part = take_atom(p, &number);
        tree repeat = {.kind = REPEAT, .a = part, .is_wide = p->mode.is_wide};
        if (has_more(p) && take_counts(p, &repeat)) {
            take(p, "?"); /* a lazy repeat matches the same texts */
            if (repeat.least > repeat.most) return refuse(p, "has counts that are out of order");
            if (repeat.least > 1 || !repeat.most) number = 0; /* else it can match just once */
            part = add(p, repeat);
        }
        if (number && !p->fault) part = take_rest_after(p, number, part);
        const bool is_anchored = tree_at(p, all)->is_anchored;
        all =
            all ? add(p, (tree){SEQUENCE, .is_anchored = is_anchored, .a = all, .b = part}) : part;
    }
    return all;
}

static uint32_t take_choice(parser *p)
{
    uint32_t all = take_sequence(p);
    while (take(p, "|")) {
        const uint32_t option = take_sequence(p);
        const bool is_anchored = tree_at(p, all)->is_anchored && tree_at(p, option)->is_anchored;
        all = add(p, (tree){.kind = CHOICE, .is_anchored = is_anchored, .a = all, .b = option});
    }
    return all;
}

/* ---- Nodes ---- */

static weir_node emit(parser *p, uint32_t id, weir_node next);

/* Counts that no automaton here could follow are rounded, outwards if the language is wide. */
static weir_node emit_repeat(parser *p, tree t, weir_node next)
{
    weir_nfa *n = p->nfa;
    if (t.most != UNBOUNDED && t.most > WEIR_MAX_DFA_STATES)
        t.most = t.is_wide ? UNBOUNDED : WEIR_MAX_DFA_STATES;
    if (t.least > WEIR_MAX_DFA_STATES && !t.is_wide) return WEIR_NO_TEXT;
    t.least = WEIR_MIN(t.least, WEIR_MAX_DFA_STATES);
    weir_node rest = next;
    if (t.most == UNBOUNDED) {
        const weir_node loop = weir_nfa_loop(n, next), body = emit(p, t.a, loop);
        weir_nfa_close_loop(n, loop, body);
        rest = t.least ? body : loop;
        t.most = t.least -= t.least > 0;
    }
    for (uint32_t i = t.most; i > 0 && weir_nfa_spend(n, 1); i--) {
        rest = emit(p, t.a, rest);
        if (i > t.least) rest = weir_nfa_or(n, rest, next);
    }
    return rest;
}

/* The tree, after any text. */
static weir_node emit_search(parser *p, uint32_t id, weir_node next)
{
    const weir_node match = emit(p, id, next);
    if (tree_at(p, id)->is_anchored) return match;
    return weir_nfa_star(p->nfa, weir_nfa_interval(p->nfa, 0, WEIR_LAST_CODE), match);
}

static weir_node emit_once(parser *p, tree *look)
{
    if (!look->b && look->kind == AHEAD) look->b = emit(p, look->a, WEIR_ANY_TEXT);
    if (!look->b && look->kind == BEHIND)
        look->b = weir_nfa_after(p->nfa, emit_search(p, look->a, WEIR_EMPTY_TEXT));
    return look->b;
}

/* A wide language must also have the group's other texts, with references that are unknown. They
 * can be told from the listed ones only if each is one character. */
static weir_node emit_capture(parser *p, tree t, weir_node next)
{
    weir_nfa *n = p->nfa;
    capture *group = &p->captures[t.group];
    if (!group->is_referred_to || (t.is_wide && tree_at(p, t.a)->kind != SET))
        return emit(p, t.a, emit(p, t.b, next));
    n->is_inexact = true;
    if (!group->is_listed) {
        const uint32_t most = p->n_referred_to > 2 ? 2 : p->n_referred_to > 1 ? 16 : 128;
        group->is_listed = true;
        group->texts.quota = n->nodes.quota;
        weir_list_shortest_texts(n, emit(p, group->body, WEIR_EMPTY_TEXT), most, &group->texts);
    }
    weir_node all = WEIR_NO_TEXT, listed = WEIR_NO_TEXT;
    p->n_fixed++;
    for (size_t at = 0, length; at < group->texts.length && weir_nfa_spend(n, 1);
         at += length + 1) {
        const char *text = group->text = group->texts.data + at;
        length = strlen(text);
        all = weir_nfa_or(n, all, weir_nfa_literal(n, text, length, emit(p, t.b, next)));
        listed = weir_nfa_or(n, listed, weir_nfa_literal(n, text, length, WEIR_ANY_TEXT));
    }
    p->n_fixed--;
    group->text = NULL;
    if (!t.is_wide) return all;
    const weir_node any = emit(p, t.a, emit(p, t.b, next));
    return weir_nfa_or(n, all, weir_nfa_and(n, any, weir_nfa_not(n, listed)));
}

static weir_node emit_reference(parser *p, tree t, weir_node next)
{
    weir_nfa *n = p->nfa;
    const char *text = p->captures[t.group].text;
    n->is_inexact = true;
    if (text) return weir_nfa_literal(n, text, strlen(text), next);
    return t.is_wide ? weir_nfa_star(n, weir_nfa_interval(n, 0, WEIR_LAST_CODE), next)
                     : WEIR_NO_TEXT;
}

static weir_node emit(parser *p, uint32_t id, weir_node next)
{
    weir_nfa *n = p->nfa;
    if (!weir_nfa_spend(n, 1)) return WEIR_NO_TEXT;
    tree *t = tree_at(p, id);
    weir_node node = WEIR_NO_TEXT;
    switch (t->kind) {
    case EMPTY: return next;
    case SET: return weir_nfa_character(n, t->a, next);
    case REPEAT: return emit_repeat(p, *t, next);
    case CAPTURE: return emit_capture(p, *t, next);
    case REFERENCE: return emit_reference(p, *t, next);
    case SEQUENCE:
        for (; tree_at(p, id)->kind == SEQUENCE; id = tree_at(p, id)->a)
            next = emit(p, tree_at(p, id)->b, next);
        return emit(p, id, next);
    case CHOICE:
        for (; tree_at(p, id)->kind == CHOICE; id = tree_at(p, id)->a)
            node = weir_nfa_or(n, node, emit(p, tree_at(p, id)->b, next));
        return weir_nfa_or(n, node, emit(p, id, next));
    case START: node = weir_nfa_after(n, WEIR_EMPTY_TEXT); break;
    case END: node = WEIR_EMPTY_TEXT; break;
    default: /* a lookaround does not depend on what follows, so it is made once */
        node = t->kind == AHEAD && p->n_fixed ? emit(p, t->a, WEIR_ANY_TEXT) : emit_once(p, t);
        if (t->is_negated) node = weir_nfa_not(n, node);
    }
    return weir_nfa_and(n, node, next);
}

weir_node weir_regex(weir_nfa *n, const char *pattern, size_t length, bool is_wide,
                     const char **fault)
{
    parser p = {n, pattern, pattern + length, .trees.quota = n->nodes.quota,
                .mode.is_wide = is_wide};
    add(&p, (tree){.kind = EMPTY});
    const uint32_t root = take_choice(&p);
    if (p.at < p.end) refuse(&p, "has a ) that was not opened");
    const bool is_read = !p.fault && weir_nfa_spend(n, 0);
    const weir_node node = is_read ? emit_search(&p, root, WEIR_ANY_TEXT) : WEIR_NO_TEXT;
    weir_buffer_free(&p.trees);
    for (size_t i = 1; i <= MOST_CAPTURES; i++) weir_buffer_free(&p.captures[i].texts);
    *fault = weir_nfa_spend(n, 0) ? p.fault : NULL;
    return node;
}
