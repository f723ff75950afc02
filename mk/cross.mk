# Other targets and compilers, checked from an x86-64 Debian machine after `make deps`.
.PHONY: check-arm64 check-macos check-clang zig

# Pages are of 16 KiB, as on Apple silicon. `make check-arm64 ARM64_TESTS=test_` runs every C test.
ARM64_TESTS ?= kernels/ base/ os/ stream/ source/test_records engine/test_contexts
ARM64_CMOCKA := $(BUILD)/arm64/cmocka
ARM64_LIBRARIES := $(abspath $(ARM64_CMOCKA))/usr/lib/aarch64-linux-gnu
QEMU := qemu-aarch64 -L /usr/aarch64-linux-gnu -p 16384

$(ARM64_CMOCKA):
	sh scripts/unpack_packages.sh arm64 $@ libcmocka-dev libcmocka0

check-arm64: $(ARM64_CMOCKA) $(BUILD)/weir $(VENV)/installed
	@+$(call in_build,arm64) CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar CFLAGS=-O1 \
		KERNEL_CFLAGS=-O2 CMOCKA_CFLAGS=-I$(ARM64_CMOCKA)/usr/include \
		CMOCKA_LIBS="-L$(ARM64_LIBRARIES) -Wl,-rpath,$(ARM64_LIBRARIES) -lcmocka" \
		EMULATOR="$(QEMU) -cpu max" ONLY="$(ARM64_TESTS)" all unit
	WEIR=$(BUILD)/weir ARM64_WEIR=$(BUILD)/arm64/weir QEMU="$(QEMU)" \
		$(VENV)/bin/pytest tests/cross/test_arm64.py -n $(N_CPUS)

# Nothing is run. There are no macOS builds of the optional libraries here, so Debian's headers stand
# in for theirs, with lists of what Debian's builds export. Every other name must be in libSystem,
# which has the compiler's runtime too.
ZIG = $(wildcard $(abspath $(VENV))/lib/python*/site-packages/ziglang/zig)
MACOS := $(BUILD)/macos
OPTIONAL_HEADERS := curl nettle jansson.h jansson_config.h histedit.h microhttpd.h jpeglib.h jconfig.h \
	jmorecfg.h jerror.h png.h pngconf.h pnglibconf.h webp cmocka.h zip.h zipconf.h expat.h expat_external.h
MACOS_STUBS := $(patsubst %,$(MACOS)/stubs/lib%.tbd, \
	curl nettle jansson edit microhttpd jpeg png webp webpdemux cmocka zip expat vulkan)

$(MACOS_STUBS): $(MACOS)/stubs/%.tbd:
	@mkdir -p $(@D)
	@{ printf -- '--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\n'; \
		printf 'install-name: "@rpath/$*.dylib"\nexports:\n  - targets: [ arm64-macos ]\n'; \
		nm -D --defined-only --without-symbol-versions $$($(CC) -print-file-name=$*.so) | \
			awk '$$2 != "A" { printf "%s_%s", n++ ? ", " : "    symbols: [ ", $$3 }'; \
		printf ' ]\n...\n'; } >$@

zig: $(ZIGLANG)
check-macos: zig $(MACOS_STUBS)
	@mkdir -p $(MACOS)/headers
	@ln -sf $(foreach folder,/usr/include /usr/include/$(shell $(CC) -print-multiarch), \
		$(wildcard $(addprefix $(folder)/,$(OPTIONAL_HEADERS) vulkan vk_video))) $(MACOS)/headers
	@+ZIG_GLOBAL_CACHE_DIR=$(abspath $(MACOS))/zig ZIG_LOCAL_CACHE_DIR=$(abspath $(MACOS))/zig \
		$(call in_build,macos) CC="$(ZIG) cc -target aarch64-macos" AR="$(ZIG) ar" \
		CFLAGS="-O0 -g0 -fno-sanitize=all" KERNEL_CFLAGS= CPPFLAGS="-isystem $(MACOS)/headers" \
		LDFLAGS="-L$(MACOS)/stubs -rtlib=none" $(FEATURES:%=%=yes) VULKAN=yes VULKAN_SDK= \
		all examples unit-programs
	MACOS_BUILD=$(MACOS) $(VENV)/bin/pytest tests/cross/test_macos.py

# clang's optimised kernels, and its program against the stored models.
check-clang:
	@+$(call in_build,clang) CC=$(CLANG) CFLAGS=-O0 KERNEL_CFLAGS=-O2 ONLY=kernels/ \
		PYTEST_FLAGS="tests/compat" all unit e2e
