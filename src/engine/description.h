/* All that can be known of a model without reading a weight. */
#ifndef WEIR_ENGINE_DESCRIPTION_H
#define WEIR_ENGINE_DESCRIPTION_H

#include "blocks/blueprint.h"

typedef struct {
    weir_folder *folder;
    weir_blueprint blueprint;
    weir_tensor *tensors; /* for a bare config, as a default conversion would store them */
    size_t n_tensors;
    weir_store *store; /* NULL for a bare config */
    uint32_t n_records;
    uint64_t disk_bytes;
} weir_description;

/* Close it in any case. */
weir_status weir_description_open(weir_description *description, const weir_io *io,
                                  const char *path, weir_log log, weir_error *err);
/* Takes in the options that change what is read: mirrors, and fewer active experts. */
weir_status weir_description_adjust(weir_description *description, const weir_options *options,
                                    weir_error *err);
void weir_description_close(weir_description *description);

weir_info weir_description_info(const weir_description *description);

#endif
