/* Counts what crosses the bus for a prompt and for a token, on a simulated card.
 * Usage: gpu_traffic MODULE CONTAINER CARD_GIB [TOKENS]
 *
 * Mesa's software device passes the check at opening. After that nothing is computed, which would
 * take hours, and routes are drawn at random. The host's side runs as it always does, so its counts
 * are those of a real card that chose those routes. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "gpu/driver.h"
#include "parts.h"

enum { DECODED = 52 }; /* four times the tokens between two writes of recurrent state */

static struct {
    const weir_gpu_driver *real;
    int n_allocations; /* the first two, for staging and transit, are all that the check uses */
    weir_device_memory staging;
    uint64_t random;
} card;

static bool is_checking(void) { return card.n_allocations <= 2; }

static weir_status open_card(const weir_gpu_driver *driver, const char *name, weir_device **device,
                             weir_device_facts *facts, weir_error *err)
{
    const weir_status st = card.real->open(driver, name, device, facts, err);
    facts->shares_ram = false;
    facts->free_bytes = facts->most_bytes = UINT64_MAX / 2;
    return st;
}

static bool allocate_memory(weir_device *device, weir_memory_kind kind, weir_device_memory *memory)
{
    card.n_allocations++;
    if (is_checking()) {
        const bool has = card.real->allocate(device, kind, memory);
        if (kind == WEIR_ON_HOST) card.staging = *memory;
        return has;
    }
    memory->handle = mmap(NULL, memory->bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    memory->address = (uintptr_t)memory->handle;
    return memory->handle != MAP_FAILED;
}

static void release_memory(weir_device *device, weir_device_memory *memory)
{
    if (memory->address == (uintptr_t)memory->handle)
        munmap(memory->handle, memory->bytes);
    else
        card.real->release(device, memory);
}

static bool is_staged(uint64_t address)
{
    return address - card.staging.address < card.staging.bytes;
}

static void *pointer_to(uint64_t address)
{
    void *pointer;
    memcpy(&pointer, &address, sizeof pointer);
    return is_staged(address) ? card.staging.host + (address - card.staging.address) : pointer;
}

/* What is sent is dropped. A lone word that is fetched says that all rows were finite. */
static void copy(weir_device *device, uint64_t to, uint64_t from, uint64_t bytes)
{
    if (is_checking())
        card.real->copy(device, to, from, bytes);
    else if (is_staged(to) && bytes == sizeof(uint32_t))
        memset(pointer_to(to), 0xff, bytes);
    else if (is_staged(to))
        memcpy(pointer_to(to), pointer_to(from), bytes);
}

static bool launch(weir_device *device, const weir_launch *l)
{
    if (is_checking()) return card.real->launch(device, l);
    if (l->shader != WEIR_SHADER_route) return true;
    const weir_route_args *a = l->arguments;
    uint32_t *chosen = pointer_to(a->routes), deck[WEIR_MAX_GPU_EXPERTS] = {0};
    for (uint32_t e = 0; e < a->n_experts; e++) deck[e] = e;
    for (uint32_t pair = 0; a->n_active && pair < a->n_pairs; pair++) {
        const uint32_t k = pair % a->n_active,
                       drawn = k + (uint32_t)(weir_random_unit(&card.random) * (a->n_experts - k));
        chosen[pair] = deck[drawn];
        deck[drawn] = deck[k];
        deck[k] = chosen[pair];
    }
    return true;
}

static void count(const char *what, weir_model *model, weir_context *context, size_t n_steps,
                  size_t n_rows)
{
    weir_info info = {.size = sizeof info};
    weir_stats before = {.size = sizeof before}, after = before;
    weir_model_info(model, &info);
    int32_t *ids = allocate(n_rows, sizeof *ids);
    const weir_feed_options options = {sizeof options,
                                       .last_logits = allocate(info.vocab_size, sizeof(float))};
    weir_model_stats(model, &before);
    for (size_t i = 0; i < n_steps; i++) MUST(weir_feed(context, ids, n_rows, &options, &err));
    weir_model_stats(model, &after);
    if (after.gpu_lost) die("the device failed");
    const double n = (double)n_steps;
    printf("| %s | %.1f | %.1f | %.2f | %.2f | %.2f |\n", what,
           (double)(after.gpu_round_trips - before.gpu_round_trips) / n,
           (double)(after.gpu_submissions - before.gpu_submissions) / n,
           (double)(after.gpu_sent_bytes - before.gpu_sent_bytes) / n / 1e6,
           (double)(after.gpu_fetched_bytes - before.gpu_fetched_bytes) / n / 1e6,
           (double)after.gpu_expert_bytes / (double)info.expert_bytes);
    free(ids);
    free(options.last_logits);
}

int main(int argc, char **argv)
{
    if (argc < 4) die("usage: gpu_traffic MODULE CONTAINER CARD_GIB [TOKENS]");
    void *module = dlopen(argv[1], RTLD_NOW),
         *symbol = module ? dlsym(module, "weir_vulkan_driver") : NULL;
    if (!symbol) die(dlerror());
    weir_gpu_entry *entry;
    memcpy(&entry, &symbol, sizeof entry);
    weir_gpu_driver driver = *(card.real = entry());
    driver.open = open_card;
    driver.allocate = allocate_memory;
    driver.release = release_memory;
    driver.copy = copy;
    driver.launch = launch;

    const uint32_t n_tokens = argc > 4 ? (uint32_t)strtoul(argv[4], NULL, 10) : 4096;
    const weir_options options = {sizeof options,
                                  .cache_bytes = WEIR_GIB,
                                  .prompt_tokens = n_tokens,
                                  .gpu_driver = &driver,
                                  .gpu = "llvmpipe",
                                  .gpu_bytes =
                                      (uint64_t)(strtod(argv[3], NULL) * (double)WEIR_GIB)};
    weir_model *model;
    weir_context *context;
    weir_plan plan = {.size = sizeof plan};
    MUST(weir_model_open(argv[2], &options, &model, &err));
    MUST(weir_context_new(model, &context, &err));
    weir_model_plan(model, &plan);
    printf("Steps have up to %u rows.\n\n", plan.max_batch);
    puts("| | Round trips | Submissions | MB sent | MB fetched | Share of experts held "
         "|\n|---|---|---|---|---|---|");
    count("The prompt", model, context, 1, n_tokens);
    count("A token", model, context, DECODED, 1);
    weir_context_free(context);
    weir_model_close(model);
    return 0;
}
