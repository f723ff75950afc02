# What differs between targets: instruction sets, shared libraries, and where packages live.
TARGET := $(shell $(CC) -dumpmachine 2>/dev/null)
FOR_X86 := $(filter x86_64%,$(TARGET))
FOR_ARM := $(filter aarch64% arm64%,$(TARGET))
FOR_MACOS := $(findstring darwin,$(TARGET))$(findstring macos,$(TARGET))
FOR_WINDOWS := $(findstring mingw,$(TARGET))

# Not empty if this machine cannot run what CC makes.
HOST := $(shell uname -sm)
same = $(if $(1),$(if $(2),yes),$(if $(2),,yes))
CROSS := $(strip $(if $(and $(call same,$(FOR_WINDOWS),$(findstring _NT-,$(HOST))), \
	$(call same,$(FOR_MACOS),$(filter Darwin,$(HOST))), \
	$(call same,$(FOR_ARM),$(filter aarch64 arm64,$(HOST)))),,$(TARGET)))

# A file named *_LEVEL.c is built for that instruction set and reached only after a CPU check.
ISA_FLAGS_sse42 := -msse4.2
ISA_FLAGS_pclmul := -mpclmul
ISA_FLAGS_vpclmul := -mavx2 -mpclmul -mvpclmulqdq
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avxvnni := $(ISA_FLAGS_avx2) -mavxvnni
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi \
	-mavx512vnni
ifeq ($(FOR_MACOS),)
ISA_FLAGS_armcrc := -march=armv8-a+crc
ISA_FLAGS_neon := -march=armv8.2-a+dotprod
ISA_FLAGS_i8mm := -march=armv8.2-a+dotprod+i8mm
else
# The default there is the M1, which has the rest; -march would take its tuning away.
ISA_FLAGS_i8mm := -Xclang -target-feature -Xclang +i8mm
endif
OTHER_LEVELS := $(if $(FOR_X86),,x86 sse42 pclmul vpclmul avx2 avxvnni avx512) \
	$(if $(FOR_ARM),,armcrc neon i8mm)
isa_flags = $(ISA_FLAGS_$(lastword $(subst _, ,$(basename $(notdir $(1))))))

# A folder named posix or windows holds one system's side of a header that both share.
SYSTEM := $(if $(FOR_WINDOWS),windows,posix)
OTHER_SYSTEM := $(if $(FOR_WINDOWS),posix,windows)
# $(call for_target,SOURCES) leaves out those of other systems and instruction sets.
for_target = $(foreach each,$(filter-out $(OTHER_LEVELS:%=\%_%.c),$(1)), \
	$(if $(findstring /$(OTHER_SYSTEM)/,$(each)),,$(each)))
ifneq ($(FOR_WINDOWS),)
SYSTEM_CFLAGS := -D_FILE_OFFSET_BITS=64 -DWIN32_LEAN_AND_MEAN -DNOGDI -DNTDDI_VERSION=0x0A000007 \
	-include src/os/windows/libc.h
SYSTEM_CLI_CFLAGS := -include apps/common/windows/posix.h
EXE := .exe
endif

# SHARED_LINK is what -lweir finds, SONAME what a program then asks for, and SHARED_FILE the file.
ifneq ($(FOR_WINDOWS),)
SHARED_LINK := libweir.dll.a
SHARED_FILE := libweir.dll
SHARED_FLAGS = -shared -Wl,--out-implib,$(BUILD)/$(SHARED_LINK)
else ifeq ($(FOR_MACOS),)
SHARED_LINK := libweir.so
SONAME := libweir.so.$(ABI_VERSION)
SHARED_FILE := libweir.so.$(VERSION)
SHARED_FLAGS := -shared -Wl,-soname,$(SONAME)
else
SHARED_LINK := libweir.dylib
SONAME := libweir.$(ABI_VERSION).dylib
SHARED_FILE := libweir.$(VERSION).dylib
SHARED_FLAGS := -dynamiclib -Wl,-install_name,@rpath/$(SONAME) -Wl,-current_version,$(VERSION) \
	-Wl,-compatibility_version,$(ABI_VERSION).1.0
endif

# Apple's compiler does not look in /opt/homebrew, and pkg-config may not be installed.
ifeq ($(CROSS)$(filter Darwin,$(HOST)),Darwin)
HOMEBREW := $(or $(HOMEBREW_PREFIX),$(shell brew --prefix 2>/dev/null),$(wildcard /opt/homebrew))
endif

PKG_CONFIG ?= $(if $(CROSS),$(CROSS)-)pkg-config
# These take pkg-config's names, and guess where it has no answer.
library_cflags = $(shell $(PKG_CONFIG) --cflags $(1) 2>/dev/null || \
	echo $(HOMEBREW:%=-I%/include))
library_libs = $(shell $(PKG_CONFIG) --libs $(1) 2>/dev/null || \
	echo $(HOMEBREW:%=-L%/lib) $(addprefix -l,$(1:lib%=%)))

# $(call finds,HEADER,FLAGS) is yes or no. A cross compiler may see this machine's headers without
# having their libraries, so it finds nothing unless the target has a pkg-config.
MAY_LOOK := $(if $(CROSS),command -v $(firstword $(PKG_CONFIG)) >/dev/null,true)
finds = $(shell $(MAY_LOOK) && $(CC) $(CPPFLAGS) $(2) -include $(1) -E -x c /dev/null \
	>/dev/null 2>&1 && echo yes || echo no)
# $(call with,FEATURE,WORDS)
with = $(if $(filter yes,$($(1))),$(2))
