/* Makes of a mended history what its template was seen to take, losing none of it. */
#include <string.h>

#include "chat/history.h"

static bool add_text(weir_request *request, weir_turn *turn, const char *text)
{
    return weir_turn_add(request, turn, (weir_part){.text = weir_span_of(text)});
}

static bool join_turn(weir_request *request, weir_turn *turn, const weir_turn *more)
{
    bool ok = !turn->n_parts || !more->n_parts || add_text(request, turn, "\n\n");
    for (size_t i = 0; ok && i < more->n_parts; i++)
        ok = weir_turn_add(request, turn, more->parts[i]);
    if (more->attachment_end) turn->attachment_end = more->attachment_end;
    turn->is_new = more->is_new;
    return ok;
}

/* Copies the turns, with an empty one more at `place`. */
static bool insert_turn(weir_request *request, size_t place, weir_role role)
{
    weir_turn *turns = weir_request_allocate(request, request->n_turns + 1, sizeof *turns);
    for (size_t i = 0; turns && i < request->n_turns; i++)
        turns[i + (i >= place)] = request->turns[i];
    if (!turns) return false;
    turns[place].role = role;
    request->turns = turns;
    request->n_turns++;
    return true;
}

static size_t count_first_systems(const weir_request *request)
{
    size_t n = 0;
    while (n < request->n_turns && request->turns[n].role == WEIR_ROLE_SYSTEM) n++;
    return n;
}

/* ---- System messages ---- */

/* A later one joins a question or a result before it: as a question of its own, it would make the
 * template drop the thoughts of the round. */
static bool fit_system_turns(weir_request *request, unsigned habits)
{
    const size_t n_first = count_first_systems(request);
    size_t n = 0;
    for (size_t i = 0; i < request->n_turns; i++) {
        weir_turn turn = request->turns[i], *last = n ? &request->turns[n - 1] : NULL;
        const unsigned needed = !i            ? WEIR_TAKES_SYSTEM
                                : i < n_first ? WEIR_TAKES_TWO_SYSTEMS
                                              : WEIR_TAKES_LATER_SYSTEM;
        const bool is_unfit = turn.role == WEIR_ROLE_SYSTEM && !(habits & needed);
        const bool ends_preamble =
            i == n_first && turn.role == WEIR_ROLE_USER && !(habits & WEIR_TAKES_SYSTEM);
        if (last && (ends_preamble || (is_unfit && last->role != WEIR_ROLE_ASSISTANT))) {
            if (!join_turn(request, last, &turn)) return false;
            continue;
        }
        if (is_unfit) turn.role = WEIR_ROLE_USER;
        request->turns[n++] = turn;
    }
    request->n_turns = n;
    return true;
}

static bool declare_tools(weir_request *request, const weir_chat_format *format)
{
    return format->declare_tools(request, &request->turns[count_first_systems(request) - 1]);
}

/* ---- Calls and results ---- */

static const weir_json *string_of(weir_request *request, const weir_json *arguments)
{
    static const weir_json none = {.type = WEIR_JSON_STRING, .text = "{}", .length = 2};
    if (weir_json_is(arguments, WEIR_JSON_OBJECT))
        return weir_request_as_string(request, arguments);
    return weir_span_trim(weir_span_of_json(arguments)).length ? arguments : &none;
}

/* Text that holds no object, as after a reply that was cut short, becomes one argument. */
static const weir_json *object_of(weir_request *request, const weir_json *arguments)
{
    static const weir_json none = {.type = WEIR_JSON_OBJECT};
    const weir_span text = weir_span_trim(weir_span_of_json(arguments));
    const weir_json *parsed = NULL;
    if (!text.length) return weir_json_is(arguments, WEIR_JSON_OBJECT) ? arguments : &none;
    if (!weir_request_parse(request, text, &parsed)) return NULL;
    if (weir_json_is(parsed, WEIR_JSON_OBJECT)) return parsed;
    weir_json *object = weir_request_allocate(request, 2, sizeof *object);
    if (!object) return NULL;
    object[0] = (weir_json){.type = WEIR_JSON_OBJECT, .items = object + 1, .length = 1};
    object[1] = *arguments;
    object[1].key = "arguments";
    object[1].key_length = (uint32_t)strlen(object[1].key);
    return object;
}

static bool spell_calls(weir_request *request, weir_turn *turn, const weir_call_spelling *s)
{
    bool ok = weir_turn_add_markup(request, turn, s->begin);
    for (size_t i = 0; ok && i < turn->n_calls; i++) {
        const weir_call *call = &turn->calls[i];
        weir_buffer name = {.quota = &request->quota};
        if (s->by_id)
            weir_buffer_append(&name, call->id.text, call->id.length);
        else
            weir_json_quote(&name, call->name.text, call->name.length);
        weir_part part = {0};
        ok =
            weir_request_keep_text(request, &name, &part.text) &&
            weir_turn_add_markup(request, turn, i ? s->between : NULL) &&
            weir_turn_add_markup(request, turn, s->before_name) &&
            weir_turn_add(request, turn, part) &&
            weir_turn_add_markup(request, turn, s->before_arguments) &&
            weir_turn_add(request, turn, (weir_part){.text = weir_span_of_json(call->arguments)}) &&
            weir_turn_add_markup(request, turn, s->after_arguments);
    }
    turn->n_calls = 0;
    return ok && weir_turn_add_markup(request, turn, s->end);
}

static bool move_text_into_thought(weir_request *request, weir_turn *turn)
{
    weir_buffer text = {.quota = &request->quota};
    weir_buffer_append(&text, turn->reasoning.text, turn->reasoning.length);
    weir_buffer_append_text(&text, "\n\n");
    weir_turn_append_content(turn, &text);
    turn->n_parts = turn->n_spare_parts = 0;
    return weir_request_keep_text(request, &text, &turn->reasoning);
}

static bool fit_calls(weir_request *request, weir_turn *turn, const weir_tokenizer *t)
{
    const unsigned habits = t->chat_template.habits;
    const bool as_text = habits & WEIR_TAKES_TEXT_ARGUMENTS || !(habits & WEIR_WRITES_CALLS);
    for (weir_call *call = turn->calls; call < turn->calls + turn->n_calls; call++) {
        if (habits & WEIR_TAKES_OBJECT_ARGUMENTS && weir_json_is(call->arguments, WEIR_JSON_OBJECT))
            continue;
        if (!(call->arguments = (as_text ? string_of : object_of)(request, call->arguments)))
            return false;
    }
    if (!(habits & WEIR_WRITES_CALLS))
        return t->format->calls ? spell_calls(request, turn, t->format->calls)
                                : weir_turn_retell(request, turn);
    return habits & WEIR_TAKES_THOUGHT_AND_TEXT || !turn->reasoning.length || !turn->n_parts ||
           move_text_into_thought(request, turn);
}

/* Each call gets a turn of its own, with its result after it. */
static bool separate_calls(weir_request *request)
{
    size_t n = request->n_turns;
    if (!weir_order_results(request)) return false;
    for (size_t i = 0; i < request->n_turns; i++) n += request->turns[i].n_calls;
    weir_turn *turns = weir_request_allocate(request, n, sizeof *turns), *next = turns;
    if (!turns) return false;
    for (const weir_turn *turn = request->turns, *end = turn + request->n_turns; turn < end;) {
        const weir_turn *caller = turn++;
        if (!caller->n_calls) *next++ = *caller;
        for (size_t i = 0; i < caller->n_calls; i++) {
            *next = i ? (weir_turn){.role = caller->role} : *caller;
            next->calls = &caller->calls[i];
            next++->n_calls = 1;
            if (turn < end && turn->role == WEIR_ROLE_TOOL &&
                (turn->call <= i || turn->call == SIZE_MAX))
                *next++ = *turn++;
        }
    }
    request->turns = turns;
    request->n_turns = (size_t)(next - turns);
    return true;
}

static bool fit_calls_and_results(weir_request *request, const weir_tokenizer *t)
{
    const unsigned habits = t->chat_template.habits;
    const bool writes_one = habits & WEIR_WRITES_CALLS && !(habits & WEIR_WRITES_TWO_CALLS);
    bool ok = !writes_one || separate_calls(request), follows_call = false;
    for (weir_turn *turn = request->turns; ok && turn < request->turns + request->n_turns; turn++) {
        if (turn->role != WEIR_ROLE_TOOL) follows_call = turn->n_calls;
        if (turn->n_calls) ok = fit_calls(request, turn, t);
        if (turn->role == WEIR_ROLE_TOOL &&
            !(habits & (follows_call ? WEIR_WRITES_RESULTS : WEIR_WRITES_STRAY_RESULTS)))
            ok = weir_turn_retell(request, turn);
    }
    return ok;
}

bool weir_template_fit(weir_request *request, const weir_tokenizer *t)
{
    const weir_chat_format *format = t->format;
    const unsigned habits = t->chat_template.habits;
    const bool lacks_tools = weir_request_usable_tools(request) && !(habits & WEIR_DECLARES_TOOLS);
    const bool tells_schema =
        request->answer_format != WEIR_ANSWER_TEXT && habits & WEIR_TELLS_SCHEMA;
    const bool lacks_system = (lacks_tools || tells_schema) && !count_first_systems(request);
    /* The turns are copied in any case. */
    if (!insert_turn(request, lacks_system ? 0 : request->n_turns, WEIR_ROLE_SYSTEM)) return false;
    request->n_turns -= !lacks_system;
    return (!format->prepare || format->prepare(request, t)) &&
           (!lacks_tools || declare_tools(request, format)) && fit_calls_and_results(request, t) &&
           fit_system_turns(request, habits);
}

/* ---- Remedies ---- */

bool weir_start_with_user(weir_request *request)
{
    const size_t n = count_first_systems(request);
    return insert_turn(request, n, WEIR_ROLE_USER) &&
           add_text(request, &request->turns[n], "[Go on.]");
}

/* It takes back the turn that weir_start_with_user added, if a user's follows that. */
bool weir_make_turns_alternate(weir_request *request)
{
    const size_t added = count_first_systems(request);
    size_t n = 0;
    for (size_t i = 0; i < request->n_turns; i++) {
        weir_turn turn = request->turns[i];
        if (!weir_turn_retell(request, &turn)) return false;
        if (i && turn.role == WEIR_ROLE_SYSTEM) turn.role = WEIR_ROLE_USER;
        if (i == added + 1 && turn.role == WEIR_ROLE_USER && added < 2) n--;
        if (!n || request->turns[n - 1].role != turn.role)
            request->turns[n++] = turn;
        else if (!join_turn(request, &request->turns[n - 1], &turn))
            return false;
    }
    request->n_turns = n;
    return true;
}
