/* The library's collectives, on MPI_COMM_WORLD. */
#ifndef WEIR_MPI_COLLECTIVES_H
#define WEIR_MPI_COLLECTIVES_H

#include "weir.h"

/* After MPI has started. Its machine's name is left to the caller. */
weir_cluster world_cluster(void);

#endif
