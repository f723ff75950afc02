/* What the sources' `verify` methods share. A link's experts are left to convert/verify.h. */
#ifndef WEIR_SOURCE_VERIFY_H
#define WEIR_SOURCE_VERIFY_H

#include "base/arena.h"
#include "os/file.h"
#include "source/folder.h"
#include "source/gather.h"

struct weir_verifier {
    weir_folder *folder; /* its weights are not to have been opened */
    const weir_verify_options *options;
    uint64_t done, total;
    weir_arena room; /* for reads */
    size_t n_damaged;
    weir_status first;          /* of those */
    weir_file buffered, direct; /* being checked: it is the drive in question, not the page cache */
};

/* Ends the check of a file, and takes note of how. It fails only if verifying cannot go on. */
weir_status weir_verifier_note(weir_verifier *verifier, const char *file, weir_status outcome,
                               const weir_error *cause, weir_error *err);

/* Makes `room` at least this large. */
weir_status weir_verifier_make_room(weir_verifier *verifier, uint64_t bytes, weir_error *err);

/* Begins the check of one of the folder's files. The reader reads it directly where it can. */
weir_status weir_verifier_open(weir_verifier *verifier, const char *name, weir_error *err);
weir_shard_reader weir_verifier_reader(weir_verifier *verifier);
/* Reads a range of it, and gives its CRC-32C unless `checksum` is NULL. */
weir_status weir_verifier_read(weir_verifier *verifier, uint64_t start, uint64_t end,
                               uint32_t *checksum, weir_error *err);

/* Has `check` check each listed shard, after a notice that what `unchecked` names has no sums. */
weir_status weir_verify_shards(weir_verifier *verifier, const char *unchecked,
                               weir_status (*check)(weir_verifier *, size_t, weir_error *),
                               weir_error *err);

#endif
