$(OBJ)/tests/programs/graphs/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/graphs: $(OBJ)/tests/programs/graphs/graphs.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/graphs
