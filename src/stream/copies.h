/* A model's weight files and their mirrors. Each read goes to the copy where it should end soonest,
 * and a mirror that differs or fails is dropped with a notice. Reads are safe from any threads.
 * Files are numbered as in the folder's manifest, and then as in its catalogue. */
#ifndef WEIR_STREAM_COPIES_H
#define WEIR_STREAM_COPIES_H

#include "source/folder.h"
#include "source/gather.h"

typedef struct weir_copies weir_copies;

weir_status weir_copies_new(const weir_folder *folder, weir_log log, weir_copies **out,
                            weir_error *err);
void weir_copies_free(weir_copies *copies);

static inline uint32_t weir_shard_file(const weir_folder *folder, size_t shard)
{
    return (uint32_t)(weir_manifest_count(&folder->manifest) + shard);
}

/* Opens the model's own copy of a file, which the caller has checked. */
weir_status weir_copies_open(weir_copies *copies, uint32_t file, weir_error *err);

/* After all of those: adds a folder with copies of some of them. */
weir_status weir_copies_add_mirror(weir_copies *copies, const char *folder, weir_error *err);

/* The reads that fetch one record. Zero all but `copies`. */
typedef struct {
    weir_copies *copies;
    uint32_t drives;  /* a bit for each that was read */
    uint64_t bytes;   /* that were read */
    const char *path; /* of the last file read */
} weir_record_reads;

/* A direct read, as weir_file_read's. It fails only if the model's own copy does. */
weir_status weir_copies_read(weir_record_reads *reads, uint32_t file, uint64_t offset, void *into,
                             size_t bytes, weir_error *err);
weir_shard_reader weir_copies_shard_reader(weir_record_reads *reads);

/* For when what was read is wrong: drops the mirrors that took part. False if none did. */
bool weir_copies_drop_mirrors(const weir_record_reads *reads, const weir_error *cause);

#endif
