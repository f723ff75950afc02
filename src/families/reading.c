#include "families/reading.h"

#include "families/family.h"

weir_status weir_blueprint_read(weir_blueprint *bp, const weir_folder *folder, weir_error *err)
{
    weir_buffer config = {0}, generation = {0};
    *bp = (weir_blueprint){0};
    weir_status st = weir_folder_read(folder, "config.json", &config, err);
    if (!st) {
        st = weir_folder_read(folder, "generation_config.json", &generation, err);
        if (!st || st == WEIR_E_NOT_FOUND)
            st = weir_blueprint_build(bp, &config, st ? NULL : &generation, folder->path, err);
    }
    weir_buffer_free(&config);
    weir_buffer_free(&generation);
    return st;
}
