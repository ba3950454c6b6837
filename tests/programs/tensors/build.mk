$(OBJ)/tests/programs/tensors/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/hoard: $(OBJ)/tests/programs/tensors/hoard.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/hoard
