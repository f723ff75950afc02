/* Which rank of a cluster holds what. Every rank has a slice of each routed expert, and of those
 * trunk matrices for which that pays. The leader alone has the rest. */
#ifndef WEIR_PLAN_SLICING_H
#define WEIR_PLAN_SLICING_H

#include "cluster/peers.h"
#include "plan/description.h"

/* What decides whether a trunk matrix is sliced. The leader broadcasts it. */
typedef struct {
    double link_bytes_per_second, round_trip_seconds;
    double seconds_a_byte; /* of the leader's trunk, for a token: 0 slices nothing, infinity all */
} weir_slicing_terms;

/* Whether the ranks beside the leader can have a use for a tensor in this format. */
bool weir_followers_may_need(const weir_blueprint *bp, weir_tensor_id id, weir_format format,
                             uint32_t n_ranks);

/* Refuses a share that is not this rank's. A zero slice stands for one machine. */
weir_status weir_check_share(const weir_description *description, weir_row_slice slice,
                             weir_error *err);

/* On the leader, before slicing. It may time this machine's memory and drive, and slices nothing
 * if it cannot. */
weir_slicing_terms weir_weigh_slicing(const weir_description *description,
                                      const weir_options *options, const weir_cluster *link);

/* Makes the description that of one rank. It borrows `peers`. */
weir_status weir_description_slice(weir_description *description, weir_peers *peers, bool is_exact,
                                   const weir_slicing_terms *terms, weir_error *err);

/* What tells a rank's model from another, whether it holds a share or all of it. */
typedef struct {
    weir_digest samples; /* with the config and formats */
    uint32_t weights;    /* see weir_manifest_weights; 0 if it is not known */
    uint32_t revision;   /* a checksum of its name; 0 if it is not known */
} weir_model_marks;

weir_model_marks weir_mark_model(const weir_description *description, uint32_t n_ranks);
bool weir_marks_agree(const weir_model_marks *a, const weir_model_marks *b);

/* The time that a step of that many rows spends on the link. */
double weir_link_seconds(const weir_description *description, bool is_exact, double n_rows);

#endif
