$(BUILD)/programs/soak: $(OBJ)/tests/soak/soak.o $(PROGRAM_SUPPORT)
	@mkdir -p $(@D)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

$(BUILD)/programs/storm: $(OBJ)/tests/soak/storm.o $(PROGRAM_SUPPORT)
	@mkdir -p $(@D)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/soak $(BUILD)/programs/storm
