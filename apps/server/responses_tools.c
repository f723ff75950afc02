#include "responses_tools.h"

enum { MOST_NAMESPACE_BYTES = 256 }; /* it is repeated in each tool's name */

json_t *responses_tool_name(const json_t *holder)
{
    json_t *space = field_of(holder, "namespace"), *name = field_of(holder, "name");
    if (!json_is_string(name)) return NULL;
    if (!json_string_length(space) || is_text(space, "functions")) return json_incref(name);
    return json_sprintf("%s__%s", json_string_value(space), json_string_value(name));
}

static json_t *custom_schema(const json_t *tool)
{
    const char *grammar = json_string_value(field_of(field_of(tool, "format"), "definition"));
    json_t *description = grammar ? json_sprintf("Plain text in this grammar:\n%s", grammar)
                                  : json_string("Plain text.");
    return json_pack("{s:s, s:{s:{s:s, s:o}}, s:[s], s:b}", "type", "object", "properties", "input",
                     "type", "string", "description", description, "required", "input",
                     "additionalProperties", false);
}

static bool is_client_search(const json_t *tool)
{
    return has_type(tool, "tool_search") && is_text(field_of(tool, "execution"), "client");
}

static void read_tool(responses_tools *tools, json_t *tool, json_t *space, json_t *message)
{
    api_request *r = tools->request;
    json_t *declaration = json_copy(tool);
    chat_set(r, declaration, "namespace", space ? json_incref(space) : json_null());
    if (is_client_search(tool)) chat_set(r, declaration, "name", json_string(SEARCH_TOOL));
    need_field(r, declaration, "name", JSON_STRING);
    json_t *name = responses_tool_name(declaration);
    json_t *description = read_field(r, tool, "description", JSON_STRING);
    json_t *schema = has_type(tool, "custom")
                         ? custom_schema(tool)
                         : json_incref(read_field(r, tool, "parameters", JSON_OBJECT));
    const bool is_deferred = message || (tools->has_search && read_flag(r, tool, "defer_loading"));
    const char *key = json_string_value(name);
    if (!r->fault.status && (!tools->allowed || field_of(tools->allowed, key))) {
        /* Two searches may find the same tool. */
        if (!message || !field_of(r->tools, key))
            chat_add_tool(r, declaration, name, description, schema, is_deferred);
        if (message) chat_add_reference(r, message, name);
    }
    json_decref(schema);
    json_decref(declaration);
    json_decref(name);
}

static void read_list(responses_tools *tools, const json_t *holder, json_t *space, json_t *message)
{
    api_request *r = tools->request;
    if (json_string_length(space) > MOST_NAMESPACE_BYTES)
        fault_field(&r->fault, "tools", "may have a namespace's name of at most %d bytes",
                    MOST_NAMESPACE_BYTES);
    size_t i;
    json_t *tool, *list = read_field(r, holder, "tools", JSON_ARRAY);
    json_array_foreach (list, i, tool) tools->has_search |= is_client_search(tool);
    json_array_foreach (list, i, tool) {
        if (r->fault.status) return;
        if (has_type(tool, "function") || has_type(tool, "custom") || is_client_search(tool))
            read_tool(tools, tool, space, message);
        else if (has_type(tool, "namespace"))
            read_list(tools, tool, need_field(r, tool, "name", JSON_STRING), message);
        else if (holder == r->body)
            tools->hosted = type_of(tool);
    }
}

responses_tools responses_tools_begin(api_request *r)
{
    size_t i;
    json_t *item, *choice = field_of(r->body, "tool_choice");
    responses_tools tools = {r, has_type(choice, "allowed_tools") ? json_object() : NULL, false,
                             NULL};
    json_array_foreach (tools.allowed ? field_of(choice, "tools") : NULL, i, item) {
        json_t *name =
            has_type(item, "tool_search") ? json_string(SEARCH_TOOL) : responses_tool_name(item);
        if (name) chat_set(r, tools.allowed, json_string_value(name), name);
    }
    read_list(&tools, r->body, NULL, NULL);
    return tools;
}

void responses_tools_add(responses_tools *tools, const json_t *item, json_t *message)
{
    read_list(tools, item, NULL, message);
}

void responses_tools_end(responses_tools *tools)
{
    api_request *r = tools->request;
    json_t *choice = field_of(r->body, "tool_choice");
    if (tools->allowed) choice = need_field(r, choice, "mode", JSON_STRING);
    json_decref(tools->allowed);
    if (json_is_string(choice)) {
        chat_set(r, r->chat, "tool_choice", json_incref(choice));
    } else if (has_type(choice, "function") || has_type(choice, "custom")) {
        need_field(r, choice, "name", JSON_STRING);
        json_t *name = responses_tool_name(choice);
        chat_choose_tool(r, name);
        json_decref(name);
    } else if (choice) {
        fault_field(&r->fault, "tool_choice", "of type \"%.40s\" is not supported; name a function",
                    type_of(choice));
    }
    if (field_of(r->body, "parallel_tool_calls"))
        chat_set(r, r->chat, "parallel_tool_calls",
                 json_boolean(read_flag(r, r->body, "parallel_tool_calls")));
}
