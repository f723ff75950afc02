/* The memory that this process holds. */
#ifndef WEIR_COMMON_RESIDENT_H
#define WEIR_COMMON_RESIDENT_H

#include <stdint.h>

/* 0 if the system does not tell. */
uint64_t resident_bytes(void);

#endif
