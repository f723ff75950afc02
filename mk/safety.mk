# Fuzzing and ThreadSanitizer; CONTRIBUTING.md explains them. Each has a build folder of its own.
#   make fuzz [ONLY=json] [FUZZ_SECONDS=600]
CLANG ?= clang
FUZZ_SECONDS ?= 600
FUZZ_CFLAGS := $(SANITIZED_CFLAGS) -fsanitize=fuzzer-no-link
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_$(ONLY)*.c))
FUZZ_PROGRAMS := $(FUZZ_NAMES:%=$(BUILD)/tests/fuzz/fuzz_%)
FUZZ_SUPPORT := $(patsubst %,$(BUILD)/tests/support/%.o,fault_io memory_io replies rig shared texts \
	posix/system)
THREADED_TESTS := os/test_pool stream/test_cache stream/test_storage engine/test_threads \
	engine/test_batching prefix/test_sharing embed/test_embedder convert/test_fidelity calibration/test_feedback

# The vector kernels take longer to instrument than all the rest. No parser calls them, and the
# scalar ones stand in for them under ThreadSanitizer.
QUICK_KERNELS = $(if $(call isa_flags,$<),-O0 -g0 -fno-sanitize=all)
# $(call with_clang,FOLDER,CFLAGS)
with_clang = $(call in_build,$(1)) CC=$(CLANG) CFLAGS="$(2)" KERNEL_CFLAGS='$$(QUICK_KERNELS)'
# Older sanitizers cannot start under the wide address randomisation of newer Linux kernels.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

$(FUZZ_PROGRAMS): %: %.o $(FUZZ_SUPPORT) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $(filter %.o,$^) $(BUILD)/libweir.a \
		$(FUZZ_LIBS) $(CMOCKA_LIBS) $(LIBS) -o $@

# These fuzz the program's own parsers.
PROGRAM_FUZZERS := $(addprefix $(BUILD)/tests/fuzz/fuzz_,batch docx files server)
$(PROGRAM_FUZZERS): $(filter-out %/main.o,$(CLI_OBJECTS)) $(IMAGES_OBJECTS) $(SERVER_OBJECTS)
$(PROGRAM_FUZZERS): FUZZ_LIBS = $(CLI_LIBS) $(IMAGES_LIBS) $(SERVER_LIBS)
$(PROGRAM_FUZZERS:=.o): TEST_CFLAGS += $(CLI_CFLAGS)

$(BUILD)/seeds/made: tests/fuzz/seeds.py tests/e2e/recipes.py
	$(PYTHON) -B $< $(@D)
	@touch $@

# What a run finds stays in corpus/ for the next one, and a failing input goes to NAME-crash-HASH.
RUN_FUZZERS := $(FUZZ_NAMES:%=run-fuzzer/%)
.PHONY: fuzz check-fuzz check-threads check-program-threads run-fuzzers $(RUN_FUZZERS)
run-fuzzers: $(RUN_FUZZERS)
$(RUN_FUZZERS): run-fuzzer/%: $(BUILD)/tests/fuzz/fuzz_% $(BUILD)/seeds/made
	@mkdir -p $(BUILD)/corpus/$*
	CMOCKA_TEST_ABORT=1 $(FIXED_ADDRESSES) $< $(FUZZ_FLAGS) -timeout=25 -max_len=16384 \
		-dict=$(BUILD)/seeds/$*.dict -artifact_prefix=$(BUILD)/$*- \
		$(BUILD)/corpus/$* $(BUILD)/seeds/$* 2>$(BUILD)/$*.log || \
		{ tail -n 60 $(BUILD)/$*.log; exit 1; }

fuzz:
	@+$(call with_clang,fuzz,$(FUZZ_CFLAGS)) FUZZ_FLAGS=-max_total_time=$(FUZZ_SECONDS) run-fuzzers

check-fuzz:
	@+$(call with_clang,fuzz,$(FUZZ_CFLAGS)) FUZZ_FLAGS="-seed=1 -runs=5000" run-fuzzers

WITH_THREAD_SANITIZER = TSAN_OPTIONS=halt_on_error=1 $(FIXED_ADDRESSES) \
	$(call with_clang,threads,-O1 -g1 -fsanitize=thread)

check-threads:
	@+$(WITH_THREAD_SANITIZER) ONLY="$(THREADED_TESTS)" unit

# Without TZ, each tzset frees memory under a lock of glibc's that the sanitizer cannot see.
check-program-threads:
	@+TZ=UTC $(WITH_THREAD_SANITIZER) PYTEST_MARKS="not plain" \
		PYTEST_FLAGS="tests/server $(wildcard tests/e2e/test_pull*.py)" e2e

-include $(FUZZ_PROGRAMS:=.d)
