# The tests. Each tests/LAYER/test_*.c is one cmocka program, run from the repository's root.
# `make unit ONLY=json` builds and runs those whose path holds "json"; ONLY may be a list.

CMOCKA_CFLAGS = $(call library_cflags,cmocka)
CMOCKA_LIBS = $(call library_libs,cmocka)
TEST_CFLAGS = $(BASE_CFLAGS) $(SYSTEM_CLI_CFLAGS) -Isrc -Itests $(CMOCKA_CFLAGS) \
	-DWEIR_MODULE_PATH=\"$(BUILD)/$(MODULE)\"

# Only GNU-style linkers can put fault_alloc.c between the library and the allocator.
ifneq ($(findstring linux,$(TARGET)),)
TEST_LDFLAGS := $(foreach f,malloc calloc realloc mmap munmap pthread_create,-Wl,--wrap=$(f))
CMOCKA_LIBS += -ldl
endif

SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c \
	tests/support/$(SYSTEM)/*.c))
UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(call for_target,$(wildcard tests/*/test_*.c)))
CHOSEN_PROGRAMS := $(sort $(foreach word,$(or $(ONLY),test_),\
	$(foreach p,$(UNIT_PROGRAMS),$(if $(findstring $(word),$p),$p))))

$(BUILD)/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(UNIT_PROGRAMS): %: %.o $(SUPPORT_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(TEST_LDFLAGS) $^ $(CMOCKA_LIBS) $(LIBS) -o $@

# The program again, on a machine that tests/doctor/faults.c breaks as the environment says.
FAULTY := $(BUILD)/tests/doctor/faults
$(FAULTY): $(FAULTY).o $(APP_OBJECTS) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(foreach f,open pread madvise weir_model_open weir_feed,-Wl,--wrap=$(f)) \
		$^ $(CLI_LIBS) $(IMAGES_LIBS) $(SERVER_LIBS) $(LIBS) -o $@
e2e: $(if $(PYTEST_MARKS),,$(if $(TEST_LDFLAGS),$(FAULTY)))

EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
$(EXAMPLES): $(BUILD)/%: %.c include/weir.h $(BUILD)/libweir.a
	@mkdir -p $(@D)
	$(CC) -std=c11 -Iinclude $(WARNINGS) $(CFLAGS) $(LDFLAGS) $< $(BUILD)/libweir.a $(LIBS) -o $@

# -g1 gives reports their line numbers, at a fraction of the time and disk that -g takes.
SANITIZED_CFLAGS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer
# Many tests mostly wait, so there are more workers than CPUs.
PYTEST_WORKERS = -n $(shell n=$(N_CPUS); echo $$((n < 8 ? n + 1 : 8))) --dist loadfile --durations 15
# $(call in_build,FOLDER) is a make with a build folder of its own.
in_build = $(MAKE) --no-print-directory BUILD=$(BUILD)/$(1)
# These four checks nearly double the vector kernels' code. Their loads are unaligned ones, and a
# wild pointer there is left to AddressSanitizer. The scalar kernels keep every check.
LIGHTER_KERNELS = $(if $(call isa_flags,$<), \
	$(addprefix -fno-sanitize=,null alignment pointer-overflow object-size))
WITH_SANITIZERS = $(call in_build,sanitized) CFLAGS="$(SANITIZED_CFLAGS)" \
	KERNEL_CFLAGS='$$(LIGHTER_KERNELS)' PYTEST_MARKS="not plain"

.PHONY: check check-plain check-sanitized check-model check-gguf check-agents check-schemas
.PHONY: coverage examples unit-programs unit e2e abi
check:
	@$(INSTALL_DEPS) check
	@$(MAKE) $(SUBMAKE_FLAGS) check-plain
	@$(MAKE) $(SUBMAKE_FLAGS) check-sanitized

check-plain: all unit e2e

check-sanitized:
	@+$(WITH_SANITIZERS) unit e2e

# Counters are atomic, or threads would lose counts. In the kernels that would be too slow.
COVERAGE_FLOOR := 90
coverage:
	@$(INSTALL_DEPS) check
	@$(MAKE) $(SUBMAKE_FLAGS) $(GCOVR)
	@mkdir -p $(BUILD)/coverage && find $(BUILD)/coverage -name '*.gcda' -exec rm {} +
	@+$(call in_build,coverage) $(SUBMAKE_FLAGS) -k PYTEST_MARKS="not plain" \
		CFLAGS="-O1 --coverage -fprofile-update=atomic" KERNEL_CFLAGS=-fprofile-update=single \
		unit e2e; tests=$$?; \
	$(VENV)/bin/gcovr $(BUILD)/coverage/src --filter src/ --gcov-ignore-parse-errors all \
		--merge-mode-functions merge-use-line-min --merge-lines --sort uncovered-number --txt - \
		--html-single-page --html-details $(BUILD)/coverage/index.html \
		--fail-under-line $(COVERAGE_FLOOR) && exit $$tests

# Records additions to the public header. It refuses a change that would break existing programs.
abi: $(VENV)/installed
	CC="$(CC)" $(VENV)/bin/python scripts/abi.py $(ABI_FLAGS) include/weir.h tests/compat/abi.txt

# Slow: downloads two trained models and PyTorch, and compares with their publishers' libraries.
check-model:
	@$(INSTALL_DEPS) check
	@$(MAKE) $(SUBMAKE_FLAGS) $(BUILD)/weir $(MODEL_VENV)/installed
	WEIR=$(BUILD)/weir $(MODEL_VENV)/bin/pytest -s tests/model $(PYTEST_FLAGS)

# Slow: compares with llama.cpp. LLAMA_CPP is a copy of its source, and its programs are on PATH.
check-gguf: $(BUILD)/weir $(MODEL_VENV)/installed
	@test -n "$(LLAMA_CPP)" || { echo "give LLAMA_CPP=FOLDER, llama.cpp's source" >&2; exit 1; }
	WEIR=$(BUILD)/weir LLAMA_CPP=$(LLAMA_CPP) $(MODEL_VENV)/bin/pytest -s \
		tests/model/against_llama_cpp.py tests/model/gguf_trained.py $(PYTEST_FLAGS)

# Slow: installs Codex and Claude Code, about 800 MB, and has each finish a session on loopback.
check-agents: $(BUILD)/weir $(SCRIPTED) $(VENV)/installed $(AGENTS_VENV)/installed
	WEIR=$(BUILD)/weir AGENTS_VENV=$(AGENTS_VENV) $(VENV)/bin/pytest -s \
		tests/server/real_agents.py $(PYTEST_FLAGS)

# Slow: fails unless 90% of the schemas in a folder compile under strict, and every reply is valid.
check-schemas: $(BUILD)/$(SHARED_LINK) $(VENV)/installed
	@test -d "$(SCHEMAS)" || { echo "give SCHEMAS=FOLDER, a folder of JSON Schemas" >&2; exit 1; }
	PYTHONPATH=tests/e2e $(VENV)/bin/python tests/constraint/corpus.py $< "$(SCHEMAS)" $(SCHEMAS_FLAGS)

examples: $(EXAMPLES)
unit-programs: $(CHOSEN_PROGRAMS)

# Each program's output is shown in one piece, and a failure does not stop the others.
UNIT_RUNS := $(CHOSEN_PROGRAMS:=.run)
.PHONY: $(UNIT_RUNS)
$(UNIT_RUNS): %.run: %
	@rm -f $<.failed; { echo $<; $(EMULATOR) $<$(EXE) || touch $<.failed; } >$<.log 2>&1; cat $<.log

unit: $(UNIT_RUNS)
	@test -n "$^" || { echo "no unit test matches '$(ONLY)'" >&2; exit 1; }
	@failed=; for each in $(CHOSEN_PROGRAMS); do test ! -f $$each.failed || failed="$$failed $$each"; \
	done; test -z "$$failed" || { echo "FAILED:$$failed" >&2; exit 1; }

e2e: $(BUILD)/weir $(EXAMPLES) $(VENV)/installed $(if $(PYTEST_MARKS),,$(BUILD)/$(SHARED_LINK))
	WEIR=$(BUILD)/weir $(VENV)/bin/pytest -m "$(PYTEST_MARKS)" \
		$(or $(PYTEST_FLAGS),$(PYTEST_WORKERS))

-include $(SUPPORT_OBJECTS:.o=.d) $(UNIT_PROGRAMS:=.d) $(FAULTY).d
