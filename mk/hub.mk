# Checks of `weir pull` that `make check` leaves out, and what its fuzzer links.

# Slow, and needs 15 GB: the real models' whole listings on a mock hub, and pulls at K3's sizes.
.PHONY: check-pull
check-pull: $(BUILD)/weir $(VENV)/installed
	WEIR=$(BUILD)/weir ALL_LISTINGS=1 $(VENV)/bin/pytest -s tests/e2e/test_listings.py \
		tests/e2e/k3_listing.py tests/e2e/large_pulls.py $(PYTEST_FLAGS)

HUB_FUZZER := $(BUILD)/tests/fuzz/fuzz_hub
$(HUB_FUZZER).o: TEST_CFLAGS += $(CLI_CFLAGS)
$(HUB_FUZZER): LIBS += $(CLI_LIBS)
$(HUB_FUZZER): $(filter $(BUILD)/apps/hub/%,$(CLI_OBJECTS)) $(COMMON_OBJECTS)
