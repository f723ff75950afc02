/* Makes containers, from a published checkpoint or of random weights, and checks models of any
 * kind. Options have every field. */
#ifndef WEIR_CONVERT_CONVERT_H
#define WEIR_CONVERT_CONVERT_H

#include "plan/description.h"

/* `checkpoint` comes from weir_folder_open_source. */
weir_status weir_convert_checkpoint(weir_folder *checkpoint, const char *out,
                                    const weir_convert_options *options, weir_error *err);

/* These make the same checks, and give the container's size, or all that converting would take. */
weir_status weir_measure_checkpoint(weir_folder *checkpoint, const weir_convert_options *options,
                                    uint64_t *container_bytes, weir_error *err);
weir_status weir_plan_checkpoint(weir_folder *checkpoint, const weir_convert_options *options,
                                 weir_conversion_plan *plan, weir_error *err);

/* A folder that has small files and no weights mends the finished container `out` with them. */
weir_status weir_convert_folder(const weir_io *io, const char *path, const char *out,
                                const weir_convert_options *options, weir_error *err);

/* `folder` is a container, and the options ask for a share. */
weir_status weir_cut_container(weir_folder *folder, const char *out,
                               const weir_convert_options *options, weir_error *err);

/* Adds the tensors of the folder's draft head, if it has one, as those of one more layer. So an
 * older container gains them by converting again. */
weir_status weir_add_draft_head(weir_blueprint *bp, const weir_folder *folder, weir_error *err);

weir_status weir_convert_random(const weir_io *io, const char *config_path, const char *out,
                                const weir_convert_options *options, weir_error *err);

/* `options` has every field. */
weir_status weir_verify_model(const weir_io *io, const char *path,
                              const weir_verify_options *options, weir_error *err);

/* Fills a zeroed tokenizer, which the caller unloads in any case. */
weir_status weir_folder_tokenizer(const weir_folder *folder, weir_tokenizer *tokenizer,
                                  weir_error *err);

/* A part that is broken is an error, and one that is absent a notice. */
weir_status weir_vet(const weir_description *description, const weir_log *log, weir_error *err);

bool weir_can_mend(const weir_io *io, const char *path);

/* `files` comes from weir_folder_open_source. Its config must fit the container's tensors. Small
 * files that only the container has are kept. */
weir_status weir_mend(const weir_folder *files, const char *path, const weir_log *log,
                      weir_error *err);

#endif
