#include "chat/reply_grammar.h"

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
    weir_buffer arguments; /* weir_rule_id, for each tool */
} builder;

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
    if (may_call && b->syntax->call_is_whole_reply) rule.shunned = 1U << WEIR_VALUE_OBJECT;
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
    const weir_schema_use use = {.spelling = &weir_spelling_json, .objects_only = !answer->schema};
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

/* A tool that is not strict keeps to its schema only when a call is forced, and then only if that
 * schema can be read: agents pass on all sorts. */
static weir_rule_id arguments_of_tool(builder *b)
{
    const weir_tool *tool = b->tool;
    const bool enforced = tool->strict || b->prompt->demands.tool_choice == WEIR_TOOLS_REQUIRED;
    const weir_json *schema = enforced ? tool->parameters : NULL;
    const weir_status st = check(b, schema, tool->strict);
    if (tool->strict || st != WEIR_E_ARGUMENT) b->g->status = st;
    return compile(b, st ? NULL : schema,
                   (weir_schema_use){.spelling = b->syntax->arguments,
                                     .objects_only = true,
                                     .is_call = enforced && !st,
                                     .types_read = types_read,
                                     .user = b,
                                     .effort_to_read = b->prompt->parameter_types.length / 32});
}

static void blame_tool(builder *b, const weir_tool *tool)
{
    weir_error_prefix(b->g->err, "the tool %.*s", WEIR_SPAN_QUOTED(tool->name));
}

static weir_rule_id names_and_arguments(builder *b)
{
    weir_grammar *g = b->g;
    const weir_buffer *tools = &b->prompt->demands.tools;
    weir_buffer names = {.quota = b->arguments.quota = &g->quota};
    for (size_t i = 0; i < tools->length / sizeof(weir_tool) && !g->status; i++) {
        b->tool = (const weir_tool *)(const void *)tools->data + i;
        const weir_rule_id arguments = arguments_of_tool(b),
                           name_end = pattern(b, b->syntax->name_end),
                           rest = weir_grammar_sequence(g, WEIR_RULES(name_end, arguments));
        const size_t offset = g->word_bytes.length;
        if (!b->syntax->write_name(&g->word_bytes, b->tool->name.text, b->tool->name.length) &&
            !g->status)
            g->status = weir_fail(g->err, WEIR_E_ARGUMENT,
                                  "this model's chat format cannot write that name; use letters, "
                                  "digits, '_' and '-'");
        const weir_literal name = weir_grammar_word(g, offset, rest);
        weir_buffer_append(&names, &name, sizeof name);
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
    const weir_rule_id answer = json != WEIR_NEVER ? json : prose(b, call != WEIR_NEVER),
                       after = apart ? end : weir_grammar_choice(g, WEIR_RULES(end, end_and_calls)),
                       answered = weir_grammar_sequence(g, WEIR_RULES(answer, after));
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

static weir_status refuse_unsatisfiable(weir_error *err)
{
    return weir_fail(err, WEIR_E_ARGUMENT,
                     "no value that can be written fits the schema: its keywords contradict each "
                     "other, or it needs more than %d levels of nesting",
                     WEIR_MAX_NESTING);
}

static weir_status check_satisfiable(builder *b, const weir_answer *answer, weir_rule_id json,
                                     weir_rule_id reply)
{
    const weir_grammar *g = b->g;
    const weir_rule_id *arguments = (const void *)b->arguments.data;
    const weir_tool *tools = (const void *)b->prompt->demands.tools.data;
    if (answer->is_json && !weir_grammar_fits(g, json, 0)) {
        const weir_status st = refuse_unsatisfiable(g->err);
        weir_error_prefix(g->err, "%s", answer->source);
        return st;
    }
    for (size_t i = 0; i < b->arguments.length / sizeof *arguments; i++) {
        if (weir_grammar_fits(g, arguments[i], 1)) continue;
        const weir_status st = refuse_unsatisfiable(g->err);
        blame_tool(b, &tools[i]);
        return st;
    }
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

weir_status weir_reply_grammar(weir_grammar *g, const weir_tokenizer *tokenizer,
                               const weir_prompt *prompt, const weir_answer *answer,
                               weir_rule_id *reply, weir_error *err)
{
    static const weir_reply_syntax raw;
    weir_status st = check_tool_choice(&prompt->demands, err);
    if (st) return st;
    const weir_chat_format *format = prompt->start == WEIR_START_RAW ? NULL : tokenizer->format;
    builder b = {.g = g, .prompt = prompt, .syntax = format ? format->syntax : &raw};
    g->marker_names = format ? format->markers : NULL;
    g->marker_ids = tokenizer->marker_ids;
    g->n_markers = format ? WEIR_MAX_MARKERS : 0;
    g->first_item_number = b.syntax->numbers_through_history ? prompt->demands.n_earlier_calls : 1;
    g->err = err;
    const weir_rule_id json = answer->is_json ? json_answer(&b, answer) : WEIR_NEVER,
                       first = thought(&b), middle = answer_and_calls(&b, json, one_call(&b)),
                       last = pattern(&b, b.syntax->turn_end), end = pattern(&b, WEIR_END);
    *reply = weir_grammar_sequence(g, WEIR_RULES(first, middle, last, end));
    st = weir_grammar_finish(g);
    if (!st) st = check_satisfiable(&b, answer, json, *reply);
    weir_buffer_free(&b.arguments);
    g->err = NULL;
    return st;
}
