# Fuzzing and ThreadSanitizer; docs/testing.md explains them. Each has a build folder of its own.
#   make fuzz [ONLY=json] [FUZZ_SECONDS=600]
FUZZ_CC ?= clang
FUZZ_SECONDS ?= 600
FUZZ_CFLAGS := $(SANITIZED_CFLAGS) -fsanitize=fuzzer-no-link
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_$(ONLY)*.c))
FUZZ_PROGRAMS := $(FUZZ_NAMES:%=$(BUILD)/tests/fuzz/fuzz_%)
FUZZ_SUPPORT := $(patsubst %,$(BUILD)/tests/support/%.o,memory_io replies shared texts)
# No parser calls a kernel, so those are compiled as quickly as can be.
make_fuzzers = @$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) \
	CFLAGS="$(FUZZ_CFLAGS)" KERNEL_CFLAGS="-O0 -g0 -fno-sanitize=all" $(1)

$(FUZZ_PROGRAMS): %: %.o $(FUZZ_SUPPORT) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $^ $(CMOCKA_LIBS) $(LIBS) -o $@

$(BUILD)/seeds/made: tests/fuzz/seeds.py tests/e2e/recipes.py
	$(PYTHON) -B $< $(@D)
	@touch $@

# What a run finds stays in corpus/ for the next one, and a failing input goes to NAME-crash-HASH.
RUN_FUZZERS := $(FUZZ_NAMES:%=run-fuzzer/%)
.PHONY: fuzz check-fuzz check-threads run-fuzzers $(RUN_FUZZERS)
run-fuzzers: $(RUN_FUZZERS)
$(RUN_FUZZERS): run-fuzzer/%: $(BUILD)/tests/fuzz/fuzz_% $(BUILD)/seeds/made
	@mkdir -p $(BUILD)/corpus/$*
	CMOCKA_TEST_ABORT=1 $< $(FUZZ_FLAGS) -timeout=25 -max_len=16384 -dict=$(BUILD)/seeds/$*.dict \
		-artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$* $(BUILD)/seeds/$* \
		2>$(BUILD)/$*.log || { tail -n 60 $(BUILD)/$*.log; exit 1; }

fuzz:
	+$(call make_fuzzers,FUZZ_FLAGS=-max_total_time=$(FUZZ_SECONDS) run-fuzzers)

check-fuzz:
	+$(call make_fuzzers,FUZZ_FLAGS="-seed=1 -runs=2000" run-fuzzers)

-include $(FUZZ_PROGRAMS:=.d)
