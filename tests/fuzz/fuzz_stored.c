/* What the engine keeps between runs: a snapshot, and the expert cache's counts. The input edits a
 * good snapshot, three bytes an edit. In odd modes the checksums are then made right, so that the
 * edits get past them; in even ones a state that is restored must be the one that was saved. */
#include "base/crc32c.h"
#include "fuzz/harness.h"
#include "stream/usage.h"
#include "support/rig.h"

#define FOLDER "snapshots"

enum { N_IDS = 9, MAX_PARTS = 16, WORD = sizeof(uint32_t) };

static struct {
    rig *rig;
    weir_model *model;
    int32_t ids[N_IDS];
    weir_context *saved;
    char path[sizeof((memory_node *)0)->path];
    weir_buffer snapshot;
    size_t checksums[MAX_PARTS], n_parts; /* offsets */
} made;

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
    while (!strstr(node->path, FOLDER "/")) node++;
    memcpy(made.path, node->path, sizeof made.path);
    weir_buffer_append(&made.snapshot, node->data, node->bytes);
}

static void set_up(void)
{
    made.rig = rig_with_model(rig_k3);
    made.model = rig_open(made.rig, (weir_options){.n_threads = 1, .kernels = "scalar"});
    for (size_t i = 0; i < N_IDS; i++) made.ids[i] = rig_id(0, i);
    save_snapshot();
    uint32_t crc = 0;
    for (size_t at = 0; at + WORD <= made.snapshot.length; at += WORD) {
        if (at && !memcmp(made.snapshot.data + at, &crc, WORD))
            made.checksums[made.n_parts++] = at;
        else
            crc = weir_crc32c(crc, made.snapshot.data + at, WORD);
    }
    REQUIRE(made.n_parts == 6);
}

static void write_edited(weir_span edits, bool mends)
{
    weir_buffer file = {0};
    weir_buffer_append(&file, made.snapshot.data, made.snapshot.length);
    const uint8_t *edit = (const uint8_t *)edits.text;
    for (size_t i = 0; i + 3 <= edits.length; i += 3) {
        const size_t at = edit[i + 1] < 192 ? edit[i] : (size_t)edit[i] * 64 + edit[i + 1];
        file.data[at % file.length] = (char)edit[i + 2];
    }
    uint32_t crc = 0;
    for (size_t part = 0, start = 0; mends && part < made.n_parts; part++) {
        crc = weir_crc32c(crc, file.data + start, made.checksums[part] - start);
        memcpy(file.data + made.checksums[part], &crc, WORD);
        start = made.checksums[part] + WORD;
    }
    const size_t length = edits.length % 3 == 2 ? edits.length % file.length : file.length;
    memory_io_put(&made.rig->disk, made.path, file.data, length);
    weir_buffer_free(&file);
}

/* Instrumented arithmetic is slow, and is not what is tested. */
static int compute_nothing(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return 1;
}

static void check_snapshot(weir_span edits, bool mends)
{
    write_edited(edits, mends);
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
    check_snapshot(input, mode % 2);
    check_usage(input);
    return 0;
}
