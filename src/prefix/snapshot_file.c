#include "prefix/snapshot_file.h"

#include "base/crc32c.h"
#include "base/numbers.h"

enum { VERSION = 3, HAS_LOGITS = 1, IS_ANCHOR = 2, HAS_WINDOWS = 4, BUFFER_BYTES = 16 << 10 };

static const char magic[] = "WEIRSNAP";

typedef struct {
    char magic[8];
    uint32_t version, flags;
    weir_digest identity, key;
    uint64_t first, end, n_images;
    weir_suspension_shape suspended;
    uint32_t role;
} header;

weir_snapshot_kind weir_snapshot_kind_of(const weir_model *m)
{
    const weir_blueprint *bp = &m->description.blueprint;
    const char *kernels = m->layout.figures.kernels;
    weir_snapshot_kind kind = {.blueprint = bp,
                               .ops = &m->ops,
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
    if (m->layout.figures.gpu_blocks)
        weir_hash_add(&hasher, m->layout.figures.gpu, sizeof m->layout.figures.gpu);
    weir_hash_add(&hasher, &m->description.identity, sizeof m->description.identity);
    kind.identity = weir_hash_digest(&hasher);
    return kind;
}

static size_t key_length(const header *h)
{
    return h->first + (h->role == WEIR_EXTENT ? 1 : weir_ceil_div(h->end - h->first, 2));
}

static header header_of(const weir_snapshot_kind *kind, const weir_snapshot_part *part)
{
    const weir_snapshot_view *view = part->view;
    header h = {.version = VERSION,
                .identity = kind->identity,
                .first = part->first,
                .end = part->end,
                .n_images = weir_history_first(view->history, part->end).n_images -
                            weir_history_first(view->history, part->first).n_images,
                .role = part->role};
    if (part->role != WEIR_EXTENT)
        h.flags = (view->logits ? HAS_LOGITS : 0) | (view->is_anchor ? IS_ANCHOR : 0) |
                  (part->has_windows ? HAS_WINDOWS : 0);
    if (part->role == WEIR_SUSPENDED) h.suspended = view->suspension->shape;
    memcpy(h.magic, magic, sizeof h.magic);
    return h;
}

static weir_digest key_of(const weir_snapshot_part *part, const header *h)
{
    weir_digester digester = weir_digester_of(part->view->history);
    return weir_digest_first(&digester, key_length(h));
}

static weir_snapshot_name name_of(const header *h)
{
    return weir_snapshot_name_of(&h->identity, &h->key, key_length(h), h->role);
}

weir_snapshot_name weir_snapshot_part_name(const weir_snapshot_kind *kind,
                                           const weir_snapshot_part *part)
{
    header h = header_of(kind, part);
    h.key = key_of(part, &h);
    return name_of(&h);
}

weir_snapshot_name weir_snapshot_state_name(const weir_snapshot_kind *kind, weir_history history)
{
    weir_digester digester = weir_digester_of(history);
    const weir_digest key = weir_digest_first(&digester, history.length);
    return weir_snapshot_name_of(&kind->identity, &key, history.length, WEIR_STATE);
}

/* ---- Pieces, in either direction ---- */

typedef enum { COUNTS, WRITES, READS } direction;

/* Moves pieces between memory and a file, through a buffer for the short runs of bytes. */
typedef struct {
    direction direction;
    const weir_file *file;
    uint64_t offset; /* of the next byte */
    uint64_t buffered_at, n_buffered;
    uint32_t seed, checksum;
    uint8_t *page;      /* that is being moved; NULL: it is skipped */
    weir_status status; /* the first failure sticks */
    weir_error *err;
    uint8_t buffer[BUFFER_BYTES];
} mover;

static weir_status refuse(const weir_file *file, const char *fault, weir_error *err)
{
    return weir_fail(err, WEIR_E_CORRUPT, "%s %s", file->path, fault);
}

static void flush(mover *m)
{
    if (!m->status && m->n_buffered)
        m->status = weir_file_write(m->file, m->buffered_at, m->buffer, m->n_buffered, m->err);
    m->buffered_at = m->offset;
    m->n_buffered = 0;
}

static void write_bytes(mover *m, const void *data, size_t bytes)
{
    if (m->n_buffered + bytes > BUFFER_BYTES) flush(m);
    if (bytes <= BUFFER_BYTES) {
        memcpy(m->buffer + m->n_buffered, data, bytes);
        m->n_buffered += bytes;
    } else if (!m->status) {
        m->status = weir_file_write(m->file, m->offset, data, bytes, m->err);
        m->buffered_at += bytes;
    }
}

static void read_bytes(mover *m, void *data, size_t bytes)
{
    if (m->offset + bytes > m->file->bytes) {
        m->status = refuse(m->file, "is damaged: it is cut short", m->err);
    } else if (bytes > BUFFER_BYTES) {
        m->status = weir_file_read(m->file, m->offset, data, bytes, m->err);
    } else {
        if (m->offset + bytes > m->buffered_at + m->n_buffered) {
            m->buffered_at = m->offset;
            m->n_buffered = WEIR_MIN(BUFFER_BYTES, m->file->bytes - m->offset);
            m->status = weir_file_read(m->file, m->offset, m->buffer, m->n_buffered, m->err);
        }
        if (!m->status) memcpy(data, m->buffer + (m->offset - m->buffered_at), bytes);
    }
}

/* Without `data` it only goes past the bytes. */
static void move(mover *m, void *data, size_t bytes)
{
    if (data && bytes && !m->status && m->direction != COUNTS) {
        if (m->direction == WRITES)
            write_bytes(m, data, bytes);
        else
            read_bytes(m, data, bytes);
        if (!m->status) m->checksum = weir_crc32c(m->checksum, data, bytes);
    }
    m->offset += bytes;
}

static void end_piece(mover *m, bool was_skipped)
{
    const uint32_t right = weir_crc32c(m->checksum ^ m->seed, &m->offset, sizeof m->offset);
    uint32_t stored = right;
    move(m, was_skipped ? NULL : &stored, sizeof stored);
    if (!m->status && stored != right)
        m->status = refuse(m->file, "is damaged: bad checksum", m->err);
    m->checksum = 0;
}

static void move_piece(mover *m, const void *data, size_t bytes)
{
    move(m, (void *)data, bytes);
    end_piece(m, bytes && !data);
}

/* The start's pieces also decide the checksums of all that follow. */
static void move_start(mover *m, const void *data, size_t bytes)
{
    move(m, (void *)data, bytes);
    const uint32_t seed = weir_crc32c(m->seed, &m->checksum, sizeof m->checksum);
    end_piece(m, false);
    m->seed = seed;
}

static void move_state(mover *m, const weir_snapshot_kind *kind, const header *h,
                       const void *recurrent, const void *logits, const void *step)
{
    if (h->role == WEIR_EXTENT) return;
    move_piece(m, recurrent, kind->recurrent_bytes);
    if (h->flags & HAS_LOGITS)
        move_piece(m, logits, kind->logit_bytes);
    else
        move_piece(m, step, weir_suspension_bytes(&h->suspended, kind->blueprint));
}

static void move_in_page(void *user, size_t offset, size_t bytes)
{
    mover *m = user;
    move(m, m->page ? m->page + offset : NULL, bytes);
}

/* Skips the pages that the state, if there is one, does not need in order to reach `end`. */
static void move_entries(mover *m, const weir_snapshot_kind *kind, const header *h,
                         const weir_state *state, size_t end)
{
    for (uint32_t c = 0; c < WEIR_MAX_CACHES && kind->pagings[c].page_bytes; c++) {
        const weir_paging paging = kind->pagings[c];
        const size_t seen_by = h->role == WEIR_EXTENT ? h->end : h->first,
                     oldest = weir_pages_for(paging, seen_by).first * WEIR_PAGE_POSITIONS,
                     own = h->first / paging.stride, last = h->end / paging.stride;
        const weir_page_range held =
            state ? weir_pages_through(paging, state->length, end) : (weir_page_range){0};
        size_t entry = paging.window && h->flags & HAS_WINDOWS ? oldest : WEIR_MAX(own, oldest);
        for (size_t n; entry < last && !m->status; entry += n) {
            const size_t page = entry / WEIR_PAGE_POSITIONS, place = entry % WEIR_PAGE_POSITIONS;
            n = WEIR_MIN(last - entry, WEIR_PAGE_POSITIONS - place);
            m->page =
                page >= held.first && page < held.end ? weir_state_pages(state, c)[page] : NULL;
            if (n == WEIR_PAGE_POSITIONS)
                move_in_page(m, 0, paging.page_bytes);
            else
                weir_page_visit(kind->blueprint, c, kind->ops, place, place + n, move_in_page, m);
            end_piece(m, !m->page);
        }
    }
}

/* ---- Writing ---- */

static uint64_t file_bytes(const weir_snapshot_kind *kind, const header *h)
{
    mover m = {.direction = COUNTS,
               .offset = sizeof *h + (h->end - h->first) * sizeof(int32_t) +
                         h->n_images * sizeof(weir_image_tag) + 3 * sizeof(uint32_t)};
    move_state(&m, kind, h, NULL, NULL, NULL);
    move_entries(&m, kind, h, NULL, 0);
    return m.offset;
}

uint64_t weir_snapshot_bytes(const weir_snapshot_kind *kind, const weir_snapshot_part *part)
{
    const header h = header_of(kind, part);
    return file_bytes(kind, &h);
}

weir_status weir_snapshot_write(const weir_file *file, const weir_snapshot_kind *kind,
                                const weir_snapshot_part *part, weir_error *err)
{
    const weir_snapshot_view *view = part->view;
    const weir_history before = weir_history_first(view->history, part->first);
    header h = header_of(kind, part);
    h.key = key_of(part, &h);
    mover m = {.direction = WRITES, .file = file, .err = err};
    move_start(&m, &h, sizeof h);
    move_start(&m, before.ids + h.first, (h.end - h.first) * sizeof *before.ids);
    move_start(&m, h.n_images ? before.images + before.n_images : NULL,
               h.n_images * sizeof *before.images);
    move_state(&m, kind, &h, view->state->recurrent.base, view->logits,
               view->suspension ? view->suspension->memory.base : NULL);
    move_entries(&m, kind, &h, view->state, h.end);
    flush(&m);
    return m.status;
}

/* ---- Reading ---- */

static weir_status check_header(const weir_snapshot_reader *r, const header *h,
                                const weir_snapshot_name *name, weir_error *err)
{
    if (memcmp(h->magic, magic, sizeof h->magic) != 0 || h->version != VERSION ||
        memcmp(&h->identity, &r->kind->identity, sizeof h->identity) != 0)
        return refuse(&r->file, "was made by another model or version, or with other settings",
                      err);
    const weir_suspension_shape *step = &h->suspended;
    const uint64_t n_own = h->end - h->first;
    bool is_sound = h->first <= h->end && h->end <= UINT32_MAX && h->n_images <= n_own &&
                    n_own * sizeof(int32_t) <= r->file.bytes && h->role < WEIR_N_FILE_ROLES;
    if (h->role == WEIR_SUSPENDED)
        is_sound = is_sound && n_own && step->n_rows == n_own && !(h->flags & HAS_LOGITS) &&
                   weir_suspension_is_valid(step, r->kind->blueprint);
    else
        is_sound &= !step->n_rows && !step->n_blocks &&
                    (h->role == WEIR_STATE ? !n_own : n_own && !h->flags);
    if (!is_sound || file_bytes(r->kind, h) != r->file.bytes)
        return refuse(&r->file, "is damaged: it has the wrong size", err);
    if (strcmp(name_of(h).text, name->text) != 0)
        return refuse(&r->file, "is damaged: it holds another file's contents", err);
    return WEIR_OK;
}

static void read_list(mover *m, weir_buffer *list, size_t bytes)
{
    if (!m->status && bytes && !weir_buffer_extend(list, bytes))
        m->status = weir_fail_memory(m->err);
    move_start(m, list->data, bytes);
}

weir_status weir_snapshot_open(weir_snapshot_reader *r, const weir_snapshot_kind *kind,
                               const weir_io *io, const char *folder,
                               const weir_snapshot_name *name, weir_error *err)
{
    *r = (weir_snapshot_reader){.kind = kind};
    header h = {0};
    mover m = {.direction = READS, .file = &r->file, .err = err};
    m.status = weir_file_open(&r->file, io, folder, name->text, WEIR_OPEN_READ, err);
    move_start(&m, &h, sizeof h);
    if (m.status || (m.status = check_header(r, &h, name, err))) return m.status;
    read_list(&m, &r->ids, (h.end - h.first) * sizeof(int32_t));
    read_list(&m, &r->tags, h.n_images * sizeof(weir_image_tag));
    r->role = h.role;
    r->first = h.first;
    r->end = h.end;
    r->has_logits = h.flags & HAS_LOGITS;
    r->is_anchor = h.flags & IS_ANCHOR;
    r->has_windows = h.flags & HAS_WINDOWS;
    r->suspended = h.suspended;
    r->offset = m.offset;
    r->seed = m.seed;
    return m.status;
}

void weir_snapshot_close(weir_snapshot_reader *r)
{
    weir_file_close(&r->file);
    weir_buffer_free(&r->ids);
    weir_buffer_free(&r->tags);
}

size_t weir_snapshot_common(const weir_snapshot_reader *r, weir_history history)
{
    return weir_history_common_after(history, r->first,
                                     weir_history_of((const void *)r->ids.data, &r->tags, r->end));
}

/* What the rest of the file's layout depends on. */
static header header_in(const weir_snapshot_reader *r)
{
    return (header){.flags = (r->has_logits ? HAS_LOGITS : 0) | (r->has_windows ? HAS_WINDOWS : 0),
                    .first = r->first,
                    .end = r->end,
                    .suspended = r->suspended,
                    .role = r->role};
}

weir_status weir_snapshot_read_state(weir_snapshot_reader *r, weir_state *state, float *logits,
                                     weir_suspension *suspension, weir_error *err)
{
    const header h = header_in(r);
    mover m = {READS, &r->file, r->offset, .seed = r->seed, .err = err};
    move_state(&m, r->kind, &h, state->recurrent.base, logits, suspension->memory.base);
    r->offset = m.offset;
    return m.status;
}

weir_status weir_snapshot_read_entries(weir_snapshot_reader *r, weir_state *state, size_t end,
                                       weir_error *err)
{
    const header h = header_in(r);
    mover m = {READS, &r->file, r->offset, .seed = r->seed, .err = err};
    move_entries(&m, r->kind, &h, state, end);
    return m.status;
}
