#include "engine/image_rows.h"

#include <stdlib.h>

#include "plan/image_config.h"

/* Finds the placeholder, and checks that the ids have one for each image. */
static weir_status match_images(const weir_rows *rows, size_t n_prompt, const weir_model *m,
                                int32_t *placeholder, weir_error *err)
{
    for (size_t i = 0; i < rows->n_images; i++) {
        if (!rows->images[i] || rows->images[i]->model != m)
            return weir_fail(err, WEIR_E_ARGUMENT, "image %zu is NULL, or belongs to another model",
                             i + 1);
        *placeholder = rows->images[i]->config.placeholder_id;
    }
    if (!rows->n_images) {
        const weir_status st = weir_image_placeholder(&m->description, placeholder, err);
        if (st || *placeholder < 0) return st;
    }
    size_t n = 0;
    for (size_t i = 0; i < n_prompt; i++) n += rows->ids[i] == *placeholder;
    if (n == rows->n_images) return WEIR_OK;
    return weir_fail(err, WEIR_E_ARGUMENT,
                     "the prompt has %zu image placeholder%s (token %d) but %zu image%s; give one "
                     "image for each",
                     n, n == 1 ? "" : "s", *placeholder, rows->n_images,
                     rows->n_images == 1 ? "" : "s");
}

weir_status weir_rows_expand(weir_rows *rows, weir_model *m, const int32_t *ids, size_t n_ids,
                             size_t n_replied, weir_image *const *images, size_t n_images,
                             weir_error *err)
{
    *rows = (weir_rows){.ids = ids, .n_rows = n_ids, .images = images, .n_images = n_images};
    int32_t placeholder = -1;
    if (!images)
        return n_images ? weir_fail(err, WEIR_E_ARGUMENT, "n_images is set, but images is NULL")
                        : WEIR_OK;
    const weir_status st = match_images(rows, n_ids - n_replied, m, &placeholder, err);
    if (st || !n_images) return st;

    for (size_t i = 0; i < n_images; i++) rows->n_rows += images[i]->n_positions - 1;
    rows->ids = rows->own_ids = calloc(rows->n_rows, sizeof *rows->own_ids);
    rows->embeddings = calloc(rows->n_rows, sizeof *rows->embeddings);
    rows->first_rows = calloc(n_images, sizeof *rows->first_rows);
    if (!rows->own_ids || !rows->embeddings || !rows->first_rows) return weir_fail_memory(err);
    for (size_t i = 0, row = 0, image = 0; i < n_ids; i++) {
        size_t end = row + 1;
        if (ids[i] == placeholder && image < n_images) {
            rows->first_rows[image] = row;
            end = row + images[image++]->n_positions;
        }
        while (row < end) rows->own_ids[row++] = ids[i];
    }
    return WEIR_OK;
}

void weir_rows_free(weir_rows *rows)
{
    free(rows->own_ids);
    free(rows->embeddings);
    free(rows->first_rows);
    *rows = (weir_rows){0};
}

weir_status weir_rows_embed(weir_rows *rows, size_t first_row, weir_job_progress progress,
                            weir_error *err)
{
    for (size_t i = 0; i < rows->n_images; i++) {
        weir_image *image = rows->images[i];
        if (rows->first_rows[i] + image->n_positions <= first_row) continue;
        const weir_status st = weir_image_embed(image, progress, NULL, err);
        if (st) return st;
        const float *values = (const void *)image->embeddings.base;
        for (size_t p = 0; p < image->n_positions; p++)
            rows->embeddings[rows->first_rows[i] + p] = values + p * image->config.text_width;
    }
    return WEIR_OK;
}
