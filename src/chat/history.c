#include "chat/history.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "chat/json_style.h"

/* The functions here that give false have run out of memory. */

/* ---- Finding by name ---- */

typedef struct {
    weir_span name;
    size_t place;
    bool is_loaded; /* of a tool */
} entry;

static int compare(weir_span a, weir_span b)
{
    if (a.length != b.length) return a.length < b.length ? -1 : 1;
    return memcmp(a.text, b.text, a.length);
}

static int by_name(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    const int order = compare(a->name, b->name);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

/* The first of that name among sorted entries, or NULL. */
static entry *find(entry *entries, size_t n, weir_span name)
{
    size_t low = 0;
    for (size_t high = n; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare(entries[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return name.length && low < n && !compare(entries[low].name, name) ? &entries[low] : NULL;
}

static bool link_results(weir_request *request)
{
    entry *calls = NULL;
    size_t n_calls = 0;
    for (weir_turn *turn = request->turns; turn < request->turns + request->n_turns; turn++) {
        const entry *call = find(calls, n_calls, turn->call_id);
        turn->call = call ? call->place : SIZE_MAX;
        if (turn->role != WEIR_ROLE_ASSISTANT || !(n_calls = turn->n_calls)) continue;
        if (!(calls = weir_request_allocate(request, n_calls, sizeof *calls))) return false;
        for (size_t i = 0; i < n_calls; i++) calls[i] = (entry){turn->calls[i].id, .place = i};
        qsort(calls, n_calls, sizeof *calls, by_name);
    }
    return true;
}

typedef struct {
    weir_turn turn;
    size_t place;
} result;

static int by_call(const void *left, const void *right)
{
    const result *a = left, *b = right;
    if (a->turn.call != b->turn.call) return a->turn.call < b->turn.call ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

bool weir_order_results(weir_request *request)
{
    weir_turn *turn = request->turns, *const end = turn + request->n_turns;
    for (size_t n; turn < end; turn += WEIR_MAX(n, 1)) {
        for (n = 0; turn + n < end && turn[n].role == WEIR_ROLE_TOOL;) n++;
        if (n < 2) continue;
        result *results = weir_request_allocate(request, n, sizeof *results);
        if (!results) return false;
        for (size_t i = 0; i < n; i++) results[i] = (result){turn[i], i};
        qsort(results, n, sizeof *results, by_call);
        for (size_t i = 0; i < n; i++) turn[i] = results[i].turn;
    }
    return true;
}

/* ---- Turns as text ---- */

void weir_turn_append_content(const weir_turn *turn, weir_buffer *text)
{
    for (size_t i = 0; i < turn->n_parts; i++)
        weir_buffer_append(text, turn->parts[i].text.text, turn->parts[i].text.length);
}

static bool set_content(weir_request *request, weir_turn *turn, weir_buffer *text)
{
    turn->n_parts = turn->n_spare_parts = 0;
    turn->attachment_end = NULL;
    return weir_turn_add_buffer(request, turn, text);
}

bool weir_turn_retell(weir_request *request, weir_turn *turn)
{
    if (!turn->n_calls && turn->role != WEIR_ROLE_TOOL) return true;
    weir_buffer text = {.quota = &request->quota};
    if (turn->role == WEIR_ROLE_TOOL) {
        turn->role = WEIR_ROLE_USER;
        weir_buffer_append_text(&text, "[A tool's result:]\n");
    }
    weir_turn_append_content(turn, &text);
    for (const weir_call *call = turn->calls; turn->n_calls; call++, turn->n_calls--) {
        const weir_span arguments = weir_span_of_json(call->arguments);
        weir_buffer_append_text(&text, text.length ? "\n[Called " : "[Called ");
        weir_buffer_append(&text, call->name.text, call->name.length);
        if (call->arguments) weir_buffer_append_text(&text, " with ");
        weir_buffer_append(&text, arguments.text, arguments.length);
        if (weir_json_is(call->arguments, WEIR_JSON_OBJECT))
            weir_json_write(&text, call->arguments, WEIR_STYLE_SPACED);
        weir_buffer_append_text(&text, "]");
    }
    return set_content(request, turn, &text);
}

/* ---- Tools ----
 * A deferred tool is declared where it is first referred to, and not at the start, which would
 * change with each one that an agent loads. */

typedef struct {
    weir_request *request;
    bool declares_later; /* the format does */
    const weir_json *given;
    entry *deferred; /* sorted; their places are in `given` */
    size_t n_deferred;
    weir_json *callable; /* the items of the request's */
} tool_list;

static bool is_deferral(const weir_json *member)
{
    return weir_span_is(weir_span_of_key(member), "defer_loading");
}

/* Without its `defer_loading`, which is not for the model. */
static bool add_callable(tool_list *t, const weir_json *tool)
{
    weir_json *copy = &t->callable[t->request->callable.length++];
    *copy = *tool;
    if (!weir_json_get(tool, "defer_loading")) return true;
    weir_json *members = weir_request_allocate(t->request, tool->length, sizeof *members);
    if (!members) return false;
    copy->items = members;
    copy->length = 0;
    for (uint32_t i = 0; i < tool->length; i++)
        if (!is_deferral(&tool->items[i])) members[copy->length++] = tool->items[i];
    return true;
}

/* Makes a deferred tool callable, if that is its name and it is not yet. */
static bool load(tool_list *t, weir_span name)
{
    entry *tool = find(t->deferred, t->n_deferred, name);
    if (!tool || tool->is_loaded) return true;
    tool->is_loaded = true;
    return add_callable(t, &t->given->items[tool->place]);
}

/* An array of the tools that became callable after the first `n`. */
static weir_json added_after(const tool_list *t, uint32_t n)
{
    return (weir_json){.type = WEIR_JSON_ARRAY,
                       .items = t->callable + n,
                       .length = t->request->callable.length - n};
}

static void declare(weir_buffer *text, const weir_json *tool)
{
    weir_buffer_append_text(text, "[This tool can be called from now on:]\n");
    weir_json_write(text, tool, WEIR_STYLE_SPACED);
    weir_buffer_append_text(text, "\n");
}

static bool resolve_reference(tool_list *t, weir_part *part)
{
    const uint32_t n = t->request->callable.length;
    if (!load(t, part->text)) return false;
    weir_buffer text = {.quota = &t->request->quota};
    if (t->request->callable.length > n && !t->declares_later) {
        declare(&text, &t->callable[n]);
    } else {
        weir_buffer_append_text(&text, "[Tool: ");
        weir_buffer_append(&text, part->text.text, part->text.length);
        weir_buffer_append_text(&text, "]\n");
    }
    part->is_reference = false;
    return weir_request_keep_text(t->request, &text, &part->text);
}

static bool add_tools_of_turn(tool_list *t, weir_turn *turn)
{
    const uint32_t n_before = t->request->callable.length;
    for (size_t i = 0; i < turn->n_parts; i++)
        if (turn->parts[i].is_reference && !resolve_reference(t, &turn->parts[i])) return false;
    turn->loaded = added_after(t, n_before);
    /* A client that sums up its history may drop the reference to a tool that is in use. */
    for (size_t i = 0; i < turn->n_calls; i++)
        if (!load(t, turn->calls[i].name)) return false;
    for (uint32_t i = 0; turn->tools && i < turn->tools->length; i++)
        if (!add_callable(t, &turn->tools->items[i])) return false;
    if (!turn->tools || t->declares_later) return true;
    weir_buffer text = {.quota = &t->request->quota};
    weir_turn_append_content(turn, &text);
    if (text.length) weir_buffer_append_text(&text, "\n");
    for (uint32_t i = 0; i < turn->tools->length; i++) declare(&text, &turn->tools->items[i]);
    return set_content(t->request, turn, &text);
}

static bool list_tools(weir_request *request, const weir_tokenizer *tokenizer)
{
    const bool declares_later =
        tokenizer->format->declares_tools_later && !tokenizer->chat_template.parsed;
    static const weir_json none = {.type = WEIR_JSON_ARRAY};
    tool_list t = {request, declares_later, .given = request->tools ? request->tools : &none};
    const uint32_t n_given = t.given->length;
    size_t n = n_given;
    for (size_t i = 0; i < request->n_turns; i++)
        if (request->turns[i].tools) n += request->turns[i].tools->length;
    if (!(t.callable = weir_request_allocate(request, n, sizeof *t.callable)) ||
        !(t.deferred = weir_request_allocate(request, n_given, sizeof *t.deferred)))
        return false;
    request->callable = added_after(&t, 0);
    for (uint32_t i = 0; i < n_given; i++) {
        const weir_json *tool = &t.given->items[i];
        if (weir_json_is(weir_json_get(tool, "defer_loading"), WEIR_JSON_TRUE))
            t.deferred[t.n_deferred++] = (entry){weir_tool_name(tool), .place = i};
        else if (!add_callable(&t, tool))
            return false;
    }
    qsort(t.deferred, t.n_deferred, sizeof *t.deferred, by_name);
    request->first_tools = request->callable;
    request->tools = request->first_tools.length ? &request->first_tools : NULL;
    for (size_t i = 0; i < request->n_turns; i++)
        if (!add_tools_of_turn(&t, &request->turns[i])) return false;
    return load(&t, request->chosen_tool);
}

/* ---- The whole ---- */

static weir_status refuse(const weir_tokenizer *tokenizer, const char *feature, weir_error *err)
{
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s are not supported in this model's %s chat format; leave them out", feature,
                     tokenizer->format->name);
}

weir_status weir_history_mend(weir_request *request, const weir_tokenizer *tokenizer,
                              weir_error *err)
{
    const bool can_call = tokenizer->traits & WEIR_CAN_CALL;
    if (!can_call && weir_request_usable_tools(request) &&
        tokenizer->chat_template.habits & WEIR_WRITES_CALLS)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "tools are not supported: weir cannot read the syntax of calls that this "
                         "model's chat template uses; leave them out");
    if (!can_call && weir_request_usable_tools(request)) return refuse(tokenizer, "tools", err);
    for (weir_turn *turn = request->turns; turn < request->turns + request->n_turns; turn++)
        for (size_t i = 0; !(tokenizer->traits & WEIR_CAN_SEE) && i < turn->n_parts; i++) {
            if (!turn->parts[i].is_image) continue;
            if (turn->is_new) return refuse(tokenizer, "images", err);
            turn->parts[i] = (weir_part){.text = weir_span_of(WEIR_NOTE_IMAGE)};
        }
    bool ok = list_tools(request, tokenizer);
    if (!can_call) request->callable.length = 0;
    for (size_t i = 0; ok && !can_call && i < request->n_turns; i++)
        ok = weir_turn_retell(request, &request->turns[i]);
    ok = ok && link_results(request);
    if (ok && tokenizer->format->orders_results) ok = weir_order_results(request);
    return ok ? WEIR_OK : weir_fail_memory(err);
}
