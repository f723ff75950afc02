#include "common/append.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/messages.h"

weir_status append_open(const char *path, FILE **file, weir_error *err)
{
    *file = NULL;
    const int handle = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (handle < 0) return fail_errno(err, "open", path);
    struct stat about;
    weir_status status = WEIR_OK;
    if (fstat(handle, &about) || !S_ISREG(about.st_mode))
        status = fail_usage(err, "%s cannot be read back; name an ordinary file", path);
    else if (flock(handle, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        status = fail(err, WEIR_E_IO, "another weir is writing %s; wait for it, or stop it", path);
    else if (!(*file = fdopen(handle, "a+b")))
        status = fail_errno(err, "open", path);
    if (status)
        close(handle);
    else if (fseek(*file, 0, SEEK_SET))
        return fail_errno(err, "read", path);
    return status;
}

weir_status append_truncate(FILE *file, const char *path, uint64_t bytes, weir_error *err)
{
    const bool failed = ftruncate(fileno(file), (off_t)bytes) || fseek(file, 0, SEEK_END);
    return failed ? fail_errno(err, "write", path) : WEIR_OK;
}
