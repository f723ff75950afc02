#include "chat/formats/arguments.h"

void weir_call_open(weir_reader *r, weir_span name)
{
    weir_call_end(r, true);
    weir_emit_call(r, name);
    r->state.call.is_open = true;
    r->state.call.has_arguments = false;
}

void weir_call_end(weir_reader *r, bool complete)
{
    if (complete) weir_argument_close(r);
    weir_emit_arguments(r, weir_span_of_buffer(&r->state.call.value));
    weir_buffer_truncate(&r->state.call.value, 0);
    if (complete && r->state.call.is_open)
        weir_emit_syntax(r, r->state.call.has_arguments ? "}" : "{}");
    r->state.call.is_open = false;
}

unsigned weir_call_types(const weir_reader *r, weir_span key)
{
    return weir_parameter_types_find(weir_span_of_buffer(&r->parameter_types),
                                     weir_span_of_buffer(&r->call_name), key);
}

void weir_argument_open(weir_reader *r, weir_span key, unsigned types)
{
    weir_argument_close(r);
    weir_emit_syntax(r, r->state.call.has_arguments ? ", " : "{");
    weir_emit_quoted_argument(r, key);
    weir_emit_syntax(r, types == WEIR_TYPE_STRING ? ": \"" : ": ");
    r->state.call.types = types;
    r->state.call.has_arguments = r->state.call.is_in_value = true;
}

void weir_argument_add(weir_reader *r, weir_span text)
{
    if (r->state.call.types == WEIR_TYPE_STRING)
        weir_emit_escaped_arguments(r, text);
    else
        weir_buffer_append(&r->state.call.value, text.text, text.length);
}

static void emit_typed_value(weir_reader *r, weir_span text)
{
    const weir_span json = weir_json_spelling(weir_span_trim(text));
    weir_json_document *document = weir_reader_parse(r, json);
    if (document && weir_types_allow(r->state.call.types, weir_json_root(document)))
        weir_emit_arguments(r, json);
    else
        weir_emit_quoted_argument(r, text);
    weir_json_free(document);
}

void weir_argument_close(weir_reader *r)
{
    if (!r->state.call.is_in_value) return;
    if (r->state.call.types == WEIR_TYPE_STRING)
        weir_emit_syntax(r, "\"");
    else
        emit_typed_value(r, weir_span_of_buffer(&r->state.call.value));
    weir_buffer_truncate(&r->state.call.value, 0);
    r->state.call.is_in_value = false;
}
