/* What the engine keeps between runs: a snapshot, and the expert cache's counts. The input edits
 * one file of a good snapshot, three bytes an edit. In odd modes the checksums are then made right,
 * so that the edits get past them; in even ones a state that is restored must be the one that was
 * saved. */
#include "base/crc32c.h"
#include "fuzz/harness.h"
#include "stream/usage.h"
#include "support/rig.h"

#define FOLDER "snapshots"

enum { N_IDS = 9, MAX_PARTS = 16, WORD = sizeof(uint32_t) };

enum { N_FILES = 2, N_STARTS = 3 }; /* see prefix/snapshot_file.h */

typedef struct {
    char path[sizeof((memory_node *)0)->path];
    weir_buffer bytes;
    uint64_t checksums[MAX_PARTS]; /* offsets */
    size_t n_parts;
} good_file;

static struct {
    rig *rig;
    weir_model *model;
    int32_t ids[N_IDS];
    weir_context *saved;
    good_file files[N_FILES];
} made;

/* Of the next piece, if it ends at `end`. */
static uint32_t checksum(const good_file *good, const char *data, size_t part, uint64_t end)
{
    uint32_t seed = 0;
    for (size_t i = 0, start = 0;; start = good->checksums[i++] + WORD) {
        const uint32_t crc =
            weir_crc32c(0, data + start, (i == part ? end : good->checksums[i]) - start);
        if (i == part) return weir_crc32c(crc ^ seed, &end, sizeof end);
        if (i < N_STARTS) seed = weir_crc32c(seed, &crc, WORD);
    }
}

static void note_file(good_file *good, const memory_node *node)
{
    memcpy(good->path, node->path, sizeof good->path);
    weir_buffer_append(&good->bytes, node->data, node->bytes);
    for (size_t at = 0; at + WORD <= node->bytes; at += WORD) {
        const uint32_t right = checksum(good, good->bytes.data, good->n_parts, at);
        if (!memcmp(node->data + at, &right, WORD)) good->checksums[good->n_parts++] = at;
    }
    REQUIRE(good->n_parts > N_STARTS && good->checksums[good->n_parts - 1] + WORD == node->bytes);
}

static void save_snapshot(void)
{
    weir_context *context = made.saved = rig_context(made.model);
    weir_prefixes *prefixes;
    const weir_sequence saved = {.size = sizeof saved, .ids = made.ids, .n_ids = N_IDS};
    REQUIRE(!weir_feed(context, made.ids, N_IDS, NULL, NULL));
    REQUIRE(!weir_prefixes_new(made.model, NULL, &prefixes, NULL));
    REQUIRE(!weir_prefixes_save(prefixes, context, &saved, FOLDER, NULL));
    weir_prefixes_free(prefixes);
    const memory_node *node = made.rig->disk.nodes;
    for (good_file *good = made.files; good < made.files + N_FILES; note_file(good++, node++))
        while (!strstr(node->path, FOLDER "/")) node++;
}

static void set_up(void)
{
    made.rig = rig_with_model(rig_k3);
    made.model = rig_open(made.rig, (weir_options){.n_threads = 1, .kernels = "scalar"});
    for (size_t i = 0; i < N_IDS; i++) made.ids[i] = rig_id(0, i);
    save_snapshot();
}

static void write_edited(const good_file *good, weir_span edits, bool mends)
{
    weir_buffer file = {0};
    weir_buffer_append(&file, good->bytes.data, good->bytes.length);
    const uint8_t *edit = (const uint8_t *)edits.text;
    for (size_t i = 0; i + 3 <= edits.length; i += 3) {
        const size_t at = edit[i + 1] < 192 ? edit[i] : (size_t)edit[i] * 64 + edit[i + 1];
        file.data[at % file.length] = (char)edit[i + 2];
    }
    for (size_t part = 0; mends && part < good->n_parts; part++) {
        const uint32_t right = checksum(good, file.data, part, good->checksums[part]);
        memcpy(file.data + good->checksums[part], &right, WORD);
    }
    const size_t length = edits.length % 3 == 2 ? edits.length % file.length : file.length;
    memory_io_put(&made.rig->disk, good->path, file.data, length);
    weir_buffer_free(&file);
}

/* Instrumented arithmetic is slow, and is not what is tested. */
static int compute_nothing(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return 1;
}

static void check_snapshot(weir_span edits, size_t edited, bool mends)
{
    for (size_t i = 0; i < N_FILES; i++)
        write_edited(&made.files[i], i == edited ? edits : (weir_span){0}, mends);
    weir_context *context = rig_context(made.model);
    weir_reuse reuse = {.size = sizeof reuse};
    const weir_feed_options options = {
        .size = sizeof options, .progress = {.report = compute_nothing}, .reuse = &reuse};
    REQUIRE(!weir_prefixes_new(made.model, NULL, &reuse.prefixes, NULL));
    REQUIRE(!weir_prefixes_consult(reuse.prefixes, FOLDER, NULL));
    const weir_status st = weir_feed(context, made.ids, N_IDS, &options, NULL);
    REQUIRE(!st || (edits.length && st == WEIR_E_CANCELLED));
    const weir_state *got = &context->state, *want = &made.saved->state;
    if (!st && !mends) {
        REQUIRE(!memcmp(got->recurrent.base, want->recurrent.base, want->recurrent.capacity));
        REQUIRE(!memcmp(weir_state_pages(got, 0)[0], weir_state_pages(want, 0)[0],
                        want->caches[0].paging.page_bytes));
    }
    weir_prefixes_free(reuse.prefixes);
    weir_context_free(context);
}

static void check_usage(weir_span words)
{
    weir_buffer file = {0};
    weir_buffer_append(&file, words.text, words.length);
    weir_buffer_append(&file, &(uint32_t){weir_crc32c(0, words.text, words.length)}, WORD);
    memory_io disk;
    memory_io_init(&disk);
    memory_io_put(&disk, "home/00000000.usage", file.data, file.length);
    uint32_t counts[2] = {0};
    weir_usage_load(&(weir_lfru){.counts = counts, .n_records = 2}, &disk.io, "home", 0);
    REQUIRE(WEIR_MAX(counts[0], counts[1]) <= WEIR_LFRU_MAX_COUNT);
    memory_io_free(&disk);
    weir_buffer_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!made.model) set_up();
    weir_span input = {(const char *)data, size};
    const uint8_t mode = next_mode(&input);
    check_snapshot(input, mode / 2 % N_FILES, mode % 2);
    check_usage(input);
    return 0;
}
