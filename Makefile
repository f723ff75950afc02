# `make` needs only a C compiler. BUILD=dir keeps a second build beside the first.
# These files keep to GNU make 3.81 and to BSD's tools, which is what macOS ships.
BUILD ?= build
CFLAGS ?= -O2 -g
KERNEL_CFLAGS ?= -O3

VERSION := $(shell sed -n 's/^.define WEIR_VERSION "\(.*\)"/\1/p' include/weir.h)
# The soname's number. It stays for as long as tests/compat/abi.txt only grows.
ABI_VERSION := 0

include mk/platform.mk

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
# Contraction would let the compiler fuse one copy of a loop and not another, and logits must be
# bit-identical however the work is split.
BASE_CFLAGS := -std=c11 -D_GNU_SOURCE -D_DARWIN_C_SOURCE -ffp-contract=off -fno-math-errno \
	-pthread -Iinclude $(SYSTEM_CFLAGS) $(WARNINGS)
LIB_CFLAGS := $(BASE_CFLAGS) -Isrc -fPIC -fvisibility=hidden
LIBS := -lm -pthread

# The flags of one library source. Kernels are worth the code size of -O3.
source_flags = $(call isa_flags,$(1)) $(if $(filter src/kernels/%,$(1)),$(KERNEL_CFLAGS))

LIB_SOURCES := $(call for_target,$(wildcard src/*/*.c src/*/*/*.c))
SHIPPED := $(patsubst %.txt,$(BUILD)/%_bytes,$(wildcard src/calibration/*.txt))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/%.o) $(SHIPPED:=.o)

# Each is used if its header is found; HUB=no, JANSSON=no or LIBEDIT=no leaves one out. `weir pull`
# needs libcurl, Jansson and Nettle, saved conversations Jansson, and line editing libedit.
JANSSON := $(call finds,jansson.h,$(call library_cflags,jansson))
LIBEDIT := $(call finds,histedit.h,$(call library_cflags,libedit))
NETTLE := $(call finds,nettle/sha2.h,$(call library_cflags,nettle))
CURL := $(call finds,curl/curl.h,$(call library_cflags,libcurl))
HUB := $(if $(filter no,$(JANSSON) $(NETTLE) $(CURL)),no,yes)
CLI_LIBRARIES := $(call with,HUB,libcurl nettle) $(call with,JANSSON,jansson) \
	$(call with,LIBEDIT,libedit)
CLI_CFLAGS := -Iapps -Iapps/cli -Iapps/common/$(SYSTEM) $(SYSTEM_CLI_CFLAGS) -DWEIR_TARGET=\"$(TARGET)\" \
	$(foreach each,HUB JANSSON LIBEDIT,$(call with,$(each),-DWEIR_HAVE_$(each))) \
	$(foreach each,$(CLI_LIBRARIES),$(call library_cflags,$(each)))
CLI_LIBS := $(foreach each,$(CLI_LIBRARIES),$(call library_libs,$(each)))
# Models that are already downloaded are found by their names even without the hub's libraries.
NETWORK_SOURCES := apps/cli/download.c apps/cli/download_preview.c \
	$(filter-out %/names.c %/downloads.c %/places.c %/tags.c,$(wildcard apps/hub/*.c))
CLI_SOURCES := $(filter-out $(if $(call with,HUB,yes),,$(NETWORK_SOURCES)), \
	$(wildcard apps/cli/*.c apps/cli/chat/*.c apps/cli/batch/batch.c apps/hub/*.c apps/common/*.c \
	apps/common/$(SYSTEM)/*.c))
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)
COMMON_OBJECTS := $(filter $(BUILD)/apps/common/%,$(CLI_OBJECTS))

.DELETE_ON_ERROR:
.PHONY: all clean
all: $(BUILD)/weir $(BUILD)/libweir.a $(BUILD)/$(SHARED_LINK)

include mk/documents.mk mk/images.mk mk/server.mk
APP_OBJECTS := $(CLI_OBJECTS) $(IMAGES_OBJECTS) $(SERVER_OBJECTS)

$(BUILD)/src/%.o: src/%.c
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(call source_flags,$<) -MMD -MP -c $< -o $@

$(SHIPPED:=.c): $(BUILD)/%_bytes.c: %.txt
	@mkdir -p $(@D)
	{ echo 'const unsigned char weir_shipped_$(*F)[] = {'; \
		od -An -v -tx1 $< | sed 's/[0-9a-f][0-9a-f]/0x&,/g'; echo '0};'; } >$@

$(SHIPPED:=.o): %.o: %.c
	$(CC) $(LIB_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/apps/%.o: apps/%.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $(CLI_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# This file's name changes when the libraries come or go, which rebuilds the program.
FEATURES := $(patsubst -DWEIR_HAVE_%,%,$(filter -DWEIR_HAVE_%,$(CLI_CFLAGS)))
FEATURE_STAMP := $(BUILD)/features$(shell printf -- -%s $(FEATURES)).stamp
$(APP_OBJECTS): $(FEATURE_STAMP)
$(FEATURE_STAMP):
	@mkdir -p $(@D)
	@rm -f $(BUILD)/features-*.stamp
	@touch $@

$(BUILD)/libweir.a: $(LIB_OBJECTS)
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/$(SHARED_FILE): $(LIB_OBJECTS)
	$(CC) $(SHARED_FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

ifeq ($(FOR_WINDOWS),)
$(BUILD)/$(SHARED_LINK): $(BUILD)/$(SHARED_FILE)
	ln -sf $(SHARED_FILE) $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@
endif

$(BUILD)/weir: $(APP_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CLI_LIBS) $(IMAGES_LIBS) $(SERVER_LIBS) $(LIBS) -o $@

clean:
	rm -rf $(BUILD)

include mk/setup.mk mk/vulkan.mk mk/install.mk mk/check.mk mk/safety.mk mk/hub.mk mk/lint.mk mk/cross.mk \
	mk/mpi.mk mk/windows.mk mk/dist.mk bench/bench.mk

-include $(LIB_OBJECTS:.o=.d) $(APP_OBJECTS:.o=.d)
