#include "history.h"

/* A note is longer than the least that causes one, so their number bounds the prompt's growth. */
enum { MOST_NOTES = 1024 };

static bool is_instruction(const json_t *turn)
{
    const json_t *role = field_of(turn, "role");
    return is_text(role, "system") || is_text(role, "developer");
}

static bool is_reply(const json_t *turn) { return is_text(field_of(turn, "role"), "assistant"); }

void history_enter(api_request *r, const json_t *turns, size_t index)
{
    const json_t *turn = json_array_get(turns, index);
    const json_t *before = index ? json_array_get(turns, index - 1) : NULL;
    const bool is_last = index + 1 == json_array_size(turns);
    /* A user's message after a result holds that tool's attachments. One after another user's
     * message may be an agent's, or follow one that was refused. */
    const bool is_question = is_last && (!before || (is_text(field_of(turn, "role"), "user") &&
                                                     (is_reply(before) || is_instruction(before))));
    r->is_history = !is_question && !r->fault.status;
}

json_t *history_take_note(api_request *r, bool is_history)
{
    if (!is_history || r->fault.status != 400) return NULL;
    byte_buffer text = {0};
    if (r->n_notes++ < MOST_NOTES) bytes_printf(&text, "[Left out: %s]", r->fault.message);
    json_t *note = text.failed ? NULL : lenient_string(text.data ? text.data : "");
    bytes_free(&text);
    r->fault = (api_fault){0};
    if (!note) fault_memory(&r->fault);
    return note;
}

void history_excuse(api_request *r, json_t *message)
{
    json_t *note = history_take_note(r, r->is_history);
    chat_add_text(r, message, note, true);
    json_decref(note);
}

void history_add_other(api_request *r, json_t *message, json_t *part)
{
    json_t *text = json_is_string(part) ? part : field_of(part, "text");
    if (!json_is_string(text)) text = field_of(part, "content");
    if (json_is_string(text)) {
        chat_add_text(r, message, text, true);
        return;
    }
    fault_field(&r->fault, "content", "of type \"%.40s\" cannot be read; send its text",
                type_of(part));
    history_excuse(r, message);
}

void history_add_value(api_request *r, json_t *message, json_t *value, bool is_paragraph)
{
    if (!value || json_is_string(value) || json_is_array(value)) {
        chat_add_text(r, message, value, is_paragraph);
        return;
    }
    if (!r->is_history) fault_field(&r->fault, "content", "must be a string or an array");
    byte_buffer dumped = {0};
    bytes_add_json(&dumped, json_incref(value));
    json_t *text = bytes_string(&dumped);
    if (!text) fault_memory(&r->fault);
    chat_add_text(r, message, text, is_paragraph);
    json_decref(text);
    bytes_free(&dumped);
}

const char *history_role(api_request *r, const json_t *message)
{
    const json_t *role = field_of(message, "role");
    if (is_reply(message)) return "assistant";
    if (is_instruction(message)) return "system";
    if (is_text(role, "tool") || is_text(role, "function")) return "tool";
    if (!r->is_history && !is_text(role, "user"))
        fault_field(&r->fault, "role", "must be user, assistant or system, not \"%.40s\"",
                    json_is_string(role) ? json_string_value(role) : "");
    return "user";
}
