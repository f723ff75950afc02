#include "prefix/snapshot_file.h"

#include "base/crc32c.h"
#include "base/numbers.h"

enum { VERSION = 2, HAS_LOGITS = 1, IS_ANCHOR = 2, N_FIXED_PARTS = 5 };

static const char magic[] = "WEIRSNAP";

typedef struct {
    char magic[8];
    uint32_t version, flags;
    weir_digest identity;
    uint64_t length, n_images;
    weir_suspension_shape suspended;
    uint32_t zero; /* in place of padding */
} header;

weir_snapshot_kind weir_snapshot_kind_of(const weir_model *m)
{
    const weir_blueprint *bp = &m->description.blueprint;
    const char *kernels = m->layout.figures.kernels;
    weir_snapshot_kind kind = {.blueprint = bp,
                               .recurrent_bytes = bp->state_bytes,
                               .logit_bytes = bp->vocab_size * sizeof(float),
                               .serves_prefixes = !bp->state_bytes && !bp->window};
    for (uint32_t c = 0; c < WEIR_MAX_CACHES; c++) kind.pagings[c] = weir_paging_of(bp, c, &m->ops);
    const uint64_t settings[] = {VERSION,          WEIR_NUMERICS_VERSION, m->ops.exact,
                                 m->ops.kv_format, bp->n_active,          kind.recurrent_bytes,
                                 kind.logit_bytes};
    weir_hasher hasher = weir_hash_start();
    weir_hash_add(&hasher, settings, sizeof settings);
    weir_hash_add(&hasher, kind.pagings, sizeof kind.pagings);
    weir_hash_add(&hasher, kernels, strlen(kernels) + 1);
    weir_hash_add(&hasher, &m->description.identity, sizeof m->description.identity);
    kind.identity = weir_hash_digest(&hasher);
    return kind;
}

static header header_of(const weir_snapshot_kind *kind, const weir_snapshot_view *view)
{
    header h = {.version = VERSION,
                .flags = (view->logits ? HAS_LOGITS : 0) | (view->is_anchor ? IS_ANCHOR : 0),
                .identity = kind->identity,
                .length = view->history.length,
                .n_images = view->history.n_images};
    if (view->suspension) h.suspended = view->suspension->shape;
    memcpy(h.magic, magic, sizeof h.magic);
    return h;
}

static uint64_t extra_bytes(const weir_snapshot_kind *kind, const header *h)
{
    return h->flags & HAS_LOGITS ? kind->logit_bytes
                                 : weir_suspension_bytes(&h->suspended, kind->blueprint);
}

static weir_page_range pages_in(const header *h, weir_paging paging)
{
    return weir_pages_through(paging, h->length - h->suspended.n_rows, h->length);
}

static uint64_t file_bytes(const weir_snapshot_kind *kind, const header *h)
{
    uint64_t bytes = sizeof *h + h->length * sizeof(int32_t) +
                     h->n_images * sizeof(weir_image_tag) + kind->recurrent_bytes +
                     extra_bytes(kind, h) + N_FIXED_PARTS * sizeof(uint32_t);
    for (const weir_paging *paging = kind->pagings; paging < kind->pagings + WEIR_MAX_CACHES;
         paging++) {
        const weir_page_range range = pages_in(h, *paging);
        bytes += (range.end - range.first) * (paging->page_bytes + sizeof(uint32_t));
    }
    return bytes;
}

uint64_t weir_snapshot_bytes(const weir_snapshot_kind *kind, const weir_snapshot_view *view)
{
    const header h = header_of(kind, view);
    return file_bytes(kind, &h);
}

/* ---- Writing ---- */

typedef struct {
    const weir_file *file;
    uint64_t offset;
    uint32_t checksum;
    weir_status status; /* the first failure sticks */
    weir_error *err;
} writer;

static void write_part(writer *w, const void *data, size_t bytes)
{
    if (w->status) return;
    if (bytes) w->checksum = weir_crc32c(w->checksum, data, bytes);
    w->status = weir_file_write(w->file, w->offset, data, bytes, w->err);
    if (!w->status)
        w->status =
            weir_file_write(w->file, w->offset + bytes, &w->checksum, sizeof w->checksum, w->err);
    w->offset += bytes + sizeof w->checksum;
}

weir_status weir_snapshot_write(const weir_file *file, const weir_snapshot_kind *kind,
                                const weir_snapshot_view *view, weir_error *err)
{
    const header h = header_of(kind, view);
    writer w = {.file = file, .err = err};
    write_part(&w, &h, sizeof h);
    write_part(&w, view->history.ids, h.length * sizeof(int32_t));
    write_part(&w, view->history.images, h.n_images * sizeof(weir_image_tag));
    write_part(&w, view->state->recurrent.base, kind->recurrent_bytes);
    write_part(&w, view->suspension ? (const void *)view->suspension->memory.base : view->logits,
               extra_bytes(kind, &h));
    for (uint32_t c = 0; c < WEIR_MAX_CACHES; c++) {
        const weir_page_range range = pages_in(&h, kind->pagings[c]);
        for (size_t i = range.first; i < range.end; i++)
            write_part(&w, weir_state_pages(view->state, c)[i], kind->pagings[c].page_bytes);
    }
    return w.status;
}

/* ---- Reading ---- */

static weir_status refuse(const weir_snapshot_reader *r, const char *fault, weir_error *err)
{
    return weir_fail(err, WEIR_E_CORRUPT, "%s %s", r->file.path, fault);
}

static weir_status read_part(weir_snapshot_reader *r, void *into, size_t bytes, weir_error *err)
{
    uint32_t stored;
    if (r->offset + bytes + sizeof stored > r->file.bytes)
        return refuse(r, "is damaged: it is cut short", err);
    weir_status st = weir_file_read(&r->file, r->offset, into, bytes, err);
    if (!st) st = weir_file_read(&r->file, r->offset + bytes, &stored, sizeof stored, err);
    if (st) return st;
    if (bytes) r->checksum = weir_crc32c(r->checksum, into, bytes);
    r->offset += bytes + sizeof stored;
    return stored == r->checksum ? WEIR_OK : refuse(r, "is damaged: bad checksum", err);
}

static weir_status read_list(weir_snapshot_reader *r, weir_buffer *list, size_t bytes,
                             weir_error *err)
{
    if (bytes && !weir_buffer_extend(list, bytes)) return weir_fail_memory(err);
    return read_part(r, list->data, bytes, err);
}

static weir_status check_header(const weir_snapshot_reader *r, const header *h, weir_error *err)
{
    if (memcmp(h->magic, magic, sizeof h->magic) != 0 || h->version != VERSION ||
        memcmp(&h->identity, &r->kind->identity, sizeof h->identity) != 0)
        return refuse(r, "was made by another model or version, or with other settings", err);
    const weir_suspension_shape *step = &h->suspended;
    const bool step_fits = step->n_rows ? step->n_rows <= h->length && !(h->flags & HAS_LOGITS) &&
                                              weir_suspension_is_valid(step, r->kind->blueprint)
                                        : !step->n_blocks;
    if (!step_fits || !h->length || h->length > UINT32_MAX || h->n_images > h->length ||
        file_bytes(r->kind, h) != r->file.bytes)
        return refuse(r, "is damaged: it has the wrong size", err);
    return WEIR_OK;
}

weir_status weir_snapshot_open(weir_snapshot_reader *r, const weir_snapshot_kind *kind,
                               const weir_io *io, const char *folder, const char *name,
                               weir_error *err)
{
    *r = (weir_snapshot_reader){.kind = kind};
    header h;
    weir_status st;
    if ((st = weir_file_open(&r->file, io, folder, name, WEIR_OPEN_READ, err)) ||
        (st = read_part(r, &h, sizeof h, err)) || (st = check_header(r, &h, err)) ||
        (st = read_list(r, &r->ids, h.length * sizeof(int32_t), err)) ||
        (st = read_list(r, &r->tags, h.n_images * sizeof(weir_image_tag), err)))
        return st;
    r->history = weir_history_of((const void *)r->ids.data, &r->tags, h.length);
    r->has_logits = h.flags & HAS_LOGITS;
    r->is_anchor = h.flags & IS_ANCHOR;
    r->suspended = h.suspended;
    return WEIR_OK;
}

void weir_snapshot_close(weir_snapshot_reader *r)
{
    weir_file_close(&r->file);
    weir_buffer_free(&r->ids);
    weir_buffer_free(&r->tags);
}

weir_status weir_snapshot_read(weir_snapshot_reader *r, size_t length, weir_state *state,
                               float *logits, weir_suspension *suspension, weir_error *err)
{
    const weir_snapshot_kind *kind = r->kind;
    const uint32_t n_ahead = r->suspended.n_rows;
    const uint64_t step_bytes = weir_suspension_bytes(&r->suspended, kind->blueprint);
    *suspension = (weir_suspension){.shape = r->suspended};
    weir_state_reset(state);
    weir_status st = weir_state_tag_images(state, weir_history_first(r->history, length), 0, err);
    state->length = length;
    if (!st) st = weir_state_reserve(state, n_ahead, n_ahead, err); /* gives it all its pages */
    if (!st && step_bytes)
        st = weir_ledger_map(state->ledger, step_bytes, &suspension->memory, err);
    if (!st) st = read_part(r, state->recurrent.base, kind->recurrent_bytes, err);
    if (!st)
        st = r->has_logits ? read_part(r, logits, kind->logit_bytes, err)
                           : read_part(r, suspension->memory.base, step_bytes, err);
    for (uint32_t c = 0; c < WEIR_MAX_CACHES; c++) {
        const weir_page_range range =
            weir_pages_through(kind->pagings[c], length, length + n_ahead);
        for (size_t i = range.first; !st && i < range.end; i++)
            st = read_part(r, weir_state_pages(state, c)[i], kind->pagings[c].page_bytes, err);
    }
    if (st) {
        weir_suspension_free(suspension, state->ledger);
        weir_state_reset(state);
    } else {
        memcpy(weir_state_ids(state), r->history.ids, (length + n_ahead) * sizeof(int32_t));
    }
    return st;
}
