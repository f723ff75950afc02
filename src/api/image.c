/* The public functions on images. */
#include <stdlib.h>

#include "api/sized.h"
#include "engine/image.h"
#include "text/base64.h"

weir_status weir_image_new(weir_model *model, const weir_pixels *pixels,
                           const weir_image_options *options, weir_image **image, weir_error *err)
{
    weir_pixels p;
    weir_image_options o;
    *image = NULL;
    weir_status st = weir_sized_read(&p, sizeof p, pixels, "weir_pixels", err);
    if (st || (st = weir_sized_read(&o, sizeof o, options, "weir_image_options", err))) return st;
    weir_image *made = malloc(sizeof *made);
    if (!made) return weir_fail_memory(err);
    if ((st = weir_image_init(made, model, &p, &o, err)))
        weir_image_free(made);
    else
        *image = made;
    return st;
}

void weir_image_free(weir_image *image)
{
    if (image) weir_image_close(image);
    free(image);
}

weir_status weir_image_measure(const weir_model *model, weir_image_size size,
                               uint32_t max_positions, weir_image_cost *cost, weir_error *err)
{
    if (weir_sized_check(cost, "weir_image_cost", err)) return WEIR_E_ARGUMENT;
    weir_image_cost ours;
    const weir_status st = weir_image_plan(model, size, max_positions, &ours, err);
    if (!st) weir_sized_write(cost, &ours, sizeof ours);
    return st;
}

size_t weir_image_positions(const weir_image *image) { return image->n_positions; }

weir_status weir_image_embeddings(weir_image *image, const float **values, weir_error *err)
{
    weir_scheduler_join(&image->model->scheduler);
    const weir_status st = weir_image_embed(image, (weir_job_progress){0}, NULL, err);
    weir_scheduler_leave(&image->model->scheduler);
    *values = st ? NULL : (const void *)image->embeddings.base;
    return st;
}

weir_status weir_decode_base64(const char *text, size_t length, void *bytes, size_t *n_bytes,
                               weir_error *err)
{
    if (weir_base64_decode((weir_span){text, length}, bytes, n_bytes)) return WEIR_OK;
    return weir_fail(err, WEIR_E_ARGUMENT, "the text is not valid base64");
}
