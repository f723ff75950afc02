/* One chat at a time may write a session's file. Each save replaces that file, so the lock is on
 * FILE.lock, which is empty and is removed on release. */
#ifndef WEIR_CLI_CHAT_SESSION_LOCK_H
#define WEIR_CLI_CHAT_SESSION_LOCK_H

#include "common/files.h"

typedef struct {
    path_text path;
    int file;
    bool is_held;
} session_lock;

/* Also removes the copy that a killed save may have left. Holds nothing new if `own`, which may be
 * NULL, is that lock, or where there can be no locks. Release it whatever the result. */
weir_status session_lock_take(session_lock *lock, const char *session, const session_lock *own,
                              weir_error *err);
void session_lock_release(session_lock *lock);

#endif
