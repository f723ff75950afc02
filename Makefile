# `make` needs only a C compiler. BUILD=dir keeps a second build beside the first.
BUILD ?= build
CFLAGS ?= -O2 -g
KERNEL_CFLAGS ?= -O3

TARGET := $(shell $(CC) -dumpmachine 2>/dev/null)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
# Contraction would let the compiler fuse one copy of a loop and not another, and logits must be
# bit-identical however the work is split.
BASE_CFLAGS := -std=c11 -D_GNU_SOURCE -D_DARWIN_C_SOURCE -ffp-contract=off -fno-math-errno \
	-pthread -Iinclude $(WARNINGS)
LIB_CFLAGS := $(BASE_CFLAGS) -Isrc -fPIC -fvisibility=hidden
LIBS := -lm -pthread

# A file named *_LEVEL.c is built for that instruction set and reached only after a CPU check.
ISA_FLAGS_sse42 := -msse4.2
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avxvnni := $(ISA_FLAGS_avx2) -mavxvnni
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi \
	-mavx512vnni
ISA_FLAGS_armcrc := -march=armv8-a+crc
ISA_FLAGS_neon := -march=armv8.2-a+dotprod
ISA_FLAGS_i8mm := -march=armv8.2-a+dotprod+i8mm
X86_LEVELS := sse42 avx2 avxvnni avx512
ARM_LEVELS := armcrc neon i8mm
OTHER_LEVELS := $(if $(filter x86_64%,$(TARGET)),,$(X86_LEVELS)) \
	$(if $(filter aarch64% arm64%,$(TARGET)),,$(ARM_LEVELS))
isa_flags = $(ISA_FLAGS_$(lastword $(subst _, ,$(basename $(notdir $(1))))))
# The flags of one library source. Kernels are worth the code size of -O3.
source_flags = $(call isa_flags,$(1)) $(if $(filter src/kernels/%,$(1)),$(KERNEL_CFLAGS))

LIB_SOURCES := $(filter-out $(OTHER_LEVELS:%=\%_%.c),$(wildcard src/*/*.c))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/%.o)

# `weir pull` is built if the headers of libcurl and Jansson are found. HUB=no leaves it out.
HUB_CFLAGS := $(shell pkg-config --cflags libcurl jansson 2>/dev/null)
HUB_LIBS := $(shell pkg-config --libs libcurl jansson 2>/dev/null || echo -lcurl -ljansson)
HUB := $(shell $(CC) $(CPPFLAGS) $(HUB_CFLAGS) -include curl/curl.h -include jansson.h -E -x c \
	/dev/null >/dev/null 2>&1 && echo yes || echo no)
with_hub = $(if $(filter yes,$(HUB)),$(1))
CLI_CFLAGS := -Iapps/cli $(call with_hub,-DWEIR_HAVE_HUB $(HUB_CFLAGS))
CLI_SOURCES := $(wildcard apps/cli/*.c $(call with_hub,apps/cli/hub/*.c))
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)

.PHONY: all clean
all: $(BUILD)/weir $(BUILD)/libweir.a $(BUILD)/libweir.so

-include mk/images.mk

$(BUILD)/src/%.o: src/%.c
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(call source_flags,$<) -MMD -MP -c $< -o $@

$(BUILD)/apps/%.o: apps/%.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $(CLI_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# This file's name changes when the libraries come or go, which rebuilds the program.
$(BUILD)/apps/cli/pull.o: $(BUILD)/hub-$(HUB).stamp
$(BUILD)/hub-$(HUB).stamp:
	@mkdir -p $(@D)
	@rm -f $(BUILD)/hub-*.stamp
	@touch $@

$(BUILD)/libweir.a: $(LIB_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/libweir.so: $(LIB_OBJECTS)
	$(CC) -shared $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/weir: $(CLI_OBJECTS) $(IMAGES_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(call with_hub,$(HUB_LIBS)) $(IMAGES_LIBS) $(LIBS) -o $@

clean:
	rm -rf $(BUILD)

include mk/setup.mk mk/check.mk mk/safety.mk mk/lint.mk bench/bench.mk

-include $(LIB_OBJECTS:.o=.d) $(CLI_OBJECTS:.o=.d)
