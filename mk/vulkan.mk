# The GPU's module, which is built if Vulkan's headers and glslang are found. VULKAN=no leaves it
# out. Matrix units need newer ones than some systems have: VULKAN_SDK names a folder with those.
VULKAN_CFLAGS := $(if $(VULKAN_SDK),-isystem $(VULKAN_SDK)/include,$(call library_cflags,vulkan))
VULKAN_LIBS := $(call library_libs,vulkan) $(if $(VULKAN_SDK),-L$(VULKAN_SDK)/lib)
GLSLANG ?= $(if $(VULKAN_SDK),$(VULKAN_SDK)/bin/)glslangValidator
VULKAN := $(if $(shell command -v $(GLSLANG)),$(call finds,vulkan/vulkan.h,$(VULKAN_CFLAGS)),no)

# The program looks for it beside itself, and in ../lib, before the system's folders.
ifneq ($(FOR_WINDOWS),)
MODULE := libweir-vulkan.dll
MODULE_FLAGS := -shared -static
VULKAN_LIBS :=
else ifeq ($(FOR_MACOS),)
MODULE := libweir-vulkan.so.$(ABI_VERSION)
MODULE_FLAGS := -shared -Wl,-soname,$(MODULE)
CLI_LIBS += -ldl '-Wl,-rpath,$$ORIGIN:$$ORIGIN/../lib'
else
MODULE := libweir-vulkan.$(ABI_VERSION).dylib
MODULE_FLAGS := -dynamiclib -Wl,-install_name,@rpath/$(MODULE)
CLI_LIBS += -Wl,-rpath,@executable_path -Wl,-rpath,@executable_path/../lib
endif
# For a bare name, macOS would search the current folder too.
CLI_CFLAGS += -DWEIR_MODULE=\"$(if $(FOR_MACOS),@rpath/)$(MODULE)\"

SHADERS := $(basename $(notdir $(wildcard vulkan/shaders/*.comp)))
SHADER_CODES := $(BUILD)/vulkan/shader_codes
MODULE_CFLAGS := $(LIB_CFLAGS) -Ivulkan $(VULKAN_CFLAGS)
MODULE_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard vulkan/*.c)) $(SHADER_CODES).o
COMPILE_SHADER := $(GLSLANG) --quiet --target-env vulkan1.3 -Isrc
KNOWS_MATRICES := printf '\043version 450\n\043extension GL_KHR_cooperative_matrix : require\n%s' \
	'void main() {}' | $(COMPILE_SHADER) --stdin -S comp -o /dev/null >/dev/null

$(BUILD)/vulkan/%.spv.h: vulkan/shaders/%.comp $(wildcard vulkan/shaders/*.glsl) \
		src/gpu/launches.h src/kernels/portable_activation.h
	@mkdir -p $(@D)
	if [ $* != product_matrix ] || $(KNOWS_MATRICES); then $(COMPILE_SHADER) -x $< -o $@; \
		else echo 0 >$@; fi

$(SHADER_CODES).c: $(SHADERS:%=$(BUILD)/vulkan/%.spv.h)
	{ echo '#include "device.h"'; \
		for each in $(SHADERS); do \
			printf 'static const uint32_t %s_words[] = {\n#include "%s.spv.h"\n};\n' $$each $$each; \
		done; echo 'const shader_code shader_codes[] = {WEIR_SHADERS(SHADER_CODE)};'; } >$@

$(SHADER_CODES).o: $(SHADER_CODES).c
	$(CC) $(MODULE_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/vulkan/%.o: vulkan/%.c
	@mkdir -p $(@D)
	$(CC) $(MODULE_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/$(MODULE): $(MODULE_OBJECTS)
	$(CC) $(MODULE_FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(VULKAN_LIBS) -o $@

$(BUILD)/parts/gpu_traffic: LIBS += -ldl
$(BUILD)/weir $(BUILD)/tests/gpu/test_gpu: | $(call with,VULKAN,$(BUILD)/$(MODULE))

# The GPU's tests with every model and every failure; CONTRIBUTING.md explains. GPU=NAME runs them on
# a real one, and bench-gpu then also times it.
GPU_TEST := $(BUILD)/tests/gpu/test_gpu
.PHONY: check-gpu check-matrices bench-gpu
check-gpu: $(GPU_TEST) $(BUILD)/weir $(BUILD)/tests/doctor/faults $(VENV)/installed
	$(GPU:%=WEIR_GPU="%") WEIR_GPU_ALL=1 CI=1 $(GPU_TEST)
	$(GPU:%=WEIR_GPU="%") WEIR_GPU_ALL=1 WEIR=$(BUILD)/weir $(VENV)/bin/pytest tests/gpu tests/doctor -n $(N_CPUS)

bench-gpu: check-gpu
	$(if $(GPU),,$(error name a GPU: make bench-gpu GPU=NVIDIA))
	@$(VENV)/bin/python bench/gpu.py --weir $(BUILD)/weir --gpu "$(GPU)" $(BENCH_FLAGS)

# Debian's software device has no matrix units, and its compiler does not know them.
NEWER_SDK := $(abspath $(BUILD))/matrices/sdk
$(NEWER_SDK):
	micromamba create -q -y -p $@ -c conda-forge mesa-lavapipe libvulkan-headers glslang \
		vulkan-validation-layers

check-matrices: $(GPU_TEST) | $(NEWER_SDK)
	@+$(call in_build,matrices) VULKAN_SDK=$(NEWER_SDK) $(BUILD)/matrices/$(MODULE)
	VK_DRIVER_FILES=$$(ls $(NEWER_SDK)/share/vulkan/icd.d/lvp_icd*.json) WEIR_GPU_MATRICES=1 \
		VK_LAYER_PATH=$(NEWER_SDK)/share/vulkan/explicit_layer.d LD_LIBRARY_PATH=$(NEWER_SDK)/lib \
		VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_VALIDATE_SYNC=1 CI=1 \
		WEIR_GPU_MODULE=$(BUILD)/matrices/$(MODULE) $(GPU_TEST) '*_bits_of_*' >$(BUILD)/matrices/log; \
		status=$$?; cat $(BUILD)/matrices/log; ! grep -q 'Validation Error' $(BUILD)/matrices/log && \
		exit $$status

-include $(MODULE_OBJECTS:.o=.d)
