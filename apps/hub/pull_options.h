/* What a pull is asked to do. */
#ifndef WEIR_HUB_PULL_OPTIONS_H
#define WEIR_HUB_PULL_OPTIONS_H

#include "hub/names.h"

typedef struct {
    model_name name;
    const char *folder;
    const char *revision;             /* NULL: that of an unfinished pull, or else main */
    uint32_t experts, trunk;          /* 0: those of an unfinished pull, or else the name's */
    uint32_t n_jobs;                  /* threads that convert; 0: physical cores */
    weir_convert_options calibration; /* only its fields of that name, the budget and the share */
    bool raw, quiet, dry_run;
    bool asks; /* for consent, once it knows the size */
} pull_options;

#endif
