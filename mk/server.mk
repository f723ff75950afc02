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

# The page takes Markdown, sanitising and highlighting from these packages, where Debian puts them
# or in any other folder laid out as node_modules is. Without them it shows plain text.
JS_MODULES ?= /usr/share/nodejs
PRISM_PARTS := core markup css clike javascript typescript c cpp csharp java kotlin go rust swift \
	python r ruby markup-templating php lua bash powershell sql json yaml toml ini diff docker makefile
PAGE_LIBRARIES := $(wildcard $(addprefix $(JS_MODULES)/,marked/lib/marked.umd.js \
	dompurify/dist/purify.min.js $(PRISM_PARTS:%=prismjs/components/prism-%.min.js)))
PAGE_FILES := $(wildcard apps/server/page/*)
# Its name changes when a library comes or goes.
PAGE_STAMP := $(BUILD)/apps/server/page-$(words $(PAGE_LIBRARIES)).stamp

$(PAGE_STAMP):
	@mkdir -p $(@D)
	@rm -f $(@D)/page-*.stamp
	@touch $@

$(SERVER_PAGE).c: scripts/embed_files.sh $(PAGE_FILES) $(PAGE_LIBRARIES) $(PAGE_STAMP)
	@for each in $(PAGE_LIBRARIES); do cat "$$each"; printf '\n;\n'; done >$(@D)/libraries.js
	sh $< $(PAGE_FILES) $(@D)/libraries.js >$@.partial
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
	@+WEIR_REQUESTS=2000 $(WITH_SANITIZERS) $(SOAK_FLAGS) e2e

-include $(SCRIPTED).d $(SCRIPTED)_completion.d
