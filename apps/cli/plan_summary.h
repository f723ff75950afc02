/* The sentences that a plan opens with: whether it fits, how long it takes, and what else would. */
#ifndef WEIR_CLI_PLAN_SUMMARY_H
#define WEIR_CLI_PLAN_SUMMARY_H

#include "args.h"

typedef struct {
    const cli_args *args;
    const char *path;
    const weir_options *options;
    const weir_plan *plan;
    const weir_info *info;
    const weir_forecast *forecast; /* may be NULL */
    uint64_t free_bytes;           /* of the disk; UNKNOWN_SIZE if that does not matter */
} plan_facts;

void print_plan_summary(const plan_facts *facts);

#endif
