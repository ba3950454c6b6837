$(OBJ)/tests/programs/safety/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/rough: $(OBJ)/tests/programs/safety/rough.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/rough
