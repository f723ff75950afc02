#include "gpu/blocks/attention.h"

#include "gpu/twin.h"

enum { MAX_PIECES = 64 };

typedef struct {
    const weir_gpu_step *g;
    const weir_rope *rope;
    uint32_t first_row;
    float *to;
} angles_job;

static void write_angles(void *argument, uint32_t nth, uint32_t thread)
{
    (void)thread;
    const angles_job *job = argument;
    weir_angles angles;
    weir_angles_init(&angles, job->rope, weir_step_position(job->g->step, job->first_row + nth));
    float *to = job->to + 2 * (size_t)job->rope->n_pairs * nth;
    for (size_t pair = 0; pair < job->rope->n_pairs; pair++) {
        *to++ = angles.cosines[pair];
        *to++ = angles.sines[pair];
    }
}

/* A device's own sine loses all its digits at such angles. */
void weir_gpu_turn_by(weir_gpu_step *g, const weir_rope *rope)
{
    const size_t n = rope->n_pairs, row_bytes = 2 * n * sizeof(float);
    if (!n || (g->turned && !memcmp((const void *)g->turned, (const void *)rope,
                                    offsetof(weir_rope, frequencies) + n * sizeof(float))))
        return;
    g->turned = rope;
    for (uint32_t first = 0, n_rows; first < g->n_rows; first += n_rows) {
        n_rows = (uint32_t)WEIR_MIN(g->n_rows - first, WEIR_STAGING_BYTES / row_bytes);
        void *to = weir_queue_outgoing(g->queue, g->angles + first * row_bytes, n_rows * row_bytes);
        if (to)
            weir_pool_run(g->ops->pool, write_angles, &(angles_job){g, rope, first, to}, n_rows);
    }
}

static uint64_t query_bytes(const weir_gpu_step *g, uint32_t width)
{
    return g->ops->kv_format == WEIR_INT8 ? WEIR_ROUNDED_BYTES(weir_padded_cols(width))
                                          : width * sizeof(float);
}

uint64_t weir_gpu_queries_layout(weir_gpu_step *g, uint32_t n_heads, uint32_t width)
{
    return weir_gpu_take(&g->scratch, (uint64_t)g->n_rows * n_heads, query_bytes(g, width));
}

/* `args` has where the heads go. */
static void ready_heads(const weir_gpu_step *g, const weir_gpu_heads *h, weir_heads_args args,
                        uint32_t first_row, uint32_t n_rows)
{
    args.vectors = g->gpu->vectors.address;
    args.from = weir_gpu_row(h->first, first_row, h->row_stride);
    args.row_stride = h->row_stride;
    args.head_stride = h->head_stride;
    args.n_pairs = h->rope ? h->rope->n_pairs : 0;
    args.span = h->rope ? h->rope->span : 0;
    args.angles = weir_gpu_row(g->angles, first_row, 2ULL * args.n_pairs);
    args.bits = weir_format_bits(g->ops->kv_format);
    args.rotation_scale = weir_rotation_scale(h->width);
    args.norm = h->norm;
    weir_launch launch = weir_row_launch(WEIR_SHADER_heads, h->width);
    launch.groups[0] = h->n_heads;
    launch.groups[1] = n_rows;
    weir_launch_with(g->queue, launch, args, 0);
}

void weir_gpu_ready_queries(const weir_gpu_step *g, const weir_gpu_heads *heads, uint64_t to)
{
    ready_heads(g, heads, (weir_heads_args){.to = to}, 0, g->n_rows);
}

/* Within a page. */
static uint32_t strip_at(const weir_gpu_step *g, weir_gpu_strips strips, uint32_t nth,
                         uint32_t width)
{
    const size_t index = strips.first + (size_t)nth * strips.step;
    return (uint32_t)(weir_step_strip(g->step, 0, strips.columns, index, width).offset *
                      WEIR_PAGE_POSITIONS);
}

/* The details of a delivery of entries, whose `to` is the host's list of pages. */
enum { FORMAT, WIDTH, OFFSET, STEP, POSITION, N_ROWS };

static void deliver_entries(const weir_delivery *d)
{
    weir_strip strip = {d->to, (weir_format)d->details[FORMAT], d->details[OFFSET],
                        (uint32_t)d->details[WIDTH]};
    const size_t n_rows = d->details[N_ROWS],
                 bytes = weir_strip_row_bytes(strip.format, strip.width);
    for (const uint8_t *from = d->from; from < d->from + d->bytes;
         strip.offset += d->details[STEP]) {
        for (size_t i = 0; i < n_rows; i++, from += bytes)
            memcpy(weir_strip_row(&strip, d->details[POSITION] + i), from, bytes);
        for (size_t i = 0; strip.format == WEIR_INT8 && i < n_rows; i++, from += sizeof(float))
            memcpy(weir_strip_scale(&strip, d->details[POSITION] + i), from, sizeof(float));
    }
}

void weir_gpu_cache(const weir_gpu_step *g, const weir_gpu_heads *heads, weir_gpu_strips strips)
{
    const weir_format format = g->ops->kv_format;
    const uint32_t cache = strips.columns.cache, at = strip_at(g, strips, 0, heads->width),
                   step = strip_at(g, strips, 1, heads->width) - at;
    const uint64_t row_bytes = heads->n_heads * weir_strip_bytes(format, heads->width);
    for (const weir_segment *s = g->step->segments; s < g->step->segments + g->step->n_segments;
         s++) {
        for (uint32_t first = 0, n_rows; first < s->n_rows; first += n_rows) {
            n_rows = (uint32_t)WEIR_MIN(s->n_rows - first, WEIR_STAGING_BYTES / row_bytes);
            const weir_delivery entries = {deliver_entries,
                                           (void *)s->pages[cache],
                                           {format, heads->width, at / WEIR_PAGE_POSITIONS,
                                            step / WEIR_PAGE_POSITIONS, s->position + first,
                                            n_rows},
                                           .bytes = n_rows * row_bytes};
            const weir_heads_args args = {
                s->twin->pages[cache], .to = weir_queue_incoming(g->queue, entries),
                .position = (uint32_t)s->position + first, .strip_at = at, .strip_step = step};
            weir_queue_beside(g->queue);
            ready_heads(g, heads, args, s->first_row + first, n_rows);
        }
    }
}

/* Of a row, for one share. */
static uint64_t share_bytes(const weir_gpu_attention *a)
{
    return (uint64_t)a->n_heads * (weir_padded_cols(a->shape.value_width) + 4) * sizeof(float);
}

void weir_gpu_partials_layout(weir_gpu_step *g, weir_gpu_attention *a)
{
    a->partial_bytes = (1 + g->n_rows / 128) * WEIR_GPU_SHARES * share_bytes(a);
    a->partials = weir_gpu_take(&g->scratch, 1, a->partial_bytes);
}

/* Some rows of a segment, whose partials lie together. */
typedef struct {
    uint32_t first_row, n_rows, n_shares;
    uint64_t partials;
} piece;

static uint32_t shares_before(size_t end)
{
    return (uint32_t)WEIR_MIN(weir_ceil_div(end, WEIR_GPU_SPAN), WEIR_GPU_SHARES);
}

static uint64_t n_seen(const weir_gpu_attention *a, size_t end)
{
    return a->window ? WEIR_MIN(end, a->window) : end;
}

static uint64_t row_work(const weir_gpu_attention *a, size_t end)
{
    const weir_attention_shape *shape = &a->shape;
    return n_seen(a, end) * a->n_heads *
           (shape->key_width + shape->more_width + shape->value_width);
}

static void attend_piece(const weir_gpu_step *g, const weir_gpu_attention *a, const piece *p)
{
    const weir_attention_shape *shape = &a->shape;
    const uint64_t first_query = (uint64_t)p->first_row * a->n_heads;
    const size_t position = weir_step_position(g->step, p->first_row);
    const uint32_t keys_at = strip_at(g, a->keys, 0, shape->key_width);
    const weir_attend_args args = {
        g->step->segment_of[p->first_row]->twin->pages[a->keys.columns.cache],
        .queries = a->queries + first_query * query_bytes(g, shape->key_width),
        .more_queries = a->more_queries + first_query * query_bytes(g, shape->more_width),
        .partials = p->partials,
        .keys_at = keys_at,
        .more_at = strip_at(g, a->more_keys, 0, shape->more_width),
        .values_at = strip_at(g, a->values, 0, shape->value_width),
        .strip_step = strip_at(g, a->keys, 1, shape->key_width) - keys_at,

        .n_heads = a->n_heads,
        .group_heads = a->group_heads,
        .n_rows = p->n_rows,
        .position = (uint32_t)position,
        .window = a->window,
        .scale = shape->scale};
    const weir_launch launch = {
        WEIR_SHADER_attend,
        .constants = {weir_format_bits(g->ops->kv_format), shape->key_width, shape->more_width,
                      shape->value_width},
        .groups = {(uint32_t)weir_ceil_div((uint64_t)p->n_rows * a->group_heads, WEIR_GPU_QUERIES),
                   p->n_shares, a->n_heads / a->group_heads}};
    weir_launch_with(g->queue, launch, args, p->n_rows * row_work(a, position + p->n_rows));
}

static void merge_piece(const weir_gpu_step *g, const weir_gpu_attention *a, const piece *p)
{
    const uint32_t width = a->shape.value_width;
    const uint64_t first_query = (uint64_t)p->first_row * a->n_heads;
    const weir_merge_args args = {g->gpu->vectors.address,
                                  p->partials,
                                  weir_gpu_row(a->results, first_query, width),
                                  a->gate ? weir_gpu_row(a->gate, first_query, a->gate_stride) : 0,

                                  .n_shares = p->n_shares,
                                  .is_rotated = g->ops->kv_format == WEIR_INT8,
                                  .sinks = weir_gpu_vector(g, a->sinks),
                                  .gate_stride = a->gate_stride,
                                  .rotation_scale = weir_rotation_scale(width)};
    weir_launch launch = weir_row_launch(WEIR_SHADER_merge, width);
    launch.groups[0] = a->n_heads;
    launch.groups[1] = p->n_rows;
    weir_launch_with(g->queue, launch, args, 0);
}

/* As many rows from `first_row` on as their segment, a launch and `room` have. */
static piece cut_piece(const weir_gpu_step *g, const weir_gpu_attention *a, uint32_t first_row,
                       uint64_t room)
{
    const weir_segment *s = g->step->segment_of[first_row];
    const size_t position = weir_step_position(g->step, first_row);
    const uint32_t most = WEIR_MIN(s->first_row + s->n_rows - first_row,
                                   WEIR_MAX_GROUPS * WEIR_GPU_QUERIES / a->group_heads);
    uint32_t n = 0;
    while (n < most && (n + 1) * share_bytes(a) * shares_before(position + n + 1) <= room &&
           n * row_work(a, position + n) < WEIR_FRAME_WORK)
        n++;
    return (piece){first_row, n, .n_shares = shares_before(position + n)};
}

static void tally(const weir_gpu_step *g, const weir_gpu_attention *a)
{
    const weir_format format = g->ops->kv_format;
    const weir_attention_shape *shape = &a->shape;
    const bool keys_are_values = a->keys.first == a->values.first;
    const uint64_t bytes = weir_strip_bytes(format, shape->key_width) +
                           (shape->more_width ? weir_strip_bytes(format, shape->more_width) : 0) +
                           (keys_are_values ? 0 : weir_strip_bytes(format, shape->value_width));
    for (const weir_segment *s = g->step->segments; s < g->step->segments + g->step->n_segments;
         s++) {
        uint64_t work = 0;
        for (size_t i = 1; i <= s->n_rows; i++) work += row_work(a, s->position + i);
        g->step->tally->multiply_adds += work;
        g->step->tally->cache_bytes +=
            n_seen(a, s->position + s->n_rows) * bytes * (a->n_heads / a->group_heads);
    }
}

void weir_gpu_attend(const weir_gpu_step *g, const weir_gpu_attention *a)
{
    for (uint32_t row = 0; row < g->n_rows;) {
        piece pieces[MAX_PIECES];
        size_t n = 0;
        for (uint64_t used = 0; n < MAX_PIECES && row < g->n_rows; n++) {
            piece *p = &pieces[n];
            *p = cut_piece(g, a, row, a->partial_bytes - used);
            if (!p->n_rows) break;
            p->partials = a->partials + used;
            used += share_bytes(a) * p->n_rows * p->n_shares;
            row += p->n_rows;
            if (n) weir_queue_beside(g->queue);
            attend_piece(g, a, p);
        }
        for (size_t i = 0; i < n; i++) {
            if (i) weir_queue_beside(g->queue);
            merge_piece(g, a, &pieces[i]);
        }
    }
    tally(g, a);
}
