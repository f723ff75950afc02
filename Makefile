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

# $(call finds,HEADER,FLAGS)
finds = $(shell $(CC) $(CPPFLAGS) $(2) -include $(1) -E -x c /dev/null >/dev/null 2>&1 && \
	echo yes || echo no)
# $(call with,FEATURE,WORDS)
with = $(if $(filter yes,$($(1))),$(2))

# Each is used if its header is found; HUB=no, JANSSON=no or LIBEDIT=no leaves one out. `weir pull`
# needs libcurl and Jansson, saved conversations need Jansson, and line editing needs libedit.
library_cflags = $(shell pkg-config --cflags $(1) 2>/dev/null)
library_libs = $(shell pkg-config --libs $(1) 2>/dev/null || echo -l$(1:lib%=%))
JANSSON := $(call finds,jansson.h,$(call library_cflags,jansson))
LIBEDIT := $(call finds,histedit.h,$(call library_cflags,libedit))
HUB := $(or $(call with,JANSSON,$(call finds,curl/curl.h,$(call library_cflags,libcurl))),no)
CLI_LIBRARIES := $(call with,HUB,libcurl) $(call with,JANSSON,jansson) $(call with,LIBEDIT,libedit)
CLI_CFLAGS := -Iapps/cli $(foreach each,HUB JANSSON LIBEDIT,$(call with,$(each),-DWEIR_HAVE_$(each))) \
	$(foreach each,$(CLI_LIBRARIES),$(call library_cflags,$(each)))
CLI_LIBS := $(foreach each,$(CLI_LIBRARIES),$(call library_libs,$(each)))
CLI_SOURCES := $(wildcard apps/cli/*.c apps/cli/chat/*.c $(call with,HUB,apps/cli/hub/*.c))
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)

.PHONY: all clean
all: $(BUILD)/weir $(BUILD)/libweir.a $(BUILD)/libweir.so

-include mk/images.mk mk/server.mk

$(BUILD)/src/%.o: src/%.c
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(call source_flags,$<) -MMD -MP -c $< -o $@

$(BUILD)/apps/%.o: apps/%.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $(CLI_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# This file's name changes when the libraries come or go, which rebuilds the program.
CLI_STAMP := $(BUILD)/libraries-$(HUB)-$(JANSSON)-$(LIBEDIT).stamp
$(addprefix $(BUILD)/apps/cli/,pull.o chat/session.o chat/editor.o): $(CLI_STAMP)
$(CLI_STAMP):
	@mkdir -p $(@D)
	@rm -f $(BUILD)/libraries-*.stamp
	@touch $@

$(BUILD)/libweir.a: $(LIB_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/libweir.so: $(LIB_OBJECTS)
	$(CC) -shared $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/weir: $(CLI_OBJECTS) $(IMAGES_OBJECTS) $(SERVER_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CLI_LIBS) $(IMAGES_LIBS) $(SERVER_LIBS) $(LIBS) -o $@

clean:
	rm -rf $(BUILD)

include mk/setup.mk mk/check.mk mk/safety.mk mk/lint.mk mk/arm64.mk bench/bench.mk

-include $(LIB_OBJECTS:.o=.d) $(CLI_OBJECTS:.o=.d)
