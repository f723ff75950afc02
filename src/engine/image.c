#include "engine/image.h"

#include <assert.h>

#include "base/numbers.h"
#include "plan/image_config.h"
#include "vision/resize.h"
#include "vision/tower.h"

static weir_status check_pixels(const weir_pixels *p, weir_error *err)
{
    if (!p->data || !p->width || !p->height)
        return weir_fail(err, WEIR_E_ARGUMENT, "the image has no pixels");
    if (p->n_channels != WEIR_COLOURS && p->n_channels != WEIR_COLOURS + 1)
        return weir_fail(err, WEIR_E_ARGUMENT, "an image has 3 or 4 channels, not %u",
                         p->n_channels);
    if (p->width > WEIR_MAX_IMAGE_SIDE || p->height > WEIR_MAX_IMAGE_SIDE)
        return weir_fail(err, WEIR_E_LIMIT,
                         "the image is %ux%u, and the limit is %d pixels a side; shrink it",
                         p->width, p->height, WEIR_MAX_IMAGE_SIDE);
    if (p->stride < (size_t)p->width * p->n_channels)
        return weir_fail(err, WEIR_E_ARGUMENT, "a stride of %zu is less than a row of the image",
                         p->stride);
    return WEIR_OK;
}

/* Maps the memory that two arenas have counted, or explains what the budget lacks. */
static weir_status map_both(const weir_image *image, weir_arena *kept, weir_arena *scratch,
                            weir_error *err)
{
    assert(weir_holds_lock(&image->model->scheduler));
    weir_ledger *ledger = &image->model->ledger;
    const uint64_t bytes = weir_saturating_add(kept->used, scratch->used);
    weir_status st = weir_ledger_map(ledger, kept->used, kept, err);
    if (!st) st = weir_ledger_map(ledger, scratch->used, scratch, err);
    if (st) weir_ledger_unmap(ledger, kept);
    if (st != WEIR_E_BUDGET) return st;
    return weir_fail(err, st,
                     "an image of %zu positions needs %s, and the budget has %s to spare; raise "
                     "it, or cap the image's positions",
                     image->n_positions, weir_size(bytes).text,
                     weir_size(weir_ledger_room(ledger)).text);
}

static weir_status scale(weir_image *image, const weir_pixels *pixels, weir_error *err)
{
    weir_resize resize;
    weir_arena scratch = {0};
    weir_resize_layout(&resize, &scratch, pixels, image->picture.size);
    image->colours.used = weir_picture_bytes(&image->picture);
    const weir_status st = map_both(image, &image->colours, &scratch, err);
    if (st) return st;
    weir_resize_layout(&resize, &scratch, pixels, image->picture.size);
    weir_resize_run(&resize, image->model->ops.pool);
    image->picture.colours = image->colours.base;
    weir_picture_paint(&image->config, &image->picture, &resize.result);
    weir_ledger_unmap(&image->model->ledger, &scratch);
    return WEIR_OK;
}

weir_status weir_image_init(weir_image *image, weir_model *m, const weir_pixels *given,
                            const weir_image_options *o, weir_error *err)
{
    *image = (weir_image){.model = m, .progress = o->progress};
    weir_pixels pixels = *given;
    if (!pixels.stride) pixels.stride = (size_t)pixels.width * pixels.n_channels;
    weir_status st = check_pixels(&pixels, err);
    if (st || (st = weir_image_config_read(&m->description, &image->config, err))) return st;
    /* A tower that is missing should show now, not in the middle of a prompt. */
    weir_vision_weights weights;
    st = weir_vision_weights_open(&weights, &image->config, m->description.folder, err);
    weir_vision_weights_close(&weights);
    if (st) return st;

    image->picture = weir_picture_plan(
        &image->config, (weir_image_size){pixels.width, pixels.height}, o->max_positions);
    image->n_positions = weir_picture_patches(&image->picture) / WEIR_MERGED;
    const weir_cpu_set own_cpus = weir_model_confine(m);
    weir_lock(&m->scheduler);
    st = scale(image, &pixels, err);
    weir_unlock(&m->scheduler);
    weir_model_unconfine(m, &own_cpus);
    if (st) return st;

    weir_hasher hasher = weir_hash_start();
    weir_hash_add(&hasher, &image->picture.size, sizeof image->picture.size);
    weir_hash_add(&hasher, image->picture.colours, weir_picture_bytes(&image->picture));
    image->digest = weir_hash_digest(&hasher);
    return WEIR_OK;
}

void weir_image_close(weir_image *image)
{
    weir_model *m = image->model;
    weir_lock(&m->scheduler);
    weir_ledger_unmap(&m->ledger, &image->embeddings);
    weir_ledger_unmap(&m->ledger, &image->colours);
    weir_unlock(&m->scheduler);
}

typedef struct {
    weir_image *image;
    weir_job_progress prompt;
} progress_pair;

static int report_to_both(void *user, uint64_t done, uint64_t total)
{
    const progress_pair *to = user;
    weir_ledger_watch(&to->image->model->ledger); /* a large image takes minutes */
    return weir_report(&to->image->progress, done, total, NULL) ||
           weir_report(&to->prompt.callback, to->prompt.done, to->prompt.total, NULL);
}

/* The tower leaves the steps' scratch alone. */
static void give_way(void *user)
{
    weir_model *m = ((const progress_pair *)user)->image->model;
    weir_scheduler_give_way(&m->scheduler, m->layout.held_rows);
}

static weir_status run_tower(weir_image *image, weir_tower *tower, weir_error *err)
{
    weir_ledger *ledger = &image->model->ledger;
    weir_arena embeddings = {0}, scratch = {0};
    weir_arena_f32(&embeddings, image->n_positions, image->config.text_width);
    weir_tower_layout(tower, &scratch);
    weir_status st = map_both(image, &embeddings, &scratch, err);
    if (st) return st;
    tower->embeddings = (void *)embeddings.base;
    weir_tower_layout(tower, &scratch);
    st = weir_tower_run(tower, err);
    weir_ledger_unmap(ledger, &scratch);
    if (st) weir_ledger_unmap(ledger, &embeddings);
    image->embeddings = embeddings;
    return st;
}

/* Whoever chose to keep the trunk as published wants the tower so too. */
static bool has_quantised_trunk(const weir_description *d)
{
    if (d->folder->methods->is_quantised) return true;
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++)
        if (t->spec->role == WEIR_ROLE_TRUNK && weir_format_is_tiled(t->storage.format))
            return true;
    return false;
}

static weir_ops tower_ops(const weir_model *m)
{
    weir_ops ops = m->ops;
    ops.exact = m->ops.exact || !has_quantised_trunk(&m->description);
    return ops;
}

weir_status weir_image_plan(const weir_model *m, weir_image_size size, uint32_t max_positions,
                            weir_image_cost *cost, weir_error *err)
{
    if (!size.width || !size.height || WEIR_MAX(size.width, size.height) > WEIR_MAX_IMAGE_SIDE)
        return weir_fail(err, WEIR_E_ARGUMENT, "an image's sides must be from 1 to %d pixels",
                         WEIR_MAX_IMAGE_SIDE);
    weir_vision_config config;
    weir_vision_weights weights = {0};
    weir_status st = weir_image_config_read(&m->description, &config, err);
    if (st || (st = weir_vision_weights_open(&weights, &config, m->description.folder, err))) {
        weir_vision_weights_close(&weights);
        return st;
    }
    const weir_picture picture = weir_picture_plan(&config, size, max_positions);
    const uint32_t n_positions = weir_picture_patches(&picture) / WEIR_MERGED;
    const weir_pixels pixels = {
        .width = size.width, .height = size.height, .n_channels = WEIR_COLOURS + 1};
    weir_tower tower = {.picture = &picture, .weights = &weights, .ops = tower_ops(m)};
    weir_arena scaling = {0}, running = {0}, embeddings = {0};
    weir_resize_layout(&(weir_resize){0}, &scaling, &pixels, picture.size);
    weir_tower_layout(&tower, &running);
    weir_vision_weights_close(&weights);
    weir_arena_f32(&embeddings, n_positions, config.text_width);
    *cost =
        (weir_image_cost){.n_positions = n_positions,
                          .kept_bytes = weir_ledger_cost(weir_picture_bytes(&picture)) +
                                        weir_ledger_cost(embeddings.used),
                          .working_bytes = weir_ledger_cost(WEIR_MAX(scaling.used, running.used))};
    return WEIR_OK;
}

weir_status weir_image_embed(weir_image *image, weir_job_progress progress, float *merged,
                             weir_error *err)
{
    weir_model *m = image->model;
    weir_job job = {.progress = progress};
    if (weir_scheduler_wait(&m->scheduler, &job) == WEIR_WITHDRAWN)
        return weir_fail(err, WEIR_E_CANCELLED, "cancelled");
    weir_vision_weights weights = {0};
    weir_tower tower = {.picture = &image->picture,
                        .weights = &weights,
                        .ops = tower_ops(m),
                        .progress = {report_to_both, &(progress_pair){image, progress}},
                        .between_passes = give_way,
                        .merged = merged};
    weir_status st = WEIR_OK;
    const weir_cpu_set own_cpus = weir_model_confine(m);
    if (!image->embeddings.base &&
        !(st = weir_vision_weights_open(&weights, &image->config, m->description.folder, err)))
        st = run_tower(image, &tower, err);
    weir_scheduler_finish(&m->scheduler, &job);
    weir_model_unconfine(m, &own_cpus);
    weir_vision_weights_close(&weights);
    return st;
}
