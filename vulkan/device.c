/* Choosing and opening a device. */
#include "device.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 16, MAX_FAMILIES = 16, MAX_EXTENSIONS = 1024, MAX_SHAPES = 128 };
enum { MOST_THREADS = 512, LEAST_SHARED_BYTES = 32768 }; /* of a workgroup, as the shaders need */

#define FAIL(err, code, ...)                                                                       \
    ((err) ? ((err)->status = (code), snprintf((err)->message, sizeof(err)->message, __VA_ARGS__)) \
           : 0,                                                                                    \
     (code))

/* Of the device, or without one of the instance. */
static bool has_extension(VkPhysicalDevice physical, const char *name)
{
    uint32_t n = MAX_EXTENSIONS;
    VkExtensionProperties *all = calloc(n, sizeof *all);
    if (!all || (physical ? vkEnumerateDeviceExtensionProperties(physical, NULL, &n, all)
                          : vkEnumerateInstanceExtensionProperties(NULL, &n, all)) < 0)
        n = 0;
    while (n && strcmp(all[n - 1].extensionName, name)) n--;
    free(all);
    return n;
}

/* MoltenVK is listed only for programs that ask for devices that are not fully conformant. */
static VkResult create_instance(VkInstance *instance)
{
    const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    const bool asks = has_extension(VK_NULL_HANDLE, portability);
    const VkApplicationInfo app = {TYPE(APPLICATION_INFO), .pEngineName = "weir",
                                   .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo wanted = {
        TYPE(INSTANCE_CREATE_INFO),
        .flags = asks ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo = &app, .enabledExtensionCount = asks,
        .ppEnabledExtensionNames = &portability};
    return vkCreateInstance(&wanted, NULL, instance);
}

/* NULL if the shaders run on it. Vulkan 1.3 brings buffer addresses and integer dot products. */
static const char *what_it_lacks(VkPhysicalDevice physical, const VkPhysicalDeviceProperties *p)
{
    if (p->apiVersion < VK_API_VERSION_1_3) return "Vulkan 1.3";
    VkPhysicalDeviceVulkan12Features v12 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)};
    VkPhysicalDeviceFeatures2 features = {TYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = &v12};
    vkGetPhysicalDeviceFeatures2(physical, &features);
    if (!v12.shaderInt8 || !features.features.shaderInt64) return "integers of 8 and 64 bits";
    if (p->limits.maxComputeWorkGroupInvocations < MOST_THREADS ||
        p->limits.maxComputeWorkGroupSize[0] < MOST_THREADS ||
        p->limits.maxComputeSharedMemorySize < LEAST_SHARED_BYTES)
        return "workgroups of 512 threads and 32 KiB";
    return NULL;
}

static bool contains(const char *text, const char *part)
{
    for (size_t i = 0; part[i];) {
        if (!text[i]) return false;
        const bool is_same = tolower((unsigned char)text[i]) == tolower((unsigned char)part[i]);
        text += !is_same;
        i = is_same ? i + 1 : 0;
    }
    return true;
}

/* Of its largest heap of device memory. */
static uint64_t free_bytes(VkPhysicalDevice physical)
{
    const bool has_budget = has_extension(physical, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        TYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT)};
    VkPhysicalDeviceMemoryProperties2 all = {TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2),
                                             .pNext = has_budget ? &budget : NULL};
    vkGetPhysicalDeviceMemoryProperties2(physical, &all);
    uint64_t most = 0;
    for (uint32_t i = 0; i < all.memoryProperties.memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &all.memoryProperties.memoryHeaps[i];
        const uint64_t limit = has_budget ? budget.heapBudget[i] : heap->size / 4 * 3;
        if (heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT && limit > most + budget.heapUsage[i])
            most = limit - budget.heapUsage[i];
    }
    return most;
}

/* A card before a GPU that shares RAM, and then the one with most memory free. */
static uint64_t merit(VkPhysicalDevice physical, VkPhysicalDeviceType type)
{
    const uint64_t rank = type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 3
                          : type == VK_PHYSICAL_DEVICE_TYPE_CPU        ? 1
                                                                       : 2;
    return rank << 60 | free_bytes(physical);
}

static weir_status choose(weir_device *d, const char *name, weir_error *err)
{
    VkPhysicalDevice all[MAX_DEVICES];
    uint32_t n = MAX_DEVICES;
    if (create_instance(&d->instance)) d->instance = VK_NULL_HANDLE;
    if (!d->instance || vkEnumeratePhysicalDevices(d->instance, &n, all) < 0) n = 0;
    char found[MAX_DEVICES * 160] = "";
    uint64_t best = 0;
    for (uint32_t i = 0; i < n; i++) {
        VkPhysicalDeviceProperties p;
        vkGetPhysicalDeviceProperties(all[i], &p);
        const char *lacks = what_it_lacks(all[i], &p);
        const size_t at = strlen(found);
        snprintf(found + at, sizeof found - at, "%s%.80s%s%s", at ? "; " : "", p.deviceName,
                 lacks ? ", which lacks " : "", lacks ? lacks : "");
        const bool is_wanted =
            name ? contains(p.deviceName, name) : p.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
        if (lacks || !is_wanted || merit(all[i], p.deviceType) <= best) continue;
        best = merit(all[i], p.deviceType);
        d->physical = all[i];
    }
    if (d->physical) return WEIR_OK;
    return FAIL(err, WEIR_E_NOT_FOUND, "there is no usable GPU%s%.80s; Vulkan finds %.800s",
                name ? " named " : "", name ? name : "",
                n ? found : "none, so install the GPU's Vulkan driver");
}

#ifdef VK_KHR_cooperative_matrix
/* The largest shape whose sides divide a subgroup's part of a product. */
static void find_matrices(weir_device *d)
{
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            d->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR shapes[MAX_SHAPES];
    uint32_t n = MAX_SHAPES;
    for (uint32_t i = 0; i < n; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){TYPE(COOPERATIVE_MATRIX_PROPERTIES_KHR)};
    if (!shader_codes[WEIR_SHADER_product_matrix].bytes || !list ||
        8 * d->facts.subgroup_size > MOST_THREADS || d->facts.subgroup_size < 4 ||
        !has_extension(d->physical, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) ||
        list(d->physical, &n, shapes) < 0)
        return;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + n; s++) {
        const bool is_int8 = s->AType == VK_COMPONENT_TYPE_SINT8_KHR && s->BType == s->AType &&
                             s->CType == VK_COMPONENT_TYPE_SINT32_KHR &&
                             s->ResultType == s->CType && !s->saturatingAccumulation &&
                             s->scope == VK_SCOPE_SUBGROUP_KHR;
        if (!is_int8 || s->MSize != s->NSize || 16 % s->MSize || 64 % s->KSize || s->KSize % 8 ||
            s->MSize * s->KSize <= d->facts.matrix_side * d->facts.matrix_depth)
            continue;
        d->facts.matrix_side = s->MSize;
        d->facts.matrix_depth = s->KSize;
    }
}
#else
static void find_matrices(weir_device *d) { (void)d; }
#endif

static void learn_facts(weir_device *d)
{
    const bool imports = has_extension(d->physical, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        TYPE(PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT)};
    VkPhysicalDeviceVulkan11Properties v11 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES),
                                              .pNext = imports ? &host : NULL};
    VkPhysicalDeviceVulkan13Properties v13 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES),
                                              .pNext = &v11};
    VkPhysicalDeviceProperties2 all = {TYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = &v13};
    vkGetPhysicalDeviceProperties2(d->physical, &all);
    vkGetPhysicalDeviceMemoryProperties(d->physical, &d->memory);
    const VkPhysicalDeviceType type = all.properties.deviceType;
    d->facts = (weir_device_facts){.is_software = type == VK_PHYSICAL_DEVICE_TYPE_CPU,
                                   .shares_ram = type == VK_PHYSICAL_DEVICE_TYPE_CPU ||
                                                 type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                                   .free_bytes = free_bytes(d->physical),
                                   .most_bytes = v11.maxMemoryAllocationSize,
                                   .import_alignment = host.minImportedHostPointerAlignment,
                                   .subgroup_size = v11.subgroupSize};
    snprintf(d->facts.name, sizeof d->facts.name, "%.63s", all.properties.deviceName);
    d->has_subgroup_sizes = v13.minSubgroupSize < v13.maxSubgroupSize;
    if (!d->has_subgroup_sizes || v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT)
        find_matrices(d);

    /* A queue without graphics leaves the desktop its turn. */
    VkQueueFamilyProperties families[MAX_FAMILIES];
    uint32_t n = MAX_FAMILIES;
    vkGetPhysicalDeviceQueueFamilyProperties(d->physical, &n, families);
    for (uint32_t i = 0; i < n; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
        d->family = i;
        if (!(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT)) break;
    }
}

static VkResult create_device(weir_device *d)
{
    const char *extensions[4], *portability = "VK_KHR_portability_subset";
    uint32_t n = 0;
    if (has_extension(d->physical, portability)) extensions[n++] = portability;
    if (d->facts.import_alignment) extensions[n++] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME;
    const bool has_matrices = d->facts.matrix_side;
    VkPhysicalDeviceVulkan13Features v13 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES),
                                            .shaderIntegerDotProduct = true, .maintenance4 = true,
                                            .subgroupSizeControl = has_matrices,
                                            .computeFullSubgroups = has_matrices};
#ifdef VK_KHR_cooperative_matrix
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        TYPE(PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR), .cooperativeMatrix = true};
    if (has_matrices) {
        extensions[n++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
        v13.pNext = &matrices;
    }
#endif
    const VkPhysicalDeviceVulkan12Features v12 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES),
                                                  .pNext = &v13,
                                                  .shaderInt8 = true,
                                                  .bufferDeviceAddress = true,
                                                  .vulkanMemoryModel = has_matrices,
                                                  .vulkanMemoryModelDeviceScope = has_matrices};
    const VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO),
                                           .queueFamilyIndex = d->family, .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo wanted = {TYPE(DEVICE_CREATE_INFO),
                                       .pNext = &v12,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue,
                                       .enabledExtensionCount = n,
                                       .ppEnabledExtensionNames = extensions,
                                       .pEnabledFeatures =
                                           &(VkPhysicalDeviceFeatures){.shaderInt64 = true}};
    VkDevice device;
    const VkResult result = vkCreateDevice(d->physical, &wanted, NULL, &device);
    if (!result) d->device = device;
    return result;
}

static VkResult create_frames(weir_device *d)
{
    vkGetDeviceQueue(d->device, d->family, 0, &d->queue);
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, WEIR_MAX_ARGUMENT_BYTES};
    const VkPipelineLayoutCreateInfo layout = {TYPE(PIPELINE_LAYOUT_CREATE_INFO),
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &range};
    VkResult result = vkCreatePipelineLayout(d->device, &layout, NULL, &d->layout);
    for (uint32_t i = 0; !result && i < WEIR_GPU_FRAMES; i++) {
        const VkCommandPoolCreateInfo pool = {TYPE(COMMAND_POOL_CREATE_INFO),
                                              .queueFamilyIndex = d->family};
        if ((result = vkCreateCommandPool(d->device, &pool, NULL, &d->pools[i]))) break;
        const VkCommandBufferAllocateInfo one = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO),
                                                 .commandPool = d->pools[i],
                                                 .commandBufferCount = 1};
        if ((result = vkAllocateCommandBuffers(d->device, &one, &d->commands[i]))) break;
        result = vkCreateFence(d->device, &(VkFenceCreateInfo){TYPE(FENCE_CREATE_INFO)}, NULL,
                               &d->fences[i]);
    }
    return result;
}

weir_status open_device(const weir_gpu_driver *driver, const char *name, weir_device **device,
                        weir_device_facts *facts, weir_error *err)
{
    (void)driver;
    weir_device *d = *device = calloc(1, sizeof *d);
    if (!d) return FAIL(err, WEIR_E_MEMORY, "out of memory");
    weir_status st = choose(d, name, err);
    if (!st) {
        learn_facts(d);
        VkResult result = create_device(d);
        if (result || (result = create_frames(d)))
            st = FAIL(err, WEIR_E_UNSUPPORTED, "%s did not open (Vulkan's error %d)", d->facts.name,
                      result);
    }
    *facts = d->facts;
    if (!st) return WEIR_OK;
    close_device(d);
    *device = NULL;
    return st;
}

void close_device(weir_device *d)
{
    if (d->is_hung) return;
    if (d->device) {
        vkDeviceWaitIdle(d->device);
        for (uint32_t i = 0; i < d->n_variants; i++)
            vkDestroyPipeline(d->device, d->variants[i].pipeline, NULL);
        for (uint32_t i = 0; i < WEIR_GPU_FRAMES; i++) {
            vkDestroyFence(d->device, d->fences[i], NULL);
            vkDestroyCommandPool(d->device, d->pools[i], NULL);
        }
        vkDestroyPipelineLayout(d->device, d->layout, NULL);
        vkDestroyDevice(d->device, NULL);
    }
    if (d->instance) vkDestroyInstance(d->instance, NULL);
    free(d);
}
