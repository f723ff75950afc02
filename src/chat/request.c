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

/* ---- Memory ---- */

/* A request without repeats needs up to 80 bytes for each of its own to be parsed, and 90 to merge
 * one endless word. */
static uint64_t most_memory(const weir_request *request)
{
    return 256 * request->n_bytes + 4 * WEIR_MIB;
}

uint64_t weir_request_most_text(const weir_request *request)
{
    return 16 * request->n_bytes + (256 << 10);
}

static bool is_held_by_caller(const weir_request *request)
{
    return request->options.max_bytes && request->options.max_bytes < most_memory(request);
}

void weir_request_limit(weir_request *request, uint64_t n_bytes)
{
    request->n_bytes = n_bytes;
    request->quota.most =
        is_held_by_caller(request) ? request->options.max_bytes : most_memory(request);
    request->blocks.quota = request->parsed.quota = &request->quota;
}

weir_status weir_request_fail_memory(const weir_request *request, weir_error *err)
{
    if (!request->quota.was_exceeded) return weir_fail_memory(err);
    if (is_held_by_caller(request))
        return weir_fail(err, WEIR_E_BUDGET,
                         "writing this prompt takes more than the %s allowed; shorten it",
                         weir_size(request->options.max_bytes).text);
    return weir_fail(err, WEIR_E_LIMIT,
                     "this request of %s expands past its limit of %s of memory; use shorter tool "
                     "names and flatter schemas",
                     weir_size(request->n_bytes).text, weir_size(most_memory(request)).text);
}

char *weir_request_keep(weir_request *request, weir_buffer *buffer)
{
    enum { BLOCK_HEADER = 32 }; /* the allocator's */
    weir_buffer_extend(buffer, 0);
    char *block = buffer->data;
    const bool fits = !buffer->failed && weir_quota_take(&request->quota, BLOCK_HEADER);
    if (fits) weir_buffer_append(&request->blocks, (const void *)&block, sizeof block);
    if (fits && !request->blocks.failed) return block;
    weir_buffer_free(buffer);
    return NULL;
}

bool weir_request_keep_text(weir_request *request, weir_buffer *buffer, weir_span *text)
{
    const char *kept = weir_request_keep(request, buffer);
    if (kept) *text = (weir_span){kept, buffer->length};
    return kept != NULL;
}

void *weir_request_allocate(weir_request *request, size_t n, size_t item_bytes)
{
    weir_buffer buffer = {.quota = &request->quota};
    weir_buffer_zeros(&buffer, n < SIZE_MAX / item_bytes ? n * item_bytes : SIZE_MAX);
    return weir_request_keep(request, &buffer);
}

bool weir_request_parse(weir_request *request, weir_span text, const weir_json **value)
{
    weir_json_document **document = weir_buffer_zeros(&request->parsed, sizeof(void *));
    if (!document ||
        !weir_quota_take(&request->quota, weir_json_peak_bytes(text.text, text.length)))
        return false;
    const weir_status st = weir_json_parse(text.text, text.length, document, NULL);
    *value = st ? NULL : weir_json_root(*document);
    return st != WEIR_E_MEMORY;
}

void weir_request_free(weir_request *request)
{
    weir_json_document **parsed = (void *)request->parsed.data;
    for (size_t i = 0; i < request->parsed.length / sizeof(void *); i++) weir_json_free(parsed[i]);
    weir_buffer_free(&request->parsed);
    void **blocks = (void **)(void *)request->blocks.data;
    for (size_t i = 0; i < request->blocks.length / sizeof *blocks; i++) free(blocks[i]);
    weir_buffer_free(&request->blocks);
    weir_json_free(request->document);
}

/* ---- Turns ---- */

weir_status weir_request_reserve(weir_request *request, size_t n, weir_error *err)
{
    if (!n) return weir_fail(err, WEIR_E_ARGUMENT, "there are no messages; give at least one");
    if (!(request->turns = weir_request_allocate(request, n, sizeof *request->turns)))
        return weir_fail_memory(err);
    request->n_turns = n;
    return WEIR_OK;
}

weir_status weir_turn_from_message(weir_request *request, weir_turn *turn,
                                   const weir_message *message, weir_error *err)
{
    const weir_status st = weir_role_parse(weir_span_of(message->role), &turn->role, err);
    if (st) return st;
    if ((message->n_images && !message->images) || (message->content_length && !message->content))
        return weir_fail(err, WEIR_E_ARGUMENT, "its content or images are NULL but have a length");
    if (!(turn->parts =
              weir_request_allocate(request, (size_t)message->n_images + 1, sizeof *turn->parts)))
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
    turn->is_new = true; /* the caller feeds its images, so no note can stand in for one */
    turn->reasoning = weir_span_of(message->reasoning);
    turn->name = turn->call_id = turn->tool = weir_span_of(NULL);
    return WEIR_OK;
}

bool weir_turn_add(weir_request *request, weir_turn *turn, weir_part part)
{
    if (!turn->n_spare_parts) {
        weir_part *parts = weir_request_allocate(request, 2 * turn->n_parts + 2, sizeof *parts);
        if (!parts) return false;
        for (size_t i = 0; i < turn->n_parts; i++) parts[i] = turn->parts[i];
        turn->parts = parts;
        turn->n_spare_parts = turn->n_parts + 2;
    }
    turn->n_spare_parts--;
    turn->parts[turn->n_parts++] = part;
    turn->has_part_list = false;
    return true;
}

bool weir_turn_add_markup(weir_request *request, weir_turn *turn, const char *markup)
{
    return !markup ||
           weir_turn_add(request, turn, (weir_part){weir_span_of(markup), .is_markup = true});
}

bool weir_turn_add_buffer(weir_request *request, weir_turn *turn, weir_buffer *text)
{
    weir_part part = {0};
    return weir_request_keep_text(request, text, &part.text) && weir_turn_add(request, turn, part);
}

bool weir_turn_is_blank(const weir_turn *turn)
{
    for (size_t i = 0; i < turn->n_parts; i++)
        if (turn->parts[i].is_image || weir_span_trim(turn->parts[i].text).length) return false;
    return true;
}

const weir_json *weir_tool_function(const weir_json *tool)
{
    const weir_json *function = weir_json_get(tool, "function");
    return function ? function : tool;
}

weir_span weir_tool_name(const weir_json *tool)
{
    return weir_span_of_json(weir_json_get(weir_tool_function(tool), "name"));
}
