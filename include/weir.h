/* weir: runs mixture-of-experts models that are larger than memory.
 * SPDX-License-Identifier: Apache-2.0
 *
 * To ask a model questions, start at "Conversations", near the end: that takes one handle. The
 * sections before it offer the parts from which a conversation is made.
 *
 * - A call that can fail returns a weir_status. After a failure, `err` explains, unless it is NULL.
 * - `open`/`new` hand out an object that `close`/`free` takes back; those accept NULL. It is for
 *   one thread at a time, unless it is shared or read-only. A callback must not call its own model.
 * - Enums can grow, as can a struct whose first field is `size`. Zero that, set `size` to its
 *   sizeof, and fill in what you need, but nothing `reserved`. Zero or NULL means the default.
 * - What options point to is needed only during the call, except for callbacks that objects keep.
 * - Text is UTF-8. Sizes are in bytes.
 * - The library never prints, exits or reads the environment, and writes only where it is told. */
#ifndef WEIR_H
#define WEIR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define WEIR_API __attribute__((visibility("default")))
#else
#define WEIR_API
#endif

#define WEIR_VERSION "0.1.0"
#define WEIR_VERSION_NUMBER 1000 /* major * 1,000,000 + minor * 1,000 + patch */

/* ---- Status, notices and progress ---- */

typedef enum weir_status {
    WEIR_OK = 0,
    WEIR_E_ARGUMENT = 1,     /* the call itself is wrong */
    WEIR_E_NOT_FOUND = 2,    /* a file or tensor is missing */
    WEIR_E_IO = 3,           /* a read or write failed */
    WEIR_E_CORRUPT = 4,      /* a file is cut short, malformed or fails its checksum */
    WEIR_E_UNSUPPORTED = 5,  /* valid, but not implemented */
    WEIR_E_LIMIT = 6,        /* past a stated limit of size, count or nesting */
    WEIR_E_MEMORY = 7,       /* the system refused memory or a thread */
    WEIR_E_BUDGET = 8,       /* it does not fit the memory budget */
    WEIR_E_CONTEXT_FULL = 9, /* no room for more positions */
    WEIR_E_CANCELLED = 10,   /* a callback asked to stop */
} weir_status;

typedef struct weir_error {
    weir_status status;
    char message[1020]; /* the cause and, where there is one, the remedy */
} weir_error;

/* Receives notices, one sentence at a time, possibly from several threads at once. */
typedef struct weir_log {
    void (*write)(void *user, const char *notice);
    void *user;
} weir_log;

/* Told how far a long call has come, never from two threads at once. Non-zero cancels the call. */
typedef struct weir_progress {
    int (*report)(void *user, uint64_t done, uint64_t total);
    void *user;
} weir_progress;

/* The version of the library that is running. */
WEIR_API const char *weir_version(void);
WEIR_API uint32_t weir_version_number(void);

/* A static string, such as "WEIR_E_BUDGET"; "unknown" for a number that is no status. */
WEIR_API const char *weir_status_name(weir_status status);

/* The best kernels for this CPU, such as "avx2". */
WEIR_API const char *weir_best_kernels(void);

/* What this machine can now give without paging: the budget of a model that is given none. */
WEIR_API uint64_t weir_usable_bytes(void);

/* Frees an array or string that the library allocated for the caller. */
WEIR_API void weir_free(void *memory);

/* ---- Making containers ---- */

#define WEIR_MAX_RANKS 64 /* machines that run one model; see "Clusters" */

/* How a class of weights is stored. */
typedef enum weir_precision {
    WEIR_PRECISION_DEFAULT = 0, /* experts: 3 bits; trunk: 4 bits, and 8 where quality needs it */
    WEIR_PRECISION_2 = 2,       /* experts only */
    WEIR_PRECISION_3 = 3,       /* experts only */
    WEIR_PRECISION_4 = 4,
    WEIR_PRECISION_8 = 8,       /* trunk only */
    WEIR_PRECISION_EXACT = 100, /* as published */
    WEIR_PRECISION_LINK = 101,  /* experts only, in weir_convert: left in the checkpoint's folder */
} weir_precision;

/* The files of a published checkpoint, wherever they are. Several threads call at once. */
typedef struct weir_source {
    uint32_t size;
    uint32_t reserved;
    void *user;
    const char *name;     /* for the container and messages; of a GGUF model, ends in /FILE.gguf */
    const char *revision; /* recorded in the container; may be NULL */
    /* Returns WEIR_E_NOT_FOUND for a file that the checkpoint does not have. */
    weir_status (*file_size)(void *user, const char *file, uint64_t *bytes, weir_error *err);
    /* Reads all of the range, which lies inside the file. */
    weir_status (*read)(void *user, const char *file, uint64_t offset, void *into, size_t bytes,
                        weir_error *err);
    /* May be NULL. Called, with no read in flight, before the container's `file` gets its name, and
     * last for "manifest.json". A failure abandons that file. Weights are read in the order in
     * which they lie in the shards, as far as that is possible. */
    weir_status (*commit)(void *user, const char *file, weir_error *err);
} weir_source;

/* Calibration runs the model on a text while converting it, and rounds the weights so as to keep
 * its outputs. The format and the size are the same. It needs a tokenizer. */
typedef enum weir_calibration {
    /* What `out` was begun with. Otherwise AUTO, or OFF for a share or if memory is too short. */
    WEIR_CALIBRATION_DEFAULT = 0,
    WEIR_CALIBRATION_AUTO = 1, /* on the text that weir ships */
    WEIR_CALIBRATION_OFF = 2,
    WEIR_CALIBRATION_TEXT = 3,
} weir_calibration;

typedef struct weir_convert_options {
    uint32_t size;
    uint32_t n_jobs;  /* threads; 0: physical cores */
    uint32_t experts; /* a weir_precision */
    uint32_t trunk;   /* a weir_precision */
    weir_log log;
    weir_progress progress; /* bytes of the container; the first report has what was resumed */
    uint64_t seed;          /* weir_synth only */
    uint32_t alias;         /* weir_synth only: layers of one shape share their bytes on disk */
    uint32_t same_weights;  /* keep what `out` holds of another revision: only small files differ */
    uint64_t budget_bytes; /* peak memory; 0: 8 GiB, or three quarters of the RAM if that is less */
    uint32_t calibration;  /* a weir_calibration */
    uint32_t calibration_length;  /* of the text, in bytes; at most 64 MiB */
    const char *calibration_text; /* UTF-8, for WEIR_CALIBRATION_TEXT */
    const char *calibration_name; /* what the container calls that text; may be NULL */
    /* Keep only what this rank of a cluster needs. weir_convert then takes a container too. */
    uint32_t share_rank;
    uint32_t n_shares; /* 0: a whole container */
} weir_convert_options;

/* Writes a container into the folder `out`, creating it and its parents. After any interruption,
 * the same call goes on from the last finished file. Given a `calibration`, the bytes never depend
 * on the jobs or the budget, and with WEIR_CALIBRATION_OFF not on the CPU either. */
WEIR_API weir_status weir_convert(const char *checkpoint_folder, const char *out,
                                  const weir_convert_options *options, weir_error *err);
WEIR_API weir_status weir_convert_source(const weir_source *source, const char *out,
                                         const weir_convert_options *options, weir_error *err);

typedef struct weir_conversion_plan {
    uint32_t size;
    uint32_t n_jobs;
    uint64_t container_bytes;
    uint64_t memory_bytes;
    uint64_t calibration_tokens; /* 0: it would not calibrate */
    double seconds;              /* of computing, predicted from a short timing of this machine */
} weir_conversion_plan;

/* What converting into an empty folder would take. It reads no weights. */
WEIR_API weir_status weir_plan_conversion(const weir_source *source,
                                          const weir_convert_options *options,
                                          weir_conversion_plan *plan, weir_error *err);

/* Writes a container of random weights with the shapes of a config.json. */
WEIR_API weir_status weir_synth(const char *config_path, const char *out,
                                const weir_convert_options *options, weir_error *err);

typedef struct weir_verify_options {
    uint32_t size;
    uint32_t reserved;
    weir_log log;           /* each damaged file is named here */
    weir_progress progress; /* bytes */
    /* May be NULL. Told once of each file to fetch again: its name, or a linked one's path. */
    void (*on_damage)(void *user, const char *file);
    void *user;
} weir_verify_options;

/* Reads a whole model. The status is that of the first damaged file. A notice says which files have
 * no checksums, as a published checkpoint's do not: only their sizes and shapes can be checked. */
WEIR_API weir_status weir_verify(const char *path, const weir_verify_options *options,
                                 weir_error *err);

/* ---- Models ---- */

typedef struct weir_model weir_model;       /* shared between threads */
typedef struct weir_context weir_context;   /* one sequence; one thread at a time */
typedef struct weir_snapshot weir_snapshot; /* a context's state at one position; read-only */

/* A GPU is reached through a module, libweir-vulkan, so that this library needs none of Vulkan. The
 * module has one function, of this type, named weir_vulkan_driver. Load it, or link with it. */
typedef struct weir_gpu_driver weir_gpu_driver;
typedef const weir_gpu_driver *weir_gpu_entry(void);

typedef struct weir_options {
    uint32_t size;
    uint32_t n_threads;    /* 0: physical cores */
    uint64_t budget_bytes; /* the whole process's peak memory; 0: chosen from usable RAM */
    uint64_t cache_bytes;  /* the expert cache alone; 0: what the budget leaves */
    uint32_t context_size; /* most positions; 0: plan for 4,096 and grow as the budget allows */
    uint32_t exact;        /* float32 activations and KV cache, to compare with a reference */
    uint32_t no_lookahead; /* do not read experts that the next layer is likely to want */
    uint32_t n_cpus;
    const uint32_t *cpus; /* [n_cpus] CPUs to run on; NULL: wherever the system likes */
    const char *kernels;  /* "scalar", "avx2", ...; NULL: the best for this CPU */
    weir_log log;
    weir_progress progress; /* bytes of the trunk loaded by weir_model_open */
    /* Folders on other drives that hold copies of some or all of the container's files. */
    const char *const *mirrors; /* [n_mirrors], at most 7 */
    uint32_t n_mirrors;
    uint32_t active_experts; /* lossy: a token uses at most this many experts; 0: the model's */
    /* Where to keep, between runs, how often each expert was used. NULL: nowhere. Opening ends by
     * reading the most used ones into the cache, and `progress` then starts again. */
    const char *usage_folder;
    /* The longest prompt expected, so that the plan leaves room for it; 0: unknown. */
    uint32_t prompt_tokens;
    /* A weir_precision each, as in a conversion; containers ignore them. A published checkpoint's
     * trunk is converted as it is loaded: by default to 4 bits, and with `exact` not at all. If
     * `experts` is set, plans and forecasts are for a conversion, as they are for a bare config. */
    uint32_t trunk;
    uint32_t experts;
    uint32_t reserved;
    uint64_t kv_bits; /* of a cached key or value: 8, 16 or 32; 0: mostly 8; 32 with `exact` */
    /* A smaller model that drafts tokens for this one, within the same budget; NULL: none. Its
     * tokenizer may differ. It drafts for one reply at a time, and never changes a reply. */
    const char *draft;
    uint32_t no_speculation; /* load neither that nor the model's own draft head */
    uint32_t reserved_2;
    /* NULL: the CPU alone. A GPU that fails, now or later, gives a notice and the CPU goes on. */
    const weir_gpu_driver *gpu_driver;
    /* Part of a device's name; WEIR_E_NOT_FOUND if none has it. NULL: the best real GPU, if there
     * is one and a short trial shows a gain. */
    const char *gpu;
    /* The most of its memory to use; 0: what is free. A GPU that shares RAM then keeps copies in
     * that much of the budget, rather than use weights where they lie. */
    uint64_t gpu_bytes;
    const struct weir_cluster *cluster; /* see "Clusters"; NULL: this machine alone */
} weir_options;

/* What a model's path holds. */
typedef enum weir_kind {
    WEIR_KIND_CONFIG = 0, /* no weights */
    WEIR_KIND_CONTAINER = 1,
    WEIR_KIND_LINKED = 2,     /* a container whose experts are in a checkpoint's folder */
    WEIR_KIND_CHECKPOINT = 3, /* as published */
    WEIR_KIND_WASTE = 4,      /* a .waste container */
    WEIR_KIND_GGUF = 5,
} weir_kind;

typedef struct weir_info {
    uint32_t size;
    uint32_t format_version; /* of a container, linked or not; 0 for other kinds */
    char family[32];         /* the config's model_type */
    char expert_format[16];  /* such as "trellis3"; empty for a dense model */
    char trunk_format[16];
    char source[256]; /* where the weights came from */
    char revision[64];
    uint32_t n_layers;
    uint32_t n_experts; /* in each layer that has them */
    uint32_t n_active_experts;
    uint32_t width;
    uint32_t vocab_size;
    uint32_t max_positions;
    uint64_t n_weights;
    uint64_t n_active_weights; /* multiplied for each token */
    uint64_t n_expert_weights;
    uint64_t expert_bytes; /* all routed experts, as stored */
    uint64_t trunk_bytes;  /* everything else but tables, as stored */
    uint32_t kind;         /* a weir_kind */
    uint32_t reserved;
    uint64_t table_bytes; /* n-gram tables, as stored; they stay on disk */
    char calibration[64]; /* of a container: "auto", the name of another text, or empty */
    uint32_t calibration_tokens;
    uint32_t calibration_checksum; /* CRC-32C of that text */
    uint32_t share_rank;
    uint32_t n_shares; /* 0 unless it is a share, whose bytes above are then its own */
} weir_info;

typedef struct weir_plan {
    uint32_t size;
    uint32_t fits;           /* 0: the budget is below the floor, and opening would be refused */
    uint64_t floor_bytes;    /* the least budget that runs */
    uint64_t resident_bytes; /* the least budget with the whole trunk in RAM */
    uint64_t budget_bytes;
    uint64_t cache_bytes; /* while contexts are empty: it gives way to their pages */
    uint64_t disk_bytes;
    uint64_t usable_bytes;         /* what this machine can give without paging */
    uint64_t streamed_trunk_bytes; /* trunk read from disk in every step */
    uint64_t token_trunk_bytes;    /* trunk weights that one token uses */
    uint64_t token_expert_bytes;   /* expert weights that one token uses */
    uint32_t context_size;         /* positions that the figures allow for */
    uint32_t max_batch;            /* the most rows in one step of a prompt */
    uint32_t n_threads;
    uint32_t reserved;
    const char *kernels;     /* a static string */
    uint64_t drafting_bytes; /* of the budget, for the draft model and the draft head */
    uint32_t has_draft_head; /* the weights have one, and the budget has room for it */
    uint32_t reserved_2;
    char gpu[64];              /* its name; empty without one, and then the rest are 0 */
    uint32_t gpu_blocks;       /* that run on it whole; the others give it only integer products */
    uint32_t n_blocks;         /* two for each layer, mostly */
    uint64_t gpu_bytes;        /* of its memory that may be used; 0 if it uses RAM in place */
    uint64_t gpu_trunk_bytes;  /* of those, for the trunk */
    uint64_t gpu_state_bytes;  /* for a context of `context_size` */
    uint64_t gpu_expert_bytes; /* for experts, beside that */
    /* In a cluster, all the figures are those of one rank. */
    uint32_t rank, n_ranks; /* both 0 without one */
    uint64_t
        sliced_trunk_bytes; /* of all ranks together: the trunk that is sliced as experts are */
} weir_plan;

/* What an open model can do. weir_tokenizer_info tells what its chat format can express. */
typedef struct weir_capabilities {
    uint32_t size;
    uint32_t takes_images;
    uint32_t is_recurrent;  /* it has state that cannot be wound back to an earlier position */
    uint32_t window;        /* positions that its sliding-window layers see; 0: it has none */
    uint32_t hidden_size;   /* values in a hidden state */
    uint32_t max_positions; /* of a context: the model's own limit, or weir_options.context_size */
} weir_capabilities;

/* Counters since the model was opened. */
typedef struct weir_stats {
    uint32_t size;
    uint32_t reserved;
    uint64_t n_rows;       /* positions computed */
    uint64_t read_bytes;   /* from disk, not counting the load */
    uint64_t cache_hits;   /* experts that needed no read */
    uint64_t cache_misses; /* experts that were read, ahead of need or not */
    uint64_t cache_bytes;  /* the cache's capacity now */
    uint64_t kv_bytes;     /* that attention read, counting a position once in each step */
    uint64_t attention_multiply_adds;
    uint64_t n_drafted;  /* tokens that were checked as drafts */
    uint64_t n_accepted; /* those that were right */
    uint64_t gpu_submissions;
    uint64_t gpu_round_trips; /* waits for its results */
    uint64_t gpu_sent_bytes;
    uint64_t gpu_fetched_bytes;
    uint64_t gpu_state_bytes;  /* that it holds now */
    uint64_t gpu_expert_bytes; /* likewise */
    uint64_t gpu_lost;         /* 1 once it has failed, and the CPU has taken over */
    uint64_t n_collectives;    /* calls of a cluster's functions */
    uint64_t link_bytes;       /* broadcast, counted for each receiver, and gathered from others */
} weir_stats;

/* What this machine can do, per second. */
typedef struct weir_rates {
    uint32_t size;
    uint32_t reserved;
    double disk_bytes;          /* direct reads of the model's files, several in flight */
    double ram_bytes;           /* all threads reading */
    double int8_multiply_adds;  /* all threads, from registers */
    double float_multiply_adds; /* the same in float32 */
    double gpu_memory_bytes;    /* a GPU reading its own; 0 without one */
} weir_rates;

/* A prediction, for experts that are all equally likely. Trained models hit the cache more. */
typedef struct weir_forecast {
    uint32_t size;
    uint32_t prefill_tokens; /* the length of the prompt that is predicted */
    double decode_tokens_per_second;
    double prefill_tokens_per_second;
    double disk_bytes_per_second; /* 0: no drive was timed, and the rates leave out all reading */
    /* Set by the caller: positions already in the context. Decoding comes after the prompt. */
    uint64_t depth;
} weir_forecast;

/* Makes every check that weir_convert_source starts with: config, tokenizer, and each tensor's
 * name, type and shape. It reads only small files and the shards' headers, and writes nothing.
 * `info` and `container_bytes` describe the container that would result; each may be NULL. */
WEIR_API weir_status weir_check_source(const weir_source *source,
                                       const weir_convert_options *options, weir_info *info,
                                       uint64_t *container_bytes, weir_error *err);

/* These two load nothing. `path` is a model of any kind. For a config.json, or a folder that holds
 * one and no weights, the figures are those of a conversion. */
WEIR_API weir_status weir_describe(const char *path, weir_info *info, weir_error *err);
WEIR_API weir_status weir_make_plan(const char *path, const weir_options *options, weir_plan *plan,
                                    weir_error *err);

/* Predicts the speed of that plan from a probe of this machine, which takes about a second. A
 * container's own files are timed. For a bare config, a temporary file is timed in `probe_folder`,
 * which may be NULL. `prefill_tokens` of 0 means 512. */
WEIR_API weir_status weir_make_forecast(const char *path, const weir_options *options,
                                        const char *probe_folder, uint32_t prefill_tokens,
                                        weir_forecast *forecast, weir_error *err);

WEIR_API weir_status weir_model_open(const char *path, const weir_options *options,
                                     weir_model **model, weir_error *err);
/* Free the model's contexts, snapshots, images, prefix cache and reservations first. */
WEIR_API void weir_model_close(weir_model *model);
/* These three, and weir_model_sampling, fill as much of their struct as its `size` says. */
WEIR_API void weir_model_info(const weir_model *model, weir_info *info);
WEIR_API void weir_model_plan(const weir_model *model, weir_plan *plan);
WEIR_API void weir_model_stats(weir_model *model, weir_stats *stats);
WEIR_API weir_status weir_model_capabilities(const weir_model *model,
                                             weir_capabilities *capabilities, weir_error *err);
/* Takes about a second. It works within the budget, so it may take memory from the cache. */
WEIR_API weir_status weir_model_measure(weir_model *model, weir_rates *rates, weir_error *err);

/* Takes memory from the model's budget, for the program to spend itself: the expert cache shrinks
 * to make way. WEIR_E_BUDGET if there is no room. Free it before closing the model. */
typedef struct weir_reservation weir_reservation;
WEIR_API weir_status weir_reservation_new(weir_model *model, uint64_t bytes,
                                          weir_reservation **reservation, weir_error *err);
WEIR_API void weir_reservation_free(weir_reservation *reservation);

/* The most that a context of this length takes. */
WEIR_API uint64_t weir_context_bytes(const weir_model *model, uint32_t n_positions);

typedef struct weir_shares {
    uint32_t size;
    uint32_t context_size; /* positions that a context can always reach, if it is the only one */
    uint64_t share_bytes;  /* the program's share: reservations that never keep it from that */
    uint64_t most_bytes;   /* the largest reservation that fits beside the share, with no context */
} weir_shares;

/* For a server, whose waiting requests must not take a running one's memory. Divides what is left
 * of the budget between the longest context, which becomes the limit of every context, and the
 * program. With each position of that context, the program may reserve `position_bytes` beyond its
 * share. Unused memory still serves the expert cache. Call it once, before making any context. */
WEIR_API weir_status weir_model_divide(weir_model *model, uint32_t position_bytes,
                                       weir_shares *shares, weir_error *err);
/* Changes a reservation, or on failure leaves it. With `in_share` it must fit the program's share,
 * beside the others there. Shrinking never waits for a step, and growing seldom does. */
WEIR_API weir_status weir_reservation_resize(weir_reservation *reservation, uint64_t bytes,
                                             uint32_t in_share, weir_error *err);

/* ---- Clusters ----
 *
 * Several processes, its ranks, can run one model. Each holds a slice of every expert's rows, so
 * all their drives work on every read, and the logits are those of one machine, bit for bit. Rank 0
 * gives the cluster to weir_model_open, for one model at a time. The others call weir_follow. */

typedef enum weir_trunk_slicing {
    WEIR_SLICE_AUTO = 0, /* the matrices for which the link is fast enough */
    WEIR_SLICE_NONE = 1,
    WEIR_SLICE_ALL = 2,
} weir_trunk_slicing;

/* The program supplies the transport. All ranks make the same calls with the same sizes, one at a
 * time but from any thread, and no call moves 2 GiB. Non-zero means that the link has failed, for
 * good. Between steps a rank can wait in `broadcast` for days, so that should sleep. */
typedef struct weir_cluster {
    uint32_t size;
    uint32_t rank, n_ranks;
    uint32_t trunk_slicing; /* a weir_trunk_slicing; rank 0 decides */
    const char *machine;    /* this rank's, for messages, and to tell ranks that share one */
    void *user;
    int (*broadcast)(void *user, void *data, size_t bytes); /* from rank 0 */
    /* Rank r's part of `data` runs from starts[r] to starts[r + 1]. Each rank has filled in its
     * own. Then rank 0 gets all the others, or every rank does. */
    int (*gather)(void *user, void *data, const uint64_t *starts);
    int (*all_gather)(void *user, void *data, const uint64_t *starts);
    /* For plans and forecasts, which call none of those. Opening a model measures them if the first
     * is 0. */
    double link_bytes_per_second;
    double round_trip_seconds;
} weir_cluster;

/* Serves rank 0 until it dismisses the others. `options->cluster` is set. `path` is the same model,
 * or this rank's share of it. A failure to open it is reported by weir_model_open on rank 0, so
 * this fails only if the link does. `exact`, `trunk`, `active_experts` and `prompt_tokens` are rank
 * 0's. */
WEIR_API weir_status weir_follow(const char *path, const weir_options *options, weir_error *err);
/* On rank 0, with no model open: makes weir_follow return everywhere. */
WEIR_API weir_status weir_dismiss(const weir_cluster *cluster, weir_error *err);

/* ---- Images ---- */

typedef struct weir_image weir_image; /* belongs to one model; shared between threads */

typedef struct weir_pixels {
    uint32_t size;
    uint32_t n_channels;    /* 3: R, G, B; 4: then alpha, not premultiplied. A byte each */
    uint32_t width, height; /* at most 65,535 each */
    size_t stride;          /* from one row to the one below; 0: width * n_channels */
    const uint8_t *data;
} weir_pixels;

typedef struct weir_image_options {
    uint32_t size;
    uint32_t max_positions; /* a larger image is shrunk to fit; 0: the publisher's limit */
    weir_progress progress; /* of the vision tower, whenever it runs; the image keeps this */
} weir_image_options;

/* Keeps a scaled copy of the pixels, within the budget. This is quick: the vision tower runs when
 * the image is first fed, and never if a snapshot already covers it. WEIR_E_UNSUPPORTED if the
 * model takes no images. Free images before closing their model. */
WEIR_API weir_status weir_image_new(weir_model *model, const weir_pixels *pixels,
                                    const weir_image_options *options, weir_image **image,
                                    weir_error *err);
WEIR_API void weir_image_free(weir_image *image);
/* The positions that it takes in a context. */
WEIR_API size_t weir_image_positions(const weir_image *image);
/* Runs the tower now, unless it has run. The values, [positions][width], belong to the image. */
WEIR_API weir_status weir_image_embeddings(weir_image *image, const float **values,
                                           weir_error *err);

/* Decodes base64, such as what follows the comma in a data URL. It takes both of RFC 4648's
 * alphabets, with or without padding and white space. `bytes` has room for `length`, and may be
 * `text` itself. WEIR_E_ARGUMENT for anything else. */
WEIR_API weir_status weir_decode_base64(const char *text, size_t length, void *bytes,
                                        size_t *n_bytes, weir_error *err);

/* ---- Contexts ---- */

WEIR_API weir_status weir_context_new(weir_model *model, weir_context **context, weir_error *err);
WEIR_API void weir_context_free(weir_context *context);
WEIR_API void weir_context_reset(weir_context *context);
WEIR_API size_t weir_context_length(const weir_context *context);
/* For timing: replaces what the context holds with that many positions of noise, computing nothing.
 * Later logits mean nothing. After an error the context is empty. */
WEIR_API weir_status weir_context_fill(weir_context *context, size_t n_positions, weir_error *err);

typedef struct weir_prefixes weir_prefixes; /* see "Reusing prefixes"; shared between threads */

/* With this, weir_feed and weir_generate take a whole prompt. It replaces what the context holds,
 * and only the positions after the deepest snapshot are computed, or seen by callbacks. A step
 * that is cancelled keeps its finished blocks in the cache, and a retry goes on from them. A call
 * waits for another that is computing a long start of its prompt. */
typedef struct weir_reuse {
    uint32_t size;
    uint32_t n_marks;
    weir_prefixes *prefixes;
    /* [n_marks] rising counts of ids after which later prompts are likely to differ, such as those
     * of weir_prompt_marks. The first and the last seven get a snapshot that is evicted last. */
    const size_t *marks;
    /* Set when the call returns: the prompt's positions, and how many of them were not computed.
     * The finished share of a resumed step counts too, unless a callback sees its positions. */
    size_t n_positions, n_reused;
} weir_reuse;

/* Looks inside a forward pass. `position` counts from the start of the context. */
typedef struct weir_observer {
    /* A layer's routing of one position: `n` experts, best first, and their final weights. */
    void (*routed)(void *user, uint32_t layer, size_t position, const uint32_t *experts,
                   const float *weights, uint32_t n);
    void *user;
} weir_observer;

typedef struct weir_feed_options {
    uint32_t size;
    uint32_t batch;     /* most tokens in one step; 0: the plan's. Never changes a result */
    float *last_logits; /* [vocab], or NULL: receives the logits after the last token */
    /* If set, receives every position's logits, [vocab], in order. */
    void (*on_logits)(void *user, size_t position, const float *logits);
    void *user;
    weir_progress progress; /* tokens; asked at least once in every layer */
    weir_observer observer;
    /* If not NULL, the ids hold exactly `n_images` placeholder tokens, and each stands for all the
     * positions of the next image. Batches, logits and progress then count positions. */
    weir_image *const *images;
    size_t n_images;
    weir_reuse *reuse; /* may be NULL */
    /* If set, receives every position's last hidden state, [hidden_size], in order: the values that
     * the head takes, after the final norm. It runs where `on_logits` does. */
    void (*on_hidden)(void *user, size_t position, const float *state);
    /* If set, receives what a layer's sparse indexer lets a position attend to, rising: positions,
     * or in DeepSeek V4 the numbers of compressed entries. It runs where `observer` does. */
    void (*on_chosen)(void *user, uint32_t layer, size_t position, const uint32_t *entries,
                      uint32_t n);
    /* If set, receives the draft head's logits for every position, [vocab], in order. A position
     * takes the token after it, and guesses the one after that; the last takes the model's
     * likeliest. WEIR_E_UNSUPPORTED if the plan has no draft head. */
    void (*on_draft_logits)(void *user, size_t position, const float *logits);
} weir_feed_options;

/* Appends tokens to a context. A step commits only on success, so after an error or a cancel the
 * context holds the steps that finished: see weir_context_length.
 *
 * Calls of weir_feed and weir_generate that threads make at the same time, on contexts of one
 * model, share steps and so each read of the weights. Each gets the result that it would get alone,
 * and a long prompt takes at most half the time from the rest. `on_logits`, `progress` and the
 * observer run inside a step, perhaps on another caller's thread, so they must be quick. The others
 * run on the caller's own, and hold up nobody else for long. */
WEIR_API weir_status weir_feed(weir_context *context, const int32_t *ids, size_t n_ids,
                               const weir_feed_options *options, weir_error *err);

typedef struct weir_batch_entry {
    uint32_t size; /* the same throughout an array */
    uint32_t reserved;
    weir_context *context;
    const int32_t *ids;
    size_t n_ids;
    float *last_logits; /* [vocab], or NULL */
} weir_batch_entry;

/* Shares steps from one thread: appends to each of up to 64 different contexts of one model.
 * `progress`, which may be NULL, counts the tokens of all. */
WEIR_API weir_status weir_feed_batch(const weir_batch_entry *entries, size_t n_entries,
                                     const weir_progress *progress, weir_error *err);

/* For work that nobody watches, with a thread for each of up to 256 calls. Steps are then as few
 * and as full as can be: each waits for every call that is under way, takes all replies' tokens,
 * and fills up with prompts. A prefix cache without a folder keeps only the starts that prompts
 * share. No result changes. Call it before making any context or prefix cache. */
WEIR_API void weir_model_pack_steps(weir_model *model);

/* A snapshot counts against the budget. It restores into any context of the same model. */
WEIR_API weir_status weir_snapshot_new(const weir_context *context, weir_snapshot **snapshot,
                                       weir_error *err);
WEIR_API void weir_snapshot_free(weir_snapshot *snapshot);
WEIR_API weir_status weir_context_restore(weir_context *context, const weir_snapshot *snapshot,
                                          weir_error *err);

/* ---- Reusing prefixes ---- */

typedef struct weir_prefix_options {
    uint32_t size;
    /* Positions between the snapshots of a long prompt; 0: 512, and more as the prompt goes on. */
    uint32_t interval;
    uint64_t memory_bytes; /* the most to hold, within the budget; 0: a share of it */
    const char *folder;    /* where snapshots outlive the process; NULL: nothing is written */
    uint64_t folder_bytes; /* the most to keep there; 0: 16 GiB */
} weir_prefix_options;

/* A cache of snapshots, taken after each prompt and reply, at marks and at intervals. Reuse never
 * changes a result. Its memory gives way to every other use of the budget. A file that is damaged,
 * foreign or cannot be written is a notice, not a failure. A model has at most one; free it before
 * closing the model. */
WEIR_API weir_status weir_prefixes_new(weir_model *model, const weir_prefix_options *options,
                                       weir_prefixes **prefixes, weir_error *err);
WEIR_API void weir_prefixes_free(weir_prefixes *prefixes);

/* A prompt, with its images as in weir_feed_options. */
typedef struct weir_sequence {
    uint32_t size;
    uint32_t reserved;
    const int32_t *ids;
    size_t n_ids;
    weir_image *const *images;
    size_t n_images;
} weir_sequence;

/* Tells what weir_generate would reuse, and computes nothing. `context` may be NULL. */
WEIR_API weir_status weir_prefixes_find(weir_prefixes *prefixes, const weir_context *context,
                                        const weir_sequence *sequence, size_t *n_positions,
                                        size_t *n_found, weir_error *err);

/* For a saved conversation. Leaves in `folder` the few snapshots that best lead to `sequence`, from
 * the cache or from `context`, which may be NULL. It removes every other snapshot there. */
WEIR_API weir_status weir_prefixes_save(weir_prefixes *prefixes, const weir_context *context,
                                        const weir_sequence *sequence, const char *folder,
                                        weir_error *err);
/* Has the cache look in such a folder too, in place of the last one. NULL: in none. */
WEIR_API weir_status weir_prefixes_consult(weir_prefixes *prefixes, const char *folder,
                                           weir_error *err);

/* ---- Generating ---- */

typedef struct weir_constraint weir_constraint; /* see weir_constraint_new */

typedef struct weir_bias {
    int32_t id;
    float bias; /* added to the token's logit; -100 all but bans it */
} weir_bias;

/* In order: any constraint, the biases, the penalties, temperature, top_k, top_p and min_p. Zeroed,
 * it takes the likeliest token; weir_model_sampling gives the publisher's settings to start from.
 */
typedef struct weir_sampling {
    uint32_t size;
    uint32_t top_k;    /* 0: all */
    float temperature; /* 0: always the likeliest token */
    float top_p;       /* 0: all */
    float min_p;
    uint32_t reserved;
    uint64_t seed;           /* with a token's position, it decides that token's random number */
    float presence_penalty;  /* taken from the logit of each token that the reply holds */
    float frequency_penalty; /* the same, once for each time */
    /* Divides a positive logit, and multiplies a negative one, of each token in the context.
     * 0 or 1: none. */
    float repetition_penalty;
    uint32_t n_biases;
    const weir_bias *biases; /* [n_biases] */
} weir_sampling;

#define WEIR_MAX_TOP_LOGPROBS 20

/* A natural logarithm of the model's own probability, among the tokens that a constraint allows.
 * No sampling setting changes it. */
typedef struct weir_logprob {
    int32_t id;
    float logprob;
} weir_logprob;

typedef enum weir_finish {
    WEIR_FINISH_STOP = 0,         /* the model ended its turn */
    WEIR_FINISH_LENGTH = 1,       /* max_tokens */
    WEIR_FINISH_CONTEXT_FULL = 2, /* the context or the budget has no more room */
    WEIR_FINISH_CALLER = 3,       /* on_token asked to stop */
} weir_finish;

typedef struct weir_generate_options {
    uint32_t size;
    uint32_t max_tokens;           /* 0: no cap */
    const weir_sampling *sampling; /* NULL: the publisher's, with seed 0 */
    const int32_t *stop_ids;       /* end the turn, as do the config's eos_token_id values */
    size_t n_stop_ids;
    /* Receives each token but the one that ends the turn. Non-zero stops. */
    int (*on_token)(void *user, int32_t id);
    void *user;
    weir_progress progress; /* as weir_feed's, for the prompt; done == total while replying */
    /* Speculation checks several tokens at a time, while that is faster. They come from text that
     * seems to repeat, the model's draft head or a draft model. It never changes the reply. */
    uint32_t no_speculation;
    uint32_t reserved;
    weir_image *const *images; /* of the prompt, as in weir_feed_options */
    size_t n_images;
    weir_reuse *reuse; /* may be NULL */
    /* May be NULL. It is advanced by each token handed over, and it alone says where the turn may
     * end. Tokens that it leaves no choice about are fed as one batch. */
    weir_constraint *constraint;
    /* If set, called before each on_token with that token, and with the likeliest at its place,
     * best first: `n_top_logprobs` of them, or as many as were allowed. */
    void (*on_logprobs)(void *user, const weir_logprob *sampled, const weir_logprob *top,
                        uint32_t n_top);
    uint32_t n_top_logprobs; /* up to WEIR_MAX_TOP_LOGPROBS */
    uint32_t reserved_2;
} weir_generate_options;

/* The publisher's sampling settings. */
WEIR_API void weir_model_sampling(const weir_model *model, weir_sampling *sampling);

/* Appends `prompt` (at least one token) to the context and samples a reply. The context then also
 * holds the reply, less the last token sampled. `finish`, which may be NULL, is set on success.
 * If the turn did not end, a call that adds just that token goes on with the same reply, and gives
 * the tokens that one call would have given. */
WEIR_API weir_status weir_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                                   const weir_generate_options *options, weir_finish *finish,
                                   weir_error *err);

/* ---- Text ---- */

typedef struct weir_tokenizer weir_tokenizer; /* shared between threads */

/* Opens the tokenizer and chat format of a container or a checkpoint's folder; needs no weights.
 * Returns WEIR_E_NOT_FOUND if the model has no tokenizer files. */
WEIR_API weir_status weir_tokenizer_open(const char *path, weir_tokenizer **tokenizer,
                                         weir_error *err);

typedef struct weir_tokenizer_options {
    uint32_t size;
    uint32_t chat_template_length; /* 0: up to its NUL */
    const char *chat_template;     /* the text of a Jinja file; NULL: the model's own */
} weir_tokenizer_options;

WEIR_API weir_status weir_tokenizer_open_with(const char *path,
                                              const weir_tokenizer_options *options,
                                              weir_tokenizer **tokenizer, weir_error *err);
WEIR_API void weir_tokenizer_close(weir_tokenizer *tokenizer);

typedef struct weir_tokenizer_info {
    uint32_t size;
    uint32_t n_tokens;       /* one more than the highest id */
    const char *chat_format; /* its name; NULL if the model can only continue raw text */
    uint32_t has_tools;      /* these three: whether that format can express them for this model */
    uint32_t has_images;
    uint32_t has_thinking;
    uint32_t thinks_by_default; /* at WEIR_EFFORT_DEFAULT */
} weir_tokenizer_info;

WEIR_API weir_status weir_tokenizer_describe(const weir_tokenizer *tokenizer,
                                             weir_tokenizer_info *info, weir_error *err);

/* The tokens that end a turn or a text, for weir_generate_options. They belong to the tokenizer. */
WEIR_API const int32_t *weir_tokenizer_stop_ids(const weir_tokenizer *tokenizer, size_t *n_ids);

/* Encodes ordinary text, up to 1 GiB: it never yields a control token. Bytes that are not UTF-8
 * are encoded as they are. Free `*ids` with weir_free. */
WEIR_API weir_status weir_tokenize(const weir_tokenizer *tokenizer, const char *text, size_t length,
                                   int32_t **ids, size_t *n_ids, weir_error *err);

/* The same, but text that spells a control token becomes that token. Not for untrusted text. */
WEIR_API weir_status weir_tokenize_special(const weir_tokenizer *tokenizer, const char *text,
                                           size_t length, int32_t **ids, size_t *n_ids,
                                           weir_error *err);

/* Joins the tokens' bytes, and adds a NUL. A tokenizer that puts a space before a text, as Llama
 * 2's does, takes one off the start. Free `*text` with weir_free. */
WEIR_API weir_status weir_detokenize(const weir_tokenizer *tokenizer, const int32_t *ids,
                                     size_t n_ids, char **text, size_t *length, weir_error *err);

/* One token's bytes, which need not be whole characters and have no NUL after them. They belong to
 * the tokenizer. An id without a token has none. */
WEIR_API const char *weir_token_bytes(const weir_tokenizer *tokenizer, int32_t id, size_t *length);

/* ---- Chat ---- */

/* Make a prompt, give its ids to weir_generate, and push each new token into a reply. A reply
 * borrows the tokenizer: free it first. */
typedef struct weir_prompt weir_prompt; /* changed only by _follow and _keep_date */
typedef struct weir_reply weir_reply;   /* turns one reply's tokens into text and tool calls */

/* How long the model thinks before it answers. Models that cannot think ignore it. */
typedef enum weir_effort {
    WEIR_EFFORT_DEFAULT = 0, /* the publisher's */
    WEIR_EFFORT_OFF = 1,
    WEIR_EFFORT_LOW = 2,
    WEIR_EFFORT_HIGH = 3,
    WEIR_EFFORT_MAX = 4,
    WEIR_EFFORT_MEDIUM = 5, /* between low and high; a model without it takes high */
} weir_effort;

/* In pixels, before any scaling. An image takes one placeholder token in a prompt. */
typedef struct weir_image_size {
    uint32_t width, height;
} weir_image_size;

typedef struct weir_message {
    uint32_t size; /* the same throughout an array */
    uint32_t n_images;
    const char *role; /* "system", "user" or "assistant" */
    const char *content;
    size_t content_length;         /* 0: up to its NUL */
    const char *reasoning;         /* what the assistant thought first; may be NULL */
    const weir_image_size *images; /* [n_images], shown before the content */
    size_t attached_length;        /* the content starts with a document this long, to be marked */
} weir_message;

typedef struct weir_chat_options {
    uint32_t size;
    uint32_t effort; /* a weir_effort; a request's own setting comes first */
    /* "2025-01-31" or "2025-01-31T09:05:00", for formats that tell the model; NULL: today */
    const char *date;
    /* Sizes each image of a JSON request, in the prompt's order. NULL: the size is read from the
     * header of a base64 data URL that holds a PNG, JPEG or WebP file, without EXIF rotation. */
    weir_status (*measure_image)(void *user, const char *url, size_t url_length,
                                 weir_image_size *size, weir_error *err);
    void *user;
    /* The most memory to hold while reading the request and writing its prompt; more would be
     * WEIR_E_BUDGET. Whatever this says, it is WEIR_E_LIMIT to need more than 256 times the
     * request's bytes and 4 MiB, which 0 stands for, or more text than 16 times and 256 KiB. */
    uint64_t max_bytes;
} weir_chat_options;

typedef struct weir_image_cost {
    uint32_t size;
    uint32_t n_positions;
    uint64_t kept_bytes;    /* until the image is freed */
    uint64_t working_bytes; /* beside those, while it is scaled or its tower runs */
} weir_image_cost;

/* What weir_image_new would make of an image of this size, under that option. */
WEIR_API weir_status weir_image_measure(const weir_model *model, weir_image_size size,
                                        uint32_t max_positions, weir_image_cost *cost,
                                        weir_error *err);

/* These two write a conversation in the model's chat format, up to the start of the next reply.
 * They return WEIR_E_UNSUPPORTED if it has none, or its template cannot express the request.
 * `json` is the body of an OpenAI chat-completions request; fields that do not shape the prompt are
 * ignored. */
WEIR_API weir_status weir_prompt_from_messages(const weir_tokenizer *tokenizer,
                                               const weir_message *messages, size_t n_messages,
                                               const weir_chat_options *options,
                                               weir_prompt **prompt, weir_error *err);
WEIR_API weir_status weir_prompt_from_json(const weir_tokenizer *tokenizer, const char *json,
                                           size_t length, const weir_chat_options *options,
                                           weir_prompt **prompt, weir_error *err);
/* Text to continue: weir_tokenize's ids, after a start token if the tokenizer itself adds one. */
WEIR_API weir_status weir_prompt_from_text(const weir_tokenizer *tokenizer, const char *text,
                                           size_t length, weir_prompt **prompt, weir_error *err);
WEIR_API void weir_prompt_free(weir_prompt *prompt);
/* The ids belong to the prompt. */
WEIR_API const int32_t *weir_prompt_ids(const weir_prompt *prompt, size_t *n_ids);
/* For weir_reuse: where the system prompt and tools end, each message's attachments, and the
 * places after which the format will write this prompt differently once it is history. */
WEIR_API const size_t *weir_prompt_marks(const weir_prompt *prompt, size_t *n_marks);
/* A model may sample a text as other tokens than the tokenizer would choose. This makes the prompt
 * start with `ids`, an earlier prompt and its reply, for as long as both spell the same messages,
 * so that the reply need not be computed again. Ask for its ids and marks afterwards. */
WEIR_API weir_status weir_prompt_follow(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                                        const int32_t *ids, size_t n_ids, weir_error *err);
/* For programs that cannot know on which day a conversation began. If the prompt holds a date, and
 * `prefixes` has that conversation under one of the 31 days before, this gives the prompt that
 * date, so that it outlives midnight. Call it before weir_prompt_follow. `prefixes` may be NULL. */
WEIR_API weir_status weir_prompt_keep_date(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                                           weir_prefixes *prefixes, weir_error *err);

/* What a Jinja chat template makes of a JSON object of variables, as plain text. Of the options,
 * `date` and `max_bytes` count; 0 bytes stand for 64 MiB and 256 times the variables' length.
 * Free `*text` with weir_free. */
WEIR_API weir_status weir_render_template(const char *source, size_t source_length,
                                          const char *variables, size_t variables_length,
                                          const weir_chat_options *options, char **text,
                                          size_t *length, weir_error *err);

typedef enum weir_event_type {
    WEIR_EVENT_REASONING = 0,
    WEIR_EVENT_CONTENT = 1,
    WEIR_EVENT_CALL = 2,      /* a tool call begins; the text is the function's name */
    WEIR_EVENT_ARGUMENTS = 3, /* more of that call's JSON arguments */
    WEIR_EVENT_TOKEN = 4,     /* from a conversation: a sampled token, before the text it gives */
} weir_event_type;

/* Lent for one callback. Later versions may add fields, and types that a caller should skip. */
typedef struct weir_event {
    uint32_t type;       /* a weir_event_type */
    uint32_t call_index; /* from 0, in the events of a call */
    const char *call_id; /* in the events of a call; else NULL */
    const char *text;    /* always valid UTF-8; not NUL-terminated */
    size_t length;
    /* In WEIR_EVENT_TOKEN. The probabilities are set only if the turn asked for them. */
    const weir_logprob *token;
    const weir_logprob *top; /* [n_top] the likeliest at its place, best first */
    size_t n_top;
} weir_event;

typedef struct weir_reply_options {
    uint32_t size;
    uint32_t n_stops;
    const char *const *stops;   /* [n_stops] strings that end the content and are left out of it */
    const char *call_id_prefix; /* a call's id is this and its index; NULL: "call_" */
    void (*on_event)(void *user, const weir_event *event); /* may be NULL */
    void *user;
} weir_reply_options;

/* The sum of a reply's events. The strings end in a NUL and belong to the reply. */
typedef struct weir_reply_result {
    uint32_t size;
    uint32_t n_calls;
    const char *finish_reason; /* "stop", "length" or "tool_calls" */
    const char *stop;          /* the stop string that ended it, or NULL */
    const char *content;
    size_t content_length;
    const char *reasoning;
    size_t reasoning_length;
    const char *message;       /* the assistant's message as JSON, for the next request's history */
    size_t n_reasoning_tokens; /* of those pushed, with the ones that open and close a thought */
} weir_reply_result;

/* Reads what follows `prompt`, which it does not keep. After weir_prompt_from_text, or if `prompt`
 * is NULL, the reply is raw: all its text is content. */
WEIR_API weir_status weir_reply_new(const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                                    const weir_reply_options *options, weir_reply **reply,
                                    weir_error *err);
WEIR_API void weir_reply_free(weir_reply *reply);
/* Takes the next token and sends the events that it completes. */
WEIR_API weir_status weir_reply_push(weir_reply *reply, int32_t id, weir_error *err);
/* Non-zero after a stop string or a token that ends the turn. Further tokens are ignored. */
WEIR_API int weir_reply_ended(const weir_reply *reply);
/* The tokens that would close the model's thought here and start its answer; none unless it is in
 * the middle of one. To use them, push them and feed them. They belong to the reply. */
WEIR_API const int32_t *weir_reply_closing_ids(const weir_reply *reply, size_t *n_ids);
/* Sends what was held back and sums up. `finish` is weir_generate's; `result` may be NULL. */
WEIR_API weir_status weir_reply_finish(weir_reply *reply, weir_finish finish,
                                       weir_reply_result *result, weir_error *err);

/* ---- Constraining replies ---- */

typedef struct weir_constraint_options {
    uint32_t size;
    uint32_t strict; /* refuse a keyword of `schema` that is not enforced, instead of ignoring it */
    /* A JSON Schema for the answer, in place of the request's response_format; may be NULL.
     * {"type": "object"} asks for any JSON object. */
    const char *schema;
    size_t schema_length; /* 0: up to its NUL */
    /* The most to hold at any time, while compiling or matching; what would need more fails with
     * WEIR_E_BUDGET. 0: only the fixed limits. The tokenizer's trie does not count. */
    uint64_t max_bytes;
} weir_constraint_options;

/* Makes one reply to `prompt` obey its request: response_format, tool_choice, strict tools and
 * parallel_tool_calls. Thinking stays free. If the request only offers tools, so does the text, and
 * a call is held to a declared tool once the model opens it. After weir_prompt_from_text, or if
 * `prompt` is NULL, all of the reply is the answer. If nothing needs enforcing, it succeeds and
 * gives NULL.
 *
 * A schema that is malformed or that no value fits is WEIR_E_ARGUMENT. A keyword that is strict but
 * not enforced is WEIR_E_UNSUPPORTED. A constraint borrows the tokenizer, but not the prompt. */
WEIR_API weir_status weir_constraint_new(const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                                         const weir_constraint_options *options,
                                         weir_constraint **constraint, weir_error *err);
WEIR_API void weir_constraint_free(weir_constraint *constraint);
/* The most that it holds from now on, however long the reply. 0 for NULL. */
WEIR_API size_t weir_constraint_bytes(const weir_constraint *constraint);
/* Takes a token of the reply that weir_generate did not hand over, such as weir_reply_closing_ids'.
 * One that cannot come next is WEIR_E_ARGUMENT, and changes nothing. */
WEIR_API weir_status weir_constraint_push(weir_constraint *constraint, int32_t id, weir_error *err);
/* For callers that sample on their own: sets the logit of each token that cannot come next to minus
 * infinity, and leaves the others above that. The tokenizer's stop ids can come only where the
 * reply may end. */
WEIR_API weir_status weir_constraint_filter(weir_constraint *constraint, float *logits,
                                            size_t n_logits, weir_error *err);

/* ---- Conversations ---- */

/* Send a message, then take events until there are none. A conversation writes the prompt, holds
 * the reply to its tools and schema, reads it, and computes of each turn only what is new. */
typedef struct weir_conversation weir_conversation;

typedef struct weir_conversation_options {
    uint32_t size;
    uint32_t effort;    /* a weir_effort */
    const char *system; /* NULL: the model's own system prompt */
    const char *tools;  /* JSON: the "tools" array of an OpenAI chat-completions request */
    const char *date;   /* as in weir_chat_options; NULL: the day on which it is made */
    /* For weir_conversation_open: */
    const weir_options *model_options;
    const weir_prefix_options *prefix_options;
    /* For weir_conversation_new, which borrows them: */
    weir_prefixes *prefixes; /* NULL: every turn computes its whole prompt */
    /* Each turn replaces what it holds. Leave it alone until the reply ends, fails or rests. NULL:
     * one is made when needed. */
    weir_context *context;
} weir_conversation_options;

typedef struct weir_turn_options {
    uint32_t size;
    uint32_t max_tokens;           /* 0: no cap */
    const weir_sampling *sampling; /* NULL: the publisher's, with seed 0 */
    const char *schema;            /* a JSON Schema that the answer must fit, strictly */
    const char *const *stops;      /* [n_stops] as in weir_reply_options */
    uint32_t n_stops;
    uint32_t has_think_budget;
    uint32_t think_budget; /* a thought is closed after this many tokens */
    uint32_t has_logprobs;
    uint32_t n_top_logprobs; /* up to WEIR_MAX_TOP_LOGPROBS */
    uint32_t no_speculation;
    uint32_t prompt_only; /* computes the prompt, for later turns to reuse, and samples nothing */
    uint32_t reserved;
    weir_progress progress;     /* as in weir_generate_options */
    const char *call_id_prefix; /* as in weir_reply_options; NULL: another for each turn */
    /* For weir_conversation_start. After a prompt, the ids are the start of its reply, from an
     * earlier run, and give no events. Without one they are the prompt, and the reply is raw. */
    const int32_t *ids;
    size_t n_ids;
    /* These are borrowed until the reply ends. The array is read in weir_conversation_next. */
    weir_image *const *images;
    size_t n_images;
    weir_constraint *constraint; /* NULL: made from the prompt and `schema` */
} weir_turn_options;

/* Its strings end in a NUL. */
typedef struct weir_tool_call {
    const char *id, *name;
    const char *arguments; /* JSON, unless the reply was cut short */
} weir_tool_call;

/* How far a turn has come. */
typedef struct weir_turn_result {
    uint32_t size;                  /* as the library was compiled */
    uint32_t is_thinking;           /* the last token stands inside a thought */
    uint32_t has_ended;             /* then the next four are set */
    uint32_t finish;                /* a weir_finish; a stop string gives WEIR_FINISH_STOP too */
    const weir_reply_result *reply; /* NULL without a tokenizer, or if memory ran out */
    const weir_tool_call *calls;
    size_t n_calls;
    const int32_t *ids; /* the prompt, and then the reply */
    size_t n_ids, n_prompt_ids;
    size_t n_sampled;
    size_t n_reused; /* positions of the prompt that were not computed */
    /* Positions computed, and the time that took; complete once the turn ends, fails or rests. */
    size_t n_prefilled, n_decoded;
    double prefill_seconds, decode_seconds;
} weir_turn_result;

/* Opens a model, its tokenizer and a prefix cache, which are all the conversation's own. */
WEIR_API weir_status weir_conversation_open(const char *path,
                                            const weir_conversation_options *options,
                                            weir_conversation **conversation, weir_error *err);
/* Borrows both, so that many conversations can share steps. Without a tokenizer it continues ids.
 */
WEIR_API weir_status weir_conversation_new(weir_model *model, const weir_tokenizer *tokenizer,
                                           const weir_conversation_options *options,
                                           weir_conversation **conversation, weir_error *err);
WEIR_API void weir_conversation_close(weir_conversation *conversation);
WEIR_API weir_model *weir_conversation_model(const weir_conversation *conversation);

/* These four first stop a reply that is under way. The reply to weir_conversation_send enters the
 * history, however far it came. A message that is refused does not. If the chat format refuses the
 * history, or the prompt does not fit, every message added since the turn before is taken back. */

/* Adds the user's message, unless `text` is NULL, and begins a reply. It computes nothing yet. */
WEIR_API weir_status weir_conversation_send(weir_conversation *conversation, const char *text,
                                            const weir_turn_options *options, weir_error *err);
/* Adds a message without a reply. `role` is "system", "user" or "assistant". */
WEIR_API weir_status weir_conversation_add(weir_conversation *conversation, const char *role,
                                           const char *text, weir_error *err);
/* Adds a tool's result. After the last call's, send NULL. */
WEIR_API weir_status weir_conversation_add_result(weir_conversation *conversation,
                                                  const char *call_id, const char *text,
                                                  weir_error *err);
/* For programs that keep their own history, or show images: begins a reply to `prompt`, which it
 * does not keep, and which may be NULL if the options have ids. */
WEIR_API weir_status weir_conversation_start(weir_conversation *conversation,
                                             const weir_prompt *prompt,
                                             const weir_turn_options *options, weir_error *err);

/* Computes until there is an event, and lends it until the next call on the conversation. It gives
 * NULL once the reply has ended. After a cancel, a failed read, a full context or a spent budget
 * the reply stands where it was: call this again to go on with the same tokens, or stop it. */
WEIR_API weir_status weir_conversation_next(weir_conversation *conversation,
                                            const weir_event **event, weir_error *err);
/* Ends the reply here. Text that was held back still comes from weir_conversation_next. */
WEIR_API weir_status weir_conversation_stop(weir_conversation *conversation, weir_error *err);
/* For a long pause, even inside a reply: other threads' steps no longer wait a moment for this one,
 * and the memory of its own context goes back to the budget. The prefix cache keeps what it can. */
WEIR_API void weir_conversation_rest(weir_conversation *conversation);
/* Lends the last turn's until the next begins; NULL before the first. `ids` moves as it grows. */
WEIR_API const weir_turn_result *weir_conversation_result(const weir_conversation *conversation);

/* ---- Embeddings ---- */

/* Turns texts into vectors, pooled and normalised as the model's sentence-transformers files say.
 * Without those files an encoder gives its mean and a decoder its last state, at length 1. */
typedef struct weir_embedder weir_embedder; /* shared between threads */

typedef struct weir_embedder_info {
    uint32_t size;
    uint32_t n_dimensions;
    uint32_t max_tokens;  /* of a text, with the tokens around it; the rest is left out */
    uint32_t is_encoder;  /* BERT's kind, which only these functions open */
    uint32_t has_pooling; /* its files say how to pool, so it was made for embeddings */
    uint32_t reserved;
    uint64_t bytes; /* the budget that holds all its weights and its longest text */
} weir_embedder_info;

typedef struct weir_embed_input {
    uint32_t size;         /* the same throughout an array */
    uint32_t is_truncated; /* set by the call: the text has more than `max_tokens` */
    const char *text;
    size_t length;   /* 0: up to its NUL */
    size_t n_tokens; /* set by the call: those that were used */
} weir_embed_input;

typedef struct weir_embed_options {
    uint32_t size;
    uint32_t n_dimensions;   /* keep only the first so many, before normalising; 0: all */
    const char *prompt_name; /* such as "query", if the model has it; NULL: its default, if any */
    weir_progress progress;  /* texts; asked in every layer */
} weir_embed_options;

/* Loads no weights. */
WEIR_API weir_status weir_embedder_describe(const char *path, const weir_options *options,
                                            weir_embedder_info *info, weir_error *err);
/* Opens an encoder's checkpoint, or a model of any kind. A checkpoint's weights stay as they were
 * published, unless the options have `trunk`. */
WEIR_API weir_status weir_embedder_open(const char *path, const weir_options *options,
                                        weir_embedder **embedder, weir_error *err);
/* Borrows both. While it works, it takes one context from the model's budget. */
WEIR_API weir_status weir_embedder_new(weir_model *model, const weir_tokenizer *tokenizer,
                                       weir_embedder **embedder, weir_error *err);
WEIR_API void weir_embedder_close(weir_embedder *embedder);
/* Fills as much of the struct as its `size` says. */
WEIR_API void weir_embedder_get_info(const weir_embedder *embedder, weir_embedder_info *info);

/* Fills `vectors`, [n_inputs][dimensions]. A text's vector never depends on the other texts, but
 * short ones are quicker together. Calls that threads make at the same time take turns. */
WEIR_API weir_status weir_embed(weir_embedder *embedder, weir_embed_input *inputs, size_t n_inputs,
                                const weir_embed_options *options, float *vectors, weir_error *err);

#ifdef __cplusplus
}
#endif

#endif
