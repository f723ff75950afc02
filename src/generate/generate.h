/* Samples a reply, token by token. */
#ifndef WEIR_GENERATE_GENERATE_H
#define WEIR_GENERATE_GENERATE_H

#include "engine/context.h"

/* weir_generate, where `options`, its sampling and its reuse have every field. */
weir_status weir_context_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                                  const weir_generate_options *options, weir_finish *finish,
                                  weir_error *err);

#endif
