/* What differs between the systems' sockets. */
#ifndef WEIR_COMMON_SOCKETS_H
#define WEIR_COMMON_SOCKETS_H

#include <socket_headers.h> /* this system's, with socket_handle */
#include <stdbool.h>

/* Has a write to a closed connection fail, and not end the program. */
void sockets_prepare(void);

/* Returns 0 or an errno value. The socket does not block, and no child inherits it. */
int socket_listen(const struct addrinfo *address, socket_handle *listener);

/* Whether there is something to read, or the connection has ended. */
bool socket_is_ready_within(socket_handle connection, int milliseconds);

/* Whether the other side has closed it. This reads nothing and does not wait. */
bool socket_has_ended(socket_handle connection);

#endif
