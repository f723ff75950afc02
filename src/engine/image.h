/* An image of a model: its scaled pixels and, once something needs them, its embeddings. All its
 * memory, and the tower's while that runs, comes from the model's ledger. */
#ifndef WEIR_ENGINE_IMAGE_H
#define WEIR_ENGINE_IMAGE_H

#include "base/blake2b.h"
#include "engine/context.h"
#include "vision/picture.h"

enum { WEIR_MAX_IMAGE_SIDE = 65535 };

struct weir_image {
    weir_model *model;
    weir_vision_config config;
    weir_picture picture;
    weir_digest digest; /* of the picture: with the model's settings, it decides the embeddings */
    size_t n_positions;
    weir_progress progress;
    weir_arena colours;
    weir_arena embeddings; /* [n_positions][width]; set once, under the model's lock */
};

/* Both structs have every field. Close it in any case. */
weir_status weir_image_init(weir_image *image, weir_model *model, const weir_pixels *given,
                            const weir_image_options *options, weir_error *err);
void weir_image_close(weir_image *image);

weir_status weir_image_plan(const weir_model *model, weir_image_size size, uint32_t max_positions,
                            weir_image_cost *cost, weir_error *err);

/* Runs the tower, unless it has run. `progress` is that of the prompt that waits for it, which
 * can cancel it too. `merged` is as in weir_tower. */
weir_status weir_image_embed(weir_image *image, weir_job_progress progress, float *merged,
                             weir_error *err);

#endif
