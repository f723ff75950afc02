#include "draft/model.h"

#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "os/clock.h"

enum {
    LEAST_READ = 128,                /* of the host's positions, whatever that takes */
    MOST_ADDED = 3 * WEIR_MAX_DRAFT, /* of its own tokens in a draft */
    MOST_TEXT_BYTES = 64 << 10,
    UNSETTLED = 3, /* of its last tokens, which more text may cut differently */
};

static const weir_model *guest_of(const weir_draft_model *m) { return m->follower.context.model; }
static int32_t *ids_in(const weir_buffer *b) { return (int32_t *)(void *)b->data; }
static size_t count_in(const weir_buffer *b) { return b->length / sizeof(int32_t); }

/* ---- Tokenizers ---- */

static weir_status read_text_file(const void *folder, const char *name, weir_buffer *contents,
                                  weir_error *err)
{
    return weir_folder_read(folder, name, contents, err);
}

static weir_status load_tokenizer(weir_tokenizer *tokenizer, const weir_model *model,
                                  weir_error *err)
{
    const weir_folder *folder = model->description.folder;
    return weir_tokenizer_load(
        tokenizer,
        &(weir_text_files){.read = read_text_file, .user = folder, .location = folder->path}, err);
}

static void unload_tokenizers(weir_draft_model *m)
{
    weir_tokenizer_unload(&m->own);
    weir_tokenizer_unload(&m->host);
    memset(&m->own, 0, sizeof m->own);
    memset(&m->host, 0, sizeof m->host);
}

/* Models of one family may still differ in their control tokens. */
static bool share_ids(const weir_vocab *a, const weir_vocab *b)
{
    for (int32_t id = 0; (uint32_t)id < WEIR_MAX(a->n_tokens, b->n_tokens); id++) {
        const weir_span x = weir_vocab_bytes(a, id), y = weir_vocab_bytes(b, id);
        if (weir_vocab_kind(a, id) != WEIR_TOKEN_ORDINARY &&
            weir_vocab_kind(b, id) != WEIR_TOKEN_ORDINARY)
            continue;
        if (x.length != y.length || memcmp(x.text, y.text, x.length) != 0) return false;
    }
    return true;
}

weir_status weir_draft_model_init(weir_draft_model *m, weir_model *guest, const weir_model *host,
                                  weir_error *err)
{
    *m = (weir_draft_model){.host_vocab_size = host->description.blueprint.vocab_size};
    weir_status st = weir_follower_init(&m->follower, guest, err);
    if (st) return st;
    if (!(st = load_tokenizer(&m->own, guest, err))) st = load_tokenizer(&m->host, host, err);
    m->translates = !st && !share_ids(&m->own.encoding.vocab, &m->host.encoding.vocab);
    if (!m->translates) unload_tokenizers(m);
    if (st != WEIR_E_NOT_FOUND) return st;
    if (guest->description.blueprint.vocab_size == m->host_vocab_size) return WEIR_OK;
    weir_error_prefix(err, "a draft model with another vocabulary needs both tokenizers");
    return st;
}

void weir_draft_model_close(weir_draft_model *m)
{
    weir_follower_close(&m->follower);
    unload_tokenizers(m);
    weir_buffer_free(&m->seen);
    weir_buffer_free(&m->ids);
    weir_buffer_free(&m->text);
    weir_buffer_free(&m->spelled);
}

/* ---- Reading ---- */

static size_t room_of(const weir_draft_model *m)
{
    return WEIR_MAX(weir_saturating_sub(guest_of(m)->layout.max_positions, MOST_ADDED), 2);
}

/* Its text starts anew if it has fallen further behind than it may read, or if it may now read
 * twice as much as it has. */
static void choose_origin(weir_draft_model *m, const weir_draft_request *q)
{
    const size_t end = q->n_history + 1;
    const double n_paid = m->row_seconds > 0 ? q->reading_seconds / m->row_seconds : 0;
    const size_t n_allowed =
        WEIR_MIN(end, (size_t)fmin(fmax(n_paid, LEAST_READ), (double)room_of(m) / 2));
    size_t known = m->origin;
    while (known < q->n_history && known - m->origin < count_in(&m->seen) &&
           ids_in(&m->seen)[known - m->origin] == q->history[known])
        known++;
    if (known == m->origin || end - known > n_allowed ||
        n_allowed >= WEIR_MIN(2 * (end - m->origin), end))
        m->origin = end - n_allowed;
}

static void spell_text(weir_draft_model *m, weir_buffer *into)
{
    const weir_text_place place = into->length ? WEIR_TEXT_AFTER_MARKER : WEIR_TEXT_FIRST;
    if (m->text.length)
        weir_encode_at(&m->own.encoding, weir_span_of_buffer(&m->text), place, into, NULL);
    weir_buffer_truncate(&m->text, 0);
}

/* A control token that it lacks becomes a line break, so that turns stay apart. */
static void translate_seen(weir_draft_model *m)
{
    const weir_vocab *host = &m->host.encoding.vocab;
    weir_buffer_truncate(&m->text, 0);
    for (size_t i = 0; i < count_in(&m->seen); i++) {
        const weir_span bytes = weir_vocab_bytes(host, ids_in(&m->seen)[i]);
        const weir_token_kind kind = weir_vocab_kind(host, ids_in(&m->seen)[i]);
        const int32_t marker = kind > WEIR_TOKEN_ADDED
                                   ? weir_vocab_find_marker(&m->own.encoding.vocab, bytes)
                                   : WEIR_NO_TOKEN;
        if (marker != WEIR_NO_TOKEN || m->text.length > MOST_TEXT_BYTES) spell_text(m, &m->ids);
        if (marker != WEIR_NO_TOKEN)
            weir_buffer_append(&m->ids, &marker, sizeof marker);
        else if (kind == WEIR_TOKEN_CONTROL)
            weir_buffer_append_text(&m->text, "\n");
        else
            weir_buffer_append(&m->text, bytes.text, bytes.length);
    }
    spell_text(m, &m->ids);
}

/* Fills `seen` and `ids`, halving the text until it fits. */
static weir_status list_ids(weir_draft_model *m, const weir_draft_request *q, weir_error *err)
{
    for (;; m->origin += (q->n_history - m->origin + 1) / 2) {
        weir_buffer_truncate(&m->seen, 0);
        weir_buffer_truncate(&m->ids, 0);
        weir_buffer_append(&m->seen, q->history + m->origin,
                           (q->n_history - m->origin) * sizeof q->last);
        weir_buffer_append(&m->seen, &q->last, sizeof q->last);
        if (m->translates)
            translate_seen(m);
        else
            weir_buffer_append(&m->ids, m->seen.data, m->seen.length);
        if (count_in(&m->ids) <= room_of(m) || m->origin == q->n_history) break;
    }
    for (int32_t *id = ids_in(&m->ids);
         count_in(&m->ids) && id < ids_in(&m->ids) + count_in(&m->ids); id++)
        if ((uint32_t)*id >= guest_of(m)->description.blueprint.vocab_size) *id = 0;
    return m->seen.failed || m->ids.failed || m->text.failed ? weir_fail_memory(err) : WEIR_OK;
}

/* Makes the context hold the first `n` ids. It computes at least the feeding's rows of logits. */
static weir_status follow(weir_draft_model *m, size_t n, weir_feeding feeding,
                          weir_progress progress, weir_error *err)
{
    weir_follower *f = &m->follower;
    weir_follower_cut(f, weir_follower_common(f, ids_in(&m->ids), n - feeding.n_logit_rows));
    feeding.ids = ids_in(&m->ids) + weir_follower_length(f);
    return weir_follower_feed(f, feeding, n - weir_follower_length(f), progress, err);
}

/* A few new ids go with the draft's first step. Many are read apart, and timed. */
static weir_status catch_up(weir_draft_model *m, weir_progress progress, weir_error *err)
{
    weir_follower *f = &m->follower;
    const size_t n = weir_saturating_sub(count_in(&m->ids), m->translates ? UNSETTLED : 1),
                 n_new = n - weir_follower_common(f, ids_in(&m->ids), n);
    const bool is_long = n_new > MOST_ADDED;
    if (!is_long && !(f->needs_copy && m->translates)) return WEIR_OK;
    const double start = weir_seconds();
    const weir_status st = follow(m, n, (weir_feeding){0}, progress, err);
    weir_follower_keep(f);
    if (st || !is_long) return st;
    m->reading_seconds = weir_seconds() - start;
    m->row_seconds = m->reading_seconds / (double)n_new;
    return WEIR_OK;
}

/* ---- Drafting ---- */

typedef struct {
    weir_draft_model *model;
    const weir_draft_request *request;
    size_t n_given;     /* ids that are not its guesses */
    int32_t id;         /* the latest guess */
    float confidence;   /* in that */
    bool replaces_last; /* the guess is a longer token in place of the last one given */
    /* Of its guesses: where each starts in the text that they add, and its confidence. */
    uint32_t n_added;
    size_t starts[MOST_ADDED];
    float confidences[MOST_ADDED];
} writing;

static void guess(void *user, size_t row, const float *logits)
{
    writing *w = user;
    const weir_draft_model *m = w->model;
    const weir_draft_request *q = w->request;
    const weir_kernels *k = guest_of(m)->ops.kernels;
    const uint32_t all = guest_of(m)->description.blueprint.vocab_size,
                   n = m->translates ? all : WEIR_MIN(all, m->host_vocab_size);
    const bool samples = q->sample && !m->translates && n == m->host_vocab_size;
    w->id = samples ? q->sample(q->user, logits, m->origin + row) : weir_likeliest(k, logits, n);
    w->confidence = weir_probability(k, logits, n, w->id);
}

static weir_status continue_ids(writing *w, weir_draft *draft, weir_error *err)
{
    weir_draft_model *m = w->model;
    const weir_draft_request *q = w->request;
    const weir_feeding feeding = {.n_logit_rows = 1, .on_logits = guess, .user = w};
    do {
        const weir_status st = follow(m, count_in(&m->ids), feeding, q->progress, err);
        if (st) return st;
        if (!draft->length) weir_follower_keep(&m->follower);
        draft->ids[draft->length] = w->id;
        draft->confidences[draft->length++] = w->confidence;
        weir_buffer_append(&m->ids, &w->id, sizeof w->id);
    } while (!m->ids.failed && draft->length < WEIR_MAX_DRAFT && q->wants_more(q->user, draft));
    return weir_buffer_status(&m->ids, err);
}

/* The host's text may stop inside one of this model's tokens. So the row before the last chooses
 * again, among the tokens that start as the last one does. */
static void heal_or_guess(void *user, size_t row, const float *logits)
{
    writing *w = user;
    if (row + 1 == w->n_given) {
        if (!w->replaces_last) guess(user, row, logits);
        return;
    }
    const weir_vocab *vocab = &w->model->own.encoding.vocab;
    const int32_t last = ids_in(&w->model->ids)[row + 1];
    const weir_span stem = weir_vocab_bytes(vocab, last);
    const uint32_t n =
        WEIR_MIN(vocab->n_tokens, guest_of(w->model)->description.blueprint.vocab_size);
    int32_t best = last;
    double sum = 1; /* of their probabilities, over the best one's */
    for (int32_t id = 0; weir_vocab_kind(vocab, last) == WEIR_TOKEN_ORDINARY && (uint32_t)id < n;
         id++) {
        if (id == last || logits[id] < logits[best] - 8) continue;
        const weir_span bytes = weir_vocab_bytes(vocab, id);
        if (bytes.length <= stem.length || memcmp(bytes.text, stem.text, stem.length) != 0)
            continue;
        const double ratio = weir_expf(-fabsf(logits[id] - logits[best]));
        sum = logits[id] > logits[best] ? sum * ratio + 1 : sum + ratio;
        if (logits[id] > logits[best]) best = id;
    }
    w->replaces_last = best != last;
    w->id = best;
    w->confidence = (float)(1 / sum);
}

/* Each of the host's tokens is as sure as the guesses that start within it. */
static void spell_draft(const writing *w, weir_draft *draft)
{
    weir_draft_model *m = w->model;
    weir_buffer_truncate(&m->spelled, 0);
    weir_encode_at(&m->host.encoding, weir_span_of_buffer(&m->text), WEIR_TEXT_CONTINUED,
                   &m->spelled, NULL);
    size_t end = 0;
    uint32_t next = 0;
    for (draft->length = 0; draft->length < WEIR_MIN(count_in(&m->spelled), WEIR_MAX_DRAFT);) {
        const int32_t id = ids_in(&m->spelled)[draft->length];
        float confidence = 1;
        if ((uint32_t)id >= m->host_vocab_size) break;
        end += weir_vocab_bytes(&m->host.encoding.vocab, id).length;
        for (; next < w->n_added && w->starts[next] < end; next++)
            confidence *= w->confidences[next];
        draft->ids[draft->length] = id;
        draft->confidences[draft->length++] = confidence;
    }
}

static weir_status continue_text(writing *w, weir_draft *draft, weir_error *err)
{
    weir_draft_model *m = w->model;
    const weir_draft_request *q = w->request;
    const weir_vocab *vocab = &m->own.encoding.vocab;
    weir_feeding feeding = {
        .n_logit_rows = w->n_given > 1 ? 2 : 1, .on_logits = heal_or_guess, .user = w};
    do {
        const weir_status st = follow(m, count_in(&m->ids), feeding, q->progress, err);
        if (st) return st;
        if (weir_vocab_kind(vocab, w->id) == WEIR_TOKEN_CONTROL) break;
        weir_span added = weir_vocab_bytes(vocab, w->id);
        if (w->replaces_last) {
            added = weir_span_skip(added,
                                   weir_vocab_bytes(vocab, ids_in(&m->ids)[w->n_given - 1]).length);
            weir_buffer_truncate(&m->ids, m->ids.length - sizeof w->id);
        }
        w->replaces_last = false;
        w->starts[w->n_added] = m->text.length;
        w->confidences[w->n_added++] = w->confidence;
        weir_buffer_append(&m->ids, &w->id, sizeof w->id);
        weir_buffer_append(&m->text, added.text, added.length);
        if (m->ids.failed || m->text.failed) return weir_fail_memory(err);
        spell_draft(w, draft);
        feeding = (weir_feeding){.n_logit_rows = 1, .on_logits = guess, .user = w};
    } while (w->n_added < MOST_ADDED && draft->length < WEIR_MAX_DRAFT &&
             q->wants_more(q->user, draft));
    return WEIR_OK;
}

weir_status weir_draft_model_draft(weir_draft_model *m, const weir_draft_request *q,
                                   weir_draft *draft, weir_error *err)
{
    draft->length = 0;
    m->reading_seconds = 0;
    choose_origin(m, q);
    weir_status st = list_ids(m, q, err);
    if (st || !m->ids.length || (st = catch_up(m, q->progress, err))) return st;
    writing w = {.model = m, .request = q, .n_given = count_in(&m->ids)};
    return (m->translates ? continue_text : continue_ids)(&w, draft, err);
}
