/* Chat formats. Each is one file that writes prompts and reads replies, and a row in format.c. */
#ifndef WEIR_CHAT_FORMAT_H
#define WEIR_CHAT_FORMAT_H

#include "text/vocab.h"

typedef struct weir_writer weir_writer;
typedef struct weir_reader weir_reader;

/* A marker is a control token that a format knows, by its place in the format's list. */
enum { WEIR_MAX_MARKERS = 12, WEIR_MARKER_END_OF_TURN = 0 };

/* Where a prompt leaves the model. */
typedef enum { WEIR_START_CONTENT, WEIR_START_REASONING, WEIR_START_RAW } weir_reply_start;

typedef struct {
    const char *name;
    const char *markers[WEIR_MAX_MARKERS];
    int n_required; /* a tokenizer must have the first this many markers */
    /* The model's template must hold one of these, since base models and other formats have the
     * markers too. None if the markers are proof enough. */
    const char *signatures[2];
    void (*write)(weir_writer *writer);
    /* Writes what leads from the place WEIR_START_REASONING to the answer. May be NULL. */
    void (*end_thought)(weir_writer *writer);

    /* Without these, all of a reply's text is content. Text arrives as valid UTF-8. */
    void (*read_text)(weir_reader *reader, weir_span text);
    void (*read_marker)(weir_reader *reader, int marker);
    void (*read_end)(weir_reader *reader, bool complete);
} weir_chat_format;

extern const weir_chat_format weir_chat_k3, weir_chat_k2, weir_chat_granite, weir_chat_chatml,
    weir_chat_llama3;

/* The format that fits, or NULL. Fills `marker_ids`, with WEIR_NO_TOKEN for those missing. */
const weir_chat_format *weir_chat_format_for(const weir_vocab *vocab, weir_span chat_template,
                                             int32_t marker_ids[WEIR_MAX_MARKERS]);

/* The first fixed text that a template writes between `before` and `after`, such as its default
 * system prompt; empty if there is none. */
weir_span weir_template_literal(weir_span chat_template, const char *before, const char *after);

#endif
