# apps/server, which is built if libmicrohttpd and Jansson are found. SERVER=no leaves it out, and
# `weir serve` then names the packages.
SERVER_CFLAGS := $(call library_cflags,libmicrohttpd)
SERVER := $(or $(call with,JANSSON,$(call finds,microhttpd.h,$(SERVER_CFLAGS))),no)
SERVER_LIBS := $(call with,SERVER,$(call library_libs,libmicrohttpd))
SERVER_PAGE := $(BUILD)/apps/server/page_bytes
BATCH_SOURCES := $(filter-out %/batch.c,$(wildcard apps/cli/batch/*.c))
SERVER_OBJECTS := $(call with,SERVER,$(SERVER_PAGE).o \
	$(patsubst %.c,$(BUILD)/%.o,$(wildcard apps/server/*.c) $(BATCH_SOURCES)))
CLI_CFLAGS += $(call with,SERVER,-DWEIR_HAVE_SERVER $(SERVER_CFLAGS))

$(SERVER_PAGE).c: apps/server/page/index.html
	@mkdir -p $(@D)
	{ echo '#include "server/page.h"'; echo 'const unsigned char server_page[] = {'; \
		od -An -v -tx1 $< | sed 's/[0-9a-f][0-9a-f]/0x&,/g'; echo '};'; \
		echo 'const size_t server_page_bytes = sizeof server_page;'; } >$@.partial
	@mv $@.partial $@

$(SERVER_PAGE).o: $(SERVER_PAGE).c
	$(CC) $(BASE_CFLAGS) -Iapps $(CPPFLAGS) $(CFLAGS) -c $< -o $@

# The program again, with tests/server/scripted.c in the place of the library's sampling.
SCRIPTED := $(BUILD)/tests/server/scripted
$(SCRIPTED)_completion.o: src/conversation/completion.c
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) $(CPPFLAGS) $(CFLAGS) -Dweir_generation_next=scripted_next -MMD -MP -c $< -o $@
$(SCRIPTED): $(SCRIPTED).o $(SCRIPTED)_completion.o $(CLI_OBJECTS) $(IMAGES_OBJECTS) \
		$(SERVER_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CLI_LIBS) $(IMAGES_LIBS) $(SERVER_LIBS) $(LIBS) -o $@
e2e: $(call with,SERVER,$(SCRIPTED))

# 2,000 mixed requests: within a tight budget, and then under the sanitizers.
SOAK_FLAGS := PYTEST_FLAGS="-s tests/server/test_load.py"
.PHONY: check-soak
check-soak:
	@+WEIR_REQUESTS=2000 $(MAKE) --no-print-directory $(SOAK_FLAGS) e2e
	@+WEIR_REQUESTS=2000 $(call in_build,sanitized) CFLAGS="$(SANITIZED_CFLAGS)" KERNEL_CFLAGS= \
		PYTEST_MARKS="not plain" $(SOAK_FLAGS) e2e

-include $(SCRIPTED).d $(SCRIPTED)_completion.d
