# Each *_test.c here drives the recorder itself. harness.c stands in for LTTng and the driver.
RECORDER_TESTS := $(patsubst tests/unit/recorder/%.c,$(BUILD)/unit/recorder_%, \
                             $(wildcard tests/unit/recorder/*_test.c))

$(RECORDER_TESTS): $(BUILD)/unit/recorder_%: $(OBJ)/tests/unit/recorder/%.o \
        $(OBJ)/tests/unit/recorder/harness.o $(FORMAT_OBJECTS) \
        $(filter-out $(OBJ)/preload/recorder/lttng/%,$(RECORDER_OBJECTS))
	@$(BEGIN)
	$(CC) $(LTO) $(CFLAGS) $(LDFLAGS) $^ $(UNWINDER) $(shell pkg-config --libs cmocka) -o $@

$(OBJ)/tests/unit/recorder/stacks_test.o: override CFLAGS += -fomit-frame-pointer
