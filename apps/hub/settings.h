/* What the environment says about the hub, read as Hugging Face's own client reads it. */
#ifndef WEIR_HUB_SETTINGS_H
#define WEIR_HUB_SETTINGS_H

#include "common/files.h"

typedef struct {
    char endpoint[1024];             /* without a last slash */
    char token[4096];                /* empty if there is none */
    path_text token_origin;          /* the variable or file that gave it */
    long stall_seconds;              /* without a byte, before a request is made again */
    const char *ca_file, *ca_folder; /* may be NULL */
} hub_settings;

/* Fails if HF_HUB_OFFLINE is set. Call it before any thread starts: it may set `http_proxy`. */
weir_status settings_read(hub_settings *settings, weir_error *err);

#endif
