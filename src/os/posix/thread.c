#include "os/thread.h"

#include <signal.h>

#ifdef __APPLE__
#include <pthread/qos.h>
#endif

weir_status weir_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                              weir_error *err)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    /* Under the size of a huge page, or an idle stack could cost 2 MiB. */
    pthread_attr_setstacksize(&attributes, 1 << 20);
#ifdef __APPLE__
    pthread_attr_set_qos_class_np(&attributes, QOS_CLASS_USER_INITIATED, 0); /* the fast cores */
#endif
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int code = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return code ? weir_fail(err, WEIR_E_MEMORY, "the system refused a thread; ask for fewer")
                : WEIR_OK;
}
