# `make fuzz` runs each fuzzer for FUZZ_SECONDS, and FUZZERS=trace picks some. It needs clang.
FUZZERS ?= $(patsubst tests/fuzz/%_fuzzer.c,%,$(wildcard tests/fuzz/*_fuzzer.c))
FUZZ_SECONDS ?= 20
FUZZ_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=undefined

.PHONY: fuzz fuzzers
fuzzers:
	+@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz DEPS=$(DEPS) CUDA_INCLUDE=$(CUDA_INCLUDE) \
	    CC=clang CI= CFLAGS='-O1 -g -fsanitize=fuzzer-no-link $(FUZZ_FLAGS)' \
	    LDFLAGS='$(FUZZ_FLAGS)' $(FUZZERS:%=$(BUILD)/fuzz/%_fuzzer)

fuzz: all fake fuzzers $(BUILD)/programs/make_tape
	@BUILD=$(abspath $(BUILD)) tests/fuzz/run $(FUZZ_SECONDS) $(FUZZERS)

$(BUILD)/programs/make_tape: $(call objects,tests/fuzz/make_tape.c tests/fuzz/tape.c) \
                             $(ANALYZER_OBJECTS) $(FORMAT_OBJECTS)
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ $(ANALYZER_LIBS) -o $@

$(BUILD)/trace_fuzzer: WRAPPED := reader_ask reader_receive object_file_create
$(BUILD)/runtime_symbols_fuzzer: $(OBJ)/preload/libraries/runtime_symbols.o
$(BUILD)/layouts_fuzzer: $(OBJ)/cli/lttng/shim/event_sizes.o

$(FUZZERS:%=$(BUILD)/%_fuzzer): $(BUILD)/%: $(OBJ)/tests/fuzz/%.o \
    $(call objects,tests/fuzz/fuzz.c tests/fuzz/tape.c) $(ANALYZER_OBJECTS) $(FORMAT_OBJECTS)
	$(CC) $(LDFLAGS) -fsanitize=fuzzer $(WRAPPED:%=-Wl,--wrap=%) $^ $(ANALYZER_LIBS) -o $@
