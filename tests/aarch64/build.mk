# Cross-builds for aarch64, and runs tests on an emulated machine with Grace's 64 KiB pages.
ARM_DEPS := $(abspath $(DEPS))/aarch64
ARM_BUILD := $(BUILD)/aarch64
ARM_ROOT := $(ARM_DEPS)/root

# As Ubuntu and RHEL build: with signed return addresses, and marks where branches may land.
ARM_MAKE = PKG_CONFIG_LIBDIR=$(ARM_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM_ROOT)/usr/share/pkgconfig \
    PKG_CONFIG_PATH= PKG_CONFIG_SYSROOT_DIR=$(ARM_ROOT) PKG_CONFIG_FDO_SYSROOT_RULES=1 \
    $(AGAIN) BUILD=$(ARM_BUILD) DEPS=$(DEPS) \
    CC='aarch64-linux-gnu-gcc --sysroot=$(ARM_ROOT) -mbranch-protection=standard'

.PHONY: aarch64 aarch64-tools aarch64-test test-programs
aarch64-tools:
	scripts/install-deps $(DEPS) $(NEEDS) aarch64 >/dev/null

$(ARM_ROOT): | aarch64-tools
	tests/aarch64/prepare root $(ARM_DEPS)

$(ARM_DEPS)/Image: | aarch64-tools
	scripts/install-deps $(DEPS) aarch64-machine
	tests/aarch64/prepare kernel $(ARM_DEPS)

aarch64: $(ARM_ROOT)
	+$(ARM_MAKE) test-programs

test-programs: all fake
