# Real launchers on hosts that are made of namespaces. These need root, and take a minute or two.
.PHONY: cluster-test run-cluster-tests
cluster-test:
	scripts/install-deps $(DEPS) $(NEEDS) test cluster >/dev/null
	+$(AGAIN) run-cluster-tests

run-cluster-tests: all fake
	$(RUN_TESTS) $(sort $(wildcard tests/cluster/*.bats))
