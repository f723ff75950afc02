# apps/server, which is built if libmicrohttpd and Jansson are found. SERVER=no leaves it out, and
# `weir serve` then names the packages.
SERVER_CFLAGS := $(call library_cflags,libmicrohttpd)
SERVER := $(or $(call with,JANSSON,$(call finds,microhttpd.h,$(SERVER_CFLAGS))),no)
SERVER_LIBS := $(call with,SERVER,$(call library_libs,libmicrohttpd))
SERVER_PAGE := $(BUILD)/apps/server/page_bytes
SERVER_OBJECTS := $(call with,SERVER,$(SERVER_PAGE).o \
	$(patsubst %.c,$(BUILD)/%.o,$(wildcard apps/server/*.c)))
CLI_CFLAGS += $(call with,SERVER,-DWEIR_HAVE_SERVER $(SERVER_CFLAGS))

# This file's name changes when the libraries come or go, which rebuilds the command.
SERVER_STAMP := $(BUILD)/server-$(SERVER).stamp
$(BUILD)/apps/cli/serve.o: $(SERVER_STAMP)
$(SERVER_STAMP):
	@mkdir -p $(@D)
	@rm -f $(BUILD)/server-*.stamp
	@touch $@

$(SERVER_PAGE).c: apps/server/page/index.html
	@mkdir -p $(@D)
	{ echo '#include "server/page.h"'; echo 'const unsigned char server_page[] = {'; \
		od -An -v -tx1 $< | sed 's/[0-9a-f][0-9a-f]/0x&,/g'; echo '};'; \
		echo 'const size_t server_page_bytes = sizeof server_page;'; } >$@.partial
	@mv $@.partial $@

$(SERVER_PAGE).o: $(SERVER_PAGE).c
	$(CC) $(BASE_CFLAGS) -Iapps $(CPPFLAGS) $(CFLAGS) -c $< -o $@

-include $(SERVER_OBJECTS:.o=.d)
