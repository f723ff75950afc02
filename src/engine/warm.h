/* Fills a new expert cache with what earlier runs used most, so that a conversation that is resumed
 * after a restart need not wait for the disk. */
#ifndef WEIR_ENGINE_WARM_H
#define WEIR_ENGINE_WARM_H

#include "engine/model.h"

/* Call it once the cache's counts are loaded. A read that fails is left for whoever needs it. */
weir_status weir_warm_cache(weir_model *model, const weir_progress *progress, weir_error *err);

#endif
