#include "chat/request.h"

#include <stdlib.h>

#include "base/numbers.h"

static const char *const role_names[] = {"system", "user", "assistant", "tool"};

const char *weir_role_name(weir_role role) { return role_names[role]; }

weir_status weir_role_parse(weir_span name, weir_role *role, weir_error *err)
{
    if (weir_span_is(name, "developer")) name = weir_span_of("system");
    for (size_t i = 0; i < WEIR_COUNT(role_names); i++)
        if (weir_span_is(name, role_names[i])) {
            *role = (weir_role)i;
            return WEIR_OK;
        }
    return weir_fail(err, WEIR_E_ARGUMENT,
                     "unknown role \"%.*s\"; use system, developer, user, assistant or tool",
                     WEIR_SPAN_QUOTED(name));
}

weir_status weir_request_reserve(weir_request *request, size_t n, weir_error *err)
{
    if (!n) return weir_fail(err, WEIR_E_ARGUMENT, "there are no messages; give at least one");
    if (!(request->turns = calloc(n, sizeof *request->turns))) return weir_fail_memory(err);
    request->n_turns = n;
    return WEIR_OK;
}

weir_status weir_turn_from_message(weir_turn *turn, const weir_message *message, weir_error *err)
{
    const weir_status st = weir_role_parse(weir_span_of(message->role), &turn->role, err);
    if (st) return st;
    if ((message->n_images && !message->images) || (message->content_length && !message->content))
        return weir_fail(err, WEIR_E_ARGUMENT, "its content or images are NULL but have a length");
    if (!(turn->parts = calloc((size_t)message->n_images + 1, sizeof *turn->parts)))
        return weir_fail_memory(err);
    for (uint32_t i = 0; i < message->n_images; i++) {
        const weir_image_size size = message->images[i];
        if (!size.width || !size.height)
            return weir_fail(err, WEIR_E_ARGUMENT, "images[%u] has no width or height", i);
        turn->parts[turn->n_parts++] = (weir_part){.is_image = true, .size = size};
    }
    turn->parts[turn->n_parts++].text = message->content_length
                                            ? (weir_span){message->content, message->content_length}
                                            : weir_span_of(message->content);
    const weir_span content = turn->parts[turn->n_parts - 1].text;
    if (message->attached_length > content.length)
        return weir_fail(err, WEIR_E_ARGUMENT, "its attached_length is more than its content has");
    if (message->attached_length || message->n_images)
        turn->attachment_end = content.text + message->attached_length;
    turn->reasoning = weir_span_of(message->reasoning);
    turn->name = turn->call_id = turn->tool = weir_span_of(NULL);
    return WEIR_OK;
}

void weir_request_free(weir_request *request)
{
    for (size_t i = 0; i < request->n_turns; i++) {
        free(request->turns[i].parts);
        free(request->turns[i].calls);
    }
    free(request->turns);
    weir_json_free(request->document);
}

size_t weir_turn_find_call(const weir_turn *turn, weir_span id)
{
    for (size_t i = 0; id.length && i < turn->n_calls; i++)
        if (weir_span_equal(turn->calls[i].id, id)) return i;
    return turn->n_calls;
}

bool weir_turn_is_blank(const weir_turn *turn)
{
    for (size_t i = 0; i < turn->n_parts; i++)
        if (turn->parts[i].is_image || weir_span_trim(turn->parts[i].text).length) return false;
    return true;
}

static bool is_one_text(const weir_turn *turn)
{
    return turn->n_parts == 1 && !turn->parts->is_image && !turn->attachment_end;
}

weir_turn weir_turn_without_first_line_feeds(const weir_turn *turn, weir_part *content)
{
    weir_turn changed = *turn;
    if (!is_one_text(turn)) return changed;
    *content = (weir_part){.text = turn->parts->text};
    while (weir_span_take(&content->text, "\n")) continue;
    changed.parts = content;
    return changed;
}

weir_turn weir_turn_lift_thought(const weir_turn *turn, weir_part *content)
{
    weir_turn lifted = *turn;
    if (turn->reasoning.length || !is_one_text(turn)) return lifted;
    weir_span text = turn->parts->text, thought;
    if (!weir_span_take(&text, "<think>") || !weir_span_cut(&text, "</think>", &thought))
        return lifted;
    *content = (weir_part){.text = text};
    lifted.parts = content;
    lifted.reasoning = weir_span_trim_line_feeds(thought);
    return weir_turn_without_first_line_feeds(&lifted, content);
}

size_t weir_request_first_answer(const weir_request *request)
{
    size_t first = request->n_turns;
    for (size_t i = first; i-- && request->turns[i].role != WEIR_ROLE_USER;)
        if (request->turns[i].role == WEIR_ROLE_ASSISTANT) first = i;
    return first;
}

const weir_json *weir_tool_function(const weir_json *tool)
{
    const weir_json *function = weir_json_get(tool, "function");
    return function ? function : tool;
}
