#include "source/waste/waste.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "quant/codebooks.h"
#include "source/placement.h"
#include "source/verify.h"

#define TRUNK_NAME "trunk.bin"
#define BOOKS_NAME "codebooks.bin"
#define REMEDY "copy or download it again"
#define MOE_SCOPE ".block_sparse_moe."

/* The catalogue's shards are these, and then the banks. */
enum { TRUNK_SHARD, BOOKS_SHARD, FIRST_BANK_SHARD };

enum { BOOK_HEADER_BYTES = 16, JSON_GROWTH = 10 };

struct weir_waste_model {
    const char *architecture, *model_type;
    const char *prefix;    /* of the text model's published names */
    const char *moe_scope; /* as published; WASTE calls it MOE_SCOPE in every model */
};

static const weir_waste_model models[] = {
    {"KimiK3ForConditionalGeneration", "kimi_k3", "language_model.", MOE_SCOPE},
    {"KimiLinearForCausalLM", "kimi_linear", "", MOE_SCOPE},
    {"DeepseekV3ForCausalLM", "deepseek_v3", "", ".mlp."},
};

/* UINT64_MAX, which every limit refuses, unless it is a whole number. */
static uint64_t number_in(const weir_json *object, const char *key)
{
    uint64_t number;
    return weir_json_uint(weir_json_get(object, key), &number) ? number : UINT64_MAX;
}

static weir_status read_model(weir_waste *w, weir_error *err)
{
    const weir_json *list = weir_json_get(weir_json_get(w->config, "_outer"), "architectures");
    if (!list) list = weir_json_get(w->config, "architectures");
    const char *name =
        weir_json_is(list, WEIR_JSON_ARRAY) && list->length ? weir_json_string(list->items) : NULL;
    for (w->model = models; name && w->model < models + WEIR_COUNT(models); w->model++) {
        w->model_type = w->model->model_type;
        if (strcmp(name, w->model->architecture) == 0) return WEIR_OK;
    }
    return weir_fail(
        err, WEIR_E_UNSUPPORTED,
        "config.architectures is %.100s, but weir opens only .waste containers of Kimi "
        "K3, Kimi-Linear and DeepSeek-V3's family",
        name ? name : "missing");
}

/* What all banks have in common. */
static weir_status read_bank_shape(weir_waste *w, const weir_json *quant, weir_bank *bank,
                                   weir_error *err)
{
    const uint64_t n_entries = number_in(quant, "entries"),
                   bits = weir_json_get(quant, "index_bits") ? number_in(quant, "index_bits") : 8;
    const char *fault = number_in(quant, "vec_dim") != WEIR_VQ_RUN        ? "vec_dim must be 8"
                        : number_in(quant, "index_block") != WEIR_VQ_ROWS ? "index_block must be 64"
                        : !n_entries || n_entries > WEIR_VQ_MAX_ENTRIES
                            ? "entries must be from 1 to 256"
                        : !weir_vq_format(number_in(quant, "stages"), bits, &bank->format) ||
                                (bank->format == WEIR_VQ4P && n_entries != 64)
                            ? "stages must be 2, 3, 4 or 6 with index_bits 8, or 4 with index_bits "
                              "6 and 64 entries"
                            : NULL;
    if (fault) return weir_fail(err, WEIR_E_UNSUPPORTED, "in expert_quant, %s", fault);
    w->n_entries = (uint32_t)n_entries;
    const char *width_key = weir_json_get(w->config, "routed_expert_hidden_size")
                                ? "routed_expert_hidden_size"
                                : "hidden_size";
    const uint64_t hidden = number_in(w->config, "moe_intermediate_size"),
                   width = number_in(w->config, width_key);
    if (!hidden || !width || WEIR_MAX(hidden, width) > WEIR_MAX_COLS ||
        (hidden | width) % WEIR_VQ_RUN)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "moe_intermediate_size and %s must be multiples of 8, up to %d", width_key,
                         WEIR_MAX_COLS);
    bank->hidden = (uint32_t)hidden;
    bank->width = (uint32_t)width;
    return WEIR_OK;
}

static weir_status read_bank(const weir_json *entry, weir_bank *bank, weir_error *err)
{
    char *end;
    const unsigned long layer = strtoul(entry->key, &end, 10);
    const uint64_t n_experts = number_in(entry, "experts"), bytes = number_in(entry, "bytes"),
                   base = number_in(entry, "codebook_base");
    weir_shard shard;
    bank->file = weir_json_string(weir_json_get(entry, "file"));
    if (!bank->file || strchr(bank->file, '/') || !weir_shard_init(&shard, bank->file))
        return weir_fail(
            err, WEIR_E_CORRUPT,
            "the file of layer %.20s must be a plain name, not a path outside the folder",
            entry->key);
    const uint64_t record_bytes = n_experts ? bytes / n_experts : 0;
    if (end == entry->key || *end || layer >= WEIR_MAX_LAYERS || n_experts > UINT16_MAX + 1 ||
        base > UINT16_MAX || record_bytes * n_experts != bytes ||
        record_bytes % WEIR_IO_ALIGNMENT || record_bytes > WEIR_MAX_RECORD_BYTES ||
        record_bytes < weir_bank_payload(bank))
        return weir_fail(err, WEIR_E_CORRUPT,
                         "the experts, bytes or codebook_base of layer %.20s (%s) do not fit the "
                         "config; " REMEDY,
                         entry->key, bank->file);
    bank->layer = (uint32_t)layer;
    bank->n_experts = (uint32_t)n_experts;
    bank->record_bytes = (uint32_t)record_bytes;
    bank->first_book = (uint32_t)base;
    return WEIR_OK;
}

static weir_status read_root(weir_waste *w, const weir_json *root, weir_error *err)
{
    if (number_in(root, "format_version") != 0)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "weir opens only .waste containers of format_version 0; update weir");
    const weir_json *layers = weir_json_get(root, "layers");
    w->config = weir_json_get(root, "config");
    weir_bank common = {0};
    weir_status st = read_model(w, err);
    if (!st) st = read_bank_shape(w, weir_json_get(root, "expert_quant"), &common, err);
    if (st) return st;
    if (!weir_json_is(layers, WEIR_JSON_OBJECT) || layers->length > WEIR_MAX_LAYERS ||
        !weir_json_is(weir_json_get(root, "trunk"), WEIR_JSON_ARRAY))
        return weir_fail(err, WEIR_E_CORRUPT,
                         "it must list its trunk and at most %d layers; " REMEDY, WEIR_MAX_LAYERS);
    if (!(w->banks = calloc(layers->length + 1, sizeof *w->banks))) return weir_fail_memory(err);
    for (; !st && w->n_banks < layers->length; w->n_banks++) {
        common.shard = FIRST_BANK_SHARD + w->n_banks;
        w->banks[w->n_banks] = common;
        st = read_bank(&layers->items[w->n_banks], &w->banks[w->n_banks], err);
    }
    return st;
}

static void close_waste(void *state)
{
    weir_waste *w = state;
    weir_json_free(w->document);
    weir_buffer_free(&w->text);
    free(w->banks);
    free(w->books_memory);
    free(w);
}

static weir_status recognise(weir_folder *folder, const weir_buffer *manifest, weir_error *err)
{
    if (!manifest) return weir_folder_miss_manifest(folder, TRUNK_NAME, err);
    weir_waste *w = calloc(1, sizeof *w);
    if (!w) return weir_fail_memory(err);
    weir_buffer recoded = {0};
    const char *text = manifest->data ? manifest->data : "";
    size_t length = manifest->length;
    weir_utf8_from_file(&text, &length, &recoded);
    weir_buffer_append(&w->text, text, length);
    weir_status st = recoded.failed ? weir_fail_memory(err) : weir_buffer_status(&w->text, err);
    weir_buffer_free(&recoded);
    if (!st) st = weir_json_parse(w->text.data, w->text.length, &w->document, err);
    const weir_json *root = st ? NULL : weir_json_root(w->document);
    if (!weir_json_get(root, "format_version") || (st = read_root(w, root, err))) {
        close_waste(w);
        return st;
    }
    folder->methods = &weir_source_waste;
    folder->state = w;
    folder->kind = WEIR_KIND_WASTE;
    folder->held_bytes = JSON_GROWTH * w->text.length +
                         (uint64_t)w->n_banks * WEIR_EXPERT_MATRICES * sizeof(weir_codebooks);
    return WEIR_OK;
}

static uint8_t type_of(uint64_t fmt, uint64_t group)
{
    if (fmt == 0) return WEIR_F32;
    if (group != WEIR_SCALE_GROUP) return WEIR_TYPE_UNKNOWN;
    return fmt == 2 ? WEIR_Q8G : fmt == 3 ? WEIR_Q4G : fmt == 7 ? WEIR_Q3G : WEIR_TYPE_UNKNOWN;
}

/* False if the entry makes no sense. `end` grows to where its bytes end. */
static bool read_entry(const weir_json *json, weir_entry *e, uint64_t *end)
{
    const weir_json *shape = weir_json_get(json, "shape");
    *e = (weir_entry){.rows = 1, .cols = 1, .shard = TRUNK_SHARD};
    e->type = type_of(number_in(json, "fmt"), number_in(json, "group"));
    if (!weir_json_is(shape, WEIR_JSON_ARRAY)) return false;
    for (uint32_t i = 0; i < shape->length; i++) {
        e->rows = weir_saturating_mul(e->rows, e->cols);
        if (!weir_json_uint(&shape->items[i], &e->cols)) return false;
    }
    if (e->type == WEIR_TYPE_UNKNOWN) return true;
    if (e->rows > UINT32_MAX || e->cols > INT32_MAX / 8) return false;
    e->offset = number_in(json, "off");
    e->scale_offset = e->type == WEIR_F32 ? 0 : number_in(json, "scale_off");
    const uint32_t cols = (uint32_t)e->cols;
    const uint64_t last =
        WEIR_MAX(weir_saturating_add(e->offset, weir_value_bytes(e->type, e->rows, cols)),
                 weir_saturating_add(e->scale_offset, weir_scale_bytes(e->type, e->rows, cols)));
    *end = WEIR_MAX(*end, last);
    return last < UINT64_MAX;
}

static void append_published_name(weir_buffer *out, const weir_waste *w, const char *name)
{
    const char *prefix =
        weir_json_string(weir_json_get(weir_json_root(w->document), "tensor_prefix"));
    if (prefix && strncmp(name, prefix, strlen(prefix)) == 0) name += strlen(prefix);
    if (strncmp(name, "model.", 6) == 0 || strncmp(name, "lm_head.", 8) == 0)
        weir_buffer_append_text(out, w->model->prefix);
    const char *scope = strstr(name, MOE_SCOPE);
    if (scope)
        weir_buffer_printf(out, "%.*s%s%s", (int)(scope - name), name, w->model->moe_scope,
                           scope + strlen(MOE_SCOPE));
    else
        weir_buffer_append_text(out, name);
}

static weir_status list_trunk(const weir_waste *w, weir_catalogue *c, uint64_t *end,
                              weir_error *err)
{
    const weir_json *list = weir_json_get(weir_json_root(w->document), "trunk");
    weir_buffer published = {0};
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && i < list->length; i++) {
        const weir_json *json = &list->items[i];
        const char *name = weir_json_string(weir_json_get(json, "name"));
        weir_entry entry;
        if (!name || !read_entry(json, &entry, end)) {
            st = weir_fail(err, WEIR_E_CORRUPT,
                           "%s/manifest.json: the entry for %s is not valid; " REMEDY, c->location,
                           name ? name : "a tensor");
            break;
        }
        /* WASTE's repair of the image tower flattens this convolution's kernel. */
        entry.any_shape = strcmp(name, "vision_tower.patch_embed.proj.weight") == 0;
        char type[64];
        snprintf(type, sizeof type, "of fmt %lld and group %lld", (long long)number_in(json, "fmt"),
                 (long long)number_in(json, "group"));
        weir_buffer_truncate(&published, 0);
        append_published_name(&published, w, name);
        if (!(st = weir_buffer_status(&published, err)))
            weir_catalogue_add(c, published.data, type, entry);
    }
    weir_buffer_free(&published);
    return st;
}

static void list_shard(weir_catalogue *c, const char *name, uint64_t bytes)
{
    weir_shard shard;
    weir_shard_init(&shard, name);
    shard.bytes = bytes;
    weir_buffer_append(&c->shards, &shard, sizeof shard);
}

static size_t book_bytes(const weir_waste *w)
{
    return BOOK_HEADER_BYTES + (size_t)w->n_entries * WEIR_VQ_RUN * sizeof(uint16_t);
}

static uint32_t books_in(const weir_bank *bank)
{
    return WEIR_EXPERT_MATRICES * weir_vq_stages(bank->format);
}

/* Lists the shards, with the least size that each must have. */
static weir_status list_shards(weir_folder *folder, weir_error *err)
{
    const weir_waste *w = folder->state;
    weir_catalogue *c = &folder->catalogue;
    uint64_t trunk_end = 0, n_books = 0;
    c->location = folder->path;
    const weir_status st = list_trunk(w, c, &trunk_end, err);
    if (st) return st;
    const weir_bank *end = w->banks + w->n_banks;
    for (const weir_bank *bank = w->banks; bank < end; bank++)
        n_books = WEIR_MAX(n_books, bank->first_book + books_in(bank));
    list_shard(c, TRUNK_NAME, trunk_end);
    list_shard(c, BOOKS_NAME, n_books * book_bytes(w));
    for (const weir_bank *bank = w->banks; bank < end; bank++)
        list_shard(c, bank->file, (uint64_t)bank->n_experts * bank->record_bytes);
    return weir_catalogue_seal(c, err);
}

static bool has_book_header(const weir_waste *w, const uint8_t *book, uint32_t id)
{
    const uint32_t header[4] = {0x4b424357 /* "WCBK" */, id | 4 << 16 | WEIR_VQ_RUN << 24,
                                w->n_entries, 0};
    return id <= UINT16_MAX && memcmp(book, header, sizeof header) == 0;
}

static weir_status load_bank_books(const weir_waste *w, const weir_source *source, weir_bank *bank,
                                   weir_codebooks *books, uint8_t *room, weir_error *err)
{
    const size_t each = book_bytes(w), n_stages = weir_vq_stages(bank->format);
    const weir_status st = source->read(source->user, BOOKS_NAME, bank->first_book * each, room,
                                        books_in(bank) * each, err);
    if (st) return st;
    bool valid = true;
    for (uint32_t i = 0; i < books_in(bank); i++)
        valid &= has_book_header(w, room + i * each, bank->first_book + i);
    for (size_t m = 0; valid && m < WEIR_EXPERT_MATRICES; m++)
        valid = weir_codebooks_init(&books[m], bank->format, w->n_entries,
                                    room + m * n_stages * each + BOOK_HEADER_BYTES, each);
    bank->books = books;
    return valid ? WEIR_OK
                 : weir_fail(err, WEIR_E_CORRUPT,
                             "%s/" BOOKS_NAME ": the codebooks of layer %u are damaged; " REMEDY,
                             source->name, bank->layer);
}

static weir_status load_books(weir_waste *w, const weir_source *source, weir_error *err)
{
    enum { CACHE_LINE = 64 };
    const size_t n = (size_t)w->n_banks * WEIR_EXPERT_MATRICES;
    uint8_t *room = malloc(book_bytes(w) * WEIR_EXPERT_MATRICES * WEIR_VQ_MAX_STAGES);
    w->books_memory = malloc(n * sizeof(weir_codebooks) + CACHE_LINE);
    weir_status st = room && w->books_memory ? WEIR_OK : weir_fail_memory(err);
    for (size_t i = 0; !st && i < w->n_banks; i++) {
        weir_codebooks *books =
            (void *)(w->books_memory + -(uintptr_t)w->books_memory % CACHE_LINE);
        st = load_bank_books(w, source, &w->banks[i], books + i * WEIR_EXPERT_MATRICES, room, err);
    }
    free(room);
    return st;
}

/* Checks a listed shard's size. For the codebooks, it also loads them. */
static weir_status add_shard(weir_folder *folder, size_t nth, weir_error *err)
{
    const weir_source *source = folder->source;
    weir_shard *shard = weir_shard_at(&folder->catalogue.shards, nth);
    const uint64_t needed = shard->bytes;
    const weir_status st = source->file_size(source->user, shard->name, &shard->bytes, err);
    if (st == WEIR_E_NOT_FOUND)
        return weir_fail(err, st, "%s/%s is missing; " REMEDY, source->name, shard->name);
    if (st) return st;
    if (shard->bytes < needed || (nth >= FIRST_BANK_SHARD && shard->bytes > needed))
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s/%s has %llu bytes and manifest.json calls for %llu; " REMEDY,
                         source->name, shard->name, (unsigned long long)shard->bytes,
                         (unsigned long long)needed);
    return nth == BOOKS_SHARD ? load_books(folder->state, source, err) : WEIR_OK;
}

static weir_status open_weights(weir_folder *folder, weir_error *err)
{
    weir_status st = list_shards(folder, err);
    for (size_t i = 0; !st && i < weir_shard_count(&folder->catalogue.shards); i++)
        st = add_shard(folder, i, err);
    return st;
}

static weir_status identify(weir_folder *folder, weir_hasher *hasher, weir_error *err)
{
    return weir_folder_sample(folder, &((weir_waste *)folder->state)->text, hasher, err);
}

static const weir_bank *bank_of(const weir_placement *p, const weir_tensor_spec *spec)
{
    const weir_waste *w = p->folder->state;
    for (const weir_bank *bank = w->banks; bank < w->banks + w->n_banks; bank++)
        if (bank->layer == spec->layer && bank->n_experts == spec->n_groups &&
            bank->hidden == spec->rows && bank->width == spec->cols)
            return bank;
    return NULL;
}

static weir_status place_tensor(weir_placement *p, weir_tensor *t, weir_error *err)
{
    if (t->spec->role != WEIR_ROLE_EXPERTS) return weir_place_published(p, t, err);
    const weir_bank *bank = bank_of(p, t->spec);
    if (!bank)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s: manifest.json lists no bank of %u experts for layer %u, which its "
                         "config calls for; " REMEDY,
                         p->folder->path, t->spec->n_groups, t->spec->layer);
    p->used[bank->shard] = true;
    t->storage = (weir_storage){.format = bank->format,
                                .kind = WEIR_RECORD_IN_PLACE,
                                .record_rows = bank->hidden,
                                .n_records = bank->n_experts,
                                .stride = WEIR_VIEW_BYTES + bank->record_bytes,
                                .bytes = (uint64_t)bank->n_experts * bank->record_bytes};
    return WEIR_OK;
}

static weir_status place(weir_placement *p, weir_error *err)
{
    return weir_place_each(p, place_tensor, err);
}

static weir_status fetch(const weir_placement *p, const weir_shard_reader *reader,
                         const weir_tensor *t, uint32_t record, bool only_read, uint8_t *into,
                         weir_error *err)
{
    if (t->spec->role != WEIR_ROLE_EXPERTS)
        return weir_fetch_published(p, reader, t, record, only_read, into, err);
    const weir_bank *bank = bank_of(p, t->spec);
    *(weir_expert *)(void *)into = weir_bank_expert(bank, into + WEIR_VIEW_BYTES);
    return weir_bank_read(reader, bank, record, into + WEIR_VIEW_BYTES, err);
}

static weir_status check(const weir_placement *p, const weir_tensor *t, uint32_t record,
                         const char *path, const uint8_t *into, weir_error *err)
{
    if (t->spec->role != WEIR_ROLE_EXPERTS) return WEIR_OK;
    return weir_bank_check(bank_of(p, t->spec), record, path, into + WEIR_VIEW_BYTES, err);
}

static weir_status verify_shard(weir_verifier *v, size_t nth, weir_error *err)
{
    const char *name = weir_shard_at(&v->folder->catalogue.shards, nth)->name;
    weir_status st = add_shard(v->folder, nth, err);
    if (st || (st = weir_verifier_open(v, name, err))) return st;
    if (nth < FIRST_BANK_SHARD) return weir_verifier_read(v, 0, v->buffered.bytes, NULL, err);
    const weir_bank *bank = &((weir_waste *)v->folder->state)->banks[nth - FIRST_BANK_SHARD];
    const weir_shard_reader reader = weir_verifier_reader(v);
    st = weir_verifier_make_room(v, bank->record_bytes, err);
    for (uint32_t e = 0; !st && e < bank->n_experts; e++)
        if (!(st = weir_bank_read(&reader, bank, e, v->room.base, err)))
            st = weir_bank_check(bank, e, v->buffered.path, v->room.base, err);
    return st;
}

static weir_status verify(weir_verifier *v, weir_error *err)
{
    weir_error cause;
    const weir_status st = list_shards(v->folder, &cause);
    return st ? weir_verifier_note(v, WEIR_MANIFEST_NAME, st, &cause, err)
              : weir_verify_shards(v, "a .waste container's trunk and codebooks", verify_shard,
                                   err);
}

const weir_source_methods weir_source_waste = {
    .not_convertible = "a .waste container, which runs as it is",
    .is_quantised = true,
    .recognise = recognise,
    .read = weir_waste_read,
    .open_weights = open_weights,
    .identify = identify,
    .place = place,
    .fetch = fetch,
    .verify = verify,
    .close = close_waste,
    .check = check,
    .reword = weir_waste_reword,
};
