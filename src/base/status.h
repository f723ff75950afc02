/* Errors for the caller and notices for the user. */
#ifndef WEIR_BASE_STATUS_H
#define WEIR_BASE_STATUS_H

#include "weir.h"

#define WEIR_PRINTF(format_index)                                                                  \
    __attribute__((format(__printf__, format_index, (format_index) + 1)))

/* Control characters in messages become '?', since names from files end up on terminals. */
void weir_error_set(weir_error *err, weir_status status, const char *format, ...) WEIR_PRINTF(3);

/* Fills `err`, which may be NULL, and yields `status`. A macro, so that analysers see the value. */
#define weir_fail(err, status, ...) (weir_error_set(err, status, __VA_ARGS__), (status))
#define weir_fail_memory(err) weir_fail(err, WEIR_E_MEMORY, "out of memory")

/* Puts "<text>: " before the message already in `err`. */
void weir_error_prefix(weir_error *err, const char *format, ...) WEIR_PRINTF(2);

/* Replaces the first `pairs[i][0]` in the message with `pairs[i][1]`, for each i in turn. */
void weir_error_reword(weir_error *err, const char *const pairs[][2], size_t n_pairs);

void weir_notice(const weir_log *log, const char *format, ...) WEIR_PRINTF(2);

/* Reports progress; WEIR_E_CANCELLED if the callback says stop. */
weir_status weir_report(const weir_progress *progress, uint64_t done, uint64_t total,
                        weir_error *err);

/* A size for messages, such as "1.5 GiB". It rounds up, so that a floor quoted from it is met. */
typedef struct {
    char text[24];
} weir_size_text;
weir_size_text weir_size(uint64_t bytes);

#endif
