#include "pass/history.h"

#include "base/numbers.h"

weir_history weir_history_first(weir_history history, size_t length)
{
    history.length = length;
    while (history.n_images && history.images[history.n_images - 1].first_position >= length)
        history.n_images--;
    return history;
}

weir_history weir_history_of(const int32_t *ids, const weir_buffer *tags, size_t length)
{
    const weir_history whole = {.ids = ids,
                                .images = (const void *)tags->data,
                                .n_images = tags->length / sizeof(weir_image_tag)};
    return weir_history_first(whole, length);
}

size_t weir_history_common(weir_history a, weir_history b)
{
    return weir_history_common_after(a, 0, b);
}

size_t weir_history_common_after(weir_history a, size_t first, weir_history b)
{
    size_t limit = WEIR_MIN(a.length, b.length), i = weir_history_first(a, first).n_images, k = 0;
    while (i < a.n_images && k < b.n_images &&
           memcmp(&a.images[i], &b.images[k], sizeof *a.images) == 0)
        i++, k++;
    if (i < a.n_images) limit = WEIR_MIN(limit, a.images[i].first_position);
    if (k < b.n_images) limit = WEIR_MIN(limit, b.images[k].first_position);
    size_t n = first;
    while (n < limit && a.ids[n] == b.ids[n - first]) n++;
    return n;
}

weir_digester weir_digester_of(weir_history history)
{
    return (weir_digester){.history = history, .hasher = weir_hash_start()};
}

weir_digest weir_digest_first(weir_digester *d, size_t length)
{
    const weir_history start = weir_history_first(d->history, length);
    if (length > d->n_hashed)
        weir_hash_add(&d->hasher, start.ids + d->n_hashed,
                      (length - d->n_hashed) * sizeof *start.ids);
    d->n_hashed = length;
    weir_hasher hasher = d->hasher;
    if (start.n_images) weir_hash_add(&hasher, start.images, start.n_images * sizeof *start.images);
    weir_hash_add(&hasher, &(uint64_t){length}, sizeof(uint64_t));
    return weir_hash_digest(&hasher);
}
