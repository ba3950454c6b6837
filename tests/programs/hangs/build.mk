$(OBJ)/tests/programs/hangs/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/hang: $(OBJ)/tests/programs/hangs/hang.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/hang

$(BUILD)/unit/stall_test: $(OBJ)/cli/hangs/stall_timer.o
