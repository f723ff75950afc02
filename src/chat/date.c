#include "chat/date.h"

#include <stdio.h>

#include "base/numbers.h"
#include "chat/writer.h"

enum { DAY = 24 * 60 * 60, MOST_DAYS_BACK = 31, LEAST_QUESTION_IDS = 64 };

void weir_note_date(weir_writer *w, const char *format, time_t date, weir_span text)
{
    weir_dating *d = &w->prompt->dating;
    if (d->length) return;
    weir_buffer whole = {0};
    weir_jinja_write_date(&whole, format, date);
    w->segment.failed |= whole.failed;
    if (weir_span_equal(weir_span_of_buffer(&whole), text)) {
        snprintf(d->format, sizeof d->format, "%s", format);
        d->date = date;
        d->offset = w->segment.length;
        d->length = text.length;
    }
    weir_buffer_free(&whole);
}

/* ---- Another date ---- */

static weir_status write_ids(const weir_prompt *prompt, const weir_tokenizer *tokenizer,
                             time_t date, weir_buffer *ids, weir_error *err)
{
    const weir_dating *d = &prompt->dating;
    const weir_span after = weir_span_skip(weir_span_of_buffer(&d->text), d->offset + d->length);
    const size_t end = (d->first_id + d->n_ids) * sizeof(int32_t);
    weir_buffer text = {0};
    weir_buffer_append(&text, d->text.data, d->offset);
    weir_jinja_write_date(&text, d->format, date);
    weir_buffer_append(&text, after.text, after.length);
    weir_buffer_truncate(ids, 0);
    weir_buffer_append(ids, prompt->ids.data, d->first_id * sizeof(int32_t));
    ids->failed |= text.failed;
    const weir_status st = weir_encode(&tokenizer->encoding, weir_span_of_buffer(&text), ids, err);
    weir_buffer_append(ids, prompt->ids.data + end, prompt->ids.length - end);
    weir_buffer_free(&text);
    return st ? st : weir_buffer_status(ids, err);
}

/* After the date, counts from the end stay the same. */
static void adopt(weir_prompt *prompt, weir_buffer *ids)
{
    size_t *marks = (void *)prompt->marks.data;
    for (size_t i = 0; i < prompt->marks.length / sizeof *marks; i++)
        if (marks[i] > prompt->dating.first_id)
            marks[i] += ids->length / sizeof(int32_t) - prompt->ids.length / sizeof(int32_t);
    weir_buffer_free(&prompt->ids);
    weir_buffer_free(&prompt->dating.text);
    prompt->ids = *ids;
    *ids = (weir_buffer){0};
}

/* What counts is how many ids are left to compute. A snapshot shows that the conversation is the
 * same if it reaches the first answer; or, before there is one, if it has half of a long question.
 */
weir_status weir_keep_date(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                           weir_reuse_finder *find, void *user, weir_error *err)
{
    const weir_dating *d = &prompt->dating;
    const size_t n_ids = prompt->ids.length / sizeof(int32_t);
    const size_t n_asked = weir_saturating_sub(n_ids, d->most_preamble);
    if (!d->text.length || (!d->first_answer && n_asked < LEAST_QUESTION_IDS)) return WEIR_OK;
    const size_t most_left = d->first_answer ? n_ids - d->first_answer : n_asked / 2;
    const size_t few_enough = d->last_answer ? n_ids - d->last_answer : 1;
    time_t date = d->date, best = date;
    weir_buffer ids = {0};
    size_t n_found = 0;
    weir_status st = find(user, &prompt->ids, &n_found, err);
    size_t least_left = n_ids - n_found;
    bool is_earlier = false;
    for (int i = 0; !st && i < MOST_DAYS_BACK && least_left > few_enough; i++) {
        date -= DAY;
        if ((st = write_ids(prompt, tokenizer, date, &ids, err)) ||
            (st = find(user, &ids, &n_found, err)))
            break;
        const size_t n_left = ids.length / sizeof(int32_t) - n_found;
        if (n_left > most_left || n_left >= least_left) continue;
        least_left = n_left;
        best = date;
        is_earlier = true;
    }
    if (!st && is_earlier && !(st = write_ids(prompt, tokenizer, best, &ids, err)))
        adopt(prompt, &ids);
    weir_buffer_free(&ids);
    return st;
}
