/* What an unfinished pull keeps in its folder: the lock, the commit that it pinned, and each
 * shard's audit. It is removed at the end, which leaves only the model. */
#ifndef WEIR_HUB_JOURNAL_H
#define WEIR_HUB_JOURNAL_H

#include "common/files.h"
#include "hub/audit.h"
#include "hub/names.h"

typedef struct {
    char repo[sizeof((model_name *)0)->repo];
    char revision[256]; /* as it was asked for */
    char commit[72];    /* empty if nothing is pinned */
    uint32_t experts, trunk;
    bool raw;
} pin;

typedef struct {
    const char *folder; /* the model's */
    path_text path;
    int lock; /* -1 until it exists */
    bool made_folder;
    pin pinned;
} journal;

/* Locks and reads a journal that is there, and writes nothing. Close it whatever the result. */
weir_status journal_open(journal *j, const char *folder, weir_error *err);
/* Creates the folders if need be, and takes the lock. */
weir_status journal_create(journal *j, weir_error *err);
/* Removes folders that it made and that are still empty. */
void journal_close(journal *j);
weir_status journal_remove(journal *j, weir_error *err);

bool pin_parse(pin *p, const json_t *record);
weir_status journal_pin(journal *j, const pin *p, weir_error *err);

/* Brings an audit fresh from audit_init to where it was saved, if it ever was. */
weir_status journal_load(const journal *j, audit *a, weir_error *err);
/* When it returns, the record outlives a power cut. */
weir_status journal_save(const journal *j, audit *a, weir_error *err);
/* Removes the files that a shard has fed, and then its record. */
weir_status journal_undo(const journal *j, const audit *a, weir_error *err);

#endif
