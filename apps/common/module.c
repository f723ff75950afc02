#include "module.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

const char *load_gpu_module(const weir_gpu_driver **driver)
{
    static char cause[512];
    void *module = dlopen(WEIR_MODULE, RTLD_NOW | RTLD_LOCAL);
    void *symbol = module ? dlsym(module, "weir_vulkan_driver") : NULL;
    if (!symbol) {
        snprintf(cause, sizeof cause,
                 "the GPU's module did not load (%s); install Vulkan, and build weir again after "
                 "'make features'",
                 dlerror());
        return cause;
    }
    weir_gpu_entry *entry;
    memcpy(&entry, &symbol, sizeof entry);
    *driver = entry();
    return NULL;
}
