/* What the programs ask of each system in its own way. Ordinary work on files is written for POSIX,
 * and windows/posix.h gives those calls the same meaning on Windows. */
#ifndef WEIR_COMMON_SYSTEM_H
#define WEIR_COMMON_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* ---- Paths. Every system takes '/' between their parts. ---- */

bool is_separator(char c);
/* The bytes that say where a path starts from, such as "/" or "C:\"; 0 if it is relative. */
size_t path_root(const char *path);
/* Whether the system takes these bytes for a file's name, and not for a drive or a device. */
bool is_plain_name(const char *name, size_t length);

/* A folder of the user's: the value of a variable, and what follows it. */
typedef struct {
    const char *variable, *rest;
} usual_folder;
extern const usual_folder usual_data_folder, usual_cache_folder;
const char *temporary_folder(void);
extern const char null_device[];

/* ---- Files ---- */

/* What the drive that holds a folder has free. */
bool folder_free_bytes(const char *folder, uint64_t *bytes);

/* Flushes a file through to the drive. False, with errno set, if that fails. */
bool sync_file(FILE *file);
/* Makes the names in a folder outlive a power cut, where its file system can. */
void sync_folder(const char *folder);

/* `*lock` is -1 if the folder does not exist. False if another process holds it. */
bool lock_folder(const char *folder, int *lock);
/* Takes -1 too. */
void unlock_folder(int lock);

/* ---- The process ---- */

/* Every file of a container and of its mirrors stays open. */
void raise_file_limit(void);

/* At most 256 bytes, fit for secrets. */
bool draw_random(void *into, size_t bytes);

/* A library that stays loaded. NULL, with the system's words in `*cause`, if it does not load. */
void *load_symbol(const char *library, const char *symbol, const char **cause);

#endif
