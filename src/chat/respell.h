/* A model may sample a text as other tokens than the tokenizer would choose. Written back as
 * history, the reply would then match nothing that was computed. */
#ifndef WEIR_CHAT_RESPELL_H
#define WEIR_CHAT_RESPELL_H

#include "chat/writer.h"

/* weir_prompt_follow. */
weir_status weir_respell(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                         const int32_t *earlier, size_t n_earlier, weir_error *err);

#endif
