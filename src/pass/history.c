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
    size_t limit = WEIR_MIN(a.length, b.length), i = 0;
    while (i < a.n_images && i < b.n_images &&
           memcmp(&a.images[i], &b.images[i], sizeof *a.images) == 0)
        i++;
    if (i < a.n_images) limit = WEIR_MIN(limit, a.images[i].first_position);
    if (i < b.n_images) limit = WEIR_MIN(limit, b.images[i].first_position);
    size_t n = 0;
    while (n < limit && a.ids[n] == b.ids[n]) n++;
    return n;
}

weir_digest weir_history_digest(weir_history history)
{
    weir_hasher hasher = weir_hash_start();
    weir_hash_add(&hasher, &(uint64_t){history.length}, sizeof(uint64_t));
    if (history.length) weir_hash_add(&hasher, history.ids, history.length * sizeof *history.ids);
    if (history.n_images)
        weir_hash_add(&hasher, history.images, history.n_images * sizeof *history.images);
    return weir_hash_digest(&hasher);
}
