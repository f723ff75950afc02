#include "chat/demands.h"

#include "chat/writer.h"

static bool is_strict(const weir_json *object)
{
    return weir_json_is(weir_json_get(object, "strict"), WEIR_JSON_TRUE);
}

static void add_tools(weir_demands *d, const weir_json *list)
{
    for (uint32_t i = 0; i < list->length; i++) {
        const weir_json *function = weir_tool_function(&list->items[i]);
        const weir_tool tool = {weir_tool_name(&list->items[i]),
                                weir_json_get(function, "parameters"), is_strict(function)};
        if (!tool.name.length) continue;
        d->limits_calls |= tool.strict || d->is_one_call_only || d->tool_choice == WEIR_TOOLS_NONE;
        if (!d->chosen_tool.length || weir_span_equal(tool.name, d->chosen_tool))
            weir_buffer_append(&d->tools, &tool, sizeof tool);
    }
}

static void read_body(weir_demands *d, const weir_json *body, const weir_request *request)
{
    d->tool_choice = request->tool_choice;
    d->chosen_tool = request->chosen_tool;
    d->limits_calls = d->tool_choice == WEIR_TOOLS_REQUIRED;
    d->is_one_call_only = d->chosen_tool.length ||
                          weir_json_is(weir_json_get(body, "parallel_tool_calls"), WEIR_JSON_FALSE);
    add_tools(d, &request->callable);
    for (size_t i = 0; i < request->n_turns; i++)
        d->n_earlier_calls += (uint32_t)request->turns[i].n_calls;
    d->answer_format = request->answer_format;
    d->schema = request->schema;
    d->strict = is_strict(weir_json_get(weir_json_get(body, "response_format"), "json_schema"));
}

weir_status weir_demands_take(weir_demands *d, const weir_tokenizer *tokenizer,
                              weir_request *request, weir_error *err)
{
    const weir_turn *last = &request->turns[request->n_turns - 1];
    for (size_t i = 0; request->continues && !weir_turn_is_blank(last) && i < last->n_parts; i++)
        weir_buffer_append(&d->written, last->parts[i].text.text, last->parts[i].text.length);
    d->may_think = !d->written.length &&
                   weir_writer_thinks(&(weir_writer){.tokenizer = tokenizer, .request = request});
    if (!request->document) return WEIR_OK;
    read_body(d, weir_json_root(request->document), request);
    /* A caller may yet add a schema of its own, and the tools then count too. */
    if (d->tools.length || d->chosen_tool.length || d->schema) {
        d->document = request->document;
        request->document = NULL;
    }
    return d->tools.failed || d->written.failed ? weir_fail_memory(err) : WEIR_OK;
}

void weir_demands_free(weir_demands *d)
{
    weir_json_free(d->document);
    weir_buffer_free(&d->tools);
    weir_buffer_free(&d->written);
}
