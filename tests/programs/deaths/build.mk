# Processes that die, and parents that cutrace cannot see into.
$(OBJ)/tests/programs/deaths/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/mortal: $(OBJ)/tests/programs/deaths/mortal.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

$(BUILD)/programs/parent: $(OBJ)/tests/programs/deaths/parent.o
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ -o $@

$(BUILD)/programs/sandboxed: $(OBJ)/tests/programs/deaths/sandboxed.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/mortal $(BUILD)/programs/parent $(BUILD)/programs/sandboxed
