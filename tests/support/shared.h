/* Test data that lives outside the repository, in ../shared. */
#ifndef WEIR_TESTS_SHARED_H
#define WEIR_TESTS_SHARED_H

typedef struct {
    char text[512];
} shared_file;

/* The path of `name`, such as "conformance/text/kimi-tokenize.jsonl". If it is missing, the
 * running test is skipped with a message, or fails when CI is set: call it before allocating. */
shared_file shared_path(const char *name);

#endif
