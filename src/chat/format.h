/* Chat formats. Each is one syntax of replies, and has a row in format.c. The model's template
 * writes the prompt (template.h), unless its publisher has none. */
#ifndef WEIR_CHAT_FORMAT_H
#define WEIR_CHAT_FORMAT_H

#include "chat/request.h"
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
    WEIR_ALWAYS_THINKS = 16,  /* its template has no switch */
    WEIR_OWN_TRAIT = 32,      /* this bit and those above mean what a format likes */
};

/* How a model writes calls, for a template that leaves earlier ones out. All is markup, or NULL. */
typedef struct {
    const char *begin, *before_name, *before_arguments, *after_arguments, *between, *end;
    bool by_id; /* and not by its name as a JSON string */
} weir_call_spelling;

/* The start of a stand-in, whose turns are BEFORE role AFTER content END. */
#define WEIR_PLAIN_TURNS(before, after, end)                                                       \
    "{% for m in ([{'role': 'system', 'content': tools | tojson}] if tools else []) + messages "   \
    "%}" before "{{ m.role }}" after "{{ m.content }}" end "{% endfor %}" before "assistant" after \
    "{# keeps a last line feed #}"

typedef struct {
    const char *name;
    const char *markers[WEIR_MAX_MARKERS];
    int n_required; /* a tokenizer must have the first this many markers */
    /* If not 0: a marker without which a model cannot call, one without which it cannot think, one
     * without which it cannot see, one more that ends a turn, and one that starts a text. */
    int call_marker, thought_marker, image_marker, stop_marker, start_marker;
    /* How a template of this format writes the call Qz2(Qz3="Qz4"), or a part of that. Blanks do
     * not count. */
    const char *sample_call;
    /* If it writes none, or in another way, it must write one of these, since base models and other
     * formats have the markers too. None if the markers are proof enough. */
    const char *signatures[2];
    const char *model_type; /* NULL, or that of models which have this format and no template */
    unsigned traits;        /* of every model */
    /* A reply does not spell the types of its arguments, so they come from the tools' schemas. */
    bool has_untyped_arguments;
    bool declares_tools_later; /* in its own words: a turn's `tools` and `loaded` */
    bool orders_results;       /* as their calls are */

    /* One of these two serves a model whose template is missing, or has no tags and so is only a
     * hint: a signature. The variable `weir_hint` has that, or else the model's type. */
    void (*write)(weir_writer *writer);
    const char *stand_in; /* a template */

    /* What its templates need, or leave out; each may be NULL. False if memory runs out. */
    bool (*prepare)(weir_request *request, const weir_tokenizer *tokenizer);
    bool (*declare_tools)(weir_request *request, weir_turn *system);
    const weir_call_spelling *calls;

    const char *thought_opening; /* leads to the place WEIR_START_REASONING; may be NULL */
    const char *answer_opening;  /* stands before an answer that is continued; may be NULL */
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
    weir_chat_deepseek_v41, weir_chat_glm, weir_chat_harmony,
    weir_chat_custom; /* for a template that fits no other: thoughts, and no calls */

/* All of them, in the order in which they are tried. */
enum { WEIR_N_CHAT_FORMATS = 15 };
extern const weir_chat_format *const weir_chat_formats[WEIR_N_CHAT_FORMATS];

/* Fills `ids`, with WEIR_NO_TOKEN for those missing. False if one of those is required. */
bool weir_format_find_markers(const weir_chat_format *format, const weir_vocab *vocab,
                              int32_t ids[WEIR_MAX_MARKERS]);
/* Its own, less those that need a missing marker. */
unsigned weir_format_traits(const weir_chat_format *format, const int32_t ids[WEIR_MAX_MARKERS]);

/* These give the format that fits a text, with its markers in `ids`; or NULL. */
const weir_chat_format *weir_format_by_call(const weir_vocab *vocab, weir_span sample,
                                            int32_t ids[WEIR_MAX_MARKERS]);
const weir_chat_format *weir_format_by_signature(const weir_vocab *vocab, weir_span text,
                                                 const char *model_type,
                                                 int32_t ids[WEIR_MAX_MARKERS]);

#endif
