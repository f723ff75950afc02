#include "support/shared.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

shared_file shared_path(const char *name)
{
    shared_file file;
    snprintf(file.text, sizeof file.text, "../shared/%s", name);
    if (access(file.text, R_OK) == 0) return file;
    const char *ci = getenv("CI");
    if (ci && *ci) fail_msg("%s is missing", file.text);
    print_message("skipped: %s is missing\n", file.text);
    skip();
    return file;
}
