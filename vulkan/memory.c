/* Allocations, each with one buffer over all of it. */
#include "device.h"

#include <stdlib.h>

#define HOST_PAGES VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT

struct allocation {
    VkBuffer buffer;
    VkDeviceMemory memory;
    uint64_t address, bytes;
    allocation *next;
};

/* Drivers list a type before any that has more flags or is slower. */
static bool find_type(const weir_device *d, uint32_t allowed, VkMemoryPropertyFlags flags,
                      uint32_t *type)
{
    for (*type = 0; *type < d->memory.memoryTypeCount; ++*type)
        if (allowed >> *type & 1 && (d->memory.memoryTypes[*type].propertyFlags & flags) == flags)
            return true;
    return false;
}

static uint32_t types_that_import(const weir_device *d, const void *start)
{
    const PFN_vkGetMemoryHostPointerPropertiesEXT ask =
        (PFN_vkGetMemoryHostPointerPropertiesEXT)vkGetDeviceProcAddr(
            d->device, "vkGetMemoryHostPointerPropertiesEXT");
    VkMemoryHostPointerPropertiesEXT host = {TYPE(MEMORY_HOST_POINTER_PROPERTIES_EXT)};
    return ask && !ask(d->device, HOST_PAGES, start, &host) ? host.memoryTypeBits : 0;
}

static bool back_buffer(const weir_device *d, weir_memory_kind kind, weir_device_memory *m,
                        allocation *a)
{
    const VkMemoryPropertyFlags coherent =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(d->device, a->buffer, &needs);
    const VkImportMemoryHostPointerInfoEXT pages = {TYPE(IMPORT_MEMORY_HOST_POINTER_INFO_EXT),
                                                    .handleType = HOST_PAGES,
                                                    .pHostPointer = m->host};
    const VkMemoryAllocateFlagsInfo flags = {TYPE(MEMORY_ALLOCATE_FLAGS_INFO),
                                             .pNext = kind == WEIR_IMPORTED ? &pages : NULL,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo wanted = {TYPE(MEMORY_ALLOCATE_INFO), .pNext = &flags,
                                   .allocationSize = needs.size};
    if (kind == WEIR_IMPORTED)
        needs.memoryTypeBits &= needs.size == m->bytes ? types_that_import(d, m->host) : 0;
    uint32_t *type = &wanted.memoryTypeIndex;
    const uint32_t allowed = needs.memoryTypeBits;
    const bool has_type =
        kind == WEIR_ON_DEVICE
            ? find_type(d, allowed, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, type)
            : find_type(d, allowed, coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, type) ||
                  find_type(d, allowed, coherent, type);
    VkDeviceMemory memory;
    if (!has_type || vkAllocateMemory(d->device, &wanted, NULL, &memory)) return false;
    a->memory = memory;
    if (vkBindBufferMemory(d->device, a->buffer, memory, 0)) return false;
    return kind != WEIR_ON_HOST ||
           !vkMapMemory(d->device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&m->host);
}

static void destroy(const weir_device *d, allocation *a)
{
    vkDestroyBuffer(d->device, a->buffer, NULL);
    vkFreeMemory(d->device, a->memory, NULL);
    free(a);
}

bool allocate_memory(weir_device *d, weir_memory_kind kind, weir_device_memory *m)
{
    const VkExternalMemoryBufferCreateInfo external = {TYPE(EXTERNAL_MEMORY_BUFFER_CREATE_INFO),
                                                       .handleTypes = HOST_PAGES};
    const VkBufferCreateInfo wanted = {
        TYPE(BUFFER_CREATE_INFO), .pNext = kind == WEIR_IMPORTED ? &external : NULL,
        .size = m->bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    allocation *a = m->bytes <= d->facts.most_bytes ? calloc(1, sizeof *a) : NULL;
    if (!a || vkCreateBuffer(d->device, &wanted, NULL, &a->buffer)) {
        free(a);
        return false;
    }
    if (!back_buffer(d, kind, m, a)) {
        destroy(d, a);
        return false;
    }
    m->address = a->address = vkGetBufferDeviceAddress(
        d->device,
        &(VkBufferDeviceAddressInfo){TYPE(BUFFER_DEVICE_ADDRESS_INFO), .buffer = a->buffer});
    a->bytes = m->bytes;
    a->next = d->allocations;
    m->handle = d->allocations = a;
    return true;
}

void release_memory(weir_device *d, weir_device_memory *m)
{
    allocation **link = &d->allocations;
    while (*link != m->handle) link = &(*link)->next;
    *link = (*link)->next;
    if (d->is_hung) return;
    vkQueueWaitIdle(d->queue);
    destroy(d, m->handle);
}

/* What was found last is looked at first. */
VkBuffer find_buffer(weir_device *d, uint64_t *address, uint64_t bytes)
{
    for (allocation **link = &d->allocations, *a; (a = *link); link = &a->next) {
        if (*address < a->address || *address + bytes > a->address + a->bytes) continue;
        *link = a->next;
        a->next = d->allocations;
        d->allocations = a;
        *address -= a->address;
        return a->buffer;
    }
    return VK_NULL_HANDLE;
}
