/* A model's weight files and their mirrors. Each read goes to the copy where it should end soonest,
 * and a mirror that differs or fails is dropped with a notice. Reads are safe from any threads.
 * Files are numbered as the folder's shards, and then its own files. */
#ifndef WEIR_STREAM_COPIES_H
#define WEIR_STREAM_COPIES_H

#include "source/folder.h"
#include "source/gather.h"

typedef struct weir_copies weir_copies;

/* Opens the model's own copy of each file that `used` marks. Close it in any case. */
weir_status weir_copies_open(const weir_folder *folder, const bool *used, weir_log log,
                             weir_copies **out, weir_error *err);
void weir_copies_close(weir_copies *copies);

/* Before any read: adds a folder with copies of some of those. */
weir_status weir_copies_add_mirror(weir_copies *copies, const char *folder, weir_error *err);

/* The reads that fetch one record. Zero all but `copies`. */
typedef struct {
    weir_copies *copies;
    uint32_t drives;  /* a bit for each that was read */
    uint64_t bytes;   /* that were read */
    const char *path; /* of the last file read */
} weir_record_reads;

/* Its reads are direct, and fail only if the model's own copy does. */
weir_shard_reader weir_copies_reader(weir_record_reads *reads);

/* For when what was read is wrong: drops the mirrors that took part. False if none did. */
bool weir_copies_drop_mirrors(const weir_record_reads *reads, const weir_error *cause);

#endif
