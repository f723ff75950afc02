/* What a reply must fit, however the clients of OpenAI, llama.cpp, vLLM or SGLang say it. */
#ifndef WEIR_SERVER_ANSWER_FORMAT_H
#define WEIR_SERVER_ANSWER_FORMAT_H

#include "request.h"

/* Sets the chat's response_format or, if there is no chat, the raw schema. A dialect with a field
 * of its own gives that as `format`, shaped as response_format, or as a strict `schema`; else they
 * are NULL. A kind of constraint that is not enforced is a fault. */
void read_answer_format(api_request *r, json_t *format, json_t *schema);

#endif
