#include "chat/formats/json_calls.h"

#include <string.h>

/* ---- Where JSON ends ---- */

static void take_in_string(weir_reader *r, char c)
{
    const bool is_escaped = r->state.json.is_escaped;
    if ((unsigned char)c < ' ')
        weir_buffer_printf(&r->state.json.text, "%su%04x", is_escaped ? "" : "\\", c);
    else
        weir_buffer_append(&r->state.json.text, &c, 1);
    r->state.json.is_in_string = is_escaped || c != '"';
    r->state.json.is_escaped = !is_escaped && c == '\\';
}

static char close_innermost(weir_reader *r)
{
    weir_buffer *closers = &r->state.json.closers;
    const char closer = closers->data[closers->length - 1];
    weir_buffer_append(&r->state.json.text, &closer, 1);
    weir_buffer_truncate(closers, closers->length - 1);
    return closer;
}

bool weir_json_take(weir_reader *r, weir_span *text)
{
    weir_buffer *closers = &r->state.json.closers;
    while (text->length) {
        const char c = *text->text;
        *text = weir_span_skip(*text, 1);
        if (r->state.json.is_in_string) {
            take_in_string(r, c);
        } else if (c == '}' || c == ']') {
            while (closers->length && close_innermost(r) != c) continue;
            if (!closers->length) return true;
        } else {
            if (c == '{' || c == '[') weir_buffer_append_text(closers, c == '{' ? "}" : "]");
            r->state.json.is_in_string = c == '"';
            weir_buffer_append(&r->state.json.text, &c, 1);
        }
    }
    return false;
}

void weir_json_close(weir_reader *r)
{
    if (r->state.json.is_escaped) take_in_string(r, '\\');
    if (r->state.json.is_in_string) take_in_string(r, '"');
    while (r->state.json.closers.length) close_innermost(r);
}

bool weir_json_is_in_string(const weir_reader *r) { return r->state.json.is_in_string; }

/* ---- Calls ---- */

static const weir_json *arguments_of(const weir_json *call)
{
    const weir_json *function = weir_tool_function(call);
    const weir_json *arguments = weir_json_get(function, "arguments");
    return arguments ? arguments : weir_json_get(function, "parameters");
}

static void emit_call(weir_reader *r, const weir_json *call, const char *source)
{
    const weir_json *arguments = arguments_of(call);
    weir_emit_call(r, weir_tool_name(call));
    if (!arguments)
        weir_emit_syntax(r, "{}");
    else if (weir_json_string(arguments))
        weir_emit_arguments(r, weir_span_of_json(arguments));
    else
        weir_emit_arguments(
            r, (weir_span){source + arguments->source_offset, arguments->source_length});
}

/* Takes the value that has ended, and if that is calls, all that is held. */
static void emit_calls(weir_reader *r, bool needs_arguments)
{
    const weir_span text = weir_span_of_buffer(&r->state.json.text);
    weir_json_document *document = weir_reader_parse(r, text);
    const weir_json *root = document ? weir_json_root(document) : NULL;
    const bool list = root && root->type == WEIR_JSON_ARRAY;
    const weir_json *calls = list ? root->items : root;
    const size_t n = list ? root->length : 1;
    bool valid = root != NULL;
    for (size_t i = 0; valid && i < n; i++)
        valid &= weir_tool_name(&calls[i]).length && (!needs_arguments || arguments_of(&calls[i]));
    for (size_t i = 0; valid && i < n; i++) emit_call(r, &calls[i], text.text);
    weir_json_free(document);
    weir_buffer_truncate(&r->state.json.text, 0);
    if (valid) weir_buffer_truncate(&r->state.held, 0);
    r->state.json.has_called |= valid;
}

void weir_json_calls_read(weir_reader *r, weir_span text, bool needs_arguments)
{
    while (text.length) {
        const weir_span before = text;
        bool has_ended = false;
        if (r->state.json.closers.length || *text.text == '{' || *text.text == '[')
            has_ended = weir_json_take(r, &text);
        else
            text = weir_span_skip(text, 1);
        weir_buffer_append(&r->state.held, before.text, before.length - text.length);
        if (has_ended) emit_calls(r, needs_arguments);
    }
}

void weir_json_calls_end(weir_reader *r, bool complete, bool needs_arguments)
{
    const bool is_open = r->state.json.closers.length;
    weir_json_close(r);
    if (complete && is_open) emit_calls(r, needs_arguments);
    const weir_span rest = weir_span_of_buffer(&r->state.held);
    const size_t n_signs = strspn(rest.text, r->state.json.has_called ? " \t\r\n`,;]}" : " \t\r\n");
    const bool is_stray_tag = r->state.json.has_called && rest.text[n_signs] == '<';
    if (complete && n_signs < rest.length && !is_stray_tag) weir_emit_content(r, rest);
    weir_buffer_truncate(&r->state.held, 0);
    weir_buffer_truncate(&r->state.json.text, 0);
    r->state.json.has_called = false;
}
