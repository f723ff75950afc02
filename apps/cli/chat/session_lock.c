#include "chat/session_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/messages.h"

weir_status session_lock_take(session_lock *lock, const char *session, const session_lock *own,
                              weir_error *err)
{
    const path_text target = link_target(session);
    *lock = (session_lock){.path = path_with(target.text, ".lock")};
    if (own && own->is_held && is_open_file(own->file, lock->path.text)) return WEIR_OK;
    for (int n_tries = 0; !lock->is_held && n_tries < 100; n_tries++) {
        lock->file = open(lock->path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (lock->file < 0) return WEIR_OK; /* saving will say what is wrong with the folder */
        const bool is_taken = flock(lock->file, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
        /* Its last holder may have removed it since it was opened. */
        lock->is_held = !is_taken && is_open_file(lock->file, lock->path.text);
        if (!lock->is_held) close(lock->file);
        if (is_taken)
            return fail(err, WEIR_E_IO,
                        "another chat is using %s; leave that one, or name another file", session);
    }
    unlink(partial_path(target.text).text);
    return WEIR_OK;
}

void session_lock_release(session_lock *lock)
{
    if (!lock->is_held) return;
    /* One that has contents is somebody else's file of the same name. */
    if (!size_on_disk(lock->path.text)) unlink(lock->path.text);
    close(lock->file);
    lock->is_held = false;
}
