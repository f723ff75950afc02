# Other targets and compilers, checked from an x86-64 Debian machine after `make deps`.
.PHONY: check-arm64 check-macos check-clang objects zig

# Pages are of 16 KiB, as on Apple silicon. `make check-arm64 ARM64_TESTS=test_` runs every C test.
ARM64_TESTS ?= kernels/ base/ os/ stream/ source/test_records engine/test_contexts
ARM64_CMOCKA := $(BUILD)/arm64/cmocka
ARM64_LIBRARIES := $(abspath $(ARM64_CMOCKA))/usr/lib/aarch64-linux-gnu
QEMU := qemu-aarch64 -L /usr/aarch64-linux-gnu -p 16384

$(ARM64_CMOCKA):
	sh scripts/unpack_arm64.sh $@ libcmocka-dev libcmocka0

check-arm64: $(ARM64_CMOCKA) $(BUILD)/weir $(VENV)/installed
	@+$(call in_build,arm64) CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar CFLAGS=-O1 \
		KERNEL_CFLAGS=-O2 CMOCKA_CFLAGS=-I$(ARM64_CMOCKA)/usr/include \
		CMOCKA_LIBS="-L$(ARM64_LIBRARIES) -Wl,-rpath,$(ARM64_LIBRARIES) -lcmocka" \
		EMULATOR="$(QEMU) -cpu max" ONLY="$(ARM64_TESTS)" all unit
	WEIR=$(BUILD)/weir ARM64_WEIR=$(BUILD)/arm64/weir QEMU="$(QEMU)" \
		$(VENV)/bin/pytest tests/cross/test_arm64.py -n $(N_CPUS)

# There are no macOS builds of the optional libraries here. So all the code is first compiled
# against their headers, and the program is then linked without them. Nothing is run.
ZIG := $(abspath $(VENV))/bin/python -m ziglang
MACOS_HEADERS := $(BUILD)/macos/headers
OPTIONAL_HEADERS := curl nettle jansson.h jansson_config.h histedit.h microhttpd.h jpeglib.h jconfig.h \
	jmorecfg.h jerror.h png.h pngconf.h pnglibconf.h webp cmocka.h zip.h zipconf.h expat.h expat_external.h
for_macos = ZIG_GLOBAL_CACHE_DIR=$(abspath $(BUILD))/macos/zig \
	ZIG_LOCAL_CACHE_DIR=$(abspath $(BUILD))/macos/zig $(call in_build,macos) \
	CC="$(ZIG) cc -target aarch64-macos" AR="$(ZIG) ar" CFLAGS="-O0 -g0 -fno-sanitize=all" \
	KERNEL_CFLAGS=

zig: $(ZIGLANG)
check-macos: zig
	@mkdir -p $(MACOS_HEADERS)
	@ln -sf $(foreach folder,/usr/include /usr/include/$(shell $(CC) -print-multiarch), \
		$(wildcard $(OPTIONAL_HEADERS:%=$(folder)/%))) $(MACOS_HEADERS)
	@+$(for_macos) CPPFLAGS="-isystem $(MACOS_HEADERS)" $(FEATURES:%=%=yes) objects
	@+$(for_macos) all examples
	MACOS_BUILD=$(BUILD)/macos $(VENV)/bin/pytest tests/cross/test_macos.py

objects: $(APP_OBJECTS) $(SUPPORT_OBJECTS) $(UNIT_PROGRAMS:=.o)

# clang's optimised kernels, and its program against the stored models.
check-clang:
	@+$(call in_build,clang) CC=$(CLANG) CFLAGS=-O0 KERNEL_CFLAGS=-O2 ONLY=kernels/ \
		PYTEST_FLAGS="tests/compat" all unit e2e
