# The build for Windows, made on Debian with MinGW and checked under Wine; docs/windows.md explains.
ifneq ($(FOR_WINDOWS),)
# ---- What a make whose CC is MinGW's adds to the ordinary rules ----

LIBS += -static-libgcc -l:libwinpthread.a -Wl,--stack,8388608
LIBS := $(filter-out -pthread,$(LIBS))
$(BUILD)/apps/common/windows/%.o: CLI_CFLAGS += -Isrc
MANIFEST := $(BUILD)/apps/common/windows/manifest.o
$(MANIFEST): apps/common/windows/weir.manifest
	@mkdir -p $(@D)
	echo '1 24 "$<"' | $(TARGET)-windres --preprocessor=cat -O coff -o $@

PROGRAMS := $(BUILD)/weir $(SCRIPTED) $(IMAGE_PROBE)
$(PROGRAMS): $(MANIFEST)
$(PROGRAMS): private LIBS += -municode -lws2_32 -lbcrypt

$(UNIT_PROGRAMS): $(BUILD)/apps/common/windows/posix.o
$(UNIT_PROGRAMS): private LIBS += -lbcrypt
$(UNIT_PROGRAMS): private CMOCKA_LIBS += $(BUILD)/libweir.a

# The DLL exports what the public header declares, and nothing else.
$(BUILD)/$(SHARED_FILE): $(BUILD)/libweir.def
$(BUILD)/libweir.def: include/weir.h
	@mkdir -p $(@D)
	{ echo EXPORTS; tr '\n' ' ' <$< | grep -oE 'WEIR_API [^#(;]*\(' | \
		sed -nE 's/.*(weir_[a-z0-9_]+)\($$/\1/p' | grep -vx weir_vulkan_driver; } >$@
$(BUILD)/$(SHARED_LINK): $(BUILD)/$(SHARED_FILE)
	@touch $@

# Each GPU's driver installs vulkan-1.dll, and linking needs only the names of its functions.
$(BUILD)/$(MODULE): $(BUILD)/vulkan/module.def $(BUILD)/vulkan/loader.a
$(BUILD)/vulkan/module.def:
	@mkdir -p $(@D)
	printf 'EXPORTS\nweir_vulkan_driver\n' >$@
$(BUILD)/vulkan/loader.a: $(MODULE_OBJECTS)
	{ echo EXPORTS; $(TARGET)-nm -u $^ | grep -oE '\bvk[A-Za-z0-9]+' | sort -u; } >$(@:.a=.def)
	$(TARGET)-dlltool -D vulkan-1.dll -d $(@:.a=.def) -l $@

.PHONY: test-programs
test-programs: $(CHOSEN_PROGRAMS) $(SCRIPTED) $(IMAGE_PROBE)

else
# ---- The targets ----

MINGW := x86_64-w64-mingw32
MINGW_CC ?= $(MINGW)-gcc-posix
WINDOWS := $(BUILD)/windows
WINDOWS_LIBRARIES := $(abspath $(WINDOWS))/libraries
WINDOWS_PACKAGES := curl expat jansson libjpeg-turbo libmicrohttpd libpng1.6 libwebp libzip nettle
WINDOWS_DLLS := $(patsubst %,lib%.dll,curl expat-* jansson jpeg-* microhttpd-* nettle-* png16 webp \
	webpdemux zip)
WINE_PREFIX := $(abspath $(WINDOWS))/prefix
WITH_WINE := sh tests/windows/with_wine.sh $(WINE_PREFIX)

# Each library is built once, from Debian's source package, and its licence marks it as done.
windows_library = $(1:%=$(WINDOWS_LIBRARIES)/licences/%.txt)
$(WINDOWS_LIBRARIES)/sources/fetched:
	sh scripts/unpack_sources.sh $(@D) $(WINDOWS_PACKAGES)
	@touch $@
$(WINDOWS_LIBRARIES)/sources/cmocka:
	sh scripts/unpack_sources.sh $(@D) cmocka
$(call windows_library,cmocka): | $(WINDOWS_LIBRARIES)/sources/cmocka
$(call windows_library,$(WINDOWS_PACKAGES)): | $(WINDOWS_LIBRARIES)/sources/fetched
$(call windows_library,%):
	@echo "Building $* for Windows"
	@+log=$(WINDOWS_LIBRARIES)/$*.log; CC=$(MINGW_CC) sh scripts/windows_library.sh \
		$(WINDOWS_LIBRARIES)/sources/$* $(WINDOWS_LIBRARIES) >$$log 2>&1 || { tail -n 30 $$log; exit 1; }

# These headers are the same on every system, and MinGW must not see Linux's others.
PORTABLE_HEADERS := $(WINDOWS)/headers
$(PORTABLE_HEADERS)/%:
	@mkdir -p $(PORTABLE_HEADERS)/$*
	@ln -sf $(wildcard $(foreach folder,$(HEADER_FOLDERS),$(HEADERS:%=$(folder)/%))) $@ || rmdir $@
$(PORTABLE_HEADERS)/gpu: HEADERS = vulkan vk_video
$(PORTABLE_HEADERS)/gpu: HEADER_FOLDERS = $(or $(VULKAN_SDK),/usr)/include
$(PORTABLE_HEADERS)/optional: HEADERS = $(filter-out histedit.h,$(OPTIONAL_HEADERS))
$(PORTABLE_HEADERS)/optional: HEADER_FOLDERS = /usr/include /usr/include/$(shell $(CC) -print-multiarch)

# $(call for_windows,FOLDER)
for_windows = $(call in_build,$(1)) CC=$(MINGW_CC) AR=$(MINGW)-ar \
	CMOCKA_CFLAGS=-I$(WINDOWS_LIBRARIES)/include CMOCKA_LIBS="-L$(WINDOWS_LIBRARIES)/lib -lcmocka" \
	EMULATOR="env 'WINEPATH=$(WINDOWS_LIBRARIES)/bin;/usr/$(MINGW)/lib' wine"
WINDOWS_PC := $(WINDOWS_LIBRARIES)/lib/pkgconfig:/usr/$(MINGW)/lib/pkgconfig
whole_for_windows = $(call for_windows,windows) VULKAN_CFLAGS="-isystem $(PORTABLE_HEADERS)/gpu" \
	PKG_CONFIG="env PKG_CONFIG_LIBDIR=$(WINDOWS_PC) PKG_CONFIG_PATH= pkg-config"

.PHONY: windows windows-build dist-windows check-windows windows-tests check-windows-quick
windows:
	@$(INSTALL_DEPS) windows
	@$(MAKE) $(SUBMAKE_FLAGS) windows-build

windows-build: $(call windows_library,$(WINDOWS_PACKAGES)) $(PORTABLE_HEADERS)/gpu
	@+$(whole_for_windows) all
	@cd $(WINDOWS_LIBRARIES)/bin && cp -p $(WINDOWS_DLLS) \
		$(addprefix /usr/$(MINGW)/lib/,libwinpthread-1.dll zlib1.dll) $(abspath $(WINDOWS))

dist-windows: windows
	@sh packaging/windows.sh $(BUILD) weir-$(VERSION)-windows-x86_64 $(WINDOWS_PACKAGES)

# The test programs, which can be copied to Windows with the libraries.
windows-tests: windows
	@$(MAKE) $(SUBMAKE_FLAGS) $(call windows_library,cmocka)
	@+$(whole_for_windows) $(SUBMAKE_FLAGS) test-programs

POPPLER := $(abspath $(WINDOWS))/poppler
$(POPPLER):
	micromamba create -q -y -p $@ --platform win-64 -c conda-forge poppler

# Slow: the C tests, the end-to-end tests that have a meaning on Windows, and the zip. ONLY and
# PYTEST_FLAGS narrow it. Wine's Vulkan needs a display.
check-windows: dist-windows windows-tests $(POPPLER)
	@$(INSTALL_DEPS) wine
	@$(MAKE) $(SUBMAKE_FLAGS) $(BUILD)/weir $(VENV)/installed
	+xvfb-run -a $(WITH_WINE) $(whole_for_windows) $(SUBMAKE_FLAGS) unit
	LINUX_WEIR=$(BUILD)/weir WEIR=$(WINDOWS)/weir.exe WINEPATH=$(POPPLER)/Library/bin xvfb-run -a \
		$(WITH_WINE) $(VENV)/bin/pytest \
		$(or $(PYTEST_FLAGS),$(PYTEST_WORKERS) $(addprefix tests/,windows compat e2e gpu server))

# For CI: everything is compiled, and a program without the optional libraries is run.
WINDOWS_QUICK_TESTS := os/ windows/test_ base/ kernels/test_published stream/test_cache prefix/test_folder
quick_for_windows = $(call for_windows,windows/$(1)) CFLAGS=-O0 KERNEL_CFLAGS=-O1
check-windows-quick: $(BUILD)/weir $(VENV)/installed $(call windows_library,cmocka) \
		$(PORTABLE_HEADERS)/optional
	@+$(call quick_for_windows,compiled) CPPFLAGS="-isystem $(PORTABLE_HEADERS)/optional" \
		$(filter-out LIBEDIT=yes,$(FEATURES:%=%=yes)) optional-objects
	@+$(WITH_WINE) $(call quick_for_windows,quick) ONLY="$(WINDOWS_QUICK_TESTS)" all unit
	LINUX_WEIR=$(BUILD)/weir WEIR=$(WINDOWS)/quick/weir.exe $(WITH_WINE) $(VENV)/bin/pytest \
		-n $(N_CPUS) -m quick tests/windows
endif

.PHONY: optional-objects
optional-objects: $(SERVER_OBJECTS) $(IMAGES_OBJECTS) \
	$(patsubst %.c,$(BUILD)/%.o,$(NETWORK_SOURCES) $(DOCX_SOURCES) $(shell grep -rl WEIR_HAVE_ apps/cli --include=*.c))
