/* Snapshots in files. tests/e2e/test_prefixes.py damages them. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "chat/toys.h"
#include "chat/writer.h"
#include "os/file.h"
#include "prefix/bench.h"
#include "support/fault_alloc.h"

static uint64_t folder_bytes(const bench *b)
{
    uint64_t bytes = 0;
    for (const memory_node *n = b->rig->disk.nodes; n < b->rig->disk.nodes + MEMORY_IO_FILES; n++)
        if (strstr(n->path, FOLDER "/")) bytes += n->bytes;
    return bytes;
}

/* Turns of any length, each after a restart, with edits that fork inside pages and extents. */
static void chains_give_the_logits_of_a_cold_run(void **state)
{
    bench b = bench_open(*state, false, 0);
    const size_t ends[] = {5, 37, 64, 66, 131};
    for (size_t i = 0; i < WEIR_COUNT(ends); i++) {
        restart(&b);
        assert_int_equal(ask(&b, (prompt){0, 0, ends[i]}, 0), i ? ends[i - 1] : 0);
    }
    restart(&b);
    assert_int_equal(ask(&b, (prompt){1, 50, 70}, 45), b.cannot_rewind ? 37 : 50);
    restart(&b);
    assert_int_equal(ask(&b, (prompt){1, 50, 73}, 0), 70);
    restart(&b);
    assert_int_equal(ask(&b, (prompt){2, 47, 49}, 0), b.cannot_rewind ? 45 : 47);
    restart(&b);
    assert_int_equal(ask(&b, (prompt){0, 0, 133}, 0), 131);
    bench_close(&b);
}

/* Stands between the library and the disk's writes. */
static struct {
    int (*write)(const weir_io *, int, uint64_t, const void *, size_t, size_t *);
    bench *bench;
    uint64_t bytes;
} spy;

static void *take_a_step(void *model)
{
    rig_run(model, 7, 1);
    return NULL;
}

/* It would never return if the writer held the model's lock. */
static int write_after_a_step(const weir_io *io, int file, uint64_t offset, const void *from,
                              size_t bytes, size_t *moved)
{
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, take_a_step, spy.bench->model), 0);
    pthread_join(other, NULL);
    spy.bytes += bytes;
    return spy.write(io, file, offset, from, bytes, moved);
}

static void a_turn_writes_what_is_new_while_others_compute(void **state)
{
    enum { HISTORY = 270, TURN = 20, HEADERS = 512 };
    bench b = bench_open(*state, false, 0);
    b.resumes = true; /* the other thread's rows are counted too */
    restart(&b);
    ask(&b, (prompt){0, 0, HISTORY}, 0);
    spy.bench = &b, spy.bytes = 0, spy.write = b.rig->disk.io.write;
    b.rig->disk.io.write = write_after_a_step;
    assert_int_equal(ask(&b, (prompt){0, 0, HISTORY + TURN}, 0), HISTORY);
    b.rig->disk.io.write = spy.write;
    const weir_state *s = &b.context->state;
    const uint64_t entries = TURN * s->caches[0].paging.page_bytes / WEIR_PAGE_POSITIONS,
                   least = entries + b.model->description.blueprint.state_bytes;
    assert_in_range(spy.bytes, least, least + sizeof(rig_logits) + HEADERS);
    bench_close(&b);
}

/* A prompt resumes from a file and leaves others, while a fault strikes. Only a lack of memory may
 * fail it. The model is all in RAM by then, so every I/O call is the prefix cache's. */
static void sweep_files(bench *b, fault_trigger *trigger, weir_status tolerated)
{
    const prompt first = {0, 0, 3}, longer = {0, 0, 6};
    const rig_logits want = rig_run(b->model, 0, longer.length);
    int32_t ids[MAX_LENGTH];
    spell(longer, ids);
    restart(b);
    fault_sweep sweep = {0};
    while (fault_sweep_next(&sweep, trigger)) {
        trigger->armed = false;
        assert_int_equal(ask(b, first, 0), 0);
        restart(b);
        rig_logits got;
        weir_reuse reuse = {
            .size = sizeof reuse, .n_marks = 1, .prefixes = b->prefixes, .marks = &(size_t){4}};
        const weir_feed_options options = {
            .size = sizeof options, .last_logits = got.values, .reuse = &reuse};
        trigger->armed = true;
        const weir_status st = weir_feed(b->context, ids, longer.length, &options, NULL);
        trigger->armed = false;
        assert_true(!st || (trigger->fired && st == tolerated));
        if (!st) assert_same_logits(got, want);
        if (!trigger->fired) assert_int_equal(reuse.n_reused, first.length);
        if (!trigger->for_good) assert_int_equal(count_files(b, WEIR_PARTIAL_SUFFIX), 0);
        restart(b);
        assert_true(ask(b, longer, 0) >= first.length);
        restart(b);
        assert_succeeds(weir_prefixes_save(b->prefixes, NULL, NULL, FOLDER, &err));
        assert_int_equal(count_files(b, ""), 0);
    }
    assert_true(sweep.n_runs > 20);
    bench_close(b);
}

static void files_give_the_same_logits_whatever_allocation_fails(void **state)
{
    fault_trigger *trigger = fault_alloc_trigger();
    bench b = bench_open(*state, false, 0);
    sweep_files(&b, trigger, WEIR_E_MEMORY);
}

static void files_give_the_same_logits_whatever_io_call_fails(void **state)
{
    bench b = bench_open(*state, false, 0);
    b.rig->faults.failing = FAULT_ANY;
    b.rig->faults.code = EIO;
    sweep_files(&b, &b.rig->faults.trigger, WEIR_OK);
}

static void an_export_is_whole_or_says_why_not(void **state)
{
    bench b = bench_open(*state, false, 0);
    fault_io *faults = &b.rig->faults;
    const prompt p = {0, 0, 6};
    int32_t ids[MAX_LENGTH];
    spell(p, ids);
    const weir_sequence sequence = {.size = sizeof sequence, .ids = ids, .n_ids = p.length};
    faults->failing = FAULT_OPEN | FAULT_WRITE;
    faults->code = ENOSPC;
    faults->quirks = QUIRK_HALVES | QUIRK_INTERRUPTS;
    ask(&b, p, 0);
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, &faults->trigger);) {
        weir_error fault;
        const weir_status st = weir_prefixes_save(b.prefixes, NULL, &sequence, FOLDER, &fault);
        faults->trigger.armed = false;
        assert_int_equal(st, faults->trigger.fired ? WEIR_E_IO : WEIR_OK);
        if (st) assert_non_null(strstr(fault.message, "free some space"));
        assert_int_equal(count_files(&b, WEIR_PARTIAL_SUFFIX), 0);
        assert_int_equal(count_files(&b, ".snapshot"), !st);
        if (st) assert_succeeds(weir_prefixes_save(b.prefixes, NULL, NULL, FOLDER, &err));
    }
    restart(&b);
    assert_int_equal(ask(&b, p, 0), p.length);
    bench_close(&b);
}

/* They all start alike, as prompts with one system message do. */
static prompt nth_prompt(uint32_t n) { return (prompt){n + 1, 8, 12}; }

static size_t count_opens(bench *b, prompt p)
{
    const uint64_t before = b->rig->disk.n_opens;
    ask(b, p, 0);
    return b->rig->disk.n_opens - before;
}

static void a_prompt_opens_no_more_files_in_a_full_folder(void **state)
{
    bench b = bench_open(*state, false, 0);
    restart(&b);
    ask(&b, nth_prompt(0), 0);
    ask(&b, nth_prompt(1), 0);
    const size_t n_early = count_opens(&b, nth_prompt(2));
    for (uint32_t n = 3; n < 40; n++) ask(&b, nth_prompt(n), 0);
    assert_in_range(count_opens(&b, nth_prompt(40)), 1, n_early);
    restart(&b);
    assert_int_equal(ask(&b, nth_prompt(17), 0), 12);
    bench_close(&b);
}

static size_t n_listings;
static int (*list_folder)(const weir_io *, const char *, weir_io_visitor *, void *);

static int count_listing(const weir_io *io, const char *folder, weir_io_visitor *visit, void *user)
{
    n_listings++;
    return list_folder(io, folder, visit, user);
}

/* It tries a month of dates, with the model's lock. */
static void a_search_for_the_date_lists_the_folder_once(void **state)
{
    bench b = bench_open(*state, false, 0);
    weir_tokenizer t;
    load_toy(&t, &weir_chat_chatml,
             "{{ strftime_now('%F') }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
             "{{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant\n");
    weir_prompt *dated =
        prompt_of(&t, "{'messages': [{'role': 'user', 'content': 'A'}, {'role': "
                      "'assistant', 'content': 'B'}, {'role': 'user', 'content': 'C'}]}");
    assert_true(dated->dating.text.length && dated->dating.first_answer);
    restart(&b);
    list_folder = b.rig->disk.io.list;
    b.rig->disk.io.list = count_listing;
    assert_succeeds(weir_prompt_keep_date(dated, &t, b.prefixes, &err));
    assert_int_equal(n_listings, 1);
    weir_prompt_free(dated);
    weir_tokenizer_unload(&t);
    bench_close(&b);
}

static prompt lone_prompt(uint32_t n) { return (prompt){n + 1, 0, 12}; }

static void a_full_drive_loses_the_least_recently_used(void **state)
{
    for (int is_quota = 0; is_quota < 2; is_quota++) {
        bench b = bench_open(*state, false, 0);
        memory_io *disk = &b.rig->disk;
        restart(&b);
        ask(&b, lone_prompt(0), 0);
        const uint64_t bytes = folder_bytes(&b);
        disk->private_bytes = bytes * 7 / 2;
        disk->is_quota = is_quota;
        for (uint32_t n = 1; n < 8; n++) {
            ask(&b, lone_prompt(n), 0);
            restart(&b);
            assert_int_equal(ask(&b, lone_prompt(0), 0), 12);
        }
        assert_int_equal(count_files(&b, ".extent"), 3);
        assert_int_equal(ask(&b, lone_prompt(7), 0), 12);
        assert_int_equal(ask(&b, lone_prompt(1), 0), 0);

        /* What can never fit takes nothing with it. */
        disk->private_bytes = bytes * 5 / 4;
        restart(&b);
        assert_succeeds(weir_prefixes_save(b.prefixes, NULL, NULL, FOLDER, &err));
        ask(&b, lone_prompt(0), 0);
        ask(&b, (prompt){49, 0, MAX_LENGTH}, 0);
        restart(&b);
        assert_int_equal(ask(&b, lone_prompt(0), 0), 12);
        bench_close(&b);
    }
}

/* On the real file system, whose locks tell a live writer from a dead one. */
static void writers_of_one_name_leave_each_other_alone(void **state)
{
    (void)state;
    const weir_io *io = &weir_io_system;
    char folder[] = "/tmp/weir-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    weir_file files[3];
    for (size_t i = 0; i < WEIR_COUNT(files); i++) {
        assert_succeeds(weir_file_begin_private(&files[i], io, folder, "name", &err));
        assert_succeeds(weir_file_write(&files[i], 0, "text", i + 1, &err));
        weir_file_remove_abandoned(io, NULL, files[i].path);
    }
    char *abandoned = strdup(files[2].path);
    weir_file_close(&files[2]);
    weir_file_remove_abandoned(io, NULL, abandoned);
    free(abandoned);
    for (size_t i = 0; i < 2; i++) {
        assert_succeeds(weir_file_end(&files[i], WEIR_OK, &err));
        assert_int_equal(weir_path_info(io, folder, "name").bytes, i + 1);
    }
    assert_succeeds(weir_file_remove(io, folder, "name", &err));
    assert_int_equal(rmdir(folder), 0);
}

static void what_a_killed_writer_left_is_removed(void **state)
{
#define NAME FOLDER "/0123456789abcdef-0123456789abcdef0123456789abcdef-9.snapshot"
    bench b = bench_open(*state, false, 0);
    memory_io *disk = &b.rig->disk;
    weir_file live;
    assert_succeeds(weir_file_begin_private(&live, &disk->io, NULL, NAME, &err));
    memory_io_print(disk, NAME ".partial", "private");
    memory_io_print(disk, FOLDER "/notes.partial", "not ours");
    restart(&b);
    assert_null(memory_io_find(disk, NAME ".partial"));
    assert_succeeds(weir_prefixes_save(b.prefixes, NULL, NULL, FOLDER, &err));
    const memory_node *node = memory_io_find(disk, live.path);
    assert_non_null(node);
    weir_file_close(&live);
    size_t n_positions, n_found;
    assert_succeeds(weir_prefixes_find(b.prefixes, NULL, NULL, &n_positions, &n_found, &err));
    assert_string_equal(node->path, "");
    assert_non_null(memory_io_find(disk, FOLDER "/notes.partial"));
    bench_close(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ALL(chains_give_the_logits_of_a_cold_run),
        WITH_BOTH(a_turn_writes_what_is_new_while_others_compute),
        WITH_BOTH(files_give_the_same_logits_whatever_allocation_fails),
        WITH_BOTH(files_give_the_same_logits_whatever_io_call_fails),
        WITH_BOTH(a_prompt_opens_no_more_files_in_a_full_folder),
        cmocka_unit_test_prestate(a_search_for_the_date_lists_the_folder_once, (void *)rig_granite),
        cmocka_unit_test_prestate(a_full_drive_loses_the_least_recently_used, (void *)rig_granite),
        cmocka_unit_test_prestate(an_export_is_whole_or_says_why_not, (void *)rig_k3),
        cmocka_unit_test_prestate(what_a_killed_writer_left_is_removed, (void *)rig_k3),
        cmocka_unit_test(writers_of_one_name_leave_each_other_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
