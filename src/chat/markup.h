/* Tells a model's structure from its words, among added tokens that lack the `special` flag.
 *
 * Publishers leave the flag off tags such as <tool_call> so that they show in a reply. Those are
 * structure all the same, and users' text must not become one. The tags that a fine-tune adds for
 * its task look alike, but are words, which its users type. */
#ifndef WEIR_CHAT_MARKUP_H
#define WEIR_CHAT_MARKUP_H

#include "chat/tokenizer.h"

/* Those that stand in a template, or in what it writes. */
void weir_reserve_tags(weir_vocab *vocab, weir_span text);

/* The last step of loading: it needs the format and the stop tokens. */
weir_status weir_reserve_markup(weir_tokenizer *tokenizer, weir_error *err);

#endif
