#include "chat/date.h"

#include <time.h>

#include "base/numbers.h"
#include "chat/writer.h"

enum { MOST_DAYS_BACK = 31, LEAST_QUESTION_IDS = 64 };

static bool parse_date(const char *text, weir_date *date)
{
    int fields[3] = {0}, n = 0;
    for (const char *shape = "0000-00-00"; *shape; shape++, text++) {
        if (*shape == '-' ? *text != '-' : *text < '0' || *text > '9') return false;
        if (*shape == '-')
            n++;
        else
            fields[n] = fields[n] * 10 + *text - '0';
    }
    if ((*text && *text != 'T') || fields[1] < 1 || fields[1] > 12 || fields[2] < 1 ||
        fields[2] > 31)
        return false;
    *date = (weir_date){fields[0], fields[1], fields[2]};
    return true;
}

static weir_date day_before(weir_date d)
{
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30};
    if (d.day > 1) return (weir_date){d.year, d.month, d.day - 1};
    if (d.month == 1) return (weir_date){d.year - 1, 12, 31};
    const bool is_leap = d.year % 4 == 0 && (d.year % 100 || d.year % 400 == 0);
    return (weir_date){d.year, d.month - 1, lengths[d.month - 2] + (d.month == 3 && is_leap)};
}

static void append_date(weir_buffer *out, weir_date d, weir_date_style style)
{
    static const char *const months[] = {"January",   "February", "March",    "April",
                                         "May",       "June",     "July",     "August",
                                         "September", "October",  "November", "December"};
    if (style == WEIR_DATE_MONTH_FIRST)
        weir_buffer_printf(out, "%s %02d, %d", months[d.month - 1], d.day, d.year);
    else
        weir_buffer_printf(out, "%02d %.3s %d", d.day, months[d.month - 1], d.year);
}

void weir_write_date(weir_writer *w, weir_date_style style)
{
    const char *given = w->request->options.date;
    weir_dating *d = &w->prompt->dating;
    struct tm today = {.tm_mday = 1};
    gmtime_r(&(time_t){time(NULL)}, &today);
    d->date = (weir_date){today.tm_year + 1900, today.tm_mon + 1, today.tm_mday};
    if (given && !parse_date(given, &d->date) && !w->status)
        w->status = weir_fail(w->err, WEIR_E_ARGUMENT,
                              "the date \"%.40s\" is not of the form 2025-01-31", given);
    d->style = style;
    d->offset = w->segment.length;
    append_date(&w->segment, d->date, style);
    d->length = w->segment.length - d->offset;
}

/* ---- Another date ---- */

static weir_status write_ids(const weir_prompt *prompt, const weir_tokenizer *tokenizer,
                             weir_date date, weir_buffer *ids, weir_error *err)
{
    const weir_dating *d = &prompt->dating;
    const weir_span after = weir_span_skip(weir_span_of_buffer(&d->text), d->offset + d->length);
    const size_t end = (d->first_id + d->n_ids) * sizeof(int32_t);
    weir_buffer text = {0};
    weir_buffer_append(&text, d->text.data, d->offset);
    append_date(&text, date, d->style);
    weir_buffer_append(&text, after.text, after.length);
    weir_buffer_truncate(ids, 0);
    weir_buffer_append(ids, prompt->ids.data, d->first_id * sizeof(int32_t));
    ids->failed |= text.failed;
    const weir_status st = weir_encode(&tokenizer->encoding, weir_span_of_buffer(&text), ids, err);
    weir_buffer_append(ids, prompt->ids.data + end, prompt->ids.length - end);
    weir_buffer_free(&text);
    return st ? st : weir_buffer_status(ids, err);
}

/* Every mark lies after the date, so counts from the end stay the same. */
static void adopt(weir_prompt *prompt, weir_buffer *ids)
{
    size_t *marks = (void *)prompt->marks.data;
    for (size_t i = 0; i < prompt->marks.length / sizeof *marks; i++)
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
    weir_date date = d->date, best = date;
    weir_buffer ids = {0};
    size_t n_found = 0;
    weir_status st = find(user, &prompt->ids, &n_found, err);
    size_t least_left = n_ids - n_found;
    bool is_earlier = false;
    for (int i = 0; !st && i < MOST_DAYS_BACK && least_left > few_enough; i++) {
        date = day_before(date);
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
