/* Each open connection is in one list, which a thread walks a few times a second. It shuts down the
 * socket of one that is overdue, and libmicrohttpd then closes it as if the client had left.
 * `lock` guards the links. A connection leaves the list before its socket is closed, so a listed
 * descriptor is never another file's. */
#include "deadline.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#include "common/clock.h"
#include "common/sockets.h"

enum { LOOK_NANOSECONDS = 100000000 };

typedef struct deadline {
    socket_handle socket;
    _Atomic double due; /* as seconds_now counts */
    struct deadline *next;
} deadline;

struct deadlines {
    double seconds;
    pthread_t thread;
    atomic_bool is_ending;
    pthread_mutex_t lock;
    deadline *first;
};

static void *watch(void *user)
{
    deadlines *all = user;
    while (!all->is_ending) {
        nanosleep(&(struct timespec){.tv_nsec = LOOK_NANOSECONDS}, NULL);
        const double now = seconds_now();
        pthread_mutex_lock(&all->lock);
        for (deadline *each = all->first; each; each = each->next)
            if (each->due < now) shutdown(each->socket, SHUT_RDWR);
        pthread_mutex_unlock(&all->lock);
    }
    return NULL;
}

deadlines *deadlines_new(double seconds)
{
    deadlines *all = calloc(1, sizeof *all);
    if (!all) return NULL;
    all->seconds = seconds;
    pthread_mutex_init(&all->lock, NULL);
    if (!pthread_create(&all->thread, NULL, watch, all)) return all;
    pthread_mutex_destroy(&all->lock);
    free(all);
    return NULL;
}

void deadlines_free(deadlines *all)
{
    if (!all) return;
    all->is_ending = true;
    pthread_join(all->thread, NULL);
    pthread_mutex_destroy(&all->lock);
    free(all);
}

void deadlines_notify(void *user, struct MHD_Connection *connection, void **state,
                      enum MHD_ConnectionNotificationCode code)
{
    deadlines *all = user;
    deadline *own = *state;
    pthread_mutex_lock(&all->lock);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        const socket_handle socket =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        if ((*state = own = calloc(1, sizeof *own))) {
            own->socket = socket;
            own->due = seconds_now() + all->seconds;
            own->next = all->first;
            all->first = own;
        } else {
            shutdown(socket, SHUT_RDWR);
        }
    } else if (own) {
        deadline **link = &all->first;
        while (*link != own) link = &(*link)->next;
        *link = own->next;
        free(own);
        *state = NULL;
    }
    pthread_mutex_unlock(&all->lock);
}

double deadline_exchange(struct MHD_Connection *connection, double seconds)
{
    deadline *own =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    const double now = seconds_now();
    return own ? atomic_exchange(&own->due, now + seconds) - now : 0;
}
