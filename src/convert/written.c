#include "convert/written.h"

#include <stdlib.h>

#include "base/crc32c.h"

weir_status weir_written_init(weir_written *w, const weir_order *order, weir_planned_file *files,
                              size_t n_files, weir_error *err)
{
    *w = (weir_written){.order = order,
                        .files = files,
                        .n_files = n_files,
                        .homes = calloc(order->n_specs, sizeof *w->homes),
                        .tensors = calloc(order->n_specs, sizeof *w->tensors)};
    if (!w->homes || !w->tensors) return weir_fail_memory(err);
    for (weir_planned_file *file = files; file < files + n_files; file++) {
        for (const weir_placed *t = file->tensors; t < file->tensors + file->n_tensors; t++) {
            const size_t id = (size_t)(t->spec - order->specs);
            w->homes[id] = (weir_home){file, t};
            w->tensors[id] = (weir_tensor){t->spec, t->storage, .file = (uint32_t)(file - files)};
        }
    }
    return WEIR_OK;
}

/* The store reads a table's rows by itself. */
static weir_status place(weir_placement *p, weir_error *err)
{
    const weir_written *w = p->folder->state;
    for (size_t id = 0; id < p->n_tensors; id++) {
        weir_tensor *t = &p->tensors[id];
        const weir_status st = weir_number_records(p, t, err);
        if (st) return st;
        weir_record_at(p, t->first_record)->offset = w->homes[id].placed->offset;
        p->used[t->file] = t->spec->role == WEIR_ROLE_TABLE;
    }
    return WEIR_OK;
}

static weir_status fetch(const weir_placement *p, const weir_shard_reader *reader,
                         const weir_tensor *t, uint32_t record, bool only_read, uint8_t *into,
                         weir_error *err)
{
    (void)reader, (void)only_read;
    const weir_written *w = p->folder->state;
    const weir_home home = w->homes[t - p->tensors];
    const size_t bytes = weir_record_bytes(&t->storage, record);
    weir_file file;
    weir_status st = weir_file_open(&file, w->order->io, w->order->folder, home.file->name.text,
                                    WEIR_OPEN_READ, err);
    if (!st)
        st = weir_file_read(&file, home.placed->offset + record * t->storage.stride, into, bytes,
                            err);
    if (!st && weir_crc32c(0, into, bytes) !=
                   weir_index_checksum(&home.file->index, home.placed->first_checksum + record))
        st = weir_fail_record(file.path, t->spec, record, err);
    weir_file_close(&file);
    return st;
}

weir_status weir_written_open_store(weir_written *w, weir_error *err)
{
    static const weir_source_methods methods = {.place = place, .fetch = fetch};
    w->folder = (weir_folder){
        .io = w->order->io, .path = (char *)w->order->folder, .methods = &methods, .state = w};
    for (size_t i = 0; i < w->n_files; i++) {
        weir_shard file;
        weir_shard_init(&file, w->files[i].name.text);
        weir_buffer_append(&w->folder.own_files, &file, sizeof file);
    }
    const weir_status st = weir_buffer_status(&w->folder.own_files, err);
    return st ? st
              : weir_store_open(&w->folder, w->tensors, w->order->n_specs, WEIR_PRECISION_DEFAULT,
                                (weir_log){0}, &w->store, err);
}

bool weir_lacks_layers(const weir_written *w)
{
    for (const weir_planned_file *file = w->files; file < w->files + w->n_files; file++)
        if (!file->finished && file->tensors->spec->layer < w->order->n_layers) return true;
    return false;
}

void weir_written_close(weir_written *w)
{
    weir_store_close(w->store);
    weir_buffer_free(&w->folder.own_files);
    free(w->tensors);
    free(w->homes);
}
