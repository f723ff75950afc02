/* What the libFuzzer targets share. An input that stands for several files has them separated by
 * FUZZ_SEPARATOR, and a target with several modes takes the mode from the first part. */
#ifndef WEIR_TESTS_FUZZ_HARNESS_H
#define WEIR_TESTS_FUZZ_HARNESS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "text/span.h"

#define FUZZ_SEPARATOR "\x1e\x1e"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) require(condition, #condition)

static inline void require(bool holds, const char *condition)
{
    if (holds) return;
    fprintf(stderr, "does not hold: %s\n", condition);
    abort();
}

/* Empty once the input has run out. */
static inline weir_span next_part(weir_span *input)
{
    weir_span part;
    weir_span_cut(input, FUZZ_SEPARATOR, &part);
    return part;
}

static inline uint8_t next_mode(weir_span *input)
{
    const weir_span part = next_part(input);
    return part.length ? (uint8_t)part.text[0] : 0;
}

/* A refusal must explain itself, and small inputs never exhaust memory. */
static inline bool accepted(weir_status st, const weir_error *err)
{
    REQUIRE(!st || (st != WEIR_E_MEMORY && err->status == st && err->message[0]));
    return !st;
}

/* The start of a safetensors file, with its header padded to a multiple of `unit` less `gap`. */
static inline void append_header(weir_buffer *file, weir_span header, size_t unit, size_t gap)
{
    const uint64_t length = weir_round_up(8 + header.length + gap, unit) - 8 - gap;
    weir_buffer_append(file, &length, sizeof length);
    weir_buffer_append(file, header.text, header.length);
    weir_buffer_printf(file, "%*s", (int)(length - header.length), "");
}

#endif
