#include "os/thread.h"

/* Windows has no asynchronous signals: Ctrl-C comes on a thread of its own. */
weir_status weir_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                              weir_error *err)
{
    return pthread_create(thread, NULL, run, argument)
               ? weir_fail(err, WEIR_E_MEMORY, "the system refused a thread; ask for fewer")
               : WEIR_OK;
}
