$(OBJ)/tests/programs/hangs/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/hang: $(OBJ)/tests/programs/hangs/hang.o $(PROGRAM_SUPPORT)
	@mkdir -p $(@D)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/hang

$(BUILD)/unit/stall_test: $(OBJ)/cli/hangs/stall_timer.o
