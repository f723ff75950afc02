/* src/os/windows. Wine has one group of CPUs and forgets a job's limits, so those calls are mocked.
 */
#include <aclapi.h>
#include <pthread.h>
#include <signal.h>

#include "os/cpu.h"
#include "os/file.h"
#include "os/memory.h"
#include "os/pages.h"
#include "os/windows/win32.h"
#include "support/unit.h"

enum { BLOCK = WEIR_IO_ALIGNMENT, N_BLOCKS = 64, N_READERS = 8 };

static const weir_io *const io = &weir_io_system;
static char folder[] = "/tmp/weir-windows-XXXXXX";

static int make_folder(void **state)
{
    (void)state;
    return !mkdtemp(folder);
}

static int remove_folder(void **state)
{
    (void)state;
    return rmdir(folder);
}

/* ---- Files ---- */

static void save_blocks(uint64_t offset)
{
    weir_file file;
    assert_succeeds(weir_file_begin(&file, io, folder, "blocks", &err));
    for (size_t i = 0; i < N_BLOCKS; i++) {
        uint8_t block[BLOCK];
        memset(block, (int)i + 1, sizeof block);
        assert_succeeds(weir_file_write(&file, offset + i * BLOCK, block, sizeof block, &err));
    }
    assert_succeeds(weir_file_end(&file, WEIR_OK, &err));
}

#define FAR_OFFSET (UINT64_C(5) << 30)

/* A thread's function. Returns NULL if each block was right. */
static void *read_blocks(void *file)
{
    weir_arena room = {.used = BLOCK};
    bool is_right = !weir_arena_map(&room, NULL);
    for (size_t n = 0; is_right && n < 8 * N_BLOCKS; n++) {
        const size_t i = (n * 7 + GetCurrentThreadId() / 4) % N_BLOCKS;
        is_right = !weir_file_read(file, FAR_OFFSET + i * BLOCK, room.base, BLOCK, NULL) &&
                   room.base[0] == i + 1 && room.base[BLOCK - 1] == i + 1;
    }
    weir_arena_unmap(&room);
    return is_right ? NULL : file;
}

static void threads_share_a_direct_file_past_4_gib(void **state)
{
    (void)state;
    weir_file file;
    pthread_t readers[N_READERS];
    save_blocks(FAR_OFFSET);
    assert_succeeds(weir_file_open(&file, io, folder, "blocks", WEIR_OPEN_DIRECT, &err));
    assert_int_equal(file.bytes, FAR_OFFSET + N_BLOCKS * BLOCK);
    assert_int_equal(weir_path_info(io, folder, "blocks").bytes, file.bytes);
    for (size_t i = 0; i < N_READERS; i++)
        assert_int_equal(pthread_create(&readers[i], NULL, read_blocks, &file), 0);
    for (size_t i = 0; i < N_READERS; i++) {
        void *fault;
        pthread_join(readers[i], &fault);
        assert_null(fault);
    }
    weir_file_close(&file);
    assert_succeeds(weir_file_remove(io, folder, "blocks", &err));
}

static jmp_buf after_abort;

static void on_abort(int number) { longjmp(after_abort, number); }

static bool aborts(const weir_file *file, uint64_t offset, void *into, size_t bytes)
{
    signal(SIGABRT, on_abort);
    if (setjmp(after_abort)) return true;
    assert_int_equal(io->read(io, file->handle, offset, into, bytes, &(size_t){0}), 0);
    signal(SIGABRT, SIG_DFL);
    return false;
}

static void the_seam_asserts_a_direct_reads_alignment(void **state)
{
    (void)state;
    weir_file direct, buffered;
    weir_arena room = {.used = 2 * BLOCK};
    save_blocks(0);
    assert_succeeds(weir_arena_map(&room, &err));
    assert_succeeds(weir_file_open(&direct, io, folder, "blocks", WEIR_OPEN_DIRECT, &err));
    assert_succeeds(weir_file_open(&buffered, io, folder, "blocks", WEIR_OPEN_READ, &err));
    assert_false(aborts(&direct, BLOCK, room.base, BLOCK));
    assert_true(aborts(&direct, 512, room.base, BLOCK));
    assert_true(aborts(&direct, 0, room.base + 512, BLOCK));
    assert_true(aborts(&direct, 0, room.base, 512));
    assert_false(aborts(&buffered, 1, room.base + 1, 1));
    weir_file_close(&direct);
    weir_file_close(&buffered);
    weir_arena_unmap(&room);
    assert_succeeds(weir_file_remove(io, folder, "blocks", &err));
}

static void count_name(void *n_names, const char *name) { *(int *)n_names += *name != '.'; }

static void an_open_file_can_be_replaced(void **state)
{
    (void)state;
    weir_file old;
    char text[4] = "";
    int n_names = 0;
    assert_succeeds(weir_file_save(io, folder, "file", "old", 3, &err));
    assert_succeeds(weir_file_open(&old, io, folder, "file", WEIR_OPEN_READ, &err));
    assert_succeeds(weir_file_save(io, folder, "file", "newer", 5, &err));
    assert_int_equal(weir_path_info(io, folder, "file").bytes, 5);
    assert_succeeds(weir_file_read(&old, 0, text, 3, &err));
    assert_string_equal(text, "old");
    weir_file_close(&old);
    assert_succeeds(weir_list_folder(io, folder, count_name, &n_names, &err));
    assert_int_equal(n_names, 1);
    assert_succeeds(weir_file_remove(io, folder, "file", &err));
}

static void a_folder_is_locked_under_any_spelling(void **state)
{
    (void)state;
    weir_file first, second;
    char *full;
    assert_int_equal(io->resolve(io, folder, &full), 0);
    assert_int_equal(weir_path_root(full), 3);
    for (char *c = full; (c = strchr(c, '/'));) *c = '\\';
    assert_succeeds(weir_file_open(&first, io, folder, NULL, WEIR_OPEN_LOCK, &err));
    assert_fails(weir_file_open(&second, io, full, ".", WEIR_OPEN_LOCK, &err), WEIR_E_IO,
                 "another process");
    weir_file_close(&first);
    assert_succeeds(weir_file_open(&second, io, full, ".", WEIR_OPEN_LOCK, &err));
    weir_file_close(&second);
    free(full);
}

static void a_private_file_grants_nothing_to_others(void **state)
{
    (void)state;
    union {
        TOKEN_USER token;
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } own;
    assert_true(
        GetTokenInformation(GetCurrentProcessToken(), TokenUser, &own, sizeof own, &(DWORD){0}));
    for (int is_private = 0; is_private < 2; is_private++) {
        weir_file file;
        const weir_open_mode mode = is_private ? WEIR_OPEN_PRIVATE : WEIR_OPEN_CREATE;
        assert_succeeds(weir_file_open(&file, io, folder, "file", mode, &err));
        ACL *entries;
        PSECURITY_DESCRIPTOR descriptor;
        assert_int_equal(GetSecurityInfo(LongToHandle(file.handle), SE_FILE_OBJECT,
                                         DACL_SECURITY_INFORMATION, NULL, NULL, &entries, NULL,
                                         &descriptor),
                         ERROR_SUCCESS);
        bool is_shared = false;
        ACCESS_ALLOWED_ACE *entry;
        for (DWORD i = 0; GetAce(entries, i, (void **)&entry); i++)
            is_shared |= !EqualSid(&entry->SidStart, own.token.User.Sid) &&
                         !IsWellKnownSid(&entry->SidStart, WinLocalSystemSid);
        assert_int_equal(is_shared, !is_private);
        assert_true(weir_path_info(io, folder, "file").is_own);
        LocalFree(descriptor);
        weir_file_close(&file);
        assert_succeeds(weir_file_remove(io, folder, "file", &err));
    }
}

static void paths_take_the_form_that_may_be_long(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        const wchar_t *wide;
    } cases[] = {
        {"C:/models/../mod\xc3\xa8le/./a", L"\\\\?\\C:\\mod\xe8le\\a"},
        {"\\\\host\\share/a", L"\\\\?\\UNC\\host\\share\\a"},
        {"\\\\?\\D:\\models/a", L"\\\\?\\D:\\models\\a"},
        {"NUL", L"\\\\.\\NUL"},
    };
    weir_wide_path wide;
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        assert_int_equal(weir_win32_widen(cases[i].path, &wide), 0);
        if (wcscmp(wide.text, cases[i].wide)) fail_msg("%s is %ls", cases[i].path, wide.text);
    }
    assert_int_equal(weir_win32_widen("mod\xe8le", &wide), EILSEQ);
    assert_string_equal(weir_path_name("C:\\models\\k3.weir"), "k3.weir");
    assert_string_equal(weir_path_name("C:k3.weir"), "k3.weir");
    assert_int_equal(weir_path_folder_length("C:\\k3.gguf"), 3);
}

static void a_name_from_a_file_is_no_drive_device_or_stream(void **state)
{
    (void)state;
    static const char *const refused[] = {"C:a",    "C:/a",      "a:stream", "\\a", "..\\a",
                                          ".. /a",  "a/.../b",   "a.",       "NUL", "a/con.json",
                                          "Com1.x", "nul .json", "CONIN$",   "a?",  "LPT\xc2\xb9"},
                             *const taken[] = {"./a",  "a/b.c", "console.json", "com10",
                                               "nul2", ".a",    "a b"};
    for (size_t i = 0; i < WEIR_COUNT(refused); i++)
        if (weir_path_is_inside(refused[i])) fail_msg("%s was taken", refused[i]);
    for (size_t i = 0; i < WEIR_COUNT(taken); i++)
        if (!weir_path_is_inside(taken[i])) fail_msg("%s was refused", taken[i]);
}

/* ---- Jobs and groups ---- */

static JOBOBJECT_EXTENDED_LIMIT_INFORMATION job_limits;
static JOBOBJECT_LIMIT_VIOLATION_INFORMATION job_use;
static JOBOBJECT_CPU_RATE_CONTROL_INFORMATION job_rate;

static BOOL query_job(HANDLE job, JOBOBJECTINFOCLASS kind, void *into, DWORD bytes, DWORD *written)
{
    (void)job, (void)written;
    const void *from = &job_limits;
    if (kind == JobObjectLimitViolationInformation) from = &job_use;
    if (kind == JobObjectCpuRateControlInformation) from = &job_rate;
    memcpy(into, from, bytes);
    return TRUE;
}

/* Two groups of 48 CPUs, two to a core. */
enum { GROUP_CPUS = 48, N_CORES = GROUP_CPUS };

static DWORD count_cpus(WORD group) { return GROUP_CPUS << (group == ALL_PROCESSOR_GROUPS); }

static BOOL list_cores(LOGICAL_PROCESSOR_RELATIONSHIP kind,
                       SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX *cores, DWORD *bytes)
{
    *bytes = N_CORES * sizeof *cores;
    for (WORD i = 0; cores && i < N_CORES; i++) {
        const GROUP_AFFINITY cpus = {UINT64_C(3) << 2 * i % GROUP_CPUS, 2 * i / GROUP_CPUS, {0}};
        cores[i] = (SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX){
            kind, sizeof *cores, .Processor = {.GroupCount = 1, .GroupMask = {cpus}}};
    }
    return cores != NULL;
}

/* Calls into a DLL go through pointers of these names. */
void *__imp_QueryInformationJobObject = query_job, *__imp_GetActiveProcessorCount = count_cpus,
     *__imp_GetLogicalProcessorInformationEx = list_cores;

static void a_jobs_limits_bound_the_memory(void **state)
{
    (void)state;
    const weir_memory whole = weir_memory_probe(io);
    assert_in_range(whole.available_bytes, 600 * WEIR_MIB, whole.limit_bytes);

    job_limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY;
    job_limits.ProcessMemoryLimit = 512 * WEIR_MIB;
    job_limits.JobMemoryLimit = 500 * WEIR_MIB;
    job_use.JobMemory = 400 * WEIR_MIB;
    assert_int_equal(weir_memory_probe(io).limit_bytes, 512 * WEIR_MIB);
    assert_in_range(weir_memory_probe(io).available_bytes, 400 * WEIR_MIB, 512 * WEIR_MIB - 1);

    job_limits.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
    assert_int_equal(weir_memory_probe(io).limit_bytes, 500 * WEIR_MIB);
    assert_in_range(weir_memory_probe(io).available_bytes, 50 * WEIR_MIB, 150 * WEIR_MIB);
}

static void cores_are_counted_across_groups_and_within_a_jobs_rate(void **state)
{
    (void)state;
    const uint64_t group = (UINT64_C(1) << GROUP_CPUS) - 1;
    assert_int_equal(weir_count_cores(io, &(weir_cpu_set){{group, group}}), N_CORES);
    assert_int_equal(weir_count_cores(io, &(weir_cpu_set){{0x3, 0x6}}), 3);
    job_rate.ControlFlags =
        JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    job_rate.CpuRate = 1000; /* a tenth of 96 */
    assert_int_equal(weir_count_cores(io, &(weir_cpu_set){{group, group}}), 10);
}

/* ---- The C library ---- */

static void dates_have_c99s_conversions(void **state)
{
    (void)state;
    static const struct {
        time_t moment;
        const char *text; /* as GNU date prints it */
    } cases[] = {
        {-14182940, "1969-07-20 20:17:40 07/20/69 20:17 19 20 201 7 1969 69 29 29"},
        {951782400, "2000-02-29 00:00:00 02/29/00 00:00 20 29 060 2 2000 00 09 09"},
        {1609459199, "2020-12-31 23:59:59 12/31/20 23:59 20 31 366 4 2020 20 53 52"},
        {1609545600, "2021-01-02 00:00:00 01/02/21 00:00 20  2 002 6 2020 20 53 00"},
        {1735603200, "2024-12-31 00:00:00 12/31/24 00:00 20 31 366 2 2025 25 01 52"},
        {64060588800, "4000-01-01 00:00:00 01/01/00 00:00 40  1 001 6 3999 99 52 00"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        struct tm parts;
        char text[96];
        assert_non_null(gmtime_r(&cases[i].moment, &parts));
        strftime(text, sizeof text, "%F %T %D %R %C %e %j %u %G %g %V %U", &parts);
        assert_string_equal(text, cases[i].text);
    }
}

__attribute__((target("fma"))) static void assert_fused(double a, double b, double c)
{
    assert_true(fma(a, b, c) == __builtin_fma(a, b, c));
    assert_true(fmaf((float)a, (float)b, (float)c) == __builtin_fmaf((float)a, (float)b, (float)c));
}

static void a_fused_product_rounds_as_the_cpus_does(void **state)
{
    (void)state;
    if (!(weir_cpu_features() & WEIR_CPU_AVX2)) skip();
    /* Each product is a tie, which only the tiny term breaks. */
    for (int sign = -1; sign < 2; sign += 2) {
        assert_fused(1 + 0x1p-12, 1 + 0x1p-12, sign * 0x1p-100);
        assert_fused(1 + 0x1p-26, 1 + 0x1p-27, sign * 0x1p-200);
    }
    uint64_t random = 1;
    for (int n = 0; n < 100000; n++) {
        const double a = weir_random_unit(&random) - 0.5, b = weir_random_unit(&random);
        assert_fused(a, b, n % 2 ? -a * b : weir_random_unit(&random) - 0.5);
    }
}

static void memmem_finds_what_strstr_does(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int n = 0; n < 2000; n++) {
        char text[24] = "", part[6] = "";
        for (size_t i = random_below(&random, sizeof text); i--;)
            text[i] = "a\xff"[random_below(&random, 2)];
        for (size_t i = random_below(&random, sizeof part); i--;)
            part[i] = "a\xff"[random_below(&random, 2)];
        assert_ptr_equal(memmem(text, strlen(text), part, strlen(part)), strstr(text, part));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_direct_file_past_4_gib),
        cmocka_unit_test(the_seam_asserts_a_direct_reads_alignment),
        cmocka_unit_test(an_open_file_can_be_replaced),
        cmocka_unit_test(a_folder_is_locked_under_any_spelling),
        cmocka_unit_test(a_private_file_grants_nothing_to_others),
        cmocka_unit_test(paths_take_the_form_that_may_be_long),
        cmocka_unit_test(a_name_from_a_file_is_no_drive_device_or_stream),
        cmocka_unit_test(a_jobs_limits_bound_the_memory),
        cmocka_unit_test(cores_are_counted_across_groups_and_within_a_jobs_rate),
        cmocka_unit_test(dates_have_c99s_conversions),
        cmocka_unit_test(a_fused_product_rounds_as_the_cpus_does),
        cmocka_unit_test(memmem_finds_what_strstr_does),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
