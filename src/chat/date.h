/* The date that some formats tell the model at the start of a prompt. If it moved on at midnight,
 * all of a conversation would be computed again. */
#ifndef WEIR_CHAT_DATE_H
#define WEIR_CHAT_DATE_H

#include <time.h>

#include "chat/format.h"

/* How a prompt can be given another date. Zero if it holds none. */
typedef struct {
    time_t date;
    char format[48];        /* strftime's */
    weir_buffer text;       /* the segment that holds it, */
    size_t offset, length;  /* in these bytes, */
    size_t first_id, n_ids; /* and became these ids */
    /* Counts of ids: at least the system prompt's and tools', and those before the first and the
     * last answer, which are 0 if there is none. */
    size_t most_preamble, first_answer, last_answer;
} weir_dating;

/* Call before writing `text`, which a template made of the clock. Only the first counts, and only
 * if it is the date in that format. */
void weir_note_date(weir_writer *w, const char *format, time_t date, weir_span text);

/* How many of the ids need not be computed. */
typedef weir_status weir_reuse_finder(void *user, const weir_buffer *ids, size_t *n_found,
                                      weir_error *err);

/* weir_prompt_keep_date. */
weir_status weir_keep_date(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                           weir_reuse_finder *find, void *user, weir_error *err);

#endif
