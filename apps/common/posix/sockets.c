#include "common/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>

void sockets_prepare(void) { signal(SIGPIPE, SIG_IGN); }

int socket_listen(const struct addrinfo *address, socket_handle *listener)
{
    const int fd = *listener = socket(address->ai_family, SOCK_STREAM, 0);
    const bool failed = fd < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) ||
                        fcntl(fd, F_SETFL, O_NONBLOCK) ||
                        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
                        bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN);
    const int cause = failed ? errno : 0;
    if (failed && fd >= 0) close(fd);
    return cause;
}

bool socket_is_ready_within(socket_handle connection, int milliseconds)
{
    return poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, milliseconds) > 0;
}

bool socket_has_ended(socket_handle connection)
{
    char byte;
    const ssize_t n = recv(connection, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return !n || (n < 0 && errno != EAGAIN && errno != EINTR);
}
