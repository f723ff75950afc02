/* Recursive descent, with Jinja's grammar and precedence. */
#include <assert.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "jinja/jinja.h"
#include "jinja/lexer.h"
#include "jinja/tree.h"

enum { MAX_NESTING = 100, MAX_TREE_BYTES = 16 << 20 };

typedef struct {
    jinja *j;
    jinja_lexer lexer;
    jinja_token token;
    int nesting;
    bool is_in_loop;
    int extras; /* that the macro has named so far */
    weir_span source;
    jinja_node *body;
} parser;

/* ---- Tokens and nodes ---- */

static void advance(parser *p) { p->token = weir_jinja_lex(&p->lexer); }

static bool spells(const jinja_token *token, const char *word)
{
    return (token->kind == JINJA_TOKEN_NAME || token->kind == JINJA_TOKEN_SIGN) &&
           *token->spelling.text == *word && weir_span_is(token->spelling, word);
}

static bool is_at(const parser *p, const char *word) { return spells(&p->token, word); }

static bool next_is(const parser *p, const char *word)
{
    jinja_lexer ahead = p->lexer;
    const jinja_token token = weir_jinja_lex(&ahead);
    return spells(&token, word);
}

static bool take(parser *p, const char *word)
{
    const bool found = is_at(p, word);
    if (found) advance(p);
    return found;
}

static _Noreturn void expected(const parser *p, const char *what)
{
    p->j->line = p->token.line;
    if (p->token.kind == JINJA_TOKEN_END)
        weir_jinja_fail(p->j, "expected %s, but the template ends", what);
    weir_jinja_fail(p->j, "expected %s, not '%.*s'", what, WEIR_SPAN_QUOTED(p->token.spelling));
}

static void expect(parser *p, const char *word)
{
    if (!take(p, word)) expected(p, word);
}

static void close_tag(parser *p)
{
    if (p->token.kind != JINJA_TOKEN_CLOSE) expected(p, "the end of the tag");
    advance(p);
}

static jinja_value take_name(parser *p)
{
    const jinja_value name = jinja_string(p->token.spelling, 0);
    if (p->token.kind != JINJA_TOKEN_NAME) expected(p, "a name");
    advance(p);
    return name;
}

static void nest(parser *p)
{
    if (++p->nesting > MAX_NESTING)
        weir_jinja_stop(p->j, WEIR_E_LIMIT, "it is nested over %d deep", MAX_NESTING);
}

static jinja_node *node(parser *p, jinja_node_kind kind, jinja_node *a)
{
    jinja_node *made = weir_jinja_allocate(p->j, 1, sizeof *made);
    *made = (jinja_node){kind, .line = p->token.line, .a = a};
    return made;
}

static jinja_node *valued(parser *p, jinja_node_kind kind, jinja_value value)
{
    jinja_node *made = node(p, kind, NULL);
    made->value = value;
    return made;
}

/* Adds to a chain, whose end is `**end`. */
static jinja_node *append(jinja_node ***end, jinja_node *item)
{
    assert(item); /* a failure jumps away */
    **end = item;
    *end = &item->next;
    return item;
}

/* Whether a list with commas has another item. If not, takes its closing bracket. */
static bool has_item(parser *p, const jinja_node *first, const char *closing)
{
    if (first && !is_at(p, closing)) expect(p, ",");
    return !take(p, closing);
}

/* ---- Expressions ---- */

typedef jinja_node *rule(parser *p);
static rule parse_expression;

/* One item, or a tuple if there is a comma. */
static jinja_node *parse_tuple(parser *p, rule *parse_item)
{
    jinja_node *first = parse_item(p), **end = &first->next;
    if (!is_at(p, ",")) return first;
    while (take(p, ",") && p->token.kind != JINJA_TOKEN_CLOSE && !is_at(p, ")") && !is_at(p, "in"))
        append(&end, parse_item(p));
    jinja_node *tuple = node(p, JINJA_NODE_ARRAY, first);
    tuple->variant = JINJA_TUPLE;
    return tuple;
}

static jinja_node *parse_name(parser *p)
{
    if (take(p, "true") || take(p, "True")) return valued(p, JINJA_NODE_CONSTANT, jinja_bool(true));
    if (take(p, "false") || take(p, "False"))
        return valued(p, JINJA_NODE_CONSTANT, jinja_bool(false));
    if (take(p, "none") || take(p, "None")) return valued(p, JINJA_NODE_CONSTANT, JINJA_NONE_VALUE);
    if (is_at(p, "varargs")) p->extras |= JINJA_USES_VARARGS;
    if (is_at(p, "kwargs")) p->extras |= JINJA_USES_KWARGS;
    if (is_at(p, "caller")) p->extras |= JINJA_USES_CALLER;
    return valued(p, JINJA_NODE_NAME, take_name(p));
}

static jinja_node *parse_literal(parser *p)
{
    jinja_node *made = valued(p, JINJA_NODE_CONSTANT, p->token.value);
    if (made->value.type != JINJA_STRING) {
        advance(p);
        return made;
    }
    /* Strings side by side are one. This has no spare room, which threads would race for. */
    for (; p->token.kind == JINJA_TOKEN_LITERAL && p->token.value.type == JINJA_STRING; advance(p))
        weir_jinja_print(p->j, p->token.value);
    made->value = jinja_string(jinja_span(weir_jinja_take(p->j, 0)), 0);
    return made;
}

static jinja_node *parse_primary(parser *p)
{
    if (p->token.kind == JINJA_TOKEN_NAME) return parse_name(p);
    if (p->token.kind == JINJA_TOKEN_LITERAL) return parse_literal(p);
    jinja_node *made = node(p, JINJA_NODE_ARRAY, NULL), **end = &made->a;
    if (take(p, "(")) {
        made->variant = JINJA_TUPLE;
        if (!is_at(p, ")")) made = parse_tuple(p, parse_expression);
        expect(p, ")");
    } else if (take(p, "[")) {
        made->variant = JINJA_LIST;
        while (has_item(p, made->a, "]")) append(&end, parse_expression(p));
    } else if (take(p, "{")) {
        made->kind = JINJA_NODE_DICT;
        while (has_item(p, made->a, "}")) {
            append(&end, parse_expression(p));
            expect(p, ":");
            append(&end, parse_expression(p));
        }
    } else {
        expected(p, "a value");
    }
    return made;
}

/* After the opening bracket. */
static jinja_node *parse_arguments(parser *p)
{
    jinja_node *first = NULL, **end = &first;
    while (has_item(p, first, ")")) {
        jinja_node *wrapper = NULL;
        if (is_at(p, "*") || is_at(p, "**")) {
            wrapper = node(p, JINJA_NODE_SPREAD, NULL);
            wrapper->variant = (int)p->token.spelling.length;
        } else if (p->token.kind == JINJA_TOKEN_NAME && next_is(p, "=")) {
            wrapper = valued(p, JINJA_NODE_KEYWORD, take_name(p));
        }
        if (wrapper) {
            advance(p);
            wrapper->a = parse_expression(p);
        }
        append(&end, wrapper ? wrapper : parse_expression(p));
    }
    return first;
}

static jinja_node *parse_bound(parser *p)
{
    const bool is_left_out = is_at(p, ":") || is_at(p, "]");
    return is_left_out ? valued(p, JINJA_NODE_CONSTANT, JINJA_NONE_VALUE) : parse_expression(p);
}

static void parse_subscript(parser *p, jinja_node *made)
{
    made->b = is_at(p, ":") ? parse_bound(p) : parse_tuple(p, parse_expression);
    if (take(p, ":")) {
        made->kind = JINJA_NODE_SLICE;
        made->b->next = parse_bound(p);
        take(p, ":");
        made->b->next->next = parse_bound(p);
    }
    expect(p, "]");
}

static jinja_node *parse_postfix(parser *p, jinja_node *operand)
{
    while (is_at(p, ".") || is_at(p, "[") || is_at(p, "(")) {
        operand = node(p, JINJA_NODE_SUBSCRIPT, operand);
        if (take(p, "(")) {
            operand->kind = JINJA_NODE_CALL;
            operand->b = parse_arguments(p);
        } else if (take(p, "[")) {
            parse_subscript(p, operand);
        } else if (take(p, ".") && p->token.value.type == JINJA_INT) {
            operand->b = parse_literal(p);
        } else {
            operand->kind = JINJA_NODE_ATTRIBUTE;
            operand->value = take_name(p);
        }
    }
    return operand;
}

static jinja_node *parse_application(parser *p, const jinja_builtin *table, jinja_node *operand)
{
    jinja_node *made = node(p, JINJA_NODE_APPLY, operand);
    made->value = take_name(p);
    made->builtin = weir_jinja_builtin(table, jinja_span(made->value));
    const bool starts_value = p->token.kind == JINJA_TOKEN_LITERAL || is_at(p, "[") ||
                              is_at(p, "{") ||
                              (p->token.kind == JINJA_TOKEN_NAME && !is_at(p, "else") &&
                               !is_at(p, "or") && !is_at(p, "and"));
    if (take(p, "("))
        made->b = parse_arguments(p);
    else if (table == weir_jinja_tests && starts_value)
        made->b = parse_postfix(p, parse_primary(p));
    return made;
}

static jinja_node *parse_signed(parser *p)
{
    const int sign = take(p, "-") ? -1 : take(p, "+");
    if (!sign) return parse_postfix(p, parse_primary(p));
    nest(p);
    jinja_node *made = node(p, JINJA_NODE_SIGN, parse_signed(p));
    made->variant = sign;
    p->nesting--;
    return made;
}

static jinja_node *parse_filtered(parser *p)
{
    for (jinja_node *operand = parse_signed(p);;) {
        if (take(p, "|")) {
            operand = parse_application(p, weir_jinja_filters, operand);
        } else if (take(p, "is")) {
            const bool is_negated = take(p, "not");
            operand = parse_application(p, weir_jinja_tests, operand);
            if (is_negated) operand = node(p, JINJA_NODE_NOT, operand);
        } else {
            return operand;
        }
    }
}

enum { COMPARISON, SUM, JOIN, PRODUCT, POWER };

/* The jinja_operator of that precedence which comes next, or -1. */
static int take_operator(parser *p, int level)
{
    static const struct {
        const char *sign;
        int level;
    } operators[] = {{"+", SUM},         {"-", SUM},         {"*", PRODUCT},    {"/", PRODUCT},
                     {"//", PRODUCT},    {"%", PRODUCT},     {"**", POWER},     {"~", JOIN},
                     {"==", COMPARISON}, {"!=", COMPARISON}, {"<", COMPARISON}, {"<=", COMPARISON},
                     {">", COMPARISON},  {">=", COMPARISON}, {"in", COMPARISON}};
    for (size_t op = 0; op < WEIR_COUNT(operators); op++)
        if (operators[op].level == level && take(p, operators[op].sign)) return (int)op;
    if (level != COMPARISON || !is_at(p, "not") || !next_is(p, "in")) return -1;
    advance(p);
    advance(p);
    return JINJA_NOT_IN;
}

static jinja_node *parse_operators(parser *p, int level)
{
    if (level > POWER) return parse_filtered(p);
    jinja_node *first = parse_operators(p, level + 1);
    int op = take_operator(p, level);
    if (op < 0) return first;
    jinja_node *made =
        node(p, level == COMPARISON ? JINJA_NODE_COMPARE : JINJA_NODE_OPERATE, first);
    for (jinja_node **end = &made->b; op >= 0; op = take_operator(p, level))
        append(&end, node(p, JINJA_NODE_OPERAND, parse_operators(p, level + 1)))->variant = op;
    return made;
}

static jinja_node *parse_not(parser *p)
{
    nest(p);
    jinja_node *made =
        take(p, "not") ? node(p, JINJA_NODE_NOT, parse_not(p)) : parse_operators(p, COMPARISON);
    p->nesting--;
    return made;
}

static jinja_node *parse_and(parser *p)
{
    jinja_node *left = parse_not(p);
    while (take(p, "and")) {
        left = node(p, JINJA_NODE_AND, left);
        left->b = parse_not(p);
    }
    return left;
}

static jinja_node *parse_or(parser *p)
{
    jinja_node *left = parse_and(p);
    while (take(p, "or")) {
        left = node(p, JINJA_NODE_OR, left);
        left->b = parse_and(p);
    }
    return left;
}

static jinja_node *parse_expression(parser *p)
{
    jinja_node *value = parse_or(p);
    while (take(p, "if")) {
        jinja_node *choice = node(p, JINJA_NODE_CHOICE, parse_or(p));
        choice->b = value;
        nest(p);
        if (take(p, "else")) choice->c = parse_expression(p);
        p->nesting--;
        value = choice;
    }
    return value;
}

/* ---- Statements ---- */

static jinja_node *parse_statement(parser *p);

/* Stops at the end of the template, or at the word of a tag that continues or ends a statement. */
static jinja_node *parse_nodes(parser *p)
{
    jinja_node *first = NULL, **end = &first;
    while (p->token.kind != JINJA_TOKEN_END) {
        const jinja_token token = p->token;
        advance(p);
        if (token.kind == JINJA_TOKEN_TEXT) {
            if (token.value.length)
                append(&end,
                       node(p, JINJA_NODE_PRINT, valued(p, JINJA_NODE_CONSTANT, token.value)));
            continue;
        }
        jinja_node *made = token.kind == JINJA_TOKEN_PRINT
                               ? node(p, JINJA_NODE_PRINT, parse_tuple(p, parse_expression))
                               : parse_statement(p);
        if (!made) break;
        append(&end, made)->line = token.line;
        close_tag(p);
    }
    return first;
}

/* From the end of the tag that opens it. If `ending` is NULL, the caller takes the last word. */
static jinja_node *parse_body(parser *p, const char *ending)
{
    take(p, ":");
    close_tag(p);
    nest(p);
    jinja_node *body = parse_nodes(p);
    p->nesting--;
    if (ending) expect(p, ending);
    return body;
}

/* A body that is rendered as a value, so that no `break` can leave it. */
static jinja_node *parse_inner_body(parser *p, const char *ending)
{
    const bool was_in_loop = p->is_in_loop;
    p->is_in_loop = false;
    jinja_node *body = parse_body(p, ending);
    p->is_in_loop = was_in_loop;
    return body;
}

static jinja_node *parse_target(parser *p)
{
    if (take(p, "(")) {
        nest(p);
        jinja_node *inner = parse_tuple(p, parse_target);
        p->nesting--;
        expect(p, ")");
        return inner;
    }
    jinja_node *target = parse_name(p);
    if (target->kind != JINJA_NODE_NAME) weir_jinja_fail(p->j, "a constant cannot be assigned to");
    if (!take(p, ".")) return target;
    target = node(p, JINJA_NODE_ATTRIBUTE, target);
    target->value = take_name(p);
    return target;
}

static jinja_node *parse_if(parser *p)
{
    jinja_node *first = NULL, **branch = &first;
    do {
        *branch = node(p, JINJA_NODE_IF, parse_tuple(p, parse_or));
        (*branch)->body = parse_body(p, NULL);
        branch = &(*branch)->b;
    } while (take(p, "elif"));
    if (take(p, "else")) {
        *branch = node(p, JINJA_NODE_IF, NULL);
        (*branch)->body = parse_body(p, NULL);
    }
    expect(p, "endif");
    return first;
}

static jinja_node *parse_for(parser *p)
{
    jinja_node *made = node(p, JINJA_NODE_FOR, parse_tuple(p, parse_target));
    expect(p, "in");
    made->b = parse_tuple(p, parse_or);
    if (take(p, "if")) made->c = parse_expression(p);
    made->variant = take(p, "recursive");
    const bool was_in_loop = p->is_in_loop;
    p->is_in_loop = true;
    made->body = parse_body(p, NULL);
    p->is_in_loop = was_in_loop;
    if (take(p, "else")) made->a->next = parse_body(p, NULL);
    expect(p, "endfor");
    return made;
}

/* Filters, and then the body that they apply to. */
static jinja_node *parse_capture(parser *p, bool has_filter, const char *ending)
{
    jinja_node *capture = node(p, JINJA_NODE_CAPTURE, NULL), *value = capture;
    for (; has_filter; has_filter = take(p, "|"))
        value = parse_application(p, weir_jinja_filters, value);
    capture->body = parse_inner_body(p, ending);
    return value;
}

static jinja_node *parse_set(parser *p)
{
    jinja_node *made = node(p, JINJA_NODE_SET, parse_tuple(p, parse_target));
    made->b =
        take(p, "=") ? parse_tuple(p, parse_expression) : parse_capture(p, take(p, "|"), "endset");
    return made;
}

/* After the opening bracket. */
static jinja_node *parse_parameters(parser *p)
{
    jinja_node *first = NULL, **end = &first;
    while (has_item(p, first, ")")) {
        jinja_node *parameter = append(&end, valued(p, JINJA_NODE_NAME, take_name(p)));
        if (take(p, "=")) parameter->a = parse_expression(p);
    }
    return first;
}

static void parse_macro_body(parser *p, jinja_node *macro, const char *ending)
{
    const int outer = p->extras;
    p->extras = 0;
    macro->body = parse_inner_body(p, ending);
    macro->variant = p->extras;
    p->extras |= outer;
}

/* It assigns the macro to its name. */
static jinja_node *parse_macro(parser *p)
{
    jinja_node *made = node(p, JINJA_NODE_SET, valued(p, JINJA_NODE_NAME, take_name(p)));
    made->b = valued(p, JINJA_NODE_MACRO, made->a->value);
    expect(p, "(");
    made->b->a = parse_parameters(p);
    parse_macro_body(p, made->b, "endmacro");
    return made;
}

/* Its body is a macro, which the call gets as the argument `caller`. */
static jinja_node *parse_call(parser *p)
{
    jinja_node *caller = valued(p, JINJA_NODE_KEYWORD, jinja_word("caller"));
    caller->a = valued(p, JINJA_NODE_MACRO, caller->value);
    if (take(p, "(")) caller->a->a = parse_parameters(p);
    jinja_node *call = parse_expression(p);
    if (call->kind != JINJA_NODE_CALL) expected(p, "a call");
    caller->next = call->b;
    call->b = caller;
    parse_macro_body(p, caller->a, "endcall");
    return node(p, JINJA_NODE_PRINT, call);
}

static jinja_node *parse_scope(parser *p, const char *ending)
{
    jinja_node *made = node(p, JINJA_NODE_SCOPE, NULL), **end = &made->a;
    while (p->token.kind != JINJA_TOKEN_CLOSE) {
        if (made->a) expect(p, ",");
        jinja_node *assignment =
            append(&end, node(p, JINJA_NODE_SET, parse_tuple(p, parse_target)));
        expect(p, "=");
        assignment->b = parse_expression(p);
    }
    made->body = parse_body(p, ending);
    return made;
}

/* NULL if the tag starts none. */
static jinja_node *parse_statement(parser *p)
{
    if (take(p, "if")) return parse_if(p);
    if (take(p, "for")) return parse_for(p);
    if (take(p, "set")) return parse_set(p);
    if (take(p, "macro")) return parse_macro(p);
    if (take(p, "call")) return parse_call(p);
    if (take(p, "with")) return parse_scope(p, "endwith");
    if (take(p, "generation")) return parse_scope(p, "endgeneration");
    if (take(p, "filter")) return node(p, JINJA_NODE_PRINT, parse_capture(p, true, "endfilter"));
    if (take(p, "print")) return node(p, JINJA_NODE_PRINT, parse_expression(p));
    if (p->is_in_loop && take(p, "break")) return node(p, JINJA_NODE_BREAK, NULL);
    if (p->is_in_loop && take(p, "continue")) return node(p, JINJA_NODE_CONTINUE, NULL);
    if (p->token.kind == JINJA_TOKEN_END) expected(p, "a statement");
    return NULL;
}

/* Every kind of line break becomes a line feed, and one at the end is dropped. */
static weir_span copy_source(jinja *j, weir_span source)
{
    char *text = weir_jinja_allocate(j, source.length + 1, 1);
    size_t n = 0;
    for (size_t i = 0; i < source.length; i++) {
        text[n++] = source.text[i] == '\r' ? '\n' : source.text[i];
        i += source.text[i] == '\r' && i + 1 < source.length && source.text[i + 1] == '\n';
    }
    if (n && text[n - 1] == '\n') text[--n] = '\0';
    return (weir_span){text, n};
}

static void parse_template(jinja *j, void *user)
{
    parser *p = user;
    const weir_span source = copy_source(j, p->source);
    p->lexer = (jinja_lexer){.j = j, .source = source, .rest = source};
    advance(p);
    p->body = parse_nodes(p);
    if (p->token.kind != JINJA_TOKEN_END) expected(p, "a statement that weir knows");
}

weir_status weir_jinja_parse(weir_span source, weir_jinja_template **parsed, weir_error *err)
{
    *parsed = NULL;
    if (source.length > WEIR_JINJA_MAX_BYTES)
        return weir_fail(err, WEIR_E_LIMIT, "a template of %s is past the limit of 1 MiB",
                         weir_size(source.length).text);
    weir_quota quota = {.most = MAX_TREE_BYTES};
    jinja j = {.err = err, .most_steps = UINT64_MAX, .quota = &quota, .most_text = UINT64_MAX};
    parser p = {&j, .source = source};
    weir_status st = weir_jinja_try(&j, parse_template, &p);
    weir_buffer_free(&j.text);
    weir_buffer_free(&j.origins);
    if (quota.was_exceeded)
        st = weir_fail(err, WEIR_E_LIMIT, "the template takes more than 16 MiB to parse");
    if (!st && !(*parsed = malloc(sizeof **parsed))) st = weir_fail_memory(err);
    if (st)
        weir_jinja_free_chunks(j.chunks);
    else
        **parsed = (weir_jinja_template){j.chunks, p.body};
    return st;
}

void weir_jinja_free(weir_jinja_template *parsed)
{
    if (parsed) weir_jinja_free_chunks(parsed->chunks);
    free(parsed);
}
