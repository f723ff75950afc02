/* Gives a finished container another config or tokenizer, without the weights it was made from. */
#ifndef WEIR_CONVERT_MEND_H
#define WEIR_CONVERT_MEND_H

#include "source/folder.h"

bool weir_can_mend(const weir_io *io, const char *path);

/* `files` comes from weir_folder_open_source. Its config must fit the container's tensors. Small
 * files that only the container has are kept. */
weir_status weir_mend(const weir_folder *files, const char *path, const weir_log *log,
                      weir_error *err);

#endif
