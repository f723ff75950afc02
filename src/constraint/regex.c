#include "constraint/regex.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "constraint/regex_tree.h"

#define NOT_A_CHARACTER UINT32_MAX

typedef struct {
    bool is_wide, ignores_case, dot_takes_all, is_multiline, is_verbose, looks_behind;
} mode;

typedef struct {
    weir_nfa *nfa;
    const char *at, *end;
    const char *fault;
    weir_buffer trees; /* the first is the empty one */
    mode mode;
    int depth;
    uint32_t boundaries[2][2];       /* the trees of \b and \B, by is_wide, once they are made */
    uint32_t n_groups, n_assertions; /* so far; a reference counts as an assertion */
    weir_capture captures[1 + WEIR_MAX_CAPTURES];
} parser;

static uint32_t refuse(parser *p, const char *fault)
{
    if (!p->fault) p->fault = fault;
    p->at = p->end;
    return 0;
}

static weir_re_tree *tree_at(const parser *p, uint32_t id)
{
    return (weir_re_tree *)(void *)p->trees.data + id;
}

static uint32_t add(parser *p, weir_re_tree t)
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
    return add(p, (weir_re_tree){.kind = WEIR_RE_SET, .a = weir_nfa_set(p->nfa, &ecma.members)});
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
    return add(p, (weir_re_tree){.kind = WEIR_RE_REFERENCE, .is_wide = p->mode.is_wide});
}

/* By number, or else by a name up to `closer`. */
static uint32_t take_reference(parser *p, char closer)
{
    const char *name = p->at;
    const size_t length = closer ? take_name(p, closer) : 0;
    uint32_t number = 0;
    if (!closer) take_number(p, 10, 1, INT32_MAX, &number);
    for (uint32_t i = 1; length && i <= WEIR_MAX_CAPTURES; i++)
        if (p->captures[i].name_length == length && !memcmp(p->captures[i].name, name, length))
            number = i;
    p->n_assertions++;
    if (number > WEIR_MAX_CAPTURES || !p->captures[number].is_in_reach || p->mode.looks_behind ||
        (p->mode.is_wide && p->mode.ignores_case))
        return add_unknown(p);
    p->captures[number].is_referred_to = true;
    return add(
        p, (weir_re_tree){.kind = WEIR_RE_REFERENCE, .is_wide = p->mode.is_wide, .group = number});
}

/* Sets `*number` if the group captures, and its texts do not depend on where it stands. */
static uint32_t take_group(parser *p, uint32_t *number)
{
    const mode outer = p->mode;
    const uint32_t n_assertions = p->n_assertions;
    weir_re_tree look = {.kind = WEIR_RE_EMPTY};
    weir_capture group = {0};
    if (take(p, "?=") || take(p, "?!"))
        look.kind = WEIR_RE_AHEAD;
    else if (take(p, "?<=") || take(p, "?<!"))
        look.kind = WEIR_RE_BEHIND;
    else if (take(p, "?<") || take(p, "?P<"))
        group.name = p->at, group.name_length = take_name(p, '>');
    else if (!take(p, "?"))
        group.name = "";
    else if (take_flags(p))
        return 0;
    look.is_negated = look.kind != WEIR_RE_EMPTY && p->at[-1] == '!';
    const uint32_t own = group.name ? ++p->n_groups : 0;
    if (p->depth == WEIR_MAX_REGEX_DEPTH) return refuse(p, "nests more than 64 groups");
    p->mode.is_wide ^= look.is_negated;
    p->mode.looks_behind |= look.kind == WEIR_RE_BEHIND;
    p->depth++;
    look.a = take_choice(p);
    p->depth--;
    p->mode = outer;
    if (!take(p, ")")) return refuse(p, "has a ( that is not closed");
    p->n_assertions += look.kind != WEIR_RE_EMPTY;
    if (own && own <= WEIR_MAX_CAPTURES && n_assertions == p->n_assertions && !outer.looks_behind) {
        group.body = look.a;
        p->captures[ *number = own] = group;
    }
    if (look.kind == WEIR_RE_AHEAD && outer.looks_behind) return add_unknown(p);
    return look.kind == WEIR_RE_EMPTY ? look.a : add(p, look);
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
    if (take(p, "^") || take(p, "\\A"))
        return add(p, (weir_re_tree){.kind = WEIR_RE_START, .is_anchored = true});
    if (take(p, "$") || take(p, "\\z") || take(p, "\\Z")) {
        if (m.looks_behind) return add_unknown(p);
        if (m.is_wide && p->at[-1] == '$') return read_instead(p, "(?=\\n?\\z)");
        return add(p, (weir_re_tree){.kind = WEIR_RE_END});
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
static bool take_counts(parser *p, weir_re_tree *t)
{
    if (is_next(p, "*+?")) {
        t->least = *p->at == '+';
        t->most = *p->at++ == '?' ? 1 : WEIR_RE_UNBOUNDED;
        return true;
    }
    const char *start = p->at;
    if (!take(p, "{")) return false;
    const bool has_least = take_number(p, 10, 1, INT32_MAX, &t->least), has_comma = take(p, ",");
    t->most = has_comma ? WEIR_RE_UNBOUNDED : t->least;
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
    return add(p, (weir_re_tree){WEIR_RE_CAPTURE, .is_wide = p->mode.is_wide, .a = part, .b = rest,
                                 .group = number, .is_anchored = tree_at(p, part)->is_anchored});
}

static uint32_t take_sequence(parser *p)
{
    uint32_t all = 0;
    while (has_more(p) && !is_next(p, "|)") && weir_nfa_spend(p->nfa, 8)) {
        uint32_t number = 0, part = take_atom(p, &number);
        weir_re_tree repeat = {.kind = WEIR_RE_REPEAT, .a = part, .is_wide = p->mode.is_wide};
        if (has_more(p) && take_counts(p, &repeat)) {
            take(p, "?"); /* a lazy repeat matches the same texts */
            if (repeat.least > repeat.most) return refuse(p, "has counts that are out of order");
            if (repeat.least > 1 || !repeat.most) number = 0; /* else it can match just once */
            part = add(p, repeat);
        }
        if (number && !p->fault) part = take_rest_after(p, number, part);
        const bool is_anchored = tree_at(p, all)->is_anchored;
        all = all ? add(p, (weir_re_tree){WEIR_RE_SEQUENCE, .is_anchored = is_anchored, .a = all,
                                          .b = part})
                  : part;
    }
    return all;
}

static uint32_t take_choice(parser *p)
{
    uint32_t all = take_sequence(p);
    while (take(p, "|")) {
        const uint32_t option = take_sequence(p);
        const bool is_anchored = tree_at(p, all)->is_anchored && tree_at(p, option)->is_anchored;
        all =
            add(p, (weir_re_tree){
                       .kind = WEIR_RE_CHOICE, .is_anchored = is_anchored, .a = all, .b = option});
    }
    return all;
}

weir_node weir_regex(weir_nfa *n, const char *pattern, size_t length, bool is_wide,
                     const char **fault)
{
    parser p = {n, pattern, pattern + length, .trees.quota = n->nodes.quota,
                .mode.is_wide = is_wide};
    add(&p, (weir_re_tree){.kind = WEIR_RE_EMPTY});
    const uint32_t root = take_choice(&p);
    if (p.at < p.end) refuse(&p, "has a ) that was not opened");
    const bool is_read = !p.fault && weir_nfa_spend(n, 0);
    const weir_node node =
        is_read ? weir_regex_emit(n, tree_at(&p, 0), p.captures, root) : WEIR_NO_TEXT;
    weir_buffer_free(&p.trees);
    *fault = weir_nfa_spend(n, 0) ? p.fault : NULL;
    return node;
}
