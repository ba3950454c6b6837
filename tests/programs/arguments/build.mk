$(OBJ)/tests/programs/arguments/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/arguments: $(OBJ)/tests/programs/arguments/arguments.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/arguments
