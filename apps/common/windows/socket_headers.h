/* Windows' side of common/sockets.h. */
#ifndef WEIR_COMMON_WINDOWS_SOCKET_HEADERS_H
#define WEIR_COMMON_WINDOWS_SOCKET_HEADERS_H

#include <ws2tcpip.h>

#define SHUT_RDWR SD_BOTH

typedef SOCKET socket_handle;

#endif
