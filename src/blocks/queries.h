/* Shares attention out among threads. A task takes a range of the heads that read one cache, over a
 * range of one segment's rows, so that each page that it reads serves many queries. */
#ifndef WEIR_BLOCKS_QUERIES_H
#define WEIR_BLOCKS_QUERIES_H

#include "blocks/block.h"

/* At most WEIR_MAX_QUERIES queries. */
typedef struct {
    uint32_t first_head, n_heads;
    uint32_t first_row, n_rows;
} weir_queries;

typedef void weir_queries_task(void *job, const weir_queries *queries, uint32_t thread);

/* Every `group_heads` consecutive heads share a cache. */
void weir_for_queries(const weir_step *step, uint32_t n_heads, uint32_t group_heads,
                      bool row_by_row, weir_queries_task *run, void *job);

#endif
