/* Macros that any of the programs may need. */
#ifndef WEIR_COMMON_MACROS_H
#define WEIR_COMMON_MACROS_H

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(index) __attribute__((format(__printf__, index, (index) + 1)))

#endif
