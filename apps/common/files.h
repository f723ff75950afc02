/* Small jobs on files and folders. */
#ifndef WEIR_COMMON_FILES_H
#define WEIR_COMMON_FILES_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "common/system.h"
#include "weir.h"

#define UNKNOWN_SIZE UINT64_MAX
#define PARTIAL_SUFFIX ".weir-partial"

/* Empty if it would be too long, which every system call then refuses. */
typedef struct {
    char text[4096];
} path_text;
path_text path_in(const char *folder, const char *name);
path_text path_with(const char *path, const char *suffix);
/* What follows the last separator. */
const char *path_name(const char *path);
/* Where its links lead, or the path itself if there is no such file. */
path_text link_target(const char *path);
/* Where a file is written until it is complete. */
path_text partial_path(const char *path);

/* Whether `path` names the file that `handle` has open. */
bool is_open_file(int handle, const char *path);
bool is_folder(const char *path);
bool folder_holds(const char *folder, const char *name);
/* UNKNOWN_SIZE if there is no such file. */
uint64_t size_on_disk(const char *path);
/* What is still to be read; 0 if that is not known, as of a pipe. */
uint64_t bytes_left(FILE *stream);
/* The sum of the files in and under a folder. */
uint64_t folder_bytes(const char *folder);

/* The nearest folder that exists on the way to `path`. */
path_text nearest_folder(const char *path);
/* What the drive that would hold `path` has free, or UNKNOWN_SIZE. */
uint64_t free_bytes(const char *path);

/* Creates the folders that lead to `path`. */
weir_status make_parents(const char *path, weir_error *err);

/* Replaces a file in one step, so that a power cut leaves the old one or the new. */
weir_status save_file(const char *path, const void *data, size_t length, mode_t mode,
                      weir_error *err);

/* Follows no link. A path that does not exist is no failure. */
weir_status remove_tree(const char *path, weir_error *err);

/* A new, private folder among the temporary files. */
weir_status make_scratch_folder(path_text *folder, weir_error *err);
/* Takes an empty path too. */
void remove_scratch_folder(const path_text *folder);

#endif
