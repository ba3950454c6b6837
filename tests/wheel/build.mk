# What tests/e2e/old_glibc.bats runs.
.PHONY: old-programs
old-programs: tree
ifeq ($(PORTABLE),yes)
	+$(PORTABLE_MAKE) $(addprefix $(BUILD)/portable/,demo/histogram programs/loader programs/plugin.so)
endif

# Installs that take minutes or need a package index: from the sources, with pipx, with the extras.
.PHONY: wheel-test run-wheel-tests
wheel-test:
	scripts/install-deps $(DEPS) $(NEEDS) test >/dev/null
	+$(AGAIN) run-wheel-tests

run-wheel-tests: fake wheel
	$(RUN_TESTS) tests/wheel/installs.bats
