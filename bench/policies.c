/* Replays a model's routing of real text through the cache's policy, LRU and the offline optimum.
 * Each text is one conversation, whose turns are a prompt as one batch and a reply token by token.
 * Usage: policies MODEL TEXT... */
#include "parts.h"
#include "stream/lfru.h"

enum { PROMPT_TOKENS = 256, TURN_TOKENS = 384, TEXT_TOKENS = 3 * TURN_TOKENS };

typedef enum { LRU, LFRU, OPTIMUM, N_POLICIES } policy;

typedef struct {
    uint32_t record, n_rows;
    uint32_t group; /* a layer of a step, whose experts are asked for together */
    bool in_reply;
    size_t next_use;
} request;

typedef struct {
    weir_info info;
    uint32_t *counts; /* [layer][expert], in the current step */
    weir_buffer requests;
    uint32_t n_groups;
} trace;

static void note_routes(void *user, uint32_t layer, size_t position, const uint32_t *experts,
                        const float *weights, uint32_t n)
{
    (void)position, (void)weights;
    trace *t = user;
    for (uint32_t i = 0; i < n; i++) t->counts[layer * t->info.n_experts + experts[i]]++;
}

static void trace_step(trace *t, weir_context *context, const int32_t *ids, size_t n_ids)
{
    MUST(weir_feed(
        context, ids, n_ids,
        &(weir_feed_options){.size = sizeof(weir_feed_options), .observer = {note_routes, t}},
        &err));
    for (uint32_t record = 0; record < t->info.n_layers * t->info.n_experts; record++) {
        const request r = {record, t->counts[record], t->n_groups + record / t->info.n_experts,
                           n_ids == 1, 0};
        if (r.n_rows) weir_buffer_append(&t->requests, &r, sizeof r);
        t->counts[record] = 0;
    }
    t->n_groups += t->info.n_layers;
}

static void trace_text(trace *t, weir_context *context, const weir_tokenizer *tokenizer,
                       const char *path)
{
    weir_buffer text = {0};
    int32_t *ids;
    size_t n_ids;
    MUST(weir_file_load(&weir_io_system, path, NULL, 64 << 20, &text, &err));
    MUST(weir_tokenize(tokenizer, text.data, text.length, &ids, &n_ids, &err));
    if (n_ids < TEXT_TOKENS) die("each text needs at least 1,152 tokens");
    weir_context_reset(context);
    for (size_t at = 0, n; at < TEXT_TOKENS; at += n) {
        n = at % TURN_TOKENS ? 1 : PROMPT_TOKENS;
        trace_step(t, context, ids + (n_ids - TEXT_TOKENS) / 2 + at, n);
    }
    weir_free(ids);
    weir_buffer_free(&text);
}

typedef struct {
    policy policy;
    const request *requests;
    weir_lfru lfru;
    size_t *last_use; /* [record] 1 + its last request if it is in the cache, else 0 */
    uint32_t n_free;
} simulation;

static void make_room(simulation *s)
{
    if (s->n_free) {
        s->n_free--;
        return;
    }
    uint32_t victim = 0;
    uint64_t least = UINT64_MAX;
    for (uint32_t r = 0; r < s->lfru.n_records; r++) {
        const size_t last = s->last_use[r];
        if (!last) continue;
        const uint64_t worth = s->policy == LRU    ? last
                               : s->policy == LFRU ? weir_lfru_worth(&s->lfru, r, last)
                                                   : SIZE_MAX - s->requests[last - 1].next_use;
        if (worth < least) {
            least = worth;
            victim = r;
        }
    }
    s->last_use[victim] = 0;
}

/* The share of the replies' experts that were in the cache. As in the engine, a group's hits are
 * used before its misses evict anything. */
static double replay(policy chosen, const request *requests, size_t n, uint32_t n_records,
                     uint32_t n_slots)
{
    simulation s = {
        chosen,
        requests,
        {allocate(n_records, sizeof(uint32_t)), n_records, weir_lfru_half_life(n_records), 0},
        allocate(n_records, sizeof(size_t)),
        n_slots};
    bool *hit = allocate(n, sizeof *hit);
    double n_hits = 0, n_asked = 0;
    for (size_t start = 0, end = 0; start < n; start = end) {
        for (; end < n && requests[end].group == requests[start].group; end++) {
            weir_lfru_count(&s.lfru, requests[end].record, requests[end].n_rows);
            if ((hit[end] = s.last_use[requests[end].record]))
                s.last_use[requests[end].record] = end + 1;
            n_asked += requests[end].in_reply;
            n_hits += requests[end].in_reply && hit[end];
        }
        for (size_t i = start; i < end; i++) {
            if (hit[i]) continue;
            make_room(&s);
            s.last_use[requests[i].record] = i + 1;
        }
    }
    free(hit);
    free(s.lfru.counts);
    free(s.last_use);
    return n_hits / n_asked;
}

int main(int argc, char **argv)
{
    if (argc < 3) die("usage: policies MODEL TEXT...");
    weir_tokenizer *tokenizer;
    weir_model *model;
    weir_context *context;
    trace t = {.info.size = sizeof t.info};
    MUST(weir_tokenizer_open(argv[1], &tokenizer, &err));
    MUST(weir_model_open(argv[1], NULL, &model, &err));
    MUST(weir_context_new(model, &context, &err));
    weir_model_info(model, &t.info);
    const uint32_t n_records = t.info.n_layers * t.info.n_experts;
    t.counts = allocate(n_records, sizeof *t.counts);
    for (int i = 2; i < argc; i++) trace_text(&t, context, tokenizer, argv[i]);
    if (t.requests.failed || !t.requests.length) die("no routes were traced");

    request *requests = (request *)(void *)t.requests.data;
    const size_t n = t.requests.length / sizeof *requests;
    size_t *upcoming = allocate(n_records, sizeof *upcoming);
    for (size_t i = n; i-- > 0;) {
        requests[i].next_use = upcoming[requests[i].record] ? upcoming[requests[i].record] : n;
        upcoming[requests[i].record] = i;
    }
    puts("| Cache, share of experts | LRU | weir's LFRU | Offline optimum |\n| --- | --- | --- | "
         "--- |");
    static const uint32_t percents[] = {5, 10, 25, 50, 75};
    for (size_t i = 0; i < WEIR_COUNT(percents); i++) {
        printf("| %u%% |", percents[i]);
        for (policy p = 0; p < N_POLICIES; p++)
            printf(" %.1f%% |", 100 * replay(p, requests, n, n_records,
                                             WEIR_MAX(n_records * percents[i] / 100, 1)));
        puts("");
    }
    free(upcoming);
    free(t.counts);
    weir_buffer_free(&t.requests);
    weir_context_free(context);
    weir_model_close(model);
    weir_tokenizer_close(tokenizer);
    return 0;
}
