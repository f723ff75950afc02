/* The chat format of Kimi K2 and Kimi-Linear. */
#include "chat/formats/call_sections.h"
#include "chat/formats/k2_typescript.h"

enum { END = WEIR_MARKER_END_OF_TURN, SYSTEM, USER, ASSISTANT, MIDDLE };

/* The name in a call's id, functions.NAME:N. `*well_formed` says whether all of that was there. */
static weir_span function_name(weir_span id, bool *well_formed)
{
    const bool prefixed = weir_span_take(&id, "functions.");
    size_t end = id.length;
    while (end && id.text[end - 1] >= '0' && id.text[end - 1] <= '9') end--;
    const bool numbered = end && end < id.length && id.text[end - 1] == ':';
    *well_formed = prefixed && numbered;
    return (weir_span){id.text, numbered ? end - 1 : id.length};
}

/* ---- Prompts ---- */

/* Calls are numbered through the whole conversation. */
static bool number_call(weir_request *request, weir_call *call, size_t number)
{
    bool well_formed;
    if (weir_span_equal(function_name(call->id, &well_formed), call->name) && well_formed)
        return true;
    weir_buffer id = {.quota = &request->quota};
    weir_buffer_append_text(&id, "functions.");
    weir_buffer_append(&id, call->name.text, call->name.length);
    weir_buffer_printf(&id, ":%zu", number);
    return weir_request_keep_text(request, &id, &call->id);
}

/* K2's first template leaves out calls, and the headings of their results. */
static bool add_heading(weir_request *request, weir_turn *result)
{
    const weir_turn given = *result;
    result->n_parts = result->n_spare_parts = 0;
    bool ok = weir_turn_add_markup(request, result, "## Return of ") &&
              weir_turn_add(request, result, (weir_part){.text = given.call_id}) &&
              weir_turn_add_markup(request, result, "\n");
    for (size_t i = 0; ok && i < given.n_parts; i++)
        ok = weir_turn_add(request, result, given.parts[i]);
    return ok;
}

/* The publisher's tokenizer sorts the tools' keys for the templates that write them compactly. */
static bool prepare_tools(weir_request *request, weir_span source)
{
    weir_buffer text = {.quota = &request->quota};
    if (weir_span_contains(source, "tools_ts_str")) weir_k2_write_typescript(&text, request->tools);
    if (!weir_request_keep_text(request, &text, &request->typescript)) return false;
    if (weir_span_contains(source, "{{") && !weir_span_contains(source, "separators")) return true;
    const weir_json *given = request->tools;
    text = (weir_buffer){.quota = &request->quota};
    weir_json_write(&text, given, WEIR_STYLE_CANONICAL);
    const bool ok =
        !text.failed && weir_request_parse(request, weir_span_of_buffer(&text), &request->tools);
    weir_buffer_free(&text);
    return ok;
}

static bool prepare(weir_request *request, const weir_tokenizer *t)
{
    static const weir_turn no_caller;
    const weir_turn *caller = &no_caller;
    size_t n_calls = 0, n_results = 0;
    bool ok = !weir_request_usable_tools(request) ||
              prepare_tools(request, weir_span_of_buffer(&t->chat_template.source));
    for (weir_turn *turn = request->turns; ok && turn < request->turns + request->n_turns; turn++) {
        for (size_t i = 0; ok && i < turn->n_calls; i++)
            ok = number_call(request, &turn->calls[i], n_calls++);
        if (turn->role == WEIR_ROLE_ASSISTANT) {
            caller = turn;
            n_results = 0;
        }
        if (turn->role != WEIR_ROLE_TOOL) continue;
        const size_t call = turn->call_id.length ? turn->call : n_results;
        n_results++;
        if (call < caller->n_calls) turn->call_id = caller->calls[call].id;
        ok = t->chat_template.habits & WEIR_WRITES_CALLS || add_heading(request, turn);
    }
    return ok;
}

static const char stand_in[] =
    "{% macro turn(kind, name, text) %}<|im_{{ kind }}|>{{ name }}<|im_middle|>{{ text }}<|im_end|>"
    "{% endmacro %}"
    "{{ turn('system', 'tool_declare', tools_ts_str or tools | tojson(separators=',:')) if tools }}"
    "{% if weir_hint == 'kimi_k2' and messages[0].role != 'system' %}"
    "{{ turn('system', 'system', 'You are Kimi, an AI assistant created by Moonshot AI.') }}"
    "{% endif %}{% for m in messages %}"
    "{{ turn('system' if m.role == 'tool' else m.role, m.name or m.role, m.content) }}"
    "{% endfor %}<|im_assistant|>assistant<|im_middle|>"
    "{{ '<think></think>' if thinking is false and '<think>' in weir_hint }}";

static void end_thought(weir_writer *w) { weir_write_markup(w, "</think>"); }

/* ---- Replies ---- */

static weir_span name_in_id(weir_span id) { return function_name(id, &(bool){false}); }

static void read_marker(weir_reader *r, int marker)
{
    weir_sections_read_marker(r, marker, name_in_id);
}

static void read_end(weir_reader *r, bool complete)
{
    weir_sections_read_end(r, complete, name_in_id);
}

static const weir_reply_syntax syntax = {
    .thought_begin = "<think>",
    .thought_end = "</think>",
    .calls_begin = "<|tool_calls_section_begin|>",
    .calls_end = "<|tool_calls_section_end|>",
    .call_begin = "<|tool_call_begin|>functions.",
    .name_end = ":" WEIR_NUMBER "<|tool_call_argument_begin|>",
    .call_end = "<|tool_call_end|>",
    .write_name = weir_write_bare_name,
    .arguments = &weir_spelling_json,
    .numbers_through_history = true,
    .triggers = {"<|tool_call_begin|>", "<|tool_calls_section_begin|>"},
    .call_starts = {"functions." WEIR_TOOL_NAME},
};

const weir_chat_format weir_chat_k2 = {
    .name = "Kimi K2",
    .markers = {"<|im_end|>", "<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>",
                "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>", "<|tool_call_begin|>",
                "<|tool_call_argument_begin|>", "<|tool_call_end|>", "<think>", "</think>"},
    .n_required = SECTION_BEGIN,
    .call_marker = SECTION_CALL_BEGIN,
    .thought_marker = SECTION_THINK_END,
    .sample_call = "<|tool_call_argument_begin|>{\"Qz3\":\"Qz4\"}<|tool_call_end|>",
    .traits = WEIR_CAN_CALL,
    .stand_in = stand_in,
    .prepare = prepare,
    .calls = &(const weir_call_spelling){"<|tool_calls_section_begin|>", "<|tool_call_begin|>",
                                         "<|tool_call_argument_begin|>", "<|tool_call_end|>", NULL,
                                         "<|tool_calls_section_end|>", .by_id = true},
    .thought_opening = "<think>",
    .end_thought = end_thought,
    .syntax = &syntax,
    .read_text = weir_sections_read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};
