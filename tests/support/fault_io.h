/* Wraps a weir_io to make its calls fail, or behave as awkward file systems do. */
#ifndef WEIR_TESTS_FAULT_IO_H
#define WEIR_TESTS_FAULT_IO_H

#include "os/io.h"
#include "support/fault.h"

enum {
    FAULT_OPEN = 1, /* with the file's size */
    FAULT_READ = 2,
    FAULT_WRITE = 4,  /* with sync. A failing write stores half of its bytes first */
    FAULT_FOLDER = 8, /* the calls that take a path, but for open */
    FAULT_ANY = 15,
};

enum {
    QUIRK_NO_DIRECT_OPEN = 1,
    QUIRK_NO_DIRECT_READ = 2,
    QUIRK_HALVES = 4,     /* transfers move half of what is asked */
    QUIRK_INTERRUPTS = 8, /* about half of all opens and transfers meet EINTR */
    QUIRK_DELAYS = 16,    /* reads take up to 0.3 ms */
};

/* Set the fields while no call is in flight. */
typedef struct {
    weir_io io;
    const weir_io *inner;
    unsigned quirks;
    unsigned failing; /* the kinds of call that the trigger counts */
    int code;         /* what they fail with; with 0, a direct read succeeds with a flipped bit */
    fault_trigger trigger;
    atomic_ullong n_draws;
} fault_io;

void fault_io_init(fault_io *faults, const weir_io *wrapped);

#endif
