# Formatters and linters. `make tidy/src/base/json.c` runs clang-tidy on one file, and
# `make format FILES="a.c b.py"` formats just those.
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
# How many states the analyzer explores in each function; this is its default. It is nearly all of
# the time that linting takes.
TIDY_NODES ?= 225000

C_FILES := $(wildcard include/*.h src/*/*.[ch] src/*/*/*.[ch] apps/*/*.[ch] apps/*/*/*.[ch] tests/*/*.[ch] \
	tests/*/*/*.[ch] vulkan/*.[ch] bench/*.[ch] bench/*/*.c examples/*.[ch] packaging/*/*.c)
PYTHON_SOURCES := $(wildcard scripts/*.py bench/*.py bench/*/*.py examples/*.py python/*.py python/*/*.py)
FILES ?= $(C_FILES) $(PYTHON_SOURCES) $(wildcard tests/*.py tests/*/*.py */*.sh */*/*.sh) .ci/run
TIDY_TARGETS := $(addprefix tidy/,$(call for_target,$(filter %.c,$(FILES))))
# $(call on_files,COMMAND,FILES) does nothing when there are no files.
on_files = $(if $(2),$(1) $(2))

.PHONY: lint lint-tidy lint-includes lint-format lint-python lint-shell format $(TIDY_TARGETS)
lint: lint-includes lint-format lint-python lint-shell lint-tidy
lint-tidy: $(TIDY_TARGETS)

lint-includes:
	@$(PYTHON) scripts/check_includes.py . $(CC) $(BASE_CFLAGS) $(CLI_CFLAGS)

lint-format:
	@$(call on_files,$(CLANG_FORMAT) --dry-run --Werror,$(filter %.c %.h,$(FILES)))

lint-python: $(VENV)/installed
	@$(call on_files,$(VENV)/bin/ruff format --check,$(filter %.py,$(FILES)))
	@$(call on_files,$(VENV)/bin/ruff check,$(filter %.py,$(FILES)))
	@$(call on_files,$(VENV)/bin/mypy,$(filter $(PYTHON_SOURCES),$(FILES)))

lint-shell:
	@$(call on_files,shellcheck -S warning,$(filter %.sh .ci/run,$(FILES)))

$(TIDY_TARGETS): tidy/%:
	@echo "clang-tidy $*"
	@$(CLANG_TIDY) --quiet $* -- $(TEST_CFLAGS) $(CLI_CFLAGS) $(VULKAN_CFLAGS) $(MPI_CFLAGS) $(call isa_flags,$*) \
		-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

format: $(VENV)/installed
	@$(call on_files,$(CLANG_FORMAT) -i,$(filter %.c %.h,$(FILES)))
	@$(call on_files,$(VENV)/bin/ruff format,$(filter %.py,$(FILES)))
