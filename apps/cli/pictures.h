/* The images of a prompt: opened before the model loads, and attached to it afterwards. */
#ifndef WEIR_CLI_PICTURES_H
#define WEIR_CLI_PICTURES_H

#include "images/image_file.h"
#include "load.h"

/* --image and --image-positions */
extern const cli_flag image_flags[];

/* Three malloc'd arrays. Zero-initialise it, and free it before the model is closed. */
typedef struct {
    image_file *files;
    weir_image_size *sizes;
    weir_image **images; /* NULL items until they are attached */
    uint32_t count;
} picture_list;

/* Takes over the file, whatever the result. */
weir_status pictures_add(picture_list *list, image_file *file, weir_error *err);
weir_status pictures_open(picture_list *list, const char *path, weir_error *err);
weir_status pictures_open_all(picture_list *list, const text_list *paths, weir_error *err);

/* About how many positions they will take, for planning before there is a model to ask. */
size_t pictures_guess_positions(const picture_list *list, uint32_t max_positions);

/* Attaches those that are not yet, and warns of any that will be slow. */
weir_status pictures_attach(picture_list *list, const loaded_model *loaded, uint32_t max_positions,
                            weir_error *err);

/* Never NULL, so that the library refuses a placeholder without an image. */
weir_image *const *pictures_images(const picture_list *list);

void pictures_drop_last(picture_list *list);
void pictures_free(picture_list *list);

#endif
