/* What else could go wrong with a checkpoint once its weights are there: its tokenizer and its
 * image tower, opened as a run would open them. */
#ifndef WEIR_CONVERT_VET_H
#define WEIR_CONVERT_VET_H

#include "plan/description.h"

/* A part that is broken is an error, and one that is absent a notice. */
weir_status weir_vet(const weir_description *description, const weir_log *log, weir_error *err);

#endif
