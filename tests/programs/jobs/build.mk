$(OBJ)/tests/programs/jobs/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/rank: $(OBJ)/tests/programs/jobs/rank.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/rank
