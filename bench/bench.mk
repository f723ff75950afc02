# The benchmarks; bench/README.md explains them. Rivals are named by path and never built here.
#   make bench [WASTE=dir] [LLAMA_BIN=dir] [BENCH_FLAGS='--cases decode-cached']
#   make bench TRAINED=container [IK_BIN=dir IK_MODEL=gguf]
#   make quality CHECKPOINT=dir [LLAMA_BIN=dir LLAMA_SOURCE=dir [IK_BIN=dir IK_SOURCE=dir]]
#   make quality-kv MODEL=container [BENCH_FLAGS='--positions 4096']
BENCH_PYTHON ?= $(VENV)/bin/python

bench_option = $(if $(2),$(1) "$(2)")
BENCH_NEEDS := $(BUILD)/weir $(if $(filter $(VENV)/%,$(BENCH_PYTHON)),$(VENV)/installed)
BENCH_ENGINES = --weir $(BUILD)/weir $(call bench_option,--llama-bin,$(LLAMA_BIN))

.PHONY: bench quality quality-kv
bench: $(BENCH_NEEDS)
	@$(BENCH_PYTHON) bench/speed.py $(BENCH_ENGINES) $(call bench_option,--waste,$(WASTE)) \
		$(call bench_option,--trained,$(TRAINED)) $(call bench_option,--ik-bin,$(IK_BIN)) \
		$(call bench_option,--ik-model,$(IK_MODEL)) \
		$(BENCH_FLAGS)

quality: $(BENCH_NEEDS)
	$(if $(CHECKPOINT),,$(error name a published model's folder: make quality CHECKPOINT=dir))
	@$(BENCH_PYTHON) bench/quality.py "$(CHECKPOINT)" $(BENCH_ENGINES) \
		$(call bench_option,--llama-source,$(LLAMA_SOURCE)) $(call bench_option,--ik-bin,$(IK_BIN)) \
		$(call bench_option,--ik-source,$(IK_SOURCE)) $(BENCH_FLAGS)

quality-kv: $(BENCH_NEEDS)
	$(if $(MODEL),,$(error name a trained container: make quality-kv MODEL=granite.weir))
	@$(BENCH_PYTHON) bench/kv_cache.py "$(MODEL)" --weir $(BUILD)/weir $(BENCH_FLAGS)

# Each bench/NAME.c times one part of the engine; `make bench-parts` builds them.
BENCH_PARTS := $(patsubst bench/%.c,$(BUILD)/parts/%,$(wildcard bench/*.c))
.PHONY: bench-parts
bench-parts: $(BENCH_PARTS)
$(BENCH_PARTS): $(BUILD)/parts/%: bench/%.c $(wildcard bench/*.h) $(BUILD)/libweir.a
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Isrc $(CFLAGS) $(LDFLAGS) $< $(BUILD)/libweir.a $(LIBS) -o $@
