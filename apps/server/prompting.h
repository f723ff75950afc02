/* From a request to the ids and images that the model is given. */
#ifndef WEIR_SERVER_PROMPTING_H
#define WEIR_SERVER_PROMPTING_H

#include "charge.h"
#include "request_images.h"

/* Zero-initialise it, and free it whatever happens. */
typedef struct {
    weir_prompt *prompt; /* NULL if the client sent ids */
    byte_buffer ids;     /* int32_t */
    byte_buffer biases;  /* weir_bias */
    request_images files;
    request_image *failed_image;            /* of the last prompt_attach, or NULL */
    weir_image *images[REQUEST_MAX_IMAGES]; /* NULL until they are attached */
    size_t n_images;
    size_t n_positions;
    uint64_t allowance; /* bytes in which the library writes a chat's prompt */
} request_prompt;

/* Decodes no image, and raises the charge as needed. A failure is left in the request's fault. */
void prompt_write(request_prompt *p, memory_charge *charge, api_request *r);
/* Decodes the images, within the budget. */
weir_status prompt_attach(request_prompt *p, const service *s, weir_progress progress,
                          weir_error *err);
/* After prompt_attach has failed for good with `err`. If an image of the history is to blame, this
 * writes the prompt again with a note in its place, and returns true. */
bool prompt_leave_out_image(request_prompt *p, const service *s, api_request *r,
                            const weir_error *err);
void prompt_detach(request_prompt *p);
void prompt_free(request_prompt *p);

#endif
