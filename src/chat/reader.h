/* Turns a reply's tokens into events and into the finished message. It does what all formats share:
 * whole characters, stop strings, and the sum of the events. A lack of memory sticks. */
#ifndef WEIR_CHAT_READER_H
#define WEIR_CHAT_READER_H

#include "chat/syntax.h"
#include "chat/writer.h"

enum { WEIR_MAX_STOPS = 256, WEIR_MAX_STOP_BYTES = 1024 };

/* What a format remembers between tokens; the meaning is the format's. */
typedef struct {
    int place; /* starts as a weir_reply_start */
    int header, word_place;
    unsigned types;
    bool has_arguments, has_parentheses, is_empty;
    bool at_edge;        /* no text has followed the last move */
    size_t n_line_feeds; /* that weir_emit_prose holds back */
    weir_buffer header_text, held;
    struct {                 /* see formats/json_calls.h */
        weir_buffer text;    /* mended; what the format has not taken yet */
        weir_buffer closers; /* of the open containers */
        bool is_in_string, is_escaped, has_called;
    } json;
    struct { /* see formats/arguments.h */
        weir_buffer value;
        unsigned types;
        bool is_open, has_arguments, is_in_value;
    } call;
} weir_format_state;

/* See doubts.c. */
typedef struct {
    int doubt;
    bool is_confirmed;
    weir_buffer held;
    size_t n_reasoning_tokens; /* when it began to hold */
    /* Of the content so far: */
    bool has_begun, is_in_line, is_fenced;
    unsigned n_ticks; /* that the line starts with; over 3 once anything else has come */
    char last[2];
} weir_doubts;

struct weir_reader {
    const weir_tokenizer *tokenizer;
    const weir_chat_format *format; /* NULL: raw */
    weir_format_state state;
    weir_doubts doubts;
    bool has_tools;
    bool continues;       /* the prompt has the start of the answer */
    bool has_exact_calls; /* the request demands that a grammar hold all of the reply */
    weir_buffer tool_names, parameter_types;

    void (*on_event)(void *user, const weir_event *event);
    void *user;
    weir_buffer stops; /* each ends in a NUL */
    const char *stop;  /* the one that matched */

    weir_buffer undecoded; /* the first bytes of a character, and then the token that follows */
    weir_buffer reasoning, content;
    size_t content_sent; /* the rest may be the start of a stop string */
    weir_buffer calls;   /* as JSON, up to the last call's arguments */
    weir_buffer arguments, call_id, call_name;
    size_t call_id_prefix_length;
    uint32_t n_calls;
    size_t n_reasoning_tokens;
    weir_buffer quoted, message;

    bool ended, failed;
    const char *finish_reason; /* set once finished */
};

/* Fills a zeroed reader, which the caller frees in any case. Without a prompt the reply is raw. */
weir_status weir_reader_init(weir_reader *r, const weir_tokenizer *tokenizer,
                             const weir_prompt *prompt, const weir_reply_options *options,
                             weir_error *err);
void weir_reader_free(weir_reader *r);
weir_status weir_reader_push(weir_reader *r, int32_t id, weir_error *err);
/* `complete`: the model ended its turn. */
weir_status weir_reader_finish(weir_reader *r, bool complete, weir_reply_result *result,
                               weir_error *err);

/* Text and markers reach a format through these. */
void weir_doubts_text(weir_reader *r, weir_span text);
void weir_doubts_marker(weir_reader *r, int marker);
void weir_doubts_end(weir_reader *r, bool complete);

bool weir_reader_knows_tool(const weir_reader *r, weir_span name);

/* For formats. */
void weir_emit_reasoning(weir_reader *r, weir_span text);
void weir_emit_content(weir_reader *r, weir_span text);
/* Reasoning or content, as the place says, without the line feeds that only set it off from a tag:
 * those on either side of a weir_reader_move. */
void weir_emit_prose(weir_reader *r, weir_span text);
void weir_reader_move(weir_reader *r, int place);
void weir_emit_call(weir_reader *r, weir_span name);
void weir_emit_arguments(weir_reader *r, weir_span json);
void weir_emit_syntax(weir_reader *r, const char *json);
/* The same for text that is a JSON string, and for text that stands inside one. */
void weir_emit_quoted_argument(weir_reader *r, weir_span text);
void weir_emit_escaped_arguments(weir_reader *r, weir_span text);

/* The parsed text, which the caller frees; NULL if it is not JSON. */
weir_json_document *weir_reader_parse(weir_reader *r, weir_span text);

/* JSON's word for Python's True, False or None; any other text as it is. */
weir_span weir_json_spelling(weir_span text);

#endif
