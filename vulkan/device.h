/* An open Vulkan device. src/gpu/driver.h says what its functions promise. */
#ifndef WEIR_VULKAN_DEVICE_H
#define WEIR_VULKAN_DEVICE_H

#include <vulkan/vulkan.h>

#include "gpu/driver.h"

#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

enum { MAX_PIPELINES = 512 };

typedef struct allocation allocation;

typedef struct {
    weir_shader shader;
    uint32_t constants[4];
    VkPipeline pipeline;
} variant;

struct weir_device {
    VkInstance instance;
    VkPhysicalDevice physical;
    weir_device_facts facts;
    VkPhysicalDeviceMemoryProperties memory;
    bool has_subgroup_sizes; /* several */
    uint32_t family;
    VkDevice device;
    VkQueue queue;
    VkPipelineLayout layout;
    VkCommandPool pools[WEIR_GPU_FRAMES];
    VkCommandBuffer commands[WEIR_GPU_FRAMES];
    VkFence fences[WEIR_GPU_FRAMES];
    uint32_t frame;
    bool is_recording;
    bool has_failed; /* in a call that cannot say so; the next submission does */
    bool is_hung;    /* nothing of it can be waited for, or freed */
    VkPipeline bound;
    variant variants[MAX_PIPELINES];
    uint32_t n_variants;
    allocation *allocations;
};

/* device.c */
weir_status open_device(const weir_gpu_driver *driver, const char *name, weir_device **device,
                        weir_device_facts *facts, weir_error *err);
void close_device(weir_device *d);

/* memory.c */
bool allocate_memory(weir_device *d, weir_memory_kind kind, weir_device_memory *memory);
void release_memory(weir_device *d, weir_device_memory *memory);
/* The buffer that holds a range, whose address becomes its offset there. */
VkBuffer find_buffer(weir_device *d, uint64_t *address, uint64_t bytes);

/* The build makes this. A shader that its compiler is too old for has no bytes. */
typedef struct {
    const uint32_t *words;
    size_t bytes;
} shader_code;
extern const shader_code shader_codes[WEIR_N_SHADERS];
#define SHADER_CODE(name)                                                                          \
    {name##_words, sizeof name##_words > sizeof(uint32_t) ? sizeof name##_words : 0},

WEIR_API weir_gpu_entry weir_vulkan_driver;

#endif
