/* A prompt as the positions that it takes: each placeholder gives way to an image's embeddings. */
#ifndef WEIR_ENGINE_IMAGE_ROWS_H
#define WEIR_ENGINE_IMAGE_ROWS_H

#include "engine/image.h"

typedef struct {
    const int32_t *ids; /* [n_rows]; the placeholder at every position of an image */
    size_t n_rows;
    /* [n_rows]: NULL for a token, and for an image not yet embedded. Itself NULL without images. */
    const float **embeddings;
    weir_image *const *images;
    size_t n_images;
    size_t *first_rows; /* [n_images] */
    int32_t *own_ids;
} weir_rows;

/* Runs no tower. It borrows `ids` and `images`. If `images` is NULL, a placeholder is an ordinary
 * token; otherwise there must be one for each image. It is ordinary too among the last
 * `n_replied` ids, since a model may sample it. Free the rows in any case. */
weir_status weir_rows_expand(weir_rows *rows, weir_model *model, const int32_t *ids, size_t n_ids,
                             size_t n_replied, weir_image *const *images, size_t n_images,
                             weir_error *err);
void weir_rows_free(weir_rows *rows);

/* Embeds the images that reach `first_row` or beyond. It takes the model's lock. */
weir_status weir_rows_embed(weir_rows *rows, size_t first_row, weir_job_progress progress,
                            weir_error *err);

#endif
