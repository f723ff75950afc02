/* A share is a container with only what one rank of a cluster needs. Whatever supplies a whole
 * container supplies a share too: each record is made whole, and then cut. */
#ifndef WEIR_CONVERT_SHARE_H
#define WEIR_CONVERT_SHARE_H

#include "blocks/blueprint.h"
#include "convert/writer.h"

typedef struct weir_share_job weir_share_job;

/* If the options ask for a share, turns an order for the blueprint's whole container into one for
 * that. Free the job in any case, once the order has been used. */
weir_status weir_narrow_order(weir_order *order, const weir_blueprint *bp,
                              const weir_convert_options *options, weir_share_job **out,
                              weir_error *err);
void weir_share_job_free(weir_share_job *job);

#endif
