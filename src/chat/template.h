/* A model's chat template writes its prompts.
 *
 * probe.c renders samples at load, to learn the syntax of replies and what the template can take.
 * fit.c makes a history into that. variables.c renders it, and template.c makes tokens and marks of
 * the result: only bytes that the template itself wrote can spell a control token. */
#ifndef WEIR_CHAT_TEMPLATE_H
#define WEIR_CHAT_TEMPLATE_H

#include "chat/format.h"
#include "chat/request.h"
#include "jinja/jinja.h"

/* What a template was seen to do. */
enum {
    WEIR_TAKES_PART_LISTS = 1, /* shifted left by a weir_role */
    WEIR_TAKES_SYSTEM = 1 << 4,
    WEIR_TAKES_TWO_SYSTEMS = 1 << 5,
    WEIR_TAKES_LATER_SYSTEM = 1 << 6, /* and leaves it in its place */
    WEIR_DECLARES_TOOLS = 1 << 7,
    WEIR_WRITES_CALLS = 1 << 8,
    WEIR_WRITES_TWO_CALLS = 1 << 9, /* of one message */
    WEIR_WRITES_RESULTS = 1 << 10,
    WEIR_WRITES_STRAY_RESULTS = 1 << 11,   /* which follow no call */
    WEIR_TAKES_THOUGHT_AND_TEXT = 1 << 12, /* beside a call */
    WEIR_TAKES_TEXT_ARGUMENTS = 1 << 13,   /* and copies them */
    WEIR_TAKES_OBJECT_ARGUMENTS = 1 << 14,
    WEIR_NEEDS_NULL_BESIDE_CALLS = 1 << 15,
    WEIR_NEEDS_PART_LISTS = 1 << 16,
    WEIR_OPENS_THOUGHT = 1 << 17,
    WEIR_NEEDS_THOUGHTS = 1 << 18, /* if only empty ones */
    WEIR_TELLS_SCHEMA = 1 << 19,   /* a system message's `response_format` */
};

enum { WEIR_N_EFFORTS = WEIR_EFFORT_MEDIUM + 1 };
enum { WEIR_BOS_TOKEN, WEIR_EOS_TOKEN, WEIR_N_NAMED_TOKENS = 4 };

/* "bos_token", "eos_token" and so on, which are keys of the tokenizer's files and variables. */
extern const char *const weir_token_names[WEIR_N_NAMED_TOKENS];

typedef struct {
    weir_buffer source;          /* empty if the model has none */
    weir_jinja_template *parsed; /* NULL if the format has a writer, or there is no format */
    weir_error fault;            /* why the source cannot be parsed */
    unsigned habits;
    const char *efforts[WEIR_N_EFFORTS]; /* its `reasoning_effort` for each; NULL: none */
    char tokens[WEIR_N_NAMED_TOKENS][64];
} weir_chat_template;

/* Where a byte of the rendered text came from. */
typedef enum {
    WEIR_FROM_TEMPLATE, /* or from its format's own markup */
    WEIR_FROM_CLOCK = JINJA_ORIGIN_CLOCK,
    WEIR_FROM_PREAMBLE, /* system messages, tools and settings */
    WEIR_FROM_QUESTION, /* users' messages and tools' results */
    WEIR_FROM_ATTACHMENT,
    WEIR_FROM_ANSWER,
} weir_text_origin;

/* ---- probe.c ---- */

/* Sets a tokenizer's format, markers and traits, and the rest of its template from the source.
 * `end_id` is WEIR_NO_TOKEN, or a token that the format lacks and with which the template ends an
 * answer. A template that the caller chose is used even where the format has a writer. */
weir_status weir_template_probe(weir_tokenizer *t, bool is_chosen, int32_t *end_id,
                                weir_error *err);

/* ---- fit.c: these change a request's turns, and give false if memory has run out ---- */

bool weir_template_fit(weir_request *request, const weir_tokenizer *t);
/* For a history that the template refuses all the same. Each is more drastic than the last. */
bool weir_start_with_user(weir_request *request);
bool weir_make_turns_alternate(weir_request *request);

/* ---- variables.c ---- */

typedef enum {
    WEIR_TOOLS_AS_GIVEN,
    WEIR_TOOLS_COMPLETED, /* with every field that a template may count on; no tools are a list */
    WEIR_TOOLS_DESCRIBED, /* with their schemas moved into their descriptions */
} weir_tool_shape;

typedef struct {
    const weir_tokenizer *tokenizer;
    weir_request *request;
    const weir_turn *sequel; /* [n_sequel] turns after the request's */
    size_t n_sequel;
    size_t n_withheld; /* this many turns at the end, but not a new one, show only a note */
    weir_tool_shape tool_shape;
    weir_setting thinks;
    const char *effort; /* may be NULL */
    bool is_finished;   /* no reply is to follow */
    time_t now;
    uint64_t steps_left; /* for this rendering and any later ones */
} weir_rendering;

weir_status weir_template_render(weir_rendering *r, weir_jinja_output *out, weir_error *err);

/* ---- template.c ---- */

/* Leaves the request's turns as they were. */
void weir_template_write(weir_writer *w, weir_request *request);

/* Whether the template's own text ends with this, but for blanks. `markup` may be NULL. */
bool weir_output_ends_with(const weir_jinja_output *out, const char *markup);

#endif
