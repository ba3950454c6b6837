# The other programs link to the fake driver, so it comes first.
include tests/fakes/cuda/build.mk
include $(filter-out tests/fakes/cuda/build.mk,$(wildcard tests/*/build.mk tests/*/*/build.mk))

# Each tests/unit/*_test.c is a program; the folder's other C files are linked into all of them.
UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_TESTS := $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/unit/%)
UNIT_SUPPORT := $(call objects,$(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c)))

# `make test TESTS=tests/e2e/launcher.bats` runs only that.
TESTS ?= $(UNIT_TESTS) $(RECORDER_TESTS) $(sort $(wildcard tests/e2e/*.bats))

$(UNIT_TESTS): $(BUILD)/unit/%: $(OBJ)/tests/unit/%.o $(UNIT_SUPPORT) $(ANALYZER_OBJECTS) \
                                $(FORMAT_OBJECTS)
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ $(ANALYZER_LIBS) $(shell pkg-config --libs cmocka) -o $@

$(BUILD)/unit/detour_test: $(OBJ)/preload/cpu/detour_$(CPU).o

RUN_TESTS = env -u MAKEFLAGS -u MAKELEVEL BUILD=$(abspath $(BUILD)) tests/run

.PHONY: check test run-tests
check: all $(UNIT_TESTS) $(RECORDER_TESTS)
	$(RUN_TESTS) $(UNIT_TESTS) $(RECORDER_TESTS) $(wildcard tests/e2e/recorded*.bats)

test:
	scripts/install-deps $(DEPS) $(NEEDS) test >/dev/null
	+$(AGAIN) run-tests

run-tests: all fake bundle wheel old-programs $(UNIT_TESTS) $(RECORDER_TESTS)
	$(RUN_TESTS) $(TESTS)
