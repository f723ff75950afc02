#include "common/output.h"

#include <errno.h>
#include <string.h>

#include "common/messages.h"

static output standard = {.name = "standard output"};

bool output_check(output *out)
{
    const int cause = errno;
    if (!ferror(out->file)) return true;
    if (!out->cause) out->cause = cause;
    return false;
}

weir_status output_finish(output *out, weir_error *err)
{
    if (fflush(out->file)) output_check(out);
    if (!ferror(out->file)) return WEIR_OK;
    return fail(err, WEIR_E_IO, "cannot write to %s: %s", out->name,
                out->cause ? strerror(out->cause) : "is it closed, or its disk full?");
}

bool flush_stdout(void)
{
    standard.file = stdout;
    fflush(stdout);
    return output_check(&standard);
}

weir_status finish_stdout(weir_error *err)
{
    standard.file = stdout;
    return output_finish(&standard, err);
}
