# From a fresh machine to a model's answer: system packages, Python's tools, and the demo.
PYTHON ?= python3
VENV ?= build/venv
MODEL_VENV ?= build/model-venv
AGENTS_VENV ?= build/agents-venv
INSTALL_DEPS = CC="$(CC)" PYTHON="$(PYTHON)" sh scripts/deps.sh

# Work that follows an installation runs in a second make, which looks at the machine afresh. It
# uses every CPU unless the first was told how many.
N_CPUS = $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j% --jobserver%,$(MAKEFLAGS)),,-j$(N_CPUS))

$(VENV)/installed: requirements.txt
$(MODEL_VENV)/installed: tests/model/requirements.txt
$(AGENTS_VENV)/installed: tests/server/real_agents.txt
$(VENV)/installed $(MODEL_VENV)/installed $(AGENTS_VENV)/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $^
	touch $@

# Tools that only one target needs, installed when it does.
GCOVR := $(VENV)/has-gcovr-8.9
ZIGLANG := $(VENV)/has-ziglang-0.17.1
$(GCOVR) $(ZIGLANG): $(VENV)/has-%: | $(VENV)/installed
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile $(subst -,==,$*)
	touch $@

DEMO_REPO := ibm-granite/granite-3.1-1b-a400m-instruct
DEMO_MODEL ?= build/granite.weir
# The experts take about 580 MiB, so with this cache they stream.
DEMO_CACHE ?= 384M

# The question goes through the environment, so that neither make nor the shell interprets it.
PROMPT ?= Why is the sky blue? Answer in a short paragraph.
unexport PROMPT
export DEMO_PROMPT := $(value PROMPT)

.PHONY: deps features demo
features:
	@$(INSTALL_DEPS) features

deps:
	@$(INSTALL_DEPS) all
	@$(MAKE) --no-print-directory $(VENV)/installed

demo:
	@$(INSTALL_DEPS) demo
	@echo "Building weir"
	@$(MAKE) -s $(SUBMAKE_FLAGS) all
	@test -f "$(DEMO_MODEL).ready" -a -d "$(DEMO_MODEL)" || { \
		$(BUILD)/weir pull $(DEMO_REPO) "$(DEMO_MODEL)" --experts 4 --trunk 8 --calibration off \
			>/dev/null && \
		touch "$(DEMO_MODEL).ready"; }
	@printf '\n> %s\n\n' "$$DEMO_PROMPT"
	@$(BUILD)/weir run "$(DEMO_MODEL)" --cache $(DEMO_CACHE) -n 512 -- "$$DEMO_PROMPT"
