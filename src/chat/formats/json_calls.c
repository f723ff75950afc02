#include "chat/formats/json_calls.h"

static weir_span name_of(const weir_json *call)
{
    return weir_span_of_json(weir_json_get(call, "name"));
}

static const weir_json *arguments_of(const weir_json *call)
{
    const weir_json *arguments = weir_json_get(call, "arguments");
    return arguments ? arguments : weir_json_get(call, "parameters");
}

static void emit_call(weir_reader *r, const weir_json *call, const char *source)
{
    const weir_json *arguments = arguments_of(call);
    weir_emit_call(r, name_of(call));
    if (!arguments)
        weir_emit_syntax(r, "{}");
    else if (weir_json_string(arguments))
        weir_emit_arguments(r, weir_span_of_json(arguments));
    else
        weir_emit_arguments(
            r, (weir_span){source + arguments->source_offset, arguments->source_length});
}

bool weir_emit_json_calls(weir_reader *r, weir_span text, bool needs_arguments)
{
    weir_json_document *document = weir_reader_parse(r, text);
    if (!document) return false;
    const weir_json *root = weir_json_root(document);
    const bool list = root->type == WEIR_JSON_ARRAY;
    const weir_json *calls = list ? root->items : root;
    const size_t n = list ? root->length : 1;
    bool valid = true;
    for (size_t i = 0; i < n; i++)
        valid &= name_of(&calls[i]).length && (!needs_arguments || arguments_of(&calls[i]));
    for (size_t i = 0; valid && i < n; i++) emit_call(r, &calls[i], text.text);
    weir_json_free(document);
    return valid;
}

void weir_emit_json_calls_or_content(weir_reader *r, weir_buffer *held, bool complete)
{
    const weir_span text = weir_span_of_buffer(held);
    if (!weir_emit_json_calls(r, text, false) && complete && weir_span_trim(text).length)
        weir_emit_content(r, text);
    weir_buffer_truncate(held, 0);
}
