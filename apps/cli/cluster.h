/* The flags and figures of shares and clusters. weir-mpi is in apps/mpi. */
#ifndef WEIR_CLI_CLUSTER_H
#define WEIR_CLI_CLUSTER_H

#include "args.h"
#include "results.h"

extern const cli_flag share_flags[];   /* --share */
extern const cli_flag slicing_flags[]; /* --slice-trunk */
extern const cli_flag link_flags[];    /* of a cluster that is only planned */

/* Leaves `n_ranks` 0 without --ranks. */
weir_status planned_cluster(const cli_args *args, weir_cluster *cluster, weir_error *err);

void show_cluster_plan(results *out, const weir_plan *plan);

#endif
