#include "common/child.h"

#include <string.h>

#include "common/clock.h"
#include "common/interrupt.h"

enum { KEPT_ERROR_BYTES = 16 << 10 };

bool child_may_go_on(child_job *job, double started_at)
{
    byte_buffer *errors = &job->errors;
    if (errors->length > (size_t)2 * KEPT_ERROR_BYTES) {
        memmove(errors->data, errors->data + errors->length - KEPT_ERROR_BYTES,
                KEPT_ERROR_BYTES + 1);
        errors->length = KEPT_ERROR_BYTES;
    }
    if (job->output.length > job->most_bytes) job->ending = CHILD_TOO_WORDY;
    if (seconds_now() > started_at + job->most_seconds) job->ending = CHILD_TOO_SLOW;
    return job->ending == CHILD_EXITED && !job->output.failed && !interrupted();
}
