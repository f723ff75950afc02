/* Builds a prompt from markers and text. Text is only ever encoded as ordinary text, so nothing in
 * a request can become structure. The first failure sticks, and later calls do nothing. */
#ifndef WEIR_CHAT_WRITER_H
#define WEIR_CHAT_WRITER_H

#include "chat/date.h"
#include "chat/demands.h"
#include "chat/json_style.h"
#include "chat/request.h"
#include "chat/tokenizer.h"

struct weir_prompt {
    weir_buffer ids;   /* int32_t */
    weir_buffer marks; /* size_t, counts of ids */
    weir_reply_start start;
    bool has_tools;              /* that the reply may call */
    weir_buffer parameter_types; /* if the format has untyped arguments */
    weir_demands demands;
    weir_dating dating;
};

struct weir_writer {
    const weir_tokenizer *tokenizer;
    const weir_request *request;
    weir_prompt *prompt;
    weir_buffer segment; /* text not yet encoded */
    uint64_t text_left;  /* bytes that may yet be encoded */
    const char *parsed;  /* the text that weir_write_parsed has in hand, or NULL */
    bool is_past_preamble;
    weir_buffer marks; /* size_t: offsets in the segment, ascending */
    weir_status status;
    weir_error *err;
};

/* Fills a zeroed prompt with a request in the tokenizer's chat format. It mends the request, and
 * may take its document. The caller frees both in any case. */
weir_status weir_write_prompt(const weir_tokenizer *tokenizer, weir_request *request,
                              weir_prompt *prompt, weir_error *err);

/* Appends the ids that close a thought, if the format has them. */
weir_status weir_write_thought_end(const weir_tokenizer *tokenizer, weir_buffer *ids,
                                   weir_error *err);

/* Call before a turn's content: the first that is not the system's gets a mark. */
void weir_write_content_start(weir_writer *w, const weir_turn *turn);

/* Marks the place reached, for a format that knows that the next prompt will differ after it. */
void weir_write_mark(weir_writer *w);

/* These add to the segment. */
void weir_write_part(weir_writer *w, const weir_turn *turn, size_t part);
void weir_write(weir_writer *w, weir_span text);
void weir_write_text(weir_writer *w, const char *text);
void weir_write_json(weir_writer *w, const weir_json *value, weir_json_style style);
/* Hands `write` the object that `text` holds; false if it holds none. */
bool weir_write_parsed(weir_writer *w, weir_span text,
                       void (*write)(weir_writer *w, const weir_json *object));

/* These end the segment and encode it. */
void weir_write_break(weir_writer *w);
void weir_write_control(weir_writer *w, int32_t id);
void weir_write_marker(weir_writer *w, int marker);
/* For a format's own fixed text, never a request's. Each marker that it spells becomes that token,
 * if the model has it. */
void weir_write_markup(weir_writer *w, const char *markup);

static inline bool weir_writer_has(const weir_writer *w, unsigned trait)
{
    return w->tokenizer->traits & trait;
}

/* Whether the reply is to start with a thought. */
bool weir_writer_thinks(const weir_writer *w);

/* weir_prompt_follow. */
weir_status weir_respell(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                         const int32_t *earlier, size_t n_earlier, weir_error *err);

#endif
