# The Arm kernels under emulation. On Debian this needs gcc-aarch64-linux-gnu, qemu-user and, after
# `dpkg --add-architecture arm64`, libcmocka-dev:arm64.
ARM64_TESTS := $(patsubst %.c,$(BUILD)/arm64/%,$(wildcard tests/kernels/test_*.c))

.PHONY: check-arm64
check-arm64:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/arm64 CC=aarch64-linux-gnu-gcc \
		AR=aarch64-linux-gnu-ar CMOCKA_LIBS=-lcmocka $(ARM64_TESTS)
	@for program in $(ARM64_TESTS); do qemu-aarch64 -cpu max $$program || exit 1; done
