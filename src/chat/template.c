/* Renders a request, whatever its history, and turns the text into tokens and marks. */
#include "chat/template.h"

#include "base/numbers.h"
#include "chat/writer.h"

/* ---- Rendering what the template refuses ----
 * A client sends its history again with every request, so a template that raised an exception at
 * some of it would end the conversation for good. */

static bool is_refusal(weir_status st) { return st == WEIR_E_UNSUPPORTED || st == WEIR_E_CORRUPT; }

static const weir_part question_text = {.text = {"Q", 1}};
static const weir_turn question = {WEIR_ROLE_USER, .parts = (weir_part *)&question_text,
                                   .n_parts = 1};

/* Finds the shape in which the template takes the tools, with a history that is beyond blame. */
static weir_status shape_tools(weir_rendering *r, weir_jinja_output *out, weir_error *err)
{
    const size_t n_turns = r->request->n_turns;
    weir_status st;
    r->request->n_turns = 0;
    r->sequel = &question;
    r->n_sequel = 1;
    while (is_refusal(st = weir_template_render(r, out, err)) &&
           r->tool_shape < WEIR_TOOLS_DESCRIBED)
        r->tool_shape++;
    if (st) r->tool_shape = WEIR_TOOLS_AS_GIVEN;
    r->request->n_turns = n_turns;
    r->n_sequel = 0;
    return is_refusal(st) ? WEIR_OK : st;
}

/* Puts notes in place of the texts that the template objects to, which it finds by bisection. */
static weir_status withhold_texts(weir_rendering *r, weir_jinja_output *out, weir_error *err)
{
    enum { MOST_SEARCHES = 8 }; /* after which all the later texts go */
    const size_t n = r->request->n_turns;
    size_t enough = n;
    weir_status st;
    for (int i = 0;; i++) {
        r->n_withheld = i && i < MOST_SEARCHES ? 0 : enough;
        st = weir_template_render(r, out, err);
        if (i ? !is_refusal(st) || i == MOST_SEARCHES : st) return st;
        for (size_t too_few = 0; too_few + 1 < enough;) {
            r->n_withheld = (too_few + enough) / 2;
            if ((st = weir_template_render(r, out, err)) && !is_refusal(st)) return st;
            *(st ? &too_few : &enough) = r->n_withheld;
        }
        r->request->turns[n - enough].is_withheld = true;
    }
}

static weir_status render_leniently(weir_rendering *r, weir_jinja_output *out, weir_error *err)
{
    static bool (*const remedies[])(weir_request *) = {NULL, weir_start_with_user,
                                                       weir_make_turns_alternate};
    weir_error first = {0}, later = {0};
    weir_status st = weir_template_render(r, out, &first);
    if (is_refusal(st) && !(st = shape_tools(r, out, &later))) st = first.status;
    for (size_t i = 0; is_refusal(st) && i < WEIR_COUNT(remedies); i++) {
        if (remedies[i] && !remedies[i](r->request)) return weir_fail_memory(err);
        r->n_withheld = 0;
        if (is_refusal(st = weir_template_render(r, out, &later)))
            st = withhold_texts(r, out, &later);
    }
    if (st == WEIR_E_MEMORY) return weir_fail_memory(err);
    if (!st) return WEIR_OK;
    const weir_error *cause = st == first.status || is_refusal(st) ? &first : &later;
    return weir_fail(err, cause->status, "%s", cause->message);
}

/* ---- Where later prompts will differ ---- */

static bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static size_t count_blanks_before(const char *text, size_t end)
{
    size_t n = 0;
    while (n < end && is_blank(text[end - 1 - n])) n++;
    return n;
}

/* How many bytes of the prompt stay as they are, and stay the same tokens, once two more turns
 * follow. All of them, if the template refuses those. */
static weir_status lasting_length(weir_rendering r, const weir_turn sequel[2],
                                  const weir_buffer *prompt, size_t *length, weir_error *err)
{
    weir_jinja_output later = {0};
    r.sequel = sequel;
    r.n_sequel = 2;
    const weir_status st = weir_template_render(&r, &later, NULL);
    const char *text = weir_span_of_buffer(&later.text).text;
    size_t n = 0;
    while (n < WEIR_MIN(prompt->length, later.text.length) && prompt->data[n] == text[n]) n++;
    if (is_blank(text[n])) n -= count_blanks_before(text, n); /* blanks merge */
    *length = st ? prompt->length : n;
    weir_jinja_output_free(&later);
    return st == WEIR_E_MEMORY ? weir_fail_memory(err) : WEIR_OK;
}

/* A new question may drop the thoughts since the last one. A result may follow a call whose thought
 * the client did not send back. */
static weir_status find_marks(const weir_rendering *r, const weir_buffer *prompt, size_t marks[2],
                              weir_error *err)
{
    enum { LEAST_GAP = 32 }; /* bytes, which a second snapshot is not worth */
    static const weir_json no_arguments = {.type = WEIR_JSON_OBJECT},
                           no_text = {.type = WEIR_JSON_STRING, .text = "{}", .length = 2};
    const unsigned habits = r->tokenizer->chat_template.habits;
    weir_call call = {
        {"c", 1}, {"f", 1}, habits & WEIR_TAKES_TEXT_ARGUMENTS ? &no_text : &no_arguments};
    weir_turn sequel[] = {question, question};
    sequel[0].role = WEIR_ROLE_ASSISTANT;
    weir_status st = lasting_length(*r, sequel, prompt, &marks[0], err);
    marks[1] = prompt->length;
    if (st || !weir_request_usable_tools(r->request) || !(habits & WEIR_WRITES_CALLS) ||
        marks[0] + LEAST_GAP > prompt->length)
        return st;
    sequel[0] = (weir_turn){WEIR_ROLE_ASSISTANT, .calls = &call, .n_calls = 1};
    sequel[1].role = WEIR_ROLE_TOOL;
    sequel[1].call_id = call.id;
    return lasting_length(*r, sequel, prompt, &marks[1], err);
}

/* ---- Tokens ---- */

typedef struct {
    weir_writer *w;
    const weir_jinja_output *out;
    time_t now;
    const size_t *marks; /* offsets that are still to come, and SIZE_MAX */
    size_t written;      /* bytes */
    weir_role speaker;
} tokenizing;

static void write_until(tokenizing *t, size_t end)
{
    for (;;) {
        const size_t stop = WEIR_MAX(t->written, WEIR_MIN(*t->marks, end));
        weir_write(t->w, (weir_span){t->out->text.data + t->written, stop - t->written});
        t->written = stop;
        if (*t->marks >= end) return;
        weir_write_mark(t->w);
        t->marks++;
    }
}

/* A mark within a token moves to its start. */
static void write_own_text(tokenizing *t, size_t end)
{
    const weir_encoding *encoding = &t->w->tokenizer->encoding;
    const char *text = t->out->text.data;
    for (size_t at = t->written; at < end; at = WEIR_MAX(at + 1, t->written)) {
        const int32_t id = weir_control_at(encoding, (weir_span){text + at, end - at});
        if (id == WEIR_NO_TOKEN) continue;
        const unsigned strips = weir_vocab_strips(&encoding->vocab, id);
        write_until(t, strips & WEIR_STRIPS_LEFT ? at - count_blanks_before(text, at) : at);
        t->written = at + weir_vocab_bytes(&encoding->vocab, id).length;
        while (strips & WEIR_STRIPS_RIGHT && is_blank(text[t->written])) t->written++;
        for (; *t->marks < t->written; t->marks++) weir_write_mark(t->w);
        weir_write_control(t->w, id);
    }
    write_until(t, end);
}

static void write_request_text(tokenizing *t, weir_text_origin origin, size_t end)
{
    const weir_role speaker = origin == WEIR_FROM_ANSWER    ? WEIR_ROLE_ASSISTANT
                              : origin > WEIR_FROM_PREAMBLE ? WEIR_ROLE_USER
                                                            : WEIR_ROLE_SYSTEM;
    if (speaker != t->speaker) weir_write_content_start(t->w, &(weir_turn){.role = speaker});
    t->speaker = speaker;
    if (origin == WEIR_FROM_CLOCK && t->written < end)
        weir_note_date(t->w, t->out->date_format, t->now,
                       (weir_span){t->out->text.data + t->written, end - t->written});
    write_until(t, end);
    if (origin == WEIR_FROM_ATTACHMENT) weir_write_mark(t->w);
}

static void write_output(tokenizing *t)
{
    const char *origins = t->out->origins.data;
    for (size_t end = 0; !t->w->status && end < t->out->text.length;) {
        const weir_text_origin origin = (uint8_t)origins[end];
        while (end < t->out->text.length && (uint8_t)origins[end] == origin) end++;
        if (origin == WEIR_FROM_TEMPLATE)
            write_own_text(t, end);
        else
            write_request_text(t, origin, end);
    }
}

/* ---- The whole ---- */

bool weir_output_ends_with(const weir_jinja_output *out, const char *markup)
{
    const weir_span word = weir_span_trim(weir_span_of(markup));
    const size_t end = out->text.length - count_blanks_before(out->text.data, out->text.length);
    for (size_t i = 1; i <= word.length; i++)
        if (i > end || out->origins.data[end - i] ||
            out->text.data[end - i] != word.text[word.length - i])
            return false;
    return word.length > 0;
}

/* A model that is not to think, and would, is given an empty thought. */
static void write_opening(weir_writer *w, const weir_jinja_output *out)
{
    const weir_chat_format *format = w->tokenizer->format;
    if (!weir_writer_has(w, WEIR_CAN_THINK)) return;
    const bool is_open = weir_output_ends_with(out, format->thought_opening);
    if (weir_writer_thinks(w)) {
        if (is_open) w->prompt->start = WEIR_START_REASONING;
        return;
    }
    if (!is_open && weir_writer_has(w, WEIR_ALWAYS_THINKS) &&
        !(w->tokenizer->chat_template.habits & WEIR_OPENS_THOUGHT)) {
        weir_write_mark(w);
        weir_write_markup(w, format->thought_opening);
    } else if (!is_open) {
        return;
    }
    format->end_thought(w);
}

static weir_status explain(weir_status st, weir_error *err)
{
    if (st == WEIR_E_LIMIT)
        weir_error_prefix(err, "this request expands past a limit of the chat template");
    if (!is_refusal(st)) return st;
    weir_error_prefix(err, "the chat template %s",
                      st == WEIR_E_CORRUPT ? "fails" : "refuses the request");
    if (err) err->status = WEIR_E_UNSUPPORTED;
    return WEIR_E_UNSUPPORTED;
}

void weir_template_write(weir_writer *w, weir_request *request)
{
    enum { MOST_RENDERINGS = 4 }; /* at the limit of steps; more if each takes fewer */
    const weir_tokenizer *t = w->tokenizer;
    const uint32_t effort = request->options.effort;
    weir_rendering r = {t, request,
                        .steps_left = MOST_RENDERINGS * weir_jinja_steps_for(request->n_bytes)};
    if (t->traits & WEIR_CAN_THINK && (effort != WEIR_EFFORT_DEFAULT || request->asks_to_think))
        r.thinks = effort == WEIR_EFFORT_OFF ? WEIR_NO : WEIR_YES;
    r.effort = t->chat_template.efforts[effort];
    weir_turn *const turns = request->turns;
    const size_t n_turns = request->n_turns;
    request->n_turns -= request->continues;
    weir_jinja_output out = {0};
    size_t marks[3] = {[2] = SIZE_MAX};
    weir_status st = weir_jinja_read_date(request->options.date, &r.now, w->err);
    if (!st) st = weir_template_fit(request, t) ? WEIR_OK : weir_fail_memory(w->err);
    if (!st) st = explain(render_leniently(&r, &out, w->err), w->err);
    if (!st && !out.text.length)
        st = weir_fail(w->err, WEIR_E_UNSUPPORTED, "the chat template writes nothing");
    if (!st) st = find_marks(&r, &out.text, marks, w->err);
    if (!(w->status = st)) {
        write_output(&(tokenizing){w, &out, r.now, .marks = marks});
        write_opening(w, &out);
    }
    weir_jinja_output_free(&out);
    request->turns = turns;
    request->n_turns = n_turns;
}
