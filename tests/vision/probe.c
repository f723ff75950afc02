/* Shows the end-to-end tests what the program does not print. Values go to standard output, after
 * a line that gives their shape.
 *
 *   probe decode FILE                  bytes [height][width][channel]
 *   probe pixels MODEL FILE CAP        floats [patch row][patch column][value]
 *   probe tower MODEL FILE CAP MODE    floats [position][the projector's input, then its output]
 *
 * MODE is "exact" or "default"; the name of the kernels may follow it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/image.h"
#include "images/image_file.h"

static weir_status print_decoded(const image_file *file, weir_error *err)
{
    weir_pixels p;
    const weir_status st = image_file_decode(file, &p, err);
    if (st) return st;
    printf("%u %u %u\n", p.height, p.width, p.n_channels);
    fwrite(p.data, (size_t)p.width * p.n_channels, p.height, stdout);
    free((void *)p.data);
    return WEIR_OK;
}

static weir_status print_patches(const weir_image *image, weir_error *err)
{
    const weir_picture *picture = &image->picture;
    const uint32_t n_values = weir_patch_values(&image->config);
    float *values = calloc(n_values, sizeof *values);
    if (!values) return weir_fail_memory(err);
    printf("%u %u %u\n", picture->rows, picture->cols, n_values);
    for (uint32_t i = 0; i < weir_picture_patches(picture); i++) {
        weir_patch_read(&image->config, picture, (weir_place){i / picture->cols, i % picture->cols},
                        values);
        fwrite(values, sizeof *values, n_values, stdout);
    }
    free(values);
    return WEIR_OK;
}

static weir_status print_tower(weir_image *image, weir_error *err)
{
    const size_t n_in = (size_t)WEIR_MERGED * image->config.width, n_out = image->config.text_width;
    float *merged = calloc(image->n_positions * n_in, sizeof *merged);
    if (!merged) return weir_fail_memory(err);
    const weir_status st = weir_image_embed(image, (weir_job_progress){0}, merged, err);
    if (!st) printf("%zu %zu\n", image->n_positions, n_in + n_out);
    for (size_t p = 0; !st && p < image->n_positions; p++) {
        fwrite(merged + p * n_in, sizeof(float), n_in, stdout);
        fwrite(image->embeddings.base + p * n_out * sizeof(float), sizeof(float), n_out, stdout);
    }
    free(merged);
    return st;
}

static weir_status print_stage(const image_file *file, int argc, char **argv, weir_error *err)
{
    const weir_options options = {.size = sizeof options,
                                  .exact = argc > 5 && strcmp(argv[5], "exact") == 0,
                                  .kernels = argc > 6 ? argv[6] : NULL};
    const weir_image_options cap = {.size = sizeof cap,
                                    .max_positions = (uint32_t)strtoul(argv[4], NULL, 10)};
    weir_model *model;
    weir_image *image = NULL;
    weir_status st = weir_model_open(argv[2], &options, &model, err);
    if (!st) st = image_file_attach(file, model, &cap, &image, err);
    if (!st) st = strcmp(argv[1], "tower") ? print_patches(image, err) : print_tower(image, err);
    weir_image_free(image);
    weir_model_close(model);
    return st;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc < 5) return 2;
    image_file file;
    weir_error err;
    weir_status st = image_file_open(&file, argv[argc == 3 ? 2 : 3], &err);
    if (!st) st = argc == 3 ? print_decoded(&file, &err) : print_stage(&file, argc, argv, &err);
    image_file_close(&file);
    if (st) fprintf(stderr, "%s\n", err.message);
    return st != WEIR_OK;
}
