#include "blocks/sliced_products.h"

#include "base/numbers.h"
#include "cluster/inputs.h"
#include "cluster/peers.h"

enum { MAX_PRODUCTS = 16, PIECE_ROWS = 256 };

typedef struct {
    weir_command command; /* its first argument counts the products */
    struct {
        weir_tensor_id tensor;
        uint32_t input; /* the first product that has the same one */
    } products[MAX_PRODUCTS];
} message;

typedef struct {
    message *message;
    weir_sent_inputs sent[MAX_PRODUCTS];
    uint64_t message_bytes;
    weir_inputs inputs[MAX_PRODUCTS]; /* on followers */
    weir_parts parts;                 /* a follower's is [product][row][its outputs] */
} exchange;

uint64_t weir_sliced_row_bytes(const weir_tensor_spec *spec)
{
    enum { FOR_HEADS_AND_PADDING = 2048 };
    return (2ULL * weir_padded_cols(spec->cols) + spec->rows) * sizeof(float) +
           FOR_HEADS_AND_PADDING;
}

uint64_t weir_sliced_products_bytes(const weir_peers *peers, uint32_t n_rows)
{
    return peers ? WEIR_MAX(WEIR_MIN(n_rows, PIECE_ROWS), MAX_PRODUCTS) * peers->product_row_bytes
                 : 0;
}

static weir_run outputs_of(const weir_step *step, weir_tensor_id id, uint32_t rank)
{
    const weir_tensor *t = &step->tensors[id];
    return weir_rows_of_rank(step->ops->peers, rank, t->storage.format, t->spec->rows);
}

static bool is_rounded(const weir_step *step, weir_tensor_id id)
{
    return weir_sends_rounded(step->ops->exact, step->tensors[id].storage.format);
}

static exchange layout(const weir_step *step, const message *m, weir_arena *arena)
{
    const uint32_t n_rows = m->command.n_rows, n = m->command.arguments[0],
                   n_ranks = step->ops->peers->slice.n_ranks;
    exchange x = {.message = weir_arena_take(arena, 1, sizeof *m)};
    for (uint32_t i = 0; i < n; i++)
        if (m->products[i].input == i)
            x.sent[i] =
                weir_sent_inputs_layout(arena, is_rounded(step, m->products[i].tensor), n_rows,
                                        step->tensors[m->products[i].tensor].spec->cols);
    x.message_bytes = arena->used;
    for (uint32_t i = 0; i < n; i++)
        if (m->products[i].input == i)
            x.inputs[i] = weir_inputs_layout(arena, step->ops, n_rows, x.sent[i].cols);
    for (uint32_t rank = 0; rank < n_ranks; rank++) {
        uint64_t n_outputs = 0;
        for (uint32_t i = 0; rank && i < n; i++)
            n_outputs += outputs_of(step, m->products[i].tensor, rank).count;
        weir_parts_add(&x.parts, n_rows * n_outputs * sizeof(float));
    }
    x.parts.data = weir_arena_take(arena, 1, x.parts.starts[n_ranks]);
    return x;
}

weir_status weir_follow_products(const weir_step *step, weir_error *err)
{
    weir_peers *peers = step->ops->peers;
    weir_arena arena = step->scratch;
    const message *m = (const void *)arena.base;
    const exchange x = layout(step, m, &arena);
    const uint32_t n = m->command.arguments[0];
    weir_projection projections[MAX_PRODUCTS];
    float *out = weir_part_of(&x.parts, peers->slice.rank);
    for (uint32_t i = 0; i < n; i++) {
        const weir_tensor_id tensor = m->products[i].tensor;
        if (m->products[i].input == i) weir_unpack_inputs(step->ops, &x.sent[i], &x.inputs[i]);
        projections[i] = (weir_projection){tensor, x.inputs[m->products[i].input].rows, out,
                                           outputs_of(step, tensor, peers->slice.rank).count};
        out += step->n_rows * projections[i].out_stride;
    }
    const weir_status st = weir_project_here(step, step->n_rows, projections, n, err);
    return weir_peers_gather(peers, &x.parts, false, st, err);
}

/* Lists the projections that are sliced, in `m` and in `sliced`. */
static uint32_t list_sliced(const weir_step *step, const weir_projection *all, size_t n_all,
                            message *m, const weir_projection **sliced)
{
    uint32_t n = 0;
    for (const weir_projection *p = all; p < all + n_all; p++) {
        if (!p->out || !step->tensors[p->tensor].storage.slice.n_ranks) continue;
        uint32_t same = 0;
        while (same < n && (sliced[same]->inputs != p->inputs ||
                            is_rounded(step, sliced[same]->tensor) != is_rounded(step, p->tensor)))
            same++;
        m->products[n].tensor = p->tensor;
        m->products[n].input = same;
        sliced[n++] = p;
    }
    m->command = (weir_command){
        .kind = WEIR_COMMAND_PRODUCTS, .tensor = m->products[0].tensor, .arguments = {n}};
    return n;
}

/* Sets the message's rows to as many as every rank has room for. */
static void fit_rows(const weir_step *step, message *m, uint32_t n_rows)
{
    const weir_peers *peers = step->ops->peers;
    const uint64_t room =
        WEIR_MIN(step->exchange.capacity, weir_sliced_products_bytes(peers, peers->max_rows));
    for (m->command.n_rows = n_rows; m->command.n_rows > 1;
         m->command.n_rows = (m->command.n_rows + 1) / 2) {
        weir_arena needed = {0};
        layout(step, m, &needed);
        if (needed.used <= room) break;
    }
}

static void place_outputs(const weir_step *step, const exchange *x,
                          const weir_projection *const *sliced)
{
    const weir_command *command = &x->message->command;
    for (uint32_t rank = 1; rank < x->parts.n_parts; rank++) {
        const float *from = weir_part_of(&x->parts, rank);
        for (uint32_t i = 0; i < command->arguments[0]; i++) {
            const weir_run run = outputs_of(step, sliced[i]->tensor, rank);
            for (uint32_t row = 0; row < command->n_rows; row++, from += run.count)
                memcpy(sliced[i]->out + row * sliced[i]->out_stride + run.first, from,
                       run.count * sizeof(float));
        }
    }
}

/* At most MAX_PRODUCTS, which it moves on by each piece of rows. The leader's outputs come first in
 * a row, so its own products need no offset. */
static weir_status lead_some(const weir_step *step, uint32_t n_rows, weir_projection *all,
                             size_t n_all, weir_error *err)
{
    weir_peers *peers = step->ops->peers;
    message m = {0};
    const weir_projection *sliced[MAX_PRODUCTS];
    const uint32_t n = list_sliced(step, all, n_all, &m, sliced);
    if (!n) return weir_project_here(step, n_rows, all, n_all, err);
    for (uint32_t done = 0; done < n_rows; done += m.command.n_rows) {
        fit_rows(step, &m, n_rows - done);
        weir_arena arena = step->exchange;
        const exchange x = layout(step, &m, &arena);
        m.command.bytes = (uint32_t)x.message_bytes;
        *x.message = m;
        for (uint32_t i = 0; i < n; i++)
            if (m.products[i].input == i) weir_pack_inputs(&x.sent[i], sliced[i]->inputs);
        weir_status st = weir_peers_send(peers, &x.message->command, err);
        if (st) return st;
        st = weir_project_here(step, m.command.n_rows, all, n_all, err);
        if ((st = weir_peers_gather(peers, &x.parts, false, st, err))) return st;
        place_outputs(step, &x, sliced);
        for (weir_projection *p = all; p < all + n_all; p++) {
            if (!p->out) continue;
            p->inputs += m.command.n_rows;
            p->out += m.command.n_rows * p->out_stride;
        }
    }
    return WEIR_OK;
}

weir_status weir_lead_products(const weir_step *step, uint32_t n_rows,
                               const weir_projection *projections, size_t n_projections,
                               weir_error *err)
{
    weir_status st = WEIR_OK;
    for (size_t first = 0; !st && first < n_projections; first += MAX_PRODUCTS) {
        weir_projection some[MAX_PRODUCTS];
        const size_t n = WEIR_MIN(n_projections - first, MAX_PRODUCTS);
        memcpy(some, projections + first, n * sizeof *some);
        st = lead_some(step, n_rows, some, n, err);
    }
    return st;
}
