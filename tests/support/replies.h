/* Reads replies through the public functions, checking every event. */
#ifndef WEIR_TESTS_REPLIES_H
#define WEIR_TESTS_REPLIES_H

#include "support/texts.h"

typedef struct {
    weir_reply_start start;
    weir_finish finish;
    const char *const *stops; /* ends in NULL, or is NULL */
} reply_setting;

/* Checks that the events are valid UTF-8 and add up to the result. `outcome` becomes the finish
 * reason, a space and the message. */
void read_reply(const weir_tokenizer *t, const weir_buffer *ids, reply_setting setting,
                weir_buffer *outcome);
/* The same for a reply to a real prompt, whose start counts and not the setting's. */
void read_reply_to(const weir_tokenizer *t, const weir_prompt *prompt, const weir_buffer *ids,
                   reply_setting setting, weir_buffer *outcome);

/* The same reply with one token for each byte of its text. */
void split_into_bytes(const weir_tokenizer *t, const weir_buffer *ids, weir_buffer *split);

#endif
