# Cross-builds for aarch64, and runs tests on an emulated machine with Grace's 64 KiB pages.
ARM_DEPS := $(abspath $(DEPS))/aarch64
ARM_BUILD := $(BUILD)/aarch64
ARM_ROOT := $(ARM_DEPS)/root
ARM_LIBS := $(ARM_ROOT)/usr/lib/aarch64-linux-gnu

# With the root's libc ahead of the compiler's own. And as Ubuntu and RHEL build: with signed return
# addresses, and marks where branches may land.
ARM_CC := aarch64-linux-gnu-gcc --sysroot=$(ARM_ROOT) -B$(ARM_LIBS) -mbranch-protection=standard \
    -isystem $(ARM_ROOT)/usr/include/aarch64-linux-gnu -isystem $(ARM_ROOT)/usr/include
ARM_MAKE = PKG_CONFIG_LIBDIR=$(ARM_LIBS)/pkgconfig:$(ARM_ROOT)/usr/share/pkgconfig PKG_CONFIG_PATH= \
    PKG_CONFIG_SYSROOT_DIR=$(ARM_ROOT) PKG_CONFIG_FDO_SYSROOT_RULES=1 \
    $(AGAIN) BUILD=$(ARM_BUILD) DEPS=$(DEPS) CC='$(ARM_CC)'

.PHONY: aarch64 aarch64-tools aarch64-check aarch64-test
aarch64-tools:
	scripts/install-deps $(DEPS) $(NEEDS) aarch64 >/dev/null

$(ARM_ROOT): | aarch64-tools
	tests/aarch64/prepare root $(ARM_DEPS)

$(ARM_DEPS)/Image: | aarch64-tools
	scripts/install-deps $(DEPS) aarch64-machine
	tests/aarch64/prepare kernel $(ARM_DEPS)

ARM_UNIT_TESTS := $(addprefix $(ARM_BUILD)/unit/,detour_test recorder_stacks_test)

aarch64: $(ARM_ROOT)
	+$(ARM_MAKE) all fake $(ARM_UNIT_TESTS)

# What needs no machine, and so is quick enough for CI.
aarch64-check: aarch64
	for test in $(ARM_UNIT_TESTS); do \
	    qemu-aarch64 -cpu max,pauth-impdef=on -L $(ARM_ROOT) $$test || exit; done

aarch64-test: aarch64-check $(ARM_DEPS)/Image
	tests/aarch64/boot $(ARM_DEPS) env BUILD=$(abspath $(ARM_BUILD)) tests/aarch64/run
