/* The seam between the library and a GPU's module, which the program loads. Tests wrap it to inject
 * failures. It is no public interface: a module serves only the library that it was built with.
 *
 * A device runs commands in frames. Those that are given go into the current frame; submitting it
 * makes the next one current, which must have been waited for. Commands may overlap unless a
 * barrier parts them. After any failure but that of `allocate`, only `release` and `close` are
 * called. One thread at a time uses a device. */
#ifndef WEIR_GPU_DRIVER_H
#define WEIR_GPU_DRIVER_H

#include <stdbool.h>

#include "gpu/launches.h"
#include "weir.h"

enum { WEIR_DRIVER_VERSION = 1, WEIR_GPU_FRAMES = 3, WEIR_MAX_ARGUMENT_BYTES = 128 };

#define WEIR_SHADER_ID(name) WEIR_SHADER_##name,
typedef enum { WEIR_SHADERS(WEIR_SHADER_ID) WEIR_N_SHADERS } weir_shader;

typedef struct weir_device weir_device;

typedef struct {
    char name[64];
    bool is_software;
    bool shares_ram; /* its memory is the machine's */
    uint64_t free_bytes;
    uint64_t most_bytes;       /* of one allocation */
    uint64_t import_alignment; /* 0: it imports nothing */
    /* Its int8 cooperative matrices; the side is 0 if it has none. */
    uint32_t matrix_side, matrix_depth, subgroup_size;
} weir_device_facts;

typedef enum {
    WEIR_ON_DEVICE,
    WEIR_ON_HOST,  /* RAM that both sides reach, and that the CPU reads quickly */
    WEIR_IMPORTED, /* the caller's pages */
} weir_memory_kind;

typedef struct {
    uint64_t bytes;
    uint8_t *host; /* given for an import, and set for WEIR_ON_HOST */
    uint64_t address;
    void *handle; /* NULL: there is none */
} weir_device_memory;

typedef struct {
    weir_shader shader;
    uint32_t constants[4];
    uint32_t groups[3]; /* each from 1 to 65,535 */
    const void *arguments;
    uint32_t argument_bytes;
} weir_launch;

struct weir_gpu_driver {
    uint32_t version, library_version;
    /* The best device with `name` in its own, in any case; for NULL, the best that is no software.
     * WEIR_E_NOT_FOUND if there is none. */
    weir_status (*open)(const weir_gpu_driver *driver, const char *name, weir_device **device,
                        weir_device_facts *facts, weir_error *err);
    void (*close)(weir_device *device);
    bool (*allocate)(weir_device *device, weir_memory_kind kind, weir_device_memory *memory);
    /* Waits for the frames that have been submitted. */
    void (*release)(weir_device *device, weir_device_memory *memory);
    bool (*launch)(weir_device *device, const weir_launch *launch);
    void (*copy)(weir_device *device, uint64_t to, uint64_t from, uint64_t bytes);
    void (*barrier)(weir_device *device);
    bool (*submit)(weir_device *device);
    /* Afterwards the host sees what that frame wrote. */
    bool (*wait)(weir_device *device, uint32_t frame);
};

#endif
