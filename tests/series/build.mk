# The core cases on another LTTng and Babeltrace. SERIES=FOLDER names one whose usr/ holds them.
SERIES ?= $(DEPS)/next-lttng

.PHONY: series-test run-series-tests
series-test:
	scripts/install-deps $(DEPS) $(NEEDS) test next-lttng >/dev/null
	+$(AGAIN) run-series-tests

run-series-tests: all fake $(BUILD)/unit/damage_test $(BUILD)/unit/trace_folder_test
	+BUILD=$(BUILD) tests/series/run $(SERIES)
