#include "pass/history.h"

#include "base/numbers.h"

weir_trail weir_trail_first(weir_trail trail, size_t length)
{
    trail.length = length;
    while (trail.n_images && trail.images[trail.n_images - 1].first_position >= length)
        trail.n_images--;
    return trail;
}

weir_trail weir_trail_of(const int32_t *ids, const weir_buffer *tags, size_t length)
{
    const weir_trail whole = {.ids = ids,
                              .images = (const void *)tags->data,
                              .n_images = tags->length / sizeof(weir_image_tag)};
    return weir_trail_first(whole, length);
}

size_t weir_trail_common(weir_trail a, weir_trail b)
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

weir_digest weir_trail_digest(weir_trail trail)
{
    weir_hasher hasher = weir_hash_start();
    weir_hash_add(&hasher, &(uint64_t){trail.length}, sizeof(uint64_t));
    if (trail.length) weir_hash_add(&hasher, trail.ids, trail.length * sizeof *trail.ids);
    if (trail.n_images) weir_hash_add(&hasher, trail.images, trail.n_images * sizeof *trail.images);
    return weir_hash_digest(&hasher);
}
