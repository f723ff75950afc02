# The tests. Each tests/LAYER/test_*.c is one cmocka program, run from the repository's root.
# `make unit ONLY=json` builds and runs those whose path holds "json"; ONLY may be a list.

CMOCKA_CFLAGS = $(shell pkg-config --cflags cmocka 2>/dev/null)
CMOCKA_LIBS = $(shell pkg-config --libs cmocka 2>/dev/null || echo -lcmocka)
TEST_CFLAGS = $(BASE_CFLAGS) -Isrc -Itests $(CMOCKA_CFLAGS)

# Only GNU-style linkers can put fault_alloc.c between the library and the allocator.
ifneq ($(findstring linux,$(TARGET)),)
TEST_LDFLAGS := $(foreach f,malloc calloc realloc mmap munmap pthread_create,-Wl,--wrap=$(f))
endif

SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/test_*.c))
CHOSEN_PROGRAMS := $(sort $(foreach word,$(or $(ONLY),test_),\
	$(foreach p,$(UNIT_PROGRAMS),$(if $(findstring $(word),$p),$p))))

$(BUILD)/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(UNIT_PROGRAMS): %: %.o $(SUPPORT_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(TEST_LDFLAGS) $^ $(CMOCKA_LIBS) $(LIBS) -o $@

SANITIZED_CFLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer

.PHONY: check check-plain check-sanitized check-model unit e2e
check:
	@$(INSTALL_DEPS) check
	@$(MAKE) $(SUBMAKE_FLAGS) check-plain
	@$(MAKE) $(SUBMAKE_FLAGS) check-sanitized

check-plain: all unit e2e

check-sanitized:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitized CFLAGS="$(SANITIZED_CFLAGS)" \
		KERNEL_CFLAGS=-O2 unit e2e

# Slow: downloads two trained models and PyTorch, and compares with their publishers' libraries.
check-model:
	@$(INSTALL_DEPS) check
	@$(MAKE) $(SUBMAKE_FLAGS) $(BUILD)/weir $(MODEL_VENV)/installed
	WEIR=$(BUILD)/weir $(MODEL_VENV)/bin/pytest -s tests/model $(PYTEST_FLAGS)

unit: $(CHOSEN_PROGRAMS)
	@test -n "$^" || { echo "no unit test matches '$(ONLY)'" >&2; exit 1; }
	@failed=; for program in $^; do echo "$$program"; $$program || failed="$$failed $$program"; \
	done; test -z "$$failed" || { echo "FAILED:$$failed" >&2; exit 1; }

e2e: $(BUILD)/weir $(VENV)/installed
	WEIR=$(BUILD)/weir $(VENV)/bin/pytest $(PYTEST_FLAGS)

-include $(SUPPORT_OBJECTS:.o=.d) $(UNIT_PROGRAMS:=.d)
