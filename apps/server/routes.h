/* libmicrohttpd's two callbacks, each on its connection's own thread. `user` is the site. */
#ifndef WEIR_SERVER_ROUTES_H
#define WEIR_SERVER_ROUTES_H

#include <microhttpd.h>

enum MHD_Result routes_handle(void *user, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *data_length, void **state);

void routes_finish(void *user, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason);

#endif
