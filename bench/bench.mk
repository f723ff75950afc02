# The benchmarks; bench/README.md explains them. Rivals are named by path and never built here.
#   make bench [WASTE=dir] [LLAMA_BIN=dir] [BENCH_FLAGS='--cases decode-cached']
#   make quality CHECKPOINT=dir [LLAMA_BIN=dir LLAMA_SOURCE=dir] [BENCH_FLAGS='--formats 3/4']
BENCH_PYTHON ?= $(VENV)/bin/python

bench_option = $(if $(2),$(1) "$(2)")
BENCH_NEEDS := $(BUILD)/weir $(if $(filter $(VENV)/%,$(BENCH_PYTHON)),$(VENV)/installed)
BENCH_ENGINES = --weir $(BUILD)/weir $(call bench_option,--llama-bin,$(LLAMA_BIN))

.PHONY: bench quality
bench: $(BENCH_NEEDS)
	@$(BENCH_PYTHON) bench/speed.py $(BENCH_ENGINES) $(call bench_option,--waste,$(WASTE)) \
		$(BENCH_FLAGS)

quality: $(BENCH_NEEDS)
	$(if $(CHECKPOINT),,$(error name a published model's folder: make quality CHECKPOINT=dir))
	@$(BENCH_PYTHON) bench/quality.py "$(CHECKPOINT)" $(BENCH_ENGINES) \
		$(call bench_option,--llama-source,$(LLAMA_SOURCE)) $(BENCH_FLAGS)
