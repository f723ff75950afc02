/* The images of a chat. One in its history that cannot be shown becomes a note; see history.h. */
#ifndef WEIR_SERVER_REQUEST_IMAGES_H
#define WEIR_SERVER_REQUEST_IMAGES_H

#include "images/image_file.h"
#include "request.h"

enum { REQUEST_MAX_IMAGES = 100 };

typedef struct {
    image_file file;
    weir_image_cost cost; /* once it is shown */
    json_t *part;         /* borrowed from the chat */
    bool is_history;
} request_image;

/* Zero-initialise it, and free it whatever happens. */
typedef struct {
    request_image *opened; /* [n_opened] in the chat's order */
    size_t n_opened;
    request_image *shown[REQUEST_MAX_IMAGES]; /* [n_shown] in the prompt's order */
    size_t n_shown;
} request_images;

/* Reads each image's header, and replaces its URL in the chat by its index in `opened`. */
void request_images_open(request_images *images, api_request *r, bool takes_images);
void request_images_free(request_images *images);

/* For weir_chat_options.measure_image, with the images as `user`. It adds to `shown`. */
weir_status request_images_measure(void *user, const char *url, size_t url_length,
                                   weir_image_size *size, weir_error *err);

/* After the image has failed with `err`. False, and a fault, if it is not of the history. */
bool request_image_leave_out(request_image *image, api_request *r, const weir_error *err);

#endif
