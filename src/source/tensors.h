/* What a model's tensors are and where a published checkpoint keeps them. The converter, the loader
 * and the writer of random models all read this one table. */
#ifndef WEIR_SOURCE_TENSORS_H
#define WEIR_SOURCE_TENSORS_H

#include "base/status.h"
#include "quant/format.h"

enum { WEIR_NAME_BYTES = 128 };

/* Decides how a tensor is stored and held. */
typedef enum {
    WEIR_ROLE_VECTOR,    /* small; float32, and always in RAM */
    WEIR_ROLE_PUBLISHED, /* never quantised */
    WEIR_ROLE_TRUNK,
    WEIR_ROLE_FINE,      /* trunk that needs 8 bits */
    WEIR_ROLE_EMBEDDING, /* fine, and read a few rows at a time */
    WEIR_ROLE_TIED,      /* both the embedding and the head */
    WEIR_ROLE_EXPERTS,   /* `n_groups` routed experts; `rows` is their hidden width */
    WEIR_ROLE_TABLE,     /* part of one that stays on disk; see source/table.h */
} weir_tensor_role;

/* A tensor's file is its layer's, or one of these. */
enum { WEIR_MAX_LAYERS = 999, WEIR_LAYER_OUTER, WEIR_LAYER_VISION };

/* What a file holds in place of a vector's values. */
typedef enum {
    WEIR_UNFOLDED,
    WEIR_NEGATED_EXP, /* -exp(value) */
    WEIR_ABSORBED,    /* nothing: they are gains that another vector has taken in, and so now 1 */
} weir_folding;

/* Where a matrix's groups lie in a published tensor, seen as [rows][cols]. */
typedef struct {
    char name[WEIR_NAME_BYTES]; /* a '#' stands for the group's number */
    uint64_t rows;
    uint32_t cols;
    uint32_t first_row;
    uint32_t group_stride; /* rows */
    bool transposed;
    bool may_be_padded; /* a vector with unused values at its end */
    bool is_unscaled;   /* a table that, in fp8, has no scales of its own */
    uint8_t n_words; /* of integers: the columns of float32 that each passes for, 1 or 2; else 0 */
    weir_folding folding;
} weir_origin;

enum { WEIR_GATE, WEIR_UP, WEIR_DOWN, WEIR_EXPERT_MATRICES };

typedef struct {
    char name[WEIR_NAME_BYTES]; /* within its file */
    weir_tensor_role role;
    uint32_t layer;
    uint32_t file;     /* of a table: which of its layer's */
    uint32_t n_groups; /* matrices of the same shape, such as one for each head */
    uint32_t rows, cols;
    weir_origin origins[WEIR_EXPERT_MATRICES]; /* only experts have more than one */
    float typical;                             /* of a vector: the mean of random values for it */
    bool is_fine;                              /* experts that need 8 bits, as a draft head's do */
    bool follows_trunk; /* a head too large for 8 bits: it is stored as the trunk is */
} weir_tensor_spec;

static inline uint32_t weir_spec_matrices(const weir_tensor_spec *spec)
{
    return spec->role == WEIR_ROLE_EXPERTS ? WEIR_EXPERT_MATRICES : 1;
}

static inline uint32_t weir_spec_rows(const weir_tensor_spec *spec, uint32_t matrix)
{
    return matrix == WEIR_DOWN ? spec->cols : spec->rows;
}

static inline uint32_t weir_spec_cols(const weir_tensor_spec *spec, uint32_t matrix)
{
    return matrix == WEIR_DOWN ? spec->rows : spec->cols;
}

static inline uint64_t weir_spec_weights(const weir_tensor_spec *spec)
{
    return (uint64_t)spec->n_groups * spec->rows * spec->cols * weir_spec_matrices(spec);
}

/* Whether a token takes a few of its rows, rather than multiply by it. */
static inline bool weir_spec_is_looked_up(const weir_tensor_spec *spec)
{
    return spec->role == WEIR_ROLE_EMBEDDING || spec->role == WEIR_ROLE_TABLE;
}

/* Whether it is too large to copy lightly, and so stays behind in a linked checkpoint. */
static inline bool weir_spec_is_linkable(const weir_tensor_spec *spec)
{
    return spec->role == WEIR_ROLE_EXPERTS || spec->role == WEIR_ROLE_TABLE;
}

/* An index into a model's table. The first entry is the embedding, which no block uses, so blocks
 * take 0 to mean that they do without a tensor. */
typedef uint32_t weir_tensor_id;

#endif
