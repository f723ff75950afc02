/* A packed step that leaves prompts waiting borrows the memory for more rows, as a long prompt
 * does.
 */
#ifndef WEIR_ENGINE_WIDEN_H
#define WEIR_ENGINE_WIDEN_H

#include "engine/model.h"

/* With the model's lock, for the run that begins with `first`: adds waiting prompts to it. Returns
 * the step's scratch, to be unmapped afterwards; unmapped if the model's own will do. */
weir_arena weir_widen_step(weir_model *model, weir_job *first);

#endif
