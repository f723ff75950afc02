/* The date that some formats tell the model at the start of a prompt. If it moved on at midnight,
 * all of a conversation would be computed again. */
#ifndef WEIR_CHAT_DATE_H
#define WEIR_CHAT_DATE_H

#include "chat/format.h"

typedef struct {
    int year, month, day; /* the last two from 1 */
} weir_date;

typedef enum { WEIR_DATE_MONTH_FIRST, WEIR_DATE_DAY_FIRST } weir_date_style;

/* How a prompt can be given another date. Zero if it holds none. */
typedef struct {
    weir_date date;
    weir_date_style style;
    weir_buffer text;       /* the segment that holds it, */
    size_t offset, length;  /* in these bytes, */
    size_t first_id, n_ids; /* and became these ids */
    /* Counts of ids: at least the system prompt's and tools', and those before the first and the
     * last answer, which are 0 if there is none. */
    size_t most_preamble, first_answer, last_answer;
} weir_dating;

/* Writes the caller's date, or today's in UTC. */
void weir_write_date(weir_writer *w, weir_date_style style);

/* How many of the ids need not be computed. */
typedef weir_status weir_reuse_finder(void *user, const weir_buffer *ids, size_t *n_found,
                                      weir_error *err);

/* weir_prompt_keep_date. */
weir_status weir_keep_date(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                           weir_reuse_finder *find, void *user, weir_error *err);

#endif
