/* Closes a connection whose request is too slow to arrive. libmicrohttpd's own timeout starts again
 * with every byte, so a byte now and then would hold a connection for good. */
#ifndef WEIR_SERVER_DEADLINE_H
#define WEIR_SERVER_DEADLINE_H

#include <microhttpd.h>

typedef struct deadlines deadlines;

/* Starts a thread, or gives NULL. A new connection has `seconds` for its first request. */
deadlines *deadlines_new(double seconds);
/* After the daemon has stopped. */
void deadlines_free(deadlines *all);

/* For MHD_OPTION_NOTIFY_CONNECTION, with the deadlines as `user`. */
void deadlines_notify(void *user, struct MHD_Connection *connection, void **state,
                      enum MHD_ConnectionNotificationCode code);

/* Gives the connection so many seconds from now, which may be INFINITY. Returns what it had left.
 */
double deadline_exchange(struct MHD_Connection *connection, double seconds);

#endif
