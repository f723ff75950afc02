/* Errors, and notices on standard error. */
#ifndef WEIR_COMMON_MESSAGES_H
#define WEIR_COMMON_MESSAGES_H

#include "common/macros.h"
#include "weir.h"

/* The arguments may include the message that `err` already holds. */
void error_set(weir_error *err, weir_status status, const char *format, ...) PRINTF_LIKE(3);

/* Has a message speak of `name` where it spoke of a scratch folder that stood for it. */
void error_rename(weir_error *err, const char *folder, const char *name);

/* Fills `err` and yields `status`. WEIR_E_ARGUMENT is a wrong call: the program exits with 2. */
#define fail(err, status, ...) (error_set(err, status, __VA_ARGS__), (status))
#define fail_usage(err, ...) fail(err, WEIR_E_ARGUMENT, __VA_ARGS__)
#define fail_memory(err) fail(err, WEIR_E_MEMORY, "out of memory")
#define fail_errno(err, action, path)                                                              \
    fail(err, WEIR_E_IO, "cannot %s %s: %s", action, path, strerror(errno))

/* Prints one line, from any thread, in place of any progress bar. */
void notice(const char *format, ...) PRINTF_LIKE(1);

/* Sends the library's notices to `notice`. */
extern const weir_log notice_log;

/* Such as "1.5 GiB". It rounds up, so that a budget copied from a floor is enough. */
typedef struct {
    char text[24];
} size_text;
size_text format_size(double bytes);
/* Such as "2m05s". */
size_text format_duration(double seconds);

/* A malloc'd string, or NULL. */
char *format_new(const char *format, ...) PRINTF_LIKE(1);

#endif
