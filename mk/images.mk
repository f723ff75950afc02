# apps/images, for every program. Each decoder is built if its library's header is found; JPEG=no,
# PNG=no or WEBP=no leaves one out, and a file of that kind then gets a message naming the package.

JPEG := $(call finds,jpeglib.h,$(call library_cflags,libjpeg))
PNG := $(call finds,png.h,$(call library_cflags,libpng))
WEBP := $(call finds,webp/demux.h,$(call library_cflags,libwebpdemux))

IMAGE_CODECS := $(foreach codec,JPEG PNG WEBP,$(call with,$(codec),$(codec)))
IMAGE_LIBRARIES_JPEG := libjpeg
IMAGE_LIBRARIES_PNG := libpng
IMAGE_LIBRARIES_WEBP := libwebpdemux libwebp
IMAGE_LIBRARIES := $(foreach codec,$(IMAGE_CODECS),$(IMAGE_LIBRARIES_$(codec)))
IMAGES_CFLAGS := $(IMAGE_CODECS:%=-DWEIR_HAVE_%) $(call library_cflags,$(IMAGE_LIBRARIES))
IMAGES_LIBS := $(call library_libs,$(IMAGE_LIBRARIES))
IMAGES_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard apps/images/*.c))
CLI_CFLAGS += $(IMAGES_CFLAGS)

# The end-to-end tests look at decoded pixels, and inside the tower, through this program.
IMAGE_PROBE := $(BUILD)/tests/vision/probe
$(IMAGE_PROBE).o: TEST_CFLAGS += -Iapps
$(IMAGE_PROBE): $(IMAGE_PROBE).o $(IMAGES_OBJECTS) $(COMMON_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(IMAGES_LIBS) $(LIBS) -o $@
e2e: $(IMAGE_PROBE)

# Times the vision tower; docs/performance.md explains.
.PHONY: bench-vision
bench-vision: all
	@$(MAKE) -s $(VENV)/installed
	@$(VENV)/bin/python bench/vision.py --build $(BUILD) $(BENCH_FLAGS)

-include $(IMAGE_PROBE).d
