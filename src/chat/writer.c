#include "chat/writer.h"

#include "base/numbers.h"
#include "chat/history.h"
#include "chat/parameter_types.h"

/* A few tokens are computed again for less than a snapshot costs. */
enum { LEAST_MARKED_IDS = 16, LONGEST_HEADER = 32 /* bytes, such as "user\n" */ };

/* A turn that has reasoning and no content leaves the thought open. */
static void write_start_of_reply(weir_writer *w, const weir_turn *turn)
{
    if (w->prompt->start == WEIR_START_REASONING) {
        weir_write(w, turn->reasoning);
        if (weir_turn_is_blank(turn)) return;
        w->tokenizer->format->end_thought(w);
        w->prompt->start = WEIR_START_CONTENT;
    }
    if (!weir_turn_is_blank(turn)) weir_write_markup(w, w->tokenizer->format->answer_opening);
    weir_write_content_start(w, turn);
    for (size_t i = 0; i < turn->n_parts; i++)
        weir_write(w,
                   turn->parts[i].is_image ? weir_span_of(WEIR_NOTE_IMAGE) : turn->parts[i].text);
}

weir_status weir_write_prompt(const weir_tokenizer *tokenizer, weir_request *request,
                              weir_prompt *prompt, weir_error *err)
{
    const weir_chat_template *template = &tokenizer->chat_template;
    if (template->fault.status)
        return weir_fail(
            err, WEIR_E_UNSUPPORTED,
            "this model's chat template is damaged: %s; give another (--chat-template) "
            "or use raw mode (--raw)",
            template->fault.message);
    if (!tokenizer->format)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "this model has no chat format; give a template (--chat-template), or use "
                         "raw mode (--raw) to continue plain text");
    const weir_status st = weir_history_mend(request, tokenizer, err);
    if (st) return st;
    weir_request history = *request;
    history.n_turns -= request->continues;
    weir_writer w = {.tokenizer = tokenizer, .request = &history, .prompt = prompt, .err = err};
    w.text_left = weir_request_most_text(request);
    weir_buffer *const kept[] = {
        &prompt->ids,           &prompt->marks,           &prompt->parameter_types,
        &prompt->demands.tools, &prompt->demands.written, &prompt->dating.text};
    w.segment.quota = w.marks.quota = &request->quota;
    for (size_t i = 0; i < WEIR_COUNT(kept); i++) kept[i]->quota = &request->quota;
    if (template->parsed)
        weir_template_write(&w, request);
    else
        tokenizer->format->write(&w);
    if (request->continues) write_start_of_reply(&w, &request->turns[history.n_turns]);
    prompt->has_tools = request->callable.length && request->tool_choice != WEIR_TOOLS_NONE;
    if (tokenizer->format->has_untyped_arguments)
        weir_parameter_types_list(&request->callable, &prompt->parameter_types);
    w.segment.failed |= prompt->parameter_types.failed;
    weir_write_break(&w);
    weir_buffer_free(&w.segment);
    weir_buffer_free(&w.marks);
    if (!w.status) w.status = weir_demands_take(&prompt->demands, tokenizer, request, err);
    for (size_t i = 0; i < WEIR_COUNT(kept); i++) kept[i]->quota = NULL;
    return w.status;
}

weir_status weir_write_thought_end(const weir_tokenizer *tokenizer, weir_buffer *ids,
                                   weir_error *err)
{
    const weir_chat_format *format = tokenizer->format;
    if (!format || !format->end_thought ||
        tokenizer->marker_ids[format->thought_marker] == WEIR_NO_TOKEN)
        return WEIR_OK;
    weir_prompt prompt = {.ids = *ids};
    weir_writer w = {
        .tokenizer = tokenizer, .prompt = &prompt, .text_left = UINT64_MAX, .err = err};
    format->end_thought(&w);
    weir_write_break(&w);
    weir_buffer_free(&w.segment);
    *ids = prompt.ids;
    return w.status;
}

static size_t count_ids(const weir_writer *w) { return w->prompt->ids.length / sizeof(int32_t); }

static void add_mark(weir_writer *w, size_t n_ids)
{
    const size_t *marks = (const void *)w->prompt->marks.data;
    const size_t n_marks = w->prompt->marks.length / sizeof *marks;
    if (n_ids < LEAST_MARKED_IDS || (n_marks && n_ids <= marks[n_marks - 1])) return;
    weir_buffer_append(&w->prompt->marks, &n_ids, sizeof n_ids);
    if (!w->status) w->status = weir_buffer_status(&w->prompt->marks, w->err);
}

/* For each offset, marks the last of the segment's ids, from `first` on, that ends within it. */
static void place_marks(weir_writer *w, size_t first)
{
    const int32_t *ids = (const void *)w->prompt->ids.data;
    const size_t *offsets = (const void *)w->marks.data;
    for (size_t i = 0, bytes = 0; i < w->marks.length / sizeof *offsets; i++) {
        for (; first < count_ids(w); first++) {
            const size_t more = weir_vocab_bytes(&w->tokenizer->encoding.vocab, ids[first]).length;
            if (bytes + more > offsets[i]) break;
            bytes += more;
        }
        add_mark(w, first);
    }
    weir_buffer_truncate(&w->marks, 0);
}

static void mark_offset(weir_writer *w, size_t offset)
{
    weir_buffer_append(&w->marks, &offset, sizeof offset);
    w->segment.failed |= w->marks.failed;
}

void weir_write_content_start(weir_writer *w, const weir_turn *turn)
{
    weir_dating *dating = &w->prompt->dating;
    if (turn->role == WEIR_ROLE_ASSISTANT) dating->last_answer = count_ids(w);
    if (!dating->first_answer) dating->first_answer = dating->last_answer;
    if (w->is_past_preamble || turn->role == WEIR_ROLE_SYSTEM) return;
    dating->most_preamble = count_ids(w) + w->segment.length;
    w->is_past_preamble = true;
    mark_offset(w, w->segment.length > LONGEST_HEADER ? w->segment.length : 0);
}

void weir_write_mark(weir_writer *w) { mark_offset(w, w->segment.length); }

void weir_write_part(weir_writer *w, const weir_turn *turn, size_t part)
{
    const weir_span text = turn->parts[part].text;
    if (turn->attachment_end && part + 1 == turn->n_parts)
        mark_offset(w, w->segment.length + (size_t)(turn->attachment_end - text.text));
    weir_write(w, text);
}

void weir_write(weir_writer *w, weir_span text)
{
    if (!w->status) weir_buffer_append(&w->segment, text.text, text.length);
}

void weir_write_text(weir_writer *w, const char *text) { weir_write(w, weir_span_of(text)); }

void weir_write_json(weir_writer *w, const weir_json *value, weir_json_style style)
{
    if (!w->status) weir_json_write(&w->segment, value, style);
}

bool weir_write_parsed(weir_writer *w, weir_span text,
                       void (*write)(weir_writer *w, const weir_json *object))
{
    const uint64_t bytes = weir_json_peak_bytes(text.text, text.length);
    w->segment.failed |= !weir_quota_take(w->segment.quota, bytes);
    if (w->segment.failed) return true; /* that shows later */
    weir_json_document *document;
    w->segment.failed |= weir_json_parse(text.text, text.length, &document, NULL) == WEIR_E_MEMORY;
    const bool is_object = document && weir_json_is(weir_json_root(document), WEIR_JSON_OBJECT);
    w->parsed = text.text;
    if (is_object) write(w, weir_json_root(document));
    w->parsed = NULL;
    weir_json_free(document);
    w->segment.quota->held -= bytes;
    return is_object;
}

static weir_text_place segment_place(const weir_writer *w)
{
    const int32_t *ids = (const void *)w->prompt->ids.data;
    if (!count_ids(w)) return w->request ? WEIR_TEXT_FIRST : WEIR_TEXT_CONTINUED;
    const weir_token_kind last =
        weir_vocab_kind(&w->tokenizer->encoding.vocab, ids[count_ids(w) - 1]);
    return last >= WEIR_TOKEN_MARKUP ? WEIR_TEXT_AFTER_MARKER : WEIR_TEXT_CONTINUED;
}

/* If the segment, which became the ids from `first` on, is the one with the date. */
static void keep_dated_segment(weir_writer *w, size_t first)
{
    weir_dating *d = &w->prompt->dating;
    if (!d->length || d->text.length) return;
    weir_buffer_append(&d->text, w->segment.data, w->segment.length);
    d->first_id = first;
    d->n_ids = count_ids(w) - first;
    w->status = weir_buffer_status(&d->text, w->err);
}

void weir_write_break(weir_writer *w)
{
    const size_t first = count_ids(w);
    if (!w->status && w->segment.length > w->text_left)
        w->status = weir_fail(w->err, WEIR_E_LIMIT,
                              "this request of %s expands past its limit of %s of prompt; use "
                              "shorter tool names and flatter schemas",
                              weir_size(w->request->n_bytes).text,
                              weir_size(weir_request_most_text(w->request)).text);
    w->text_left = weir_saturating_sub(w->text_left, w->segment.length);
    if (!w->status) w->status = weir_buffer_status(&w->segment, w->err);
    if (!w->status)
        w->status = weir_encode_at(&w->tokenizer->encoding, weir_span_of_buffer(&w->segment),
                                   segment_place(w), &w->prompt->ids, w->err);
    if (!w->status) keep_dated_segment(w, first);
    if (!w->status) place_marks(w, first);
    weir_buffer_truncate(&w->segment, 0);
}

void weir_write_control(weir_writer *w, int32_t id)
{
    weir_write_break(w);
    weir_buffer_append(&w->prompt->ids, &id, sizeof id);
}

void weir_write_marker(weir_writer *w, int marker)
{
    const int32_t id = w->tokenizer->marker_ids[marker];
    if (!w->status && id == WEIR_NO_TOKEN)
        w->status = weir_fail(w->err, WEIR_E_UNSUPPORTED,
                              "the request needs the token %s, which this model does not have",
                              w->tokenizer->format->markers[marker]);
    weir_write_control(w, id);
}

/* If `*markup` starts with a marker that the model has, moves past it. Otherwise gives -1. */
static int take_marker(const weir_tokenizer *t, weir_span *markup)
{
    for (int i = 0; i < WEIR_MAX_MARKERS; i++)
        if (t->marker_ids[i] != WEIR_NO_TOKEN && weir_span_take(markup, t->format->markers[i]))
            return i;
    return -1;
}

void weir_write_markup(weir_writer *w, const char *markup)
{
    for (weir_span rest = weir_span_of(markup); rest.length;) {
        const int marker = take_marker(w->tokenizer, &rest);
        if (marker >= 0) {
            weir_write_marker(w, marker);
            continue;
        }
        const size_t plain = 1 + strcspn(rest.text + 1, "<");
        weir_write(w, (weir_span){rest.text, plain});
        rest = weir_span_skip(rest, plain);
    }
}

bool weir_writer_thinks(const weir_writer *w)
{
    const uint32_t effort = w->request->options.effort;
    if (!weir_writer_has(w, WEIR_CAN_THINK) || effort == WEIR_EFFORT_OFF) return false;
    return effort != WEIR_EFFORT_DEFAULT || w->request->asks_to_think ||
           !weir_writer_has(w, WEIR_THINKS_IF_ASKED);
}
