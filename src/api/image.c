/* The public functions on images, and on the memory in which programs decode them. */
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

size_t weir_image_positions(const weir_image *image) { return image->n_positions; }

weir_status weir_image_embeddings(weir_image *image, const float **values, weir_error *err)
{
    weir_scheduler_join(&image->model->scheduler);
    const weir_status st = weir_image_embed(image, (weir_job_progress){0}, NULL, err);
    weir_scheduler_leave(&image->model->scheduler);
    *values = st ? NULL : (const void *)image->embeddings.base;
    return st;
}

/* Its memory is never touched, so it takes a share of the budget and none of the machine. */
struct weir_reservation {
    weir_model *model;
    weir_arena memory;
};

weir_status weir_decode_base64(const char *text, size_t length, void *bytes, size_t *n_bytes,
                               weir_error *err)
{
    if (weir_base64_decode((weir_span){text, length}, bytes, n_bytes)) return WEIR_OK;
    return weir_fail(err, WEIR_E_ARGUMENT, "the text is not valid base64");
}

weir_status weir_reservation_new(weir_model *model, uint64_t bytes, weir_reservation **reservation,
                                 weir_error *err)
{
    weir_arena memory;
    weir_reservation *made = malloc(sizeof *made);
    *reservation = NULL;
    if (!made) return weir_fail_memory(err);
    weir_lock(&model->scheduler);
    const weir_status st = weir_ledger_map(&model->ledger, bytes, &memory, err);
    weir_unlock(&model->scheduler);
    *made = (weir_reservation){model, memory};
    if (st)
        free(made);
    else
        *reservation = made;
    return st;
}

void weir_reservation_free(weir_reservation *reservation)
{
    if (!reservation) return;
    weir_lock(&reservation->model->scheduler);
    weir_ledger_unmap(&reservation->model->ledger, &reservation->memory);
    weir_unlock(&reservation->model->scheduler);
    free(reservation);
}
