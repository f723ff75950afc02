/* POSIX's side of common/sockets.h. */
#ifndef WEIR_COMMON_POSIX_SOCKET_HEADERS_H
#define WEIR_COMMON_POSIX_SOCKET_HEADERS_H

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

typedef int socket_handle;

#endif
