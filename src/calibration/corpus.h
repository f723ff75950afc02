/* The calibration text, as windows of token ids. Each window is a sequence of its own. */
#ifndef WEIR_CALIBRATION_CORPUS_H
#define WEIR_CALIBRATION_CORPUS_H

#include "chat/tokenizer.h"

enum {
    WEIR_WINDOW_TOKENS = 512,
    WEIR_MAX_WINDOWS = 32,
    WEIR_MIN_CORPUS_TOKENS = 64,
    WEIR_MAX_CORPUS_BYTES = 64 << 20,
};

/* The build makes these from text.txt and chats.txt. A NUL ends each. */
extern const unsigned char weir_shipped_text[], weir_shipped_chats[];

typedef struct {
    int32_t ids[WEIR_MAX_WINDOWS * WEIR_WINDOW_TOKENS];
    uint32_t starts[WEIR_MAX_WINDOWS + 1]; /* in `ids`; the last window's end follows its start */
    uint32_t n_windows;
} weir_corpus;

typedef struct {
    uint32_t most_windows, window_tokens, vocab_size;
} weir_corpus_limits;

/* Of a text that is longer than the limits allow, it takes evenly spaced windows. `chats` has a
 * chat request on each line, or is empty; about one window in twelve is the start of one of those,
 * as the model's template writes it. WEIR_E_ARGUMENT if the text is too short or too long, and the
 * message then lacks its name. */
weir_status weir_corpus_cut(weir_corpus *corpus, const weir_tokenizer *tokenizer, weir_span text,
                            weir_span chats, weir_corpus_limits limits, weir_error *err);

static inline uint32_t weir_corpus_tokens(const weir_corpus *corpus)
{
    return corpus->starts[corpus->n_windows];
}

#endif
