/* Chat formats. Each writes prompts and reads replies, and has a row in format.c. */
#ifndef WEIR_CHAT_FORMAT_H
#define WEIR_CHAT_FORMAT_H

#include "text/vocab.h"

typedef struct weir_writer weir_writer;
typedef struct weir_reader weir_reader;
typedef struct weir_reply_syntax weir_reply_syntax;

/* A marker is a control token that a format knows, by its place in the format's list. */
enum { WEIR_MAX_MARKERS = 16, WEIR_MARKER_END_OF_TURN = 0 };

/* Where a prompt leaves the model. */
typedef enum { WEIR_START_CONTENT, WEIR_START_REASONING, WEIR_START_RAW } weir_reply_start;

/* What sets apart the models that share a format. */
enum {
    WEIR_CAN_CALL = 1,
    WEIR_CAN_SEE = 2,
    WEIR_CAN_THINK = 4,
    WEIR_THINKS_IF_ASKED = 8, /* and not by default */
    WEIR_OWN_TRAIT = 16,      /* this bit and those above mean what a format likes */
};

/* A model has the traits if its template holds the text. */
typedef struct {
    const char *text;
    unsigned traits;
} weir_clue;

typedef struct {
    const char *name;
    const char *markers[WEIR_MAX_MARKERS];
    int n_required; /* a tokenizer must have the first this many markers */
    /* If not 0: a marker without which a model cannot call, one without which it cannot think, one
     * without which it cannot see, and one more that ends a turn. */
    int call_marker, thought_marker, image_marker, stop_marker;
    /* The model's template must hold one of these, since base models and other formats have the
     * markers too. None if the markers are proof enough. */
    const char *signatures[2];
    const char *model_type; /* NULL, or that of models which have this format and no template */
    unsigned traits;        /* of every model */
    weir_clue clues[8];
    /* A reply does not spell the types of its arguments, so they come from the tools' schemas. */
    bool has_untyped_arguments;
    bool declares_tools_later; /* in its own words: a turn's `tools` and `loaded` */
    bool has_one_system_turn;  /* at the start */
    bool orders_results;       /* as their calls are */
    void (*write)(weir_writer *writer);
    /* Writes what leads from the place WEIR_START_REASONING to the answer. May be NULL. */
    void (*end_thought)(weir_writer *writer);

    const weir_reply_syntax *syntax;
    /* Without these, all of a reply's text is content. Text arrives as valid UTF-8. */
    void (*read_text)(weir_reader *reader, weir_span text);
    void (*read_marker)(weir_reader *reader, int marker);
    void (*read_end)(weir_reader *reader, bool complete);
    bool (*is_in_string)(const weir_reader *reader); /* of a call's arguments; may be NULL */
} weir_chat_format;

extern const weir_chat_format weir_chat_k3, weir_chat_k2, weir_chat_granite, weir_chat_qwen35,
    weir_chat_qwen3, weir_chat_chatml, weir_chat_gemma4, weir_chat_deepseek_v3,
    weir_chat_deepseek_v31, weir_chat_llama3, weir_chat_deepseek_v32, weir_chat_deepseek_v4,
    weir_chat_deepseek_v41, weir_chat_glm, weir_chat_harmony;

/* All of them, in the order in which they are tried. */
enum { WEIR_N_CHAT_FORMATS = 15 };
extern const weir_chat_format *const weir_chat_formats[WEIR_N_CHAT_FORMATS];

/* The format that fits, or NULL. Fills `marker_ids`, with WEIR_NO_TOKEN for those missing. */
const weir_chat_format *weir_chat_format_for(const weir_vocab *vocab, weir_span chat_template,
                                             const char *model_type,
                                             int32_t marker_ids[WEIR_MAX_MARKERS]);

unsigned weir_chat_traits(const weir_chat_format *format, weir_span chat_template,
                          const int32_t marker_ids[WEIR_MAX_MARKERS]);

/* The first fixed text that a template writes between `before` and `after`, such as its default
 * system prompt; empty if there is none. */
weir_span weir_template_literal(weir_span chat_template, const char *before, const char *after);

#endif
