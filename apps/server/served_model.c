#include "served_model.h"

#include "common/files.h"
#include "common/messages.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

enum {
    CONVERSATION_BYTES = 64 << 20, /* beside a model's weights: more contexts, and snapshots */
    LEAST_INTAKE = 1 << 20,
};

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t most(uint64_t a, uint64_t b) { return a > b ? a : b; }

static weir_status open_tokenizer(served_model *m, weir_error *err)
{
    if (m->tokenizer) return WEIR_OK;
    const weir_status status =
        weir_tokenizer_open_with(m->setup.path, &m->setup.tokenizer, &m->tokenizer, err);
    return status == WEIR_E_NOT_FOUND ? WEIR_OK : status; /* token ids need none */
}

static weir_status survey_embedder(served_model *m, weir_error *err)
{
    weir_embedder_info info = {.size = sizeof info};
    const weir_status status = weir_embedder_describe(m->setup.path, &m->setup.options, &info, err);
    m->only_embeds = !status && (info.is_encoder || info.has_pooling);
    m->context_size = info.max_tokens;
    m->least_bytes = m->whole_bytes = info.bytes;
    if (status || info.is_encoder) return status;
    weir_plan plan = {.size = sizeof plan};
    weir_options options = m->setup.options;
    options.context_size = info.max_tokens;
    options.trunk = options.trunk ? options.trunk : WEIR_PRECISION_EXACT;
    options.kv_bits = options.kv_bits || options.exact ? options.kv_bits : 16;
    if (!weir_make_plan(m->setup.path, &options, &plan, NULL)) m->least_bytes = plan.floor_bytes;
    return WEIR_OK;
}

static weir_status measure_writer(served_model *m, weir_error *err)
{
    weir_tokenizer_info text = {.size = sizeof text};
    weir_info info = {.size = sizeof info};
    weir_plan plan = {.size = sizeof plan};
    weir_status status = m->tokenizer ? weir_tokenizer_describe(m->tokenizer, &text, err) : WEIR_OK;
    weir_tokenizer_close(m->tokenizer);
    m->tokenizer = NULL;
    if (!status) status = weir_describe(m->setup.path, &info, err);
    if (!status && info.kind == WEIR_KIND_CONFIG)
        status = fail(err, WEIR_E_NOT_FOUND, "%s has no weights; download them", m->setup.path);
    if (!status) status = weir_make_plan(m->setup.path, &m->setup.options, &plan, err);
    m->thinks = text.has_thinking;
    m->takes_images = text.has_images;
    m->context_size = plan.context_size;
    m->least_bytes = plan.floor_bytes;
    m->whole_bytes = plan.resident_bytes + CONVERSATION_BYTES +
                     (m->setup.options.cache_bytes ? 0 : info.expert_bytes);
    return status;
}

weir_status served_model_init(served_model *m, const server_model *setup,
                              const server_options *options, bool loads_now, weir_error *err)
{
    *m = (served_model){.setup = *setup, .id = lenient_string(setup->id)};
    m->service.options = *options;
    m->service.options.model_id = json_string_value(m->id);
    queue_init(&m->service.queue, options->n_parallel, options->n_queued);
    pthread_mutex_init(&m->service.charging, NULL);
    if (!m->id) return fail_memory(err);
    if (folder_holds(setup->path, "modules.json")) return survey_embedder(m, err);
    const weir_status status = open_tokenizer(m, err);
    /* A bare encoder shows by its tokenizer. */
    if (status == WEIR_E_UNSUPPORTED && !survey_embedder(m, NULL) && m->only_embeds) return WEIR_OK;
    return status || loads_now ? status : measure_writer(m, err);
}

void served_model_free(served_model *m)
{
    served_model_unload(m);
    queue_destroy(&m->service.queue);
    pthread_mutex_destroy(&m->service.charging);
    json_decref(m->id);
}

weir_status served_model_load(served_model *m, weir_progress progress, weir_error *err)
{
    service *s = &m->service;
    weir_options options = m->setup.options;
    options.progress = progress;
    if (m->only_embeds) return weir_embedder_open(m->setup.path, &options, &m->embedder, err);
    weir_status status = open_tokenizer(m, err);
    if (!status) status = weir_model_open(m->setup.path, &options, &s->model, err);
    if (!status && m->setup.packs_steps) weir_model_pack_steps(s->model);
    if (!status) status = weir_prefixes_new(s->model, &m->setup.prefixes, &s->prefixes, err);
    if (!status) status = service_start(s, s->model, m->tokenizer, s->prefixes, err);
    if (!status && m->tokenizer)
        status = weir_embedder_new(s->model, m->tokenizer, &m->embedder, err);
    return status;
}

void served_model_unload(served_model *m)
{
    service *s = &m->service;
    weir_embedder_close(m->embedder);
    weir_reservation_free(s->for_connections);
    weir_prefixes_free(s->prefixes);
    weir_model_close(s->model);
    weir_tokenizer_close(m->tokenizer);
    m->embedder = NULL;
    s->for_connections = NULL;
    s->prefixes = NULL;
    s->model = NULL;
    s->tokenizer = m->tokenizer = NULL;
#ifdef __GLIBC__
    malloc_trim(0); /* before another model takes the memory */
#endif
}

/* ---- The budget ---- */

/* Embedding models come first, since search runs beside every answer. */
static served_model *next_smallest(served_model *const *models, uint32_t n_models)
{
    served_model *best = NULL;
    for (served_model *const *m = models; m < models + n_models; m++)
        if (!(*m)->has_own_room && (!best || ((*m)->only_embeds != best->only_embeds
                                                  ? (*m)->only_embeds
                                                  : (*m)->whole_bytes < best->whole_bytes)))
            best = *m;
    return best;
}

/* Of the models that take turns, but for one. */
static uint64_t highest_floor(served_model *const *models, uint32_t n_models,
                              const served_model *except)
{
    uint64_t bytes = 0;
    for (served_model *const *m = models; m < models + n_models; m++)
        if (!(*m)->has_own_room && *m != except) bytes = most(bytes, (*m)->least_bytes);
    return bytes;
}

/* When not all fit at once. Returns the room that is left for the others to take turns in. */
static uint64_t seat_small_models(served_model *const *models, uint32_t n_models, uint64_t room)
{
    uint64_t left = room;
    for (served_model *m; (m = next_smallest(models, n_models));) {
        const uint64_t kept =
            most(highest_floor(models, n_models, m), m->only_embeds ? room / 2 : room / 4 * 3);
        if (m->whole_bytes + kept > left) break;
        m->has_own_room = true;
        left -= m->whole_bytes;
    }
    return left;
}

weir_status share_budget(served_model *const *models, uint32_t n_models, uint64_t *total,
                         uint64_t *intake_bytes, weir_error *err)
{
    const uint64_t floor = highest_floor(models, n_models, NULL);
    uint64_t whole = 0, n_writers = 0;
    for (served_model *const *m = models; m < models + n_models; m++) {
        whole += (*m)->whole_bytes;
        n_writers += !(*m)->only_embeds;
    }
    if (!*total) *total = weir_usable_bytes();
    for (served_model *const *m = models; m < models + n_models; m++)
        if ((*m)->least_bytes + LEAST_INTAKE > *total)
            return fail(err, WEIR_E_BUDGET,
                        "%s needs at least %s, and the server has %s; raise --budget, or lower "
                        "--ctx",
                        (*m)->setup.path,
                        format_size((double)(*m)->least_bytes + LEAST_INTAKE).text,
                        format_size((double)*total).text);
    const uint64_t spare = whole < *total ? *total - whole : 0;
    *intake_bytes = most(LEAST_INTAKE, most(*total / 32, n_writers ? spare / 4 : spare));
    *intake_bytes = least(least(*intake_bytes, AMPLE_INTAKE), *total - floor);
    const uint64_t room = *total - *intake_bytes;
    const uint64_t left = whole <= room ? room - whole : seat_small_models(models, n_models, room);
    for (served_model *const *each = models; each < models + n_models; each++) {
        served_model *m = *each;
        m->has_own_room |= whole <= room;
        const uint64_t more = whole <= room && n_writers && !m->only_embeds ? left / n_writers : 0;
        m->setup.options.budget_bytes = m->has_own_room ? m->whole_bytes + more : left;
    }
    return WEIR_OK;
}
