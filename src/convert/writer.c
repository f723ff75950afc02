#include "convert/writer.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "convert/calibration_job.h"
#include "convert/calibrator.h"
#include "convert/cost.h"
#include "os/pages.h"
#include "source/container/link.h"

typedef struct {
    weir_order order;     /* a copy, since a calibration that was not asked for may be dropped */
    weir_placed *tensors; /* file by file */
    weir_planned_file *files;
    size_t n_files;
    weir_workers workers;
    weir_file folder; /* holds the lock */
    weir_recipe recipe;
    weir_written written;
    weir_calibration_record calibration; /* the folder's */
    weir_error shortage;                 /* of memory, if that is why it was dropped */
    bool is_begun;                       /* the folder's record of its calibration binds */
    bool is_refused;                     /* one of its files was made otherwise */
    bool trusts_files; /* those in the folder are known to come from the same weights */
} writer;

static uint32_t file_rank(const weir_tensor_spec *spec)
{
    return 3 * spec->layer + weir_spec_is_linkable(spec) + (spec->role == WEIR_ROLE_TABLE);
}

/* Orders the files, and keeps the table's order within each. */
static int compare_places(const void *left, const void *right)
{
    const weir_tensor_spec *a = ((const weir_placed *)left)->spec,
                           *b = ((const weir_placed *)right)->spec;
    return file_rank(a) != file_rank(b) ? (int)file_rank(a) - (int)file_rank(b) : (a > b) - (a < b);
}

/* A header fixes the size of the table and of every tensor. */
static bool same_header(const weir_index *a, const weir_index *b)
{
    return a->table_offset == b->table_offset &&
           memcmp(a->bytes.data, b->bytes.data, a->table_offset) == 0;
}

weir_status weir_order_storage(const weir_order *order, size_t nth, weir_recipe recipe,
                               weir_storage *storage, weir_error *err)
{
    if (order->storages) {
        *storage = order->storages[nth];
        return WEIR_OK;
    }
    weir_format lossless;
    const weir_status st =
        order->supplier.inspect(order->supplier.user, &order->specs[nth], &lossless, err);
    if (!st) *storage = weir_storage_choose(&order->specs[nth], recipe, lossless);
    return st;
}

static weir_status place_tensors(writer *w, weir_error *err)
{
    const weir_order *order = &w->order;
    w->tensors = calloc(order->n_specs, sizeof *w->tensors);
    w->files = calloc(order->n_specs, sizeof *w->files);
    if (!w->tensors || !w->files) return weir_fail_memory(err);
    for (size_t t = 0; t < order->n_specs; t++) {
        w->tensors[t].spec = &order->specs[t];
        const weir_status st = weir_order_storage(order, t, w->recipe, &w->tensors[t].storage, err);
        if (st) return st;
        weir_arena scratch = {.used = w->tensors[t].storage.stride};
        order->supplier.plan(order->supplier.user, &w->tensors[t], &scratch);
        weir_arena_align(&scratch, WEIR_IO_ALIGNMENT);
        w->workers.thread_bytes = WEIR_MAX(w->workers.thread_bytes, scratch.used);
    }
    qsort(w->tensors, order->n_specs, sizeof *w->tensors, compare_places);
    return WEIR_OK;
}

static weir_status plan_files(writer *w, bool alias, weir_error *err)
{
    for (weir_placed *t = w->tensors; t < w->tensors + w->order.n_specs; t++) {
        const weir_file_name name = weir_weight_file_name(t->spec);
        if (!w->n_files || strcmp(name.text, w->files[w->n_files - 1].name.text) != 0)
            w->files[w->n_files++] = (weir_planned_file){.name = name, .tensors = t};
        w->files[w->n_files - 1].n_tensors++;
    }
    for (weir_planned_file *file = w->files; file < w->files + w->n_files; file++) {
        const weir_status st =
            weir_index_build(&file->index, file->tensors, file->n_tensors, 0, err);
        if (st) return st;
        for (const weir_planned_file *earlier = w->files;
             alias && !file->stored_as && earlier < file; earlier++)
            if (same_header(&earlier->index, &file->index)) file->stored_as = earlier;
        if (!file->stored_as) w->workers.total += weir_file_work(file);
    }
    return WEIR_OK;
}

/* Takes the index of a file that is already there. One of the wrong size is written again. */
static weir_status adopt(writer *w, weir_planned_file *file, const weir_index *found,
                         const char *path, weir_error *err)
{
    const weir_status st = w->trusts_files ? weir_name_recipe(file, weir_index_recipe(found), err)
                                           : weir_identify_file(&w->workers, file, err);
    if (st) return st;
    if ((w->is_refused = file->stored_as || !same_header(found, &file->index)))
        return weir_fail(err, WEIR_E_IO,
                         "%s was made from other weights or with other options; choose another "
                         "folder, or delete this one",
                         path);
    if (found->file_bytes != file->index.file_bytes) return WEIR_OK;
    memcpy(file->index.bytes.data, found->bytes.data, file->index.bytes.length);
    file->finished = true;
    w->workers.done += weir_file_work(file);
    return WEIR_OK;
}

/* A file that is missing or damaged is simply written again. */
static weir_status check_existing(writer *w, weir_planned_file *file, weir_error *err)
{
    weir_file existing;
    weir_index index = {0};
    weir_status st = weir_file_open(&existing, w->order.io, w->order.folder, file->name.text,
                                    WEIR_OPEN_READ, err);
    if (!st) st = weir_index_read(&index, &existing, err);
    if (!st)
        st = adopt(w, file, &index, existing.path, err);
    else if (st == WEIR_E_NOT_FOUND || st == WEIR_E_CORRUPT)
        st = WEIR_OK;
    weir_index_free(&index);
    weir_file_close(&existing);
    return st;
}

static weir_status look_for(const writer *w, const char *name, bool *found, weir_error *err)
{
    weir_file file;
    const weir_status st =
        weir_file_open(&file, w->order.io, w->order.folder, name, WEIR_OPEN_READ, err);
    weir_file_close(&file);
    *found = st != WEIR_E_NOT_FOUND;
    return st == WEIR_E_IO || st == WEIR_E_MEMORY ? st : WEIR_OK;
}

static weir_status refuse_foreign_files(const writer *w, weir_error *err)
{
    bool found;
    weir_status st = look_for(w, WEIR_UNFINISHED_NAME, &found, err);
    if (found || w->workers.done) return st;
    const size_t n_small = w->order.n_small_files;
    for (size_t i = 0; !st && i <= n_small + w->n_files; i++) {
        const char *name = i < n_small    ? w->order.small_files[i].name
                           : i == n_small ? WEIR_MANIFEST_NAME
                                          : w->files[i - n_small - 1].name.text;
        if (!(st = look_for(w, name, &found, err)) && found)
            return weir_fail(err, WEIR_E_IO,
                             "%s already holds a %s that would be overwritten; choose a new folder",
                             w->order.folder, name);
    }
    return st;
}

static uint64_t bytes_to_write(const writer *w)
{
    uint64_t bytes = 0;
    for (const weir_planned_file *file = w->files; file < w->files + w->n_files; file++)
        if (!file->finished && !file->stored_as) bytes += file->index.file_bytes;
    return bytes;
}

static weir_status check_space(const writer *w, weir_error *err)
{
    const weir_io *io = w->order.io;
    const uint64_t needed = bytes_to_write(w);
    uint64_t free_bytes;
    for (size_t i = 0; i < w->n_files; i++) { /* what a killed run left would count as used */
        char partial[WEIR_FILE_NAME_BYTES + sizeof WEIR_PARTIAL_SUFFIX];
        snprintf(partial, sizeof partial, "%s" WEIR_PARTIAL_SUFFIX, w->files[i].name.text);
        weir_file_remove(io, w->order.folder, partial, NULL);
    }
    if (io->free_space(io, w->order.folder, &free_bytes) || free_bytes >= needed) return WEIR_OK;
    return weir_fail(
        err, WEIR_E_IO,
        "%s needs %s more and its drive has %s free; free some space or choose another drive",
        w->order.folder, weir_size(needed).text, weir_size(free_bytes).text);
}

static const char *revision_of(const weir_order *order)
{
    return order->revision ? order->revision : "";
}

/* The folder's manifest, or else what its note has of one. `is_known` is false if neither can say.
 * A later release's container is refused, since its files could pass for damaged ones. */
static weir_status find_earlier(const writer *w, weir_manifest *found, bool *is_known,
                                weir_error *err)
{
    const weir_order *order = &w->order;
    weir_buffer text = {0};
    weir_status st = weir_file_load(order->io, order->folder, WEIR_MANIFEST_NAME,
                                    WEIR_MAX_MANIFEST_BYTES, &text, err);
    const bool has_manifest = !st;
    if (has_manifest) {
        st = weir_manifest_parse(found, text.data, text.length, err);
    } else if (st == WEIR_E_NOT_FOUND) {
        st = weir_file_load(order->io, order->folder, WEIR_UNFINISHED_NAME, 4096, &text, err);
        if (!st && text.length) st = weir_note_parse(found, text.data, err);
    }
    weir_buffer_free(&text);
    *is_known = !st;
    const bool is_later = st == WEIR_E_UNSUPPORTED && (found->version || !has_manifest);
    if (is_later) weir_error_prefix(err, "%s", order->folder);
    return is_later || st == WEIR_E_IO || st == WEIR_E_MEMORY ? st : WEIR_OK;
}

/* Samples cannot tell every two revisions apart, and are not needed within one. */
static weir_status check_revision(writer *w, const char *found, weir_error *err)
{
    const char *wanted = revision_of(&w->order);
    if (w->trusts_files || !*wanted || !*found) return WEIR_OK;
    w->trusts_files = strncmp(wanted, found, sizeof((weir_manifest *)0)->revision - 1) == 0;
    if (w->trusts_files) return WEIR_OK;
    return weir_fail(err, WEIR_E_IO,
                     "%s holds revision %s, not %s; ask for that revision, choose another "
                     "folder, or delete this one",
                     w->order.folder, found, wanted);
}

static bool has_same_text(const weir_calibration_job *job, const weir_calibration_record *record)
{
    return job ? record->n_tokens && record->checksum == job->record.checksum : !record->n_tokens;
}

static weir_status refuse_calibration(const writer *w, weir_error *err)
{
    const bool was_calibrated = w->calibration.n_tokens;
    const char *text = was_calibrated ? w->calibration.text : "off";
    const weir_calibration_job *job = w->order.calibration;
    const bool is_other_auto =
        strcmp(text, "auto") == 0 && job && strcmp(job->record.text, text) == 0;
    return weir_fail(
        err, WEIR_E_IO,
        "%s was made with --calibration %s; %s, choose another folder, or delete this one",
        w->order.folder, text,
        is_other_auto ? "finish it with the release that began it, whose text was another"
                      : "give that again, unchanged");
}

static uint32_t cut_from(const weir_order *order)
{
    return order->cut_from ? weir_manifest_weights(order->cut_from) : 0;
}

static weir_status keep_share(const weir_order *order, const weir_manifest *earlier,
                              weir_error *err)
{
    const weir_row_slice share = earlier->share;
    if (share.rank == order->share.rank && share.n_ranks == order->share.n_ranks &&
        earlier->cut_from == cut_from(order))
        return WEIR_OK;
    if (!share.n_ranks)
        return weir_fail(err, WEIR_E_IO,
                         "%s holds a whole container; choose another folder for the share",
                         order->folder);
    return weir_fail(err, WEIR_E_IO,
                     "%s holds share %u/%u, %s; give that again with --share %u/%u, or choose "
                     "another folder",
                     order->folder, share.rank, share.n_ranks,
                     earlier->cut_from ? "cut from a container" : "converted from a checkpoint",
                     share.rank, share.n_ranks);
}

static void drop_calibration(writer *w)
{
    w->order.calibration = NULL;
    if (!w->is_begun) w->calibration = (weir_calibration_record){0};
}

/* A folder goes on as it began, once it has a manifest or any weights. A finished container needs
 * its text again only if it has lost a layer. */
static weir_status keep_beginning(writer *w, const weir_manifest *earlier,
                                  const weir_convert_options *o, weir_error *err)
{
    w->is_begun = earlier->version;
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && !w->is_begun && i < w->n_files; i++)
        st = look_for(w, w->files[i].name.text, &w->is_begun, err);
    if (st || !w->is_begun || (st = keep_share(&w->order, earlier, err))) return st;
    w->calibration = earlier->calibration;
    if (has_same_text(w->order.calibration, &w->calibration)) return WEIR_OK;
    if (o->calibration) return refuse_calibration(w, err);
    if (w->calibration.n_tokens) return WEIR_OK;
    weir_notice(&o->log, "%s was begun without calibration, and stays so", w->order.folder);
    drop_calibration(w);
    return WEIR_OK;
}

static weir_status check_files(writer *w, weir_error *err)
{
    weir_status st = WEIR_OK;
    w->workers.calibration_id = w->calibration.checksum;
    for (size_t i = 0; !st && i < w->n_files; i++) st = check_existing(w, &w->files[i], err);
    return st;
}

static weir_status start_workers(writer *w, weir_error *err)
{
    weir_arena_take(&w->workers.memory, w->workers.n_threads, w->workers.thread_bytes);
    const weir_status st = weir_arena_map(&w->workers.memory, err);
    return st ? st : weir_pool_new(w->workers.n_threads, NULL, &w->workers.pool, err);
}

/* Chooses the jobs. Calibration gives way to the budget unless it was asked for. */
static weir_status fit_budget(writer *w, const weir_convert_options *o, weir_conversion_cost *cost,
                              weir_error *err)
{
    const uint64_t plain_bytes = w->workers.thread_bytes;
    if (!o->calibration && w->order.calibration &&
        weir_cost_conversion(&w->written, plain_bytes, o, cost, &w->shortage))
        drop_calibration(w);
    const weir_status st = weir_cost_conversion(&w->written, plain_bytes, o, cost, err);
    if (st) return st;
    if (w->shortage.status && !w->is_begun)
        weir_notice(&o->log, "converting without calibration, which loses more quality: %s",
                    w->shortage.message);
    w->workers.n_threads = cost->n_jobs;
    w->workers.thread_bytes = cost->thread_bytes;
    return WEIR_OK;
}

/* Takes the lock, and finds out what an earlier run has left. */
static weir_status open_folder(writer *w, const weir_convert_options *o, weir_error *err)
{
    const weir_order *order = &w->order;
    weir_manifest found = {0};
    weir_conversion_cost cost;
    bool is_known = false;
    weir_status st = weir_make_folders(order->io, order->folder, false, err);
    if (!st) st = weir_file_open(&w->folder, order->io, order->folder, NULL, WEIR_OPEN_LOCK, err);
    if (!st) st = find_earlier(w, &found, &is_known, err);
    if (!st) st = check_revision(w, found.revision, err);
    if (!st && is_known) st = keep_beginning(w, &found, o, err);
    weir_manifest_free(&found);
    if (!st) st = fit_budget(w, o, &cost, err);
    if (!st) st = start_workers(w, err);
    if (!st) st = check_files(w, err);
    if (!w->is_refused || is_known || o->calibration || !order->calibration || w->workers.done)
        return st;
    drop_calibration(w); /* an uncalibrated container may have lost its manifest */
    return check_files(w, err);
}

static weir_manifest start_manifest(const writer *w)
{
    weir_manifest manifest = {.calibration = w->order.cut_from ? w->order.cut_from->calibration
                                                               : w->calibration,
                              .share = w->order.share,
                              .cut_from = cut_from(&w->order)};
    snprintf(manifest.source, sizeof manifest.source, "%s", w->order.source);
    snprintf(manifest.revision, sizeof manifest.revision, "%s", revision_of(&w->order));
    return manifest;
}

static weir_status prepare_folder(writer *w, const weir_convert_options *o, weir_error *err)
{
    const weir_order *order = &w->order;
    weir_status st = open_folder(w, o, err);
    if (!st && !has_same_text(order->calibration, &w->calibration) &&
        weir_lacks_layers(&w->written))
        st = w->shortage.status ? weir_fail(err, WEIR_E_BUDGET, "%s was begun with calibration: %s",
                                            order->folder, w->shortage.message)
                                : refuse_calibration(w, err);
    if (!st) st = refuse_foreign_files(w, err);
    if (!st) st = check_space(w, err);
    if (!st) st = weir_report(&w->workers.progress, w->workers.done, w->workers.total, err);
    if (st) return st;
    const weir_manifest manifest = start_manifest(w);
    weir_buffer note = {0};
    weir_note_print(&manifest, &note);
    if (!(st = weir_buffer_status(&note, err)))
        st = weir_file_save(order->io, order->folder, WEIR_UNFINISHED_NAME, note.data, note.length,
                            err);
    weir_buffer_free(&note);
    return st;
}

weir_status weir_save_small_file(const weir_file *folder, const weir_small_file *file,
                                 weir_manifest *manifest, weir_error *err)
{
    const weir_buffer *contents = &file->contents;
    weir_manifest_add(manifest, file->name, NULL, contents->length,
                      weir_crc32c(0, contents->data, contents->length));
    return weir_file_save(folder->io, folder->path, file->name, contents->data, contents->length,
                          err);
}

weir_status weir_save_manifest(const weir_file *folder, const weir_manifest *manifest,
                               weir_error *err)
{
    weir_buffer text = {0};
    weir_status st = weir_manifest_print(manifest, &text, err);
    /* So that a power cut cannot keep the manifest alone. */
    if (!st) st = weir_file_sync(folder, err);
    if (!st)
        st = weir_file_save(folder->io, folder->path, WEIR_MANIFEST_NAME, text.data, text.length,
                            err);
    if (!st) st = weir_file_remove(folder->io, folder->path, WEIR_UNFINISHED_NAME, err);
    if (!st) st = weir_file_sync(folder, err);
    weir_buffer_free(&text);
    return st;
}

static weir_status finish(const writer *w, weir_error *err)
{
    const weir_order *order = &w->order;
    weir_manifest manifest = start_manifest(w);
    weir_status st = weir_commit(&order->supplier, WEIR_MANIFEST_NAME, err);
    for (size_t i = 0; !st && i < order->n_small_files; i++)
        if (order->small_files[i].contents.data)
            st = weir_save_small_file(&w->folder, &order->small_files[i], &manifest, err);
    for (const weir_planned_file *f = w->files; f < w->files + w->n_files; f++)
        weir_manifest_add(&manifest, f->name.text, f->stored_as ? f->stored_as->name.text : NULL,
                          f->index.file_bytes,
                          weir_index_own_checksum(&(f->stored_as ? f->stored_as : f)->index));
    if (!st && order->linked && order->linked->length) {
        weir_buffer_append(&manifest.linked, order->linked->data, order->linked->length);
        snprintf(manifest.linked_trunk, sizeof manifest.linked_trunk, "%s",
                 weir_precision_name(w->recipe.trunk));
        st = weir_link_save(order->io, order->folder, order->linked_folder, err);
    }
    if (!st) st = weir_save_manifest(&w->folder, &manifest, err);
    weir_manifest_free(&manifest);
    return st;
}

/* Close the writer in any case. */
static weir_status open_writer(writer *w, const weir_order *order, const weir_convert_options *o,
                               weir_error *err)
{
    *w = (writer){.order = *order,
                  .workers = {.order = &w->order, .progress = o->progress},
                  .trusts_files = o->same_weights};
    if (order->calibration) w->calibration = order->calibration->record;
    weir_status st = weir_recipe_init(&w->recipe, o->experts, o->trunk, err);
    if (!st && o->experts == WEIR_PRECISION_LINK && !order->supplier.check_linked)
        st = weir_fail(err, WEIR_E_ARGUMENT, "only a published checkpoint's experts can be linked");
    if (!st && o->n_jobs > WEIR_MAX_THREADS)
        st = weir_fail(err, WEIR_E_ARGUMENT, "the limit is %d jobs", WEIR_MAX_THREADS);
    if (!st) st = place_tensors(w, err);
    if (!st) st = plan_files(w, o->alias, err);
    return st ? st : weir_written_init(&w->written, &w->order, w->files, w->n_files, err);
}

static void close_writer(writer *w)
{
    weir_written_close(&w->written);
    weir_file_close(&w->folder);
    weir_pool_free(w->workers.pool);
    weir_arena_unmap(&w->workers.memory);
    for (size_t i = 0; i < w->n_files; i++) weir_index_free(&w->files[i].index);
    free(w->files);
    free(w->tensors);
}

/* The unwritten file whose weights come first in the source, or NULL. */
static weir_planned_file *next_file(const writer *w)
{
    weir_planned_file *next = NULL;
    for (weir_planned_file *file = w->files; file < w->files + w->n_files; file++)
        if (!file->finished && !file->stored_as && (!next || file->position < next->position))
            next = file;
    return next;
}

weir_status weir_write_container(const weir_order *order, const weir_convert_options *o,
                                 weir_error *err)
{
    writer w;
    weir_status st = open_writer(&w, order, o, err);
    if (!st) st = prepare_folder(&w, o, err);
    if (!st && w.workers.done && w.workers.done < w.workers.total)
        weir_notice(&o->log, "resuming: %s of %s is already there", weir_size(w.workers.done).text,
                    weir_size(w.workers.total).text);
    for (size_t i = 0; !st && i < w.n_files; i++) weir_locate_file(&w.workers, &w.files[i]);
    if (!st && w.order.calibration && weir_lacks_layers(&w.written))
        st = weir_calibrate(&w.written, &w.workers, err);
    for (weir_planned_file *file; !st && (file = next_file(&w));)
        st = weir_make_file(&w.workers, file, NULL, err);
    if (!st) st = finish(&w, err);
    close_writer(&w);
    return st;
}

static uint64_t container_bytes(const writer *w)
{
    uint64_t bytes = bytes_to_write(w);
    for (size_t i = 0; i < w->order.n_small_files; i++)
        bytes += w->order.small_files[i].contents.length;
    return bytes;
}

weir_status weir_measure_container(const weir_order *order, const weir_convert_options *o,
                                   uint64_t *bytes, weir_error *err)
{
    writer w;
    const weir_status st = open_writer(&w, order, o, err);
    *bytes = container_bytes(&w);
    close_writer(&w);
    return st;
}

weir_status weir_plan_container(const weir_order *order, const weir_convert_options *o,
                                weir_conversion_plan *plan, weir_error *err)
{
    writer w;
    weir_conversion_cost cost;
    weir_status st = open_writer(&w, order, o, err);
    if (!st && !(st = fit_budget(&w, o, &cost, err))) {
        *plan = (weir_conversion_plan){.n_jobs = cost.n_jobs,
                                       .container_bytes = container_bytes(&w),
                                       .memory_bytes = cost.memory_bytes,
                                       .calibration_tokens = w.calibration.n_tokens};
        st = weir_predict_conversion(&w.written, cost.n_jobs, &plan->seconds, err);
    }
    close_writer(&w);
    return st;
}
