# apps/images, for every program. Each decoder is built if its library's header is found; JPEG=no,
# PNG=no or WEBP=no leaves one out, and a file of that kind then gets a message naming the package.

# $(call has_header,PKG_CONFIG_NAME,HEADER)
has_header = $(shell $(CC) $(CPPFLAGS) $(shell pkg-config --cflags $(1) 2>/dev/null) -include $(2) \
	-E -x c /dev/null >/dev/null 2>&1 && echo yes || echo no)
JPEG := $(call has_header,libjpeg,jpeglib.h)
PNG := $(call has_header,libpng,png.h)
WEBP := $(call has_header,libwebpdemux,webp/demux.h)

IMAGE_CODECS := $(foreach codec,JPEG PNG WEBP,$(if $(filter yes,$($(codec))),$(codec)))
IMAGE_LIBRARIES_JPEG := libjpeg
IMAGE_LIBRARIES_PNG := libpng
IMAGE_LIBRARIES_WEBP := libwebpdemux libwebp
IMAGE_LIBRARIES := $(foreach codec,$(IMAGE_CODECS),$(IMAGE_LIBRARIES_$(codec)))
IMAGES_CFLAGS := -Iapps $(IMAGE_CODECS:%=-DWEIR_HAVE_%) \
	$(shell pkg-config --cflags $(IMAGE_LIBRARIES) 2>/dev/null)
IMAGES_LIBS := $(shell pkg-config --libs $(IMAGE_LIBRARIES) 2>/dev/null || \
	echo $(IMAGE_LIBRARIES:lib%=-l%))
IMAGES_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard apps/images/*.c))
CLI_CFLAGS += $(IMAGES_CFLAGS)

# This file's name changes when a library comes or goes, which rebuilds the decoders.
IMAGES_STAMP := $(BUILD)/images-$(JPEG)-$(PNG)-$(WEBP).stamp
$(IMAGES_OBJECTS): $(IMAGES_STAMP)
$(IMAGES_STAMP):
	@mkdir -p $(@D)
	@rm -f $(BUILD)/images-*.stamp
	@touch $@

# The end-to-end tests look at decoded pixels, and inside the tower, through this program.
IMAGE_PROBE := $(BUILD)/tests/vision/probe
$(IMAGE_PROBE).o: TEST_CFLAGS += -Iapps
$(IMAGE_PROBE): $(IMAGE_PROBE).o $(IMAGES_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(IMAGES_LIBS) $(LIBS) -o $@
e2e: $(IMAGE_PROBE)

# Times the vision tower; docs/images.md explains.
.PHONY: bench-vision
bench-vision: all
	@$(MAKE) -s $(VENV)/installed
	@$(VENV)/bin/python bench/vision.py --build $(BUILD) $(BENCH_FLAGS)

-include $(IMAGES_OBJECTS:.o=.d) $(IMAGE_PROBE).d
