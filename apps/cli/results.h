/* Prints a command's results as one JSON object, or as labelled lines for people. */
#ifndef WEIR_CLI_RESULTS_H
#define WEIR_CLI_RESULTS_H

#include "args.h"

/* --json */
extern const cli_flag result_flags[];

typedef struct {
    bool json;
    bool started, has_rows;
} results;

/* A NULL `label` keeps a result out of the lines for people. */
void result_text(results *out, const char *key, const char *label, const char *value);
void result_truth(results *out, const char *key, const char *label, bool value);
void result_count(results *out, const char *key, const char *label, uint64_t value);
void result_bytes(results *out, const char *key, const char *label, uint64_t value);
void result_real(results *out, const char *key, const char *label, double value);
/* In JSON alone; the text may hold NULs. */
void result_span(results *out, const char *key, const char *text, size_t length);
void results_end(const results *out);

/* A list of objects, in JSON alone. A row takes results as above. */
void results_begin_list(results *out, const char *key);
results results_begin_row(results *out);
void results_end_row(const results *row);
void results_end_list(const results *out);

/* Prints a JSON string, with U+FFFD for bytes that are not UTF-8. */
void print_json_string(const char *text, size_t length);

#endif
