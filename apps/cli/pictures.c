#include "pictures.h"

#include <stdlib.h>

#include "common/messages.h"
#include "values.h"

enum { MANY_POSITIONS = 2048, MOST_POSITIONS = 16384, POSITION_PIXELS = 28 };

const cli_flag image_flags[] = {
    {"--image", "F", parse_paths, ARG(images), "a JPEG, PNG or WebP file; repeatable"},
    {"--image-positions", "N", parse_count, ARG(image_positions), "shrink images to N positions"},
    {0},
};

weir_status pictures_add(picture_list *list, image_file *file, weir_error *err)
{
    const size_t n = (size_t)list->count + 1;
    image_file *files = realloc(list->files, n * sizeof *files);
    if (files) list->files = files;
    weir_image_size *sizes = realloc(list->sizes, n * sizeof *sizes);
    if (sizes) list->sizes = sizes;
    weir_image **images = realloc(list->images, n * sizeof(weir_image *));
    if (images) list->images = images;
    if (!files || !sizes || !images) {
        image_file_close(file);
        return fail_memory(err);
    }
    files[list->count] = *file;
    sizes[list->count] = file->size;
    images[list->count++] = NULL;
    return WEIR_OK;
}

weir_status pictures_open(picture_list *list, const char *path, weir_error *err)
{
    image_file file;
    const weir_status status = image_file_open(&file, path, err);
    if (status) image_file_close(&file);
    return status ? status : pictures_add(list, &file, err);
}

weir_status pictures_open_all(picture_list *list, const text_list *paths, weir_error *err)
{
    weir_status status = WEIR_OK;
    for (uint32_t i = 0; !status && i < paths->count; i++)
        status = pictures_open(list, paths->items[i], err);
    return status;
}

size_t pictures_guess_positions(const picture_list *list, uint32_t max_positions)
{
    const size_t most =
        max_positions && max_positions < MOST_POSITIONS ? max_positions : MOST_POSITIONS;
    size_t sum = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        const weir_image_size size = list->sizes[i];
        const size_t n =
            ((size_t)size.width / POSITION_PIXELS + 1) * (size.height / POSITION_PIXELS + 1);
        sum += n < most ? n : most;
    }
    return sum;
}

weir_status pictures_attach(picture_list *list, const loaded_model *loaded, uint32_t max_positions,
                            weir_error *err)
{
    const weir_image_options options = {.size = sizeof options, .max_positions = max_positions};
    for (uint32_t i = 0; i < list->count; i++) {
        if (list->images[i]) continue;
        const weir_status status =
            image_file_attach(&list->files[i], loaded->model, &options, &list->images[i], err);
        if (status) return status;
        const size_t n = weir_image_positions(list->images[i]);
        if (n > MANY_POSITIONS && !max_positions)
            notice("%s takes %zu positions, each as slow as a token; --image-positions 1024 would "
                   "shrink it",
                   list->files[i].name, n);
    }
    return WEIR_OK;
}

weir_image *const *pictures_images(const picture_list *list)
{
    static weir_image *const none[1];
    return list->count ? list->images : none;
}

void pictures_drop_last(picture_list *list)
{
    weir_image_free(list->images[--list->count]);
    image_file_close(&list->files[list->count]);
}

void pictures_free(picture_list *list)
{
    while (list->count) pictures_drop_last(list);
    free(list->files);
    free(list->sizes);
    free(list->images);
    *list = (picture_list){0};
}
