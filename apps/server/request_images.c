#include "request_images.h"

#include <stdlib.h>

#include "data_url.h"
#include "history.h"

/* Past the limit, the oldest go this many at a time, since each loss changes the cached prompt. */
enum { N_DROPPED_TOGETHER = REQUEST_MAX_IMAGES / 2 };

/* Turns the request's fault into a note, if it may. */
static bool put_note(request_image *image, api_request *r)
{
    json_t *note = history_take_note(r, image->is_history);
    image_file_close(&image->file);
    if (!note) return false;
    json_object_clear(image->part);
    chat_set(r, image->part, "type", json_string("text"));
    chat_set(r, image->part, "text", note);
    return !r->fault.status;
}

bool request_image_leave_out(request_image *image, api_request *r, const weir_error *err)
{
    fault_of_input(&r->fault, err);
    return put_note(image, r);
}

/* `number` counts from 1. A note has none, since dropping earlier turns would change it. */
static void open_file(request_image *image, size_t number, api_fault *fault)
{
    char name[32] = "this image";
    if (!image->is_history) snprintf(name, sizeof name, "image %zu", number);
    const json_t *url = field_of(image->part, "image_url");
    if (json_is_object(url)) url = field_of(url, "url");
    byte_buffer file = {0};
    weir_error err;
    const char *problem = data_url_decode(json_string_value(url), json_string_length(url), &file);
    if (problem)
        fault_set(fault, 400, "invalid_image_url", "%s %s", name, problem);
    else if (file.failed)
        fault_memory(fault);
    else if (image_file_from_bytes(&image->file, name, file.data, file.length, &err))
        fault_of_input(fault, &err);
    bytes_free(&file);
}

/* Gives a request_image for each image part, with no file. */
static byte_buffer list_images(const api_request *r)
{
    byte_buffer list = {0};
    size_t i, j;
    json_t *message, *part, *messages = field_of(r->chat, "messages");
    json_array_foreach (messages, i, message) {
        const bool is_history = r->is_history || i + 1 < json_array_size(messages);
        json_array_foreach (field_of(message, "content"), j, part)
            if (has_type(part, "image_url"))
                bytes_add(&list, &(request_image){.part = part, .is_history = is_history},
                          sizeof(request_image));
    }
    return list;
}

void request_images_open(request_images *images, api_request *r, bool takes_images)
{
    const byte_buffer list = list_images(r);
    const size_t n = list.length / sizeof *images->opened;
    size_t n_dropped = 0;
    images->opened = (void *)list.data;
    if (list.failed) fault_memory(&r->fault);
    while (n - n_dropped > REQUEST_MAX_IMAGES) n_dropped += N_DROPPED_TOGETHER;
    /* Those of a new question stay, if they alone are within the limit. */
    while (n_dropped && n - n_dropped < REQUEST_MAX_IMAGES &&
           !images->opened[n_dropped - 1].is_history)
        n_dropped--;

    for (size_t i = 0; i < n && !r->fault.status; i++) {
        request_image *image = &images->opened[images->n_opened++];
        if (!takes_images)
            fault_set(&r->fault, 400, NULL, "this model takes no images");
        else if (i < n_dropped)
            fault_set(&r->fault, 400, NULL, "a request may have at most %d images",
                      REQUEST_MAX_IMAGES);
        else
            open_file(image, i + 1, &r->fault);
        if (r->fault.status)
            put_note(image, r);
        else
            chat_set(r, image->part, "image_url", json_sprintf("%zu", i));
    }
}

weir_status request_images_measure(void *user, const char *url, size_t url_length,
                                   weir_image_size *size, weir_error *err)
{
    request_images *images = user;
    char digits[24];
    snprintf(digits, sizeof digits, "%.*s", (int)url_length, url);
    const size_t index = strtoul(digits, NULL, 10);
    if (index >= images->n_opened || images->n_shown == REQUEST_MAX_IMAGES) {
        *err = (weir_error){WEIR_E_ARGUMENT, "an image must be a part of type image_url"};
        return err->status;
    }
    images->shown[images->n_shown++] = &images->opened[index];
    *size = images->opened[index].file.size;
    return WEIR_OK;
}

void request_images_free(request_images *images)
{
    for (size_t i = 0; i < images->n_opened; i++) image_file_close(&images->opened[i].file);
    free(images->opened);
}
