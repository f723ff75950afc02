/* The checks of `weir doctor`. Each writes a model of random weights, and runs it. */
#ifndef WEIR_CLI_DOCTOR_H
#define WEIR_CLI_DOCTOR_H

#include "args.h"
#include "common/files.h"

/* WARNING: weir works, but slowly. SKIPPED: the machine lacks the thing. */
typedef enum { FINDING_OK, FINDING_SKIPPED, FINDING_WARNING, FINDING_FAILED } finding_grade;

typedef struct {
    finding_grade grade;
    weir_error detail; /* its message may name the scratch folder */
} finding;

/* Works in `scratch`, a folder that is its own. An error is a failure too. */
typedef weir_status doctor_check(const cli_args *args, const char *scratch, finding *found);

doctor_check doctor_memory, doctor_reads, doctor_kernels, doctor_threads, doctor_gpu;

#endif
