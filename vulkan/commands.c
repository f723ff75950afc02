/* Recording and submitting frames, and the module's one public function. */
#include "device.h"

#include <string.h>
#include <time.h>

#define WORK (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

#define POLL_NANOSECONDS 2000000 /* waking from a wait takes as long as a small layer does */
#define PATIENCE_NANOSECONDS UINT64_C(60000000000) /* after which a GPU counts as hung */

static VkCommandBuffer recording(weir_device *d)
{
    if (!d->is_recording) {
        const VkCommandBufferBeginInfo once = {
            TYPE(COMMAND_BUFFER_BEGIN_INFO), .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
        d->has_failed |= vkResetCommandPool(d->device, d->pools[d->frame], 0) ||
                         vkBeginCommandBuffer(d->commands[d->frame], &once);
        d->is_recording = true;
        d->bound = VK_NULL_HANDLE;
    }
    return d->has_failed ? VK_NULL_HANDLE : d->commands[d->frame];
}

static VkPipeline compile(const weir_device *d, const weir_launch *launch)
{
    const shader_code *code = &shader_codes[launch->shader];
    const VkShaderModuleCreateInfo source = {TYPE(SHADER_MODULE_CREATE_INFO),
                                             .codeSize = code->bytes, .pCode = code->words};
    const VkSpecializationMapEntry entries[] = {{0, 0, 4}, {1, 4, 4}, {2, 8, 4}, {3, 12, 4}};
    const VkSpecializationInfo constants = {4, entries, sizeof launch->constants,
                                            launch->constants};
    VkComputePipelineCreateInfo wanted = {
        TYPE(COMPUTE_PIPELINE_CREATE_INFO), .layout = d->layout,
        .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main", .pSpecializationInfo = &constants}};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
        TYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO),
        .requiredSubgroupSize = d->facts.subgroup_size};
    if (launch->shader == WEIR_SHADER_product_matrix) { /* it counts on eight subgroups */
        wanted.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
        wanted.stage.pNext = d->has_subgroup_sizes ? &size : NULL;
    }
    VkPipeline pipeline = VK_NULL_HANDLE;
    if (vkCreateShaderModule(d->device, &source, NULL, &wanted.stage.module)) return pipeline;
    vkCreateComputePipelines(d->device, VK_NULL_HANDLE, 1, &wanted, NULL, &pipeline);
    vkDestroyShaderModule(d->device, wanted.stage.module, NULL);
    return pipeline;
}

static VkPipeline pipeline_for(weir_device *d, const weir_launch *launch)
{
    variant *v = d->variants;
    for (; v < d->variants + d->n_variants; v++)
        if (v->shader == launch->shader &&
            !memcmp(v->constants, launch->constants, sizeof v->constants))
            return v->pipeline;
    if (d->n_variants == MAX_PIPELINES) return VK_NULL_HANDLE;
    d->n_variants++;
    *v = (variant){launch->shader, .pipeline = compile(d, launch)};
    memcpy(v->constants, launch->constants, sizeof v->constants);
    return v->pipeline;
}

static bool launch_shader(weir_device *d, const weir_launch *launch)
{
    VkPipeline pipeline = pipeline_for(d, launch);
    VkCommandBuffer commands = recording(d);
    if (!pipeline || !commands) return false;
    if (pipeline != d->bound) vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    d->bound = pipeline;
    vkCmdPushConstants(commands, d->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, launch->argument_bytes,
                       launch->arguments);
    vkCmdDispatch(commands, launch->groups[0], launch->groups[1], launch->groups[2]);
    return true;
}

static void copy(weir_device *d, uint64_t to, uint64_t from, uint64_t bytes)
{
    VkBuffer source = find_buffer(d, &from, bytes), target = find_buffer(d, &to, bytes);
    d->has_failed |= !source || !target;
    VkCommandBuffer commands = recording(d);
    if (commands) vkCmdCopyBuffer(commands, source, target, 1, &(VkBufferCopy){from, to, bytes});
}

static void make_visible(weir_device *d, VkPipelineStageFlags stages, VkAccessFlags accesses)
{
    const VkMemoryBarrier all = {TYPE(MEMORY_BARRIER), .srcAccessMask = WRITES,
                                 .dstAccessMask = accesses};
    VkCommandBuffer commands = recording(d);
    if (commands) vkCmdPipelineBarrier(commands, WORK, stages, 0, 1, &all, 0, NULL, 0, NULL);
}

static void barrier(weir_device *d) { make_visible(d, WORK, READS | WRITES); }

static bool submit(weir_device *d)
{
    make_visible(d, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    const uint32_t frame = d->frame;
    d->frame = (frame + 1) % WEIR_GPU_FRAMES;
    d->is_recording = false;
    const VkSubmitInfo one = {TYPE(SUBMIT_INFO), .commandBufferCount = 1,
                              .pCommandBuffers = &d->commands[frame]};
    return !d->has_failed && !vkEndCommandBuffer(d->commands[frame]) &&
           !vkQueueSubmit(d->queue, 1, &one, d->fences[frame]);
}

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool wait_for(weir_device *d, uint32_t frame)
{
    const VkFence *fence = &d->fences[frame];
    const int64_t until = nanoseconds() + (d->facts.is_software ? 0 : POLL_NANOSECONDS);
    while (vkGetFenceStatus(d->device, *fence) == VK_NOT_READY && nanoseconds() < until) continue;
    const uint64_t patience = d->facts.is_software ? UINT64_MAX : PATIENCE_NANOSECONDS;
    const VkResult result = vkWaitForFences(d->device, 1, fence, true, patience);
    d->is_hung |= result == VK_TIMEOUT;
    return !result && !vkResetFences(d->device, 1, fence);
}

const weir_gpu_driver *weir_vulkan_driver(void)
{
    static const weir_gpu_driver driver = {.version = WEIR_DRIVER_VERSION,
                                           .library_version = WEIR_VERSION_NUMBER,
                                           .open = open_device,
                                           .close = close_device,
                                           .allocate = allocate_memory,
                                           .release = release_memory,
                                           .launch = launch_shader,
                                           .copy = copy,
                                           .barrier = barrier,
                                           .submit = submit,
                                           .wait = wait_for};
    return &driver;
}
