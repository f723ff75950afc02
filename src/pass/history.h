/* What a sequence was computed from: the id at each position, and which images stood where. Equal
 * histories give equal states. */
#ifndef WEIR_PASS_HISTORY_H
#define WEIR_PASS_HISTORY_H

#include "base/blake2b.h"
#include "base/buffer.h"

typedef struct {
    uint64_t first_position;
    weir_digest digest;
} weir_image_tag;

/* Borrows its arrays. */
typedef struct {
    const int32_t *ids;
    size_t length;
    const weir_image_tag *images; /* rising, and all before `length` */
    size_t n_images;
} weir_history;

/* The first `length` positions, given ids and a buffer of tags that may both go further. */
weir_history weir_history_of(const int32_t *ids, const weir_buffer *tags, size_t length);
weir_history weir_history_first(weir_history history, size_t length);

/* How many positions both start with. */
size_t weir_history_common(weir_history a, weir_history b);

/* The same, if they share all before `first`. The ids of `b` start at that position, and it has
 * no images before it. */
size_t weir_history_common_after(weir_history a, size_t first, weir_history b);

/* For the digests of longer and longer starts of one history, in one pass over its ids. */
typedef struct {
    weir_history history;
    weir_hasher hasher;
    size_t n_hashed;
} weir_digester;

weir_digester weir_digester_of(weir_history history);
weir_digest weir_digest_first(weir_digester *digester, size_t length);

#endif
