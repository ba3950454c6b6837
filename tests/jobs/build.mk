$(OBJ)/tests/jobs/%.o: override CFLAGS += -O0 -g

$(BUILD)/programs/rank: $(OBJ)/tests/jobs/rank.o $(PROGRAM_SUPPORT)
	@mkdir -p $(@D)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/rank
