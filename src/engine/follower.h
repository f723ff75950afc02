/* weir_follow and weir_dismiss. The options and the cluster have every field. */
#ifndef WEIR_ENGINE_FOLLOWER_H
#define WEIR_ENGINE_FOLLOWER_H

#include "base/status.h"
#include "os/io.h"

weir_status weir_follow_leader(const weir_io *io, const char *path, const weir_options *options,
                               weir_error *err);
weir_status weir_dismiss_followers(const weir_cluster *cluster, weir_error *err);

#endif
