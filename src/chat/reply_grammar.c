#include "chat/reply_grammar.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "chat/parameter_types.h"
#include "chat/syntax.h"
#include "constraint/schema.h"

_Static_assert(WEIR_SYMBOL_MARKER + WEIR_MAX_MARKERS <= WEIR_SYMBOL_END, "markers are symbols");

typedef struct {
    weir_grammar *g;
    const weir_prompt *prompt;
    const weir_reply_syntax *syntax;
    const weir_tool *tool; /* in hand */
    uint64_t effort;
    weir_buffer arguments; /* weir_rule_id, for each syntax and tool */
    bool *is_unchecked;    /* for each tool: its schema was given up */
    bool may_retry;        /* since this attempt has given up another */
} builder;

static const weir_tool *tools_of(const builder *b)
{
    return (const void *)b->prompt->demands.tools.data;
}

static size_t count_tools(const builder *b)
{
    return b->prompt->demands.tools.length / sizeof(weir_tool);
}

static weir_rule_id pattern(builder *b, const char *text)
{
    return weir_grammar_pattern(b->g, text);
}

/* Where a call may stand instead, it must not start as one does. */
static weir_rule_id prose(builder *b, bool may_call)
{
    static const weir_alphabet anything = {.is_bytes = true};
    weir_rule rule = {.kind = WEIR_RULE_STRING, .most = WEIR_UNLIMITED};
    rule.alphabet = &anything;
    if (may_call && b->syntax->call_is_whole_reply && !b->syntax->answer_begin)
        rule.shunned = 1U << WEIR_VALUE_OBJECT;
    if (may_call) rule.shunned_start = b->syntax->spelled_marker;
    return weir_grammar_add(b->g, rule);
}

static weir_status check(builder *b, const weir_json *root, bool strict)
{
    weir_schema schema = {
        .root = root, .effort = b->effort, .err = b->g->err, .quota = &b->g->quota};
    const weir_status st = root ? weir_schema_check(&schema, strict) : WEIR_OK;
    b->effort = schema.effort;
    return st;
}

static weir_rule_id compile(builder *b, const weir_json *root, weir_schema_use use)
{
    use.effort = b->effort;
    const weir_rule_id rule = weir_schema_compile(b->g, root, &use);
    b->effort = use.effort;
    return rule;
}

static weir_rule_id json_answer(builder *b, const weir_answer *answer)
{
    const weir_schema_use use = {
        .spelling = &weir_spelling_json, .strict = answer->strict, .objects_only = !answer->schema};
    b->g->status = check(b, answer->schema, answer->strict);
    const weir_rule_id rule = compile(b, answer->schema, use);
    if (b->g->status) weir_error_prefix(b->g->err, "%s", answer->source);
    return rule;
}

/* ---- Calls ---- */

static unsigned types_read(const void *user, const char *key, size_t length)
{
    static const unsigned theirs[WEIR_N_TYPES] = {
        WEIR_TYPE_NULL,   WEIR_TYPE_BOOLEAN, WEIR_TYPE_INTEGER, WEIR_TYPE_FRACTION,
        WEIR_TYPE_STRING, WEIR_TYPE_ARRAY,   WEIR_TYPE_OBJECT,
    };
    const builder *b = user;
    const unsigned found = weir_parameter_types_find(
        weir_span_of_buffer(&b->prompt->parameter_types), b->tool->name, (weir_span){key, length});
    unsigned types = 0;
    for (unsigned type = 0; type < WEIR_N_TYPES; type++)
        if (found & theirs[type]) types |= 1U << type;
    return types;
}

/* Agents pass on all sorts of tools. Unless one is strict or a call is forced, it is held to its
 * schema as far as that can be done, and is never the cause of a refusal. */
static bool is_demanded(const builder *b, const weir_tool *tool)
{
    return tool->strict || b->prompt->demands.tool_choice == WEIR_TOOLS_REQUIRED;
}

static weir_rule_id arguments_of_tool(builder *b)
{
    const weir_tool *tool = b->tool;
    const weir_json *schema = b->is_unchecked[tool - tools_of(b)] ? NULL : tool->parameters;
    const weir_status st = check(b, schema, tool->strict);
    if (tool->strict || st != WEIR_E_ARGUMENT) b->g->status = st;
    return compile(b, st ? NULL : schema,
                   (weir_schema_use){.spelling = b->syntax->arguments,
                                     .strict = tool->strict,
                                     .objects_only = true,
                                     .is_call = is_demanded(b, tool) && !st,
                                     .types_read = types_read,
                                     .user = b,
                                     .effort_to_read = b->prompt->parameter_types.length / 32});
}

static void blame_tool(builder *b, const weir_tool *tool)
{
    weir_error_prefix(b->g->err, "the tool %.*s", WEIR_SPAN_QUOTED(tool->name));
    b->may_retry |= b->is_unchecked[tool - tools_of(b)] = !is_demanded(b, tool);
}

static weir_rule_id names_and_arguments(builder *b)
{
    weir_grammar *g = b->g;
    weir_buffer names = {.quota = b->arguments.quota = &g->quota};
    for (size_t i = 0; i < count_tools(b) && !g->status; i++) {
        b->tool = &tools_of(b)[i];
        const weir_rule_id arguments = arguments_of_tool(b),
                           name_end = pattern(b, b->syntax->name_end),
                           rest = weir_grammar_sequence(g, WEIR_RULES(name_end, arguments));
        const size_t offset = g->word_bytes.length;
        const bool is_written =
            b->syntax->write_name(&g->word_bytes, b->tool->name.text, b->tool->name.length);
        if (!is_written && is_demanded(b, b->tool) && !g->status)
            g->status = weir_fail(g->err, WEIR_E_ARGUMENT,
                                  "this model's chat format cannot write that name; use letters, "
                                  "digits, '_' and '-'");
        const weir_literal name = weir_grammar_word(g, offset, rest);
        if (is_written) weir_buffer_append(&names, &name, sizeof name);
        weir_buffer_append(&b->arguments, &arguments, sizeof arguments);
        if (g->status) blame_tool(b, b->tool);
    }
    names.failed |= b->arguments.failed;
    const weir_rule rule = {.kind = WEIR_RULE_WORDS, .parts = weir_grammar_words(g, &names)};
    weir_buffer_free(&names);
    return weir_grammar_add(g, rule);
}

static weir_rule_id one_call(builder *b)
{
    const weir_reply_syntax *s = b->syntax;
    const weir_demands *d = &b->prompt->demands;
    if (!s->arguments || !d->tools.length || d->tool_choice == WEIR_TOOLS_NONE) return WEIR_NEVER;
    const weir_rule_id begin = pattern(b, s->call_begin), middle = names_and_arguments(b),
                       end = pattern(b, s->call_end);
    return weir_grammar_sequence(b->g, WEIR_RULES(begin, middle, end));
}

static weir_rule_id calls(builder *b, weir_rule_id begin, weir_rule_id call)
{
    const weir_reply_syntax *s = b->syntax;
    if (begin == WEIR_NEVER || call == WEIR_NEVER) return WEIR_NEVER;
    weir_rule list = {.kind = WEIR_RULE_LIST, .least = 1, .most = WEIR_MAX_CONSTRAINED_CALLS};
    if (b->prompt->demands.is_one_call_only || s->call_is_whole_reply) list.most = 1;
    list.other = call;
    list.first_lead = begin;
    list.next_lead = pattern(b, s->between_calls);
    const weir_rule_id all = weir_grammar_add(b->g, list), close = pattern(b, s->calls_end);
    return weir_grammar_sequence(b->g, WEIR_RULES(all, close));
}

static weir_rule_id spelled_calls(builder *b, weir_rule_id call)
{
    if (!b->syntax->spelled_marker) return WEIR_NEVER;
    const weir_rule_id marker = pattern(b, b->syntax->spelled_marker),
                       rest = pattern(b, b->syntax->after_spelled_marker);
    return calls(b, weir_grammar_sequence(b->g, WEIR_RULES(marker, rest)), call);
}

/* ---- Calls that the model opens ---- */

/* Stray closing tags may come first, and the reply may end instead. */
static weir_rule_id closer(builder *b)
{
    static const weir_alphabet word = {.banned = WEIR_NOT_IN_NAMES};
    weir_grammar *g = b->g;
    if (!b->syntax->closer) return WEIR_NOTHING;
    weir_rule name = {.kind = WEIR_RULE_STRING, .least = 1, .most = 24};
    name.alphabet = &word;
    weir_rule strays = {.kind = WEIR_RULE_LIST, .most = 2};
    strays.first_lead = strays.next_lead = pattern(b, "</");
    const weir_rule_id tag = weir_grammar_add(g, name), tag_end = pattern(b, ">" WEIR_GAP);
    strays.other = weir_grammar_sequence(g, WEIR_RULES(tag, tag_end));
    const weir_rule_id gap = pattern(b, WEIR_GAP), tags = weir_grammar_add(g, strays),
                       marker = pattern(b, b->syntax->closer), end = pattern(b, WEIR_END),
                       last = weir_grammar_choice(g, WEIR_RULES(marker, end));
    return weir_grammar_sequence(g, WEIR_RULES(gap, tags, last));
}

/* A section of calls in the syntax in hand, or a lone one. */
static weir_rule_id opened_calls(builder *b)
{
    weir_grammar *g = b->g;
    const weir_reply_syntax *s = b->syntax;
    const weir_rule_id call = one_call(b);
    weir_rule lone = {.kind = WEIR_RULE_LIST, .least = 1, .most = 1}; /* gives it a number */
    lone.first_lead = WEIR_NOTHING;
    lone.other = call;
    const weir_rule_id one = weir_grammar_add(g, lone), spelled = spelled_calls(b, call),
                       section =
                           s->calls_begin ? calls(b, pattern(b, s->calls_begin), call) : WEIR_NEVER,
                       any = weir_grammar_choice(g, WEIR_RULES(one, section, spelled)),
                       last = s->calls_end_turn ? pattern(b, WEIR_GAP WEIR_END) : closer(b);
    return weir_grammar_sequence(g, WEIR_RULES(any, last));
}

/* In the shape that constraint/triggers.h describes. */
static weir_rule_id lazy_reply(builder *b, weir_triggers *t)
{
    weir_grammar *g = b->g;
    const weir_reply_syntax *s = b->syntax;
    *t = (weir_triggers){.is_lazy = true,
                         .starts_thinking = b->prompt->start == WEIR_START_REASONING,
                         .spelled_markers = ~s->structural_markers};
    t->thought_begin = pattern(b, s->thought_begin);
    t->thought_end = pattern(b, s->thought_end);
    for (size_t i = 0; i < WEIR_COUNT(t->calls) && s->triggers[i]; i++)
        if (*s->triggers[i] != *WEIR_END || !b->prompt->demands.written.length)
            t->calls[i] = pattern(b, s->triggers[i]);
    weir_rule_id all = WEIR_NEVER;
    for (b->syntax = s->unforced ? s->unforced : s; b->syntax; b->syntax = b->syntax->unforced) {
        const weir_rule_id more = opened_calls(b);
        all = weir_grammar_choice(g, WEIR_RULES(all, more));
    }
    b->syntax = s;
    const weir_rule_id rest = prose(b, false), end = pattern(b, WEIR_END);
    weir_rule loop = {.kind = WEIR_RULE_LIST, .most = WEIR_UNLIMITED};
    loop.first_lead = loop.next_lead = WEIR_NOTHING;
    loop.other = weir_grammar_sequence(g, WEIR_RULES(all, rest, end));
    return weir_grammar_add(g, loop);
}

/* ---- The reply ---- */

/* `json` is WEIR_NEVER if the answer is prose. */
static weir_rule_id answer_and_calls(builder *b, weir_rule_id json, weir_rule_id call)
{
    weir_grammar *g = b->g;
    const weir_reply_syntax *s = b->syntax;
    const weir_rule_id end = pattern(b, s->answer_end),
                       called = calls(b, pattern(b, s->calls_begin), call),
                       end_and_calls = weir_grammar_sequence(g, WEIR_RULES(end, called)),
                       spelled = spelled_calls(b, call);
    if (b->prompt->demands.tool_choice == WEIR_TOOLS_REQUIRED)
        return weir_grammar_choice(g, WEIR_RULES(end_and_calls, spelled));
    const bool apart = json != WEIR_NEVER || s->call_is_whole_reply;
    const weir_rule_id begin =
                           pattern(b, b->prompt->demands.written.length ? NULL : s->answer_begin),
                       answer = json != WEIR_NEVER ? json : prose(b, call != WEIR_NEVER),
                       after = apart ? end : weir_grammar_choice(g, WEIR_RULES(end, end_and_calls)),
                       answered = weir_grammar_sequence(g, WEIR_RULES(begin, answer, after));
    return weir_grammar_choice(g,
                               WEIR_RULES(answered, apart ? end_and_calls : WEIR_NEVER, spelled));
}

static weir_rule_id thought(builder *b)
{
    const weir_reply_syntax *s = b->syntax;
    const bool has_begun = b->prompt->start == WEIR_START_REASONING;
    if (!has_begun && !(s->thought_begin && b->prompt->demands.may_think)) return WEIR_NOTHING;
    const weir_rule_id begin = pattern(b, has_begun ? NULL : s->thought_begin),
                       text = prose(b, false), end = pattern(b, s->thought_end),
                       whole = weir_grammar_sequence(b->g, WEIR_RULES(begin, text, end));
    return has_begun ? whole : weir_grammar_choice(b->g, WEIR_RULES(WEIR_NOTHING, whole));
}

static weir_rule_id whole_reply(builder *b, weir_rule_id json)
{
    const weir_rule_id first = thought(b), middle = answer_and_calls(b, json, one_call(b)),
                       last = pattern(b, b->syntax->turn_end), end = pattern(b, WEIR_END);
    return weir_grammar_sequence(b->g, WEIR_RULES(first, middle, last, end));
}

static weir_status refuse_unsatisfiable(weir_error *err)
{
    return weir_fail(
        err, WEIR_E_ARGUMENT,
        "no value that can be written fits the schema: its keywords contradict each "
        "other, or it needs more than %d levels of nesting, or %d states for a pattern",
        WEIR_MAX_NESTING, WEIR_MAX_DFA_STATES);
}

static weir_status check_satisfiable(builder *b, const weir_answer *answer, weir_rule_id json,
                                     weir_rule_id reply)
{
    const weir_grammar *g = b->g;
    const weir_rule_id *arguments = (const void *)b->arguments.data;
    if (answer->is_json && !weir_grammar_fits(g, json, 0)) {
        const weir_status st = refuse_unsatisfiable(g->err);
        weir_error_prefix(g->err, "%s", answer->source);
        return st;
    }
    weir_status st = WEIR_OK;
    for (size_t i = 0; i < b->arguments.length / sizeof *arguments; i++) {
        const weir_tool *tool = &tools_of(b)[i % count_tools(b)];
        if (weir_grammar_fits(g, arguments[i], is_demanded(b, tool) ? 1 : 2)) continue;
        st = refuse_unsatisfiable(g->err);
        blame_tool(b, tool);
        if (is_demanded(b, tool)) break;
    }
    if (st) return st;
    if (weir_grammar_fits(g, reply, 0)) return WEIR_OK;
    return weir_fail(g->err, WEIR_E_UNSUPPORTED,
                     "this model lacks the tokens to call tools; leave out tool_choice");
}

static weir_status check_tool_choice(const weir_demands *d, weir_error *err)
{
    if (d->tool_choice != WEIR_TOOLS_REQUIRED || d->tools.length) return WEIR_OK;
    if (!d->chosen_tool.length)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "tool_choice requires a call, but there are no tools");
    return weir_fail(err, WEIR_E_ARGUMENT, "tool_choice names %.*s, which is not among the tools",
                     WEIR_SPAN_QUOTED(d->chosen_tool));
}

static weir_status build(builder *b, weir_triggers *triggers, const weir_tokenizer *tokenizer,
                         const weir_answer *answer, weir_rule_id *reply)
{
    static const weir_reply_syntax raw;
    weir_grammar *g = b->g;
    const weir_demands *d = &b->prompt->demands;
    const weir_chat_format *format = b->prompt->start == WEIR_START_RAW ? NULL : tokenizer->format;
    b->syntax = format ? format->syntax : &raw;
    g->marker_names = format ? format->markers : NULL;
    g->marker_ids = tokenizer->marker_ids;
    g->n_markers = format ? WEIR_MAX_MARKERS : 0;
    g->first_item_number = b->syntax->numbers_through_history ? d->n_earlier_calls : 1;
    const weir_rule_id json = answer->is_json ? json_answer(b, answer) : WEIR_NEVER;
    *reply = answer->is_json || d->limits_calls ? whole_reply(b, json) : lazy_reply(b, triggers);
    weir_status st = weir_grammar_finish(g);
    if (!st) st = check_satisfiable(b, answer, json, *reply);
    weir_buffer_free(&b->arguments);
    return st;
}

weir_status weir_reply_grammar(weir_grammar *g, weir_triggers *triggers,
                               const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                               const weir_answer *answer, weir_rule_id *reply, weir_error *err)
{
    enum { MOST_ATTEMPTS = 4 }; /* each may take a second; the last gives up every schema it may */
    weir_status st = check_tool_choice(&prompt->demands, err);
    if (st) return st;
    const weir_tool *tools = (const void *)prompt->demands.tools.data;
    const size_t n_tools = prompt->demands.tools.length / sizeof *tools;
    bool *is_unchecked = calloc(n_tools + 1, sizeof *is_unchecked);
    if (!is_unchecked) return weir_fail_memory(err);
    const weir_quota quota = g->quota;
    weir_error cause = {0};
    for (int attempt = 1;; attempt++) {
        builder b = {.g = g, .prompt = prompt, .is_unchecked = is_unchecked};
        for (size_t i = 0; attempt == MOST_ATTEMPTS && i < n_tools; i++)
            is_unchecked[i] = !is_demanded(&b, &tools[i]);
        g->err = &cause;
        st = build(&b, triggers, tokenizer, answer, reply);
        g->err = NULL;
        const bool lacks_memory = st == WEIR_E_MEMORY || g->quota.was_exceeded;
        if (!st || lacks_memory || !b.may_retry || attempt == MOST_ATTEMPTS) break;
        weir_grammar_free(g);
        weir_grammar_init(g, quota);
    }
    free(is_unchecked);
    if (st && err) *err = cause;
    return st;
}
