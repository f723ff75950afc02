/* From config.json and generation_config.json to a blueprint and its plans. The second also stands
 * in for each of an embedding model's files but modules.json, which is a third part. */
#include "embed/pooling.h"
#include "fuzz/harness.h"
#include "plan/plan.h"
#include "support/memory_io.h"

static weir_plan plan_for(const weir_description *d, weir_options options, uint64_t budget)
{
    weir_layout layout;
    options.budget_bytes = budget;
    REQUIRE(!weir_layout_plan(&layout, d, &options, NULL));
    REQUIRE(!layout.figures.fits || layout.flexible_bytes <= budget);
    weir_layout_free(&layout);
    return layout.figures;
}

static void check_plans(const weir_description *d, uint8_t mode)
{
    const weir_options options = {
        .n_threads = 2, .exact = mode & 1, .context_size = mode & 2 ? UINT32_MAX : 0};
    const weir_plan sizes = plan_for(d, options, 1);
    REQUIRE(!sizes.fits && sizes.floor_bytes <= sizes.resident_bytes);
    REQUIRE(sizes.floor_bytes > weir_description_info(d).width);
    if (sizes.resident_bytes == UINT64_MAX) return;
    const weir_plan resident = plan_for(d, options, sizes.resident_bytes);
    REQUIRE(resident.fits && !resident.streamed_trunk_bytes);
    const weir_plan less = plan_for(d, options, sizes.resident_bytes - 1);
    REQUIRE(!less.fits || less.streamed_trunk_bytes);
}

static void check_pooling(memory_io *disk, weir_span modules, weir_span others)
{
    static const char *const paths[] = {"model/pool/config.json", "model/sentence_bert_config.json",
                                        "model/config_sentence_transformers.json"};
    memory_io_put(disk, "model/modules.json", modules.text, modules.length);
    for (size_t i = 0; i < WEIR_COUNT(paths); i++)
        memory_io_put(disk, paths[i], others.text, others.length);
    weir_folder *folder;
    weir_pooling pooling;
    weir_span prompt;
    weir_error err;
    REQUIRE(!weir_folder_open(&disk->io, "model", &folder, &err));
    if (accepted(weir_pooling_read(&pooling, folder, WEIR_POOL_MEAN, &err), &err))
        accepted(weir_pooling_prompt(&pooling, NULL, &prompt, &err), &err);
    weir_pooling_free(&pooling);
    weir_folder_close(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    const uint8_t mode = next_mode(&input);
    const weir_span config = next_part(&input), generation = next_part(&input);
    memory_io disk;
    memory_io_init(&disk);
    disk.io.make_folder(&disk.io, "model", false);
    memory_io_put(&disk, "model/config.json", config.text, config.length);
    if (generation.length)
        memory_io_put(&disk, "model/generation_config.json", generation.text, generation.length);
    weir_description d;
    weir_error err;
    if (accepted(weir_description_open(&d, &disk.io, "model", (weir_log){0}, &err), &err))
        check_plans(&d, mode);
    weir_description_close(&d);
    if (input.length) check_pooling(&disk, input, generation);
    memory_io_free(&disk);
    return 0;
}
