#include "module.h"

#include <stdio.h>
#include <string.h>

#include "common/system.h"

const char *load_gpu_module(const weir_gpu_driver **driver)
{
    static char cause[512];
    const char *why;
    void *symbol = load_symbol(WEIR_MODULE, "weir_vulkan_driver", &why);
    if (!symbol) {
        snprintf(cause, sizeof cause,
                 "the GPU's module did not load (%s); install Vulkan, and if you built weir, "
                 "build it again after 'make features'",
                 why);
        return cause;
    }
    weir_gpu_entry *entry;
    memcpy(&entry, &symbol, sizeof entry);
    *driver = entry();
    return NULL;
}
