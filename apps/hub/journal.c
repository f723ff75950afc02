#include "hub/journal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/read.h"
#include "hub/downloads.h"

#define PIN_NAME "pin.json"
#define PIN_VERSION 1

static weir_status take_lock(journal *j, weir_error *err)
{
    if (j->lock >= 0 || lock_folder(j->path.text, &j->lock)) return WEIR_OK;
    return fail(err, WEIR_E_IO, "another pull is writing to %s", j->folder);
}

static weir_status refuse_record(const char *path, weir_error *err)
{
    return fail(err, WEIR_E_CORRUPT,
                "%s is damaged, or a later weir wrote it; delete it to go on with less checking",
                path);
}

static json_t *load_record(const char *path)
{
    byte_buffer text;
    weir_error unwanted;
    json_t *record =
        read_bytes(path, &text, &unwanted) ? NULL : json_loadb(text.data, text.length, 0, NULL);
    bytes_free(&text);
    return record;
}

static weir_status save_record(const journal *j, const char *path, json_t *record, weir_error *err)
{
    char *text = record ? json_dumps(record, JSON_COMPACT) : NULL;
    const weir_status status =
        text ? save_file(path, text, strlen(text), 0666, err) : fail_memory(err);
    sync_folder(j->path.text);
    free(text);
    json_decref(record);
    return status;
}

static bool copy_text(char *to, size_t capacity, const char *text)
{
    return (size_t)snprintf(to, capacity, "%s", text) < capacity;
}

bool pin_parse(pin *p, const json_t *record)
{
    int version, experts, trunk, raw;
    const char *repo, *revision, *commit;
    if (json_unpack((json_t *)record, "{s:i, s:s, s:s, s:s, s:i, s:i, s:b}", "version", &version,
                    "repo", &repo, "revision", &revision, "commit", &commit, "experts", &experts,
                    "trunk", &trunk, "raw", &raw))
        return false;
    *p = (pin){.experts = (uint32_t)experts, .trunk = (uint32_t)trunk, .raw = raw};
    return version == PIN_VERSION && copy_text(p->repo, sizeof p->repo, repo) &&
           copy_text(p->revision, sizeof p->revision, revision) &&
           copy_text(p->commit, sizeof p->commit, commit);
}

weir_status journal_open(journal *j, const char *folder, weir_error *err)
{
    *j = (journal){.folder = folder, .path = path_in(folder, JOURNAL_NAME), .lock = -1};
    const weir_status status = take_lock(j, err);
    if (status || !folder_holds(j->path.text, PIN_NAME)) return status;
    const path_text path = path_in(j->path.text, PIN_NAME);
    json_t *record = load_record(path.text);
    const bool valid = pin_parse(&j->pinned, record);
    json_decref(record);
    return valid ? WEIR_OK : refuse_record(path.text, err);
}

weir_status journal_create(journal *j, weir_error *err)
{
    j->made_folder |= !is_folder(j->folder);
    const weir_status status = make_parents(path_in(j->path.text, PIN_NAME).text, err);
    return status ? status : take_lock(j, err);
}

void journal_close(journal *j)
{
    if (j->lock < 0) return;
    if (!rmdir(j->path.text) && j->made_folder) rmdir(j->folder);
    unlock_folder(j->lock);
    j->lock = -1;
}

weir_status journal_remove(journal *j, weir_error *err)
{
    const weir_status status = remove_tree(j->path.text, err);
    journal_close(j);
    return status;
}

weir_status journal_pin(journal *j, const pin *p, weir_error *err)
{
    j->pinned = *p;
    return save_record(j, path_in(j->path.text, PIN_NAME).text,
                       json_pack("{s:i, s:s, s:s, s:s, s:i, s:i, s:b}", "version", PIN_VERSION,
                                 "repo", p->repo, "revision", p->revision, "commit", p->commit,
                                 "experts", (int)p->experts, "trunk", (int)p->trunk, "raw", p->raw),
                       err);
}

/* By hash, so that a record can never be taken for another file's. */
static path_text record_path(const journal *j, const audit *a)
{
    return path_in(j->path.text, hash_text(&a->expected).text);
}

weir_status journal_load(const journal *j, audit *a, weir_error *err)
{
    const path_text path = record_path(j, a);
    if (a->expected.kind == HASH_NONE || access(path.text, F_OK)) return WEIR_OK;
    json_t *record = load_record(path.text);
    const bool valid = audit_parse(a, record);
    json_decref(record);
    return valid ? WEIR_OK : refuse_record(path.text, err);
}

weir_status journal_save(const journal *j, audit *a, weir_error *err)
{
    if (a->expected.kind == HASH_NONE || !a->is_changed) return WEIR_OK;
    return save_record(j, record_path(j, a).text, audit_print(a), err);
}

weir_status journal_undo(const journal *j, const audit *a, weir_error *err)
{
    weir_status status = WEIR_OK;
    for (size_t i = 0; !status && i < json_array_size(a->fed); i++)
        status =
            remove_tree(path_in(j->folder, json_string_value(json_array_get(a->fed, i))).text, err);
    sync_folder(j->folder);
    return status ? status : remove_tree(record_path(j, a).text, err);
}
