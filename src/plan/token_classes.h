/* The classes of a model's tokens (text/classes.h), which it takes from its own tokenizer. */
#ifndef WEIR_PLAN_TOKEN_CLASSES_H
#define WEIR_PLAN_TOKEN_CLASSES_H

#include "plan/description.h"

/* Gives [vocab], which the caller frees in any case; NULL if the model hashes no classes. */
weir_status weir_description_classes(const weir_description *description, uint32_t **classes,
                                     weir_error *err);

#endif
