#include "common/sockets.h"

void sockets_prepare(void) { WSAStartup(MAKEWORD(2, 2), &(WSADATA){0}); }

/* Without SO_REUSEADDR: Windows does not need it to restart, and takes it as leave to share a port
 * that is in use. */
int socket_listen(const struct addrinfo *address, socket_handle *listener)
{
    const SOCKET made = *listener = WSASocketW(address->ai_family, SOCK_STREAM, 0, NULL, 0,
                                               WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    if (made != INVALID_SOCKET && !ioctlsocket(made, (long)FIONBIO, &(u_long){1}) &&
        !bind(made, address->ai_addr, (int)address->ai_addrlen) && !listen(made, SOMAXCONN))
        return 0;
    const int cause = WSAGetLastError();
    if (made != INVALID_SOCKET) closesocket(made);
    switch (cause) {
    case WSAEADDRINUSE: return EADDRINUSE;
    case WSAEADDRNOTAVAIL: return EADDRNOTAVAIL;
    case WSAEACCES: return EACCES;
    default: return EIO;
    }
}

bool socket_is_ready_within(socket_handle connection, int milliseconds)
{
    return WSAPoll(&(WSAPOLLFD){.fd = connection, .events = POLLRDNORM}, 1, milliseconds) > 0;
}

bool socket_has_ended(socket_handle connection)
{
    char byte;
    if (!socket_is_ready_within(connection, 0)) return false;
    const int n = recv(connection, &byte, 1, MSG_PEEK);
    return !n || (n < 0 && WSAGetLastError() != WSAEWOULDBLOCK);
}
