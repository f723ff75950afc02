/* Checks every byte of a model's files, against checksums where there are any. It needs no
 * knowledge of the model, and so leaves out a link's experts: see convert/verify.h. */
#ifndef WEIR_SOURCE_VERIFY_H
#define WEIR_SOURCE_VERIFY_H

#include "base/arena.h"
#include "source/folder.h"

typedef struct {
    weir_folder *folder; /* its weights are not to have been opened */
    const weir_verify_options *options;
    uint64_t done, total;
    weir_arena room; /* for reads */
    size_t n_damaged;
    weir_status first; /* of those */
} weir_verifier;

/* Takes note of how the check of a file ended. It fails only if verifying cannot go on. */
weir_status weir_verifier_note(weir_verifier *verifier, const char *file, weir_status outcome,
                               const weir_error *cause, weir_error *err);

/* Makes `room` at least this large. */
weir_status weir_verifier_make_room(weir_verifier *verifier, uint64_t bytes, weir_error *err);

weir_status weir_verify_files(weir_verifier *verifier, weir_error *err);

#endif
