/* Floating-point numbers as text, whatever the locale. */
#ifndef WEIR_BASE_DECIMAL_H
#define WEIR_BASE_DECIMAL_H

#include "base/buffer.h"

/* Appends a finite number as Python prints it, with the fewest digits that read back the same. */
void weir_decimal_write(weir_buffer *out, double number);

#endif
