/* All that can be known of a model without reading a weight. */
#ifndef WEIR_PLAN_DESCRIPTION_H
#define WEIR_PLAN_DESCRIPTION_H

#include "base/blake2b.h"
#include "blocks/blueprint.h"

typedef struct {
    weir_folder *folder;
    weir_blueprint blueprint;
    weir_tensor *tensors; /* without a store, as a conversion would store them */
    size_t n_tensors;
    weir_store *store; /* NULL for a bare config, or for a conversion that is only planned */
    uint32_t n_records;
    uint64_t disk_bytes;
    uint64_t held_bytes;    /* memory for the lists of files that weir did not write */
    uint64_t parsing_bytes; /* the most memory that making those lists took */
    bool quantises;         /* the trunk, as it is read */
    bool is_guest;          /* it drafts for another model, whose plan allows for the program */
    weir_gpu *gpu;          /* may be NULL; see plan/gpu_plan.h */
    weir_peers *peers;      /* borrowed; NULL unless it is a rank's. See plan/slicing.h */
    weir_digest identity;   /* of the weights and config, as they will be used */
} weir_description;

/* A model as it is stored. Close it in any case. */
weir_status weir_description_open(weir_description *description, const weir_io *io,
                                  const char *path, weir_log log, weir_error *err);
/* The same with these options' `exact`, `trunk`, `experts` and `log`. */
weir_status weir_description_open_for(weir_description *description, const weir_io *io,
                                      const char *path, const weir_options *options,
                                      weir_error *err);
/* The same for an open folder, which it takes over. */
weir_status weir_description_adopt(weir_description *description, weir_folder *folder,
                                   const weir_options *options, weir_error *err);
/* A model's draft head, which borrows its folder. Without one, `head` is left without tensors. */
weir_status weir_description_open_head(weir_description *head, const weir_description *model,
                                       const weir_options *options, weir_error *err);
/* Takes in the options that change what is read: mirrors, and fewer active experts. */
weir_status weir_description_adjust(weir_description *description, const weir_options *options,
                                    weir_error *err);
void weir_description_close(weir_description *description);

weir_info weir_description_info(const weir_description *description);

#endif
