/* The files that a conversion has finished, as a source of weights for a forward pass. */
#ifndef WEIR_CONVERT_WRITTEN_H
#define WEIR_CONVERT_WRITTEN_H

#include "convert/file_writer.h"
#include "stream/store.h"

typedef struct {
    weir_planned_file *file;
    const weir_placed *placed;
} weir_home;

typedef struct {
    const weir_order *order;
    weir_planned_file *files;
    size_t n_files;
    weir_home *homes;     /* [weir_tensor_id] */
    weir_tensor *tensors; /* the same */
    weir_folder folder;
    weir_store *store;
} weir_written;

/* Fills in `homes` and `tensors`. Close it in any case, and do not move it. */
weir_status weir_written_init(weir_written *w, const weir_order *order, weir_planned_file *files,
                              size_t n_files, weir_error *err);

/* Any tables must be finished. Other files need only be by the time that they are read. */
weir_status weir_written_open_store(weir_written *w, weir_error *err);

/* Whether a file of one of the model's own layers is unfinished. */
bool weir_lacks_layers(const weir_written *w);

void weir_written_close(weir_written *w);

#endif
