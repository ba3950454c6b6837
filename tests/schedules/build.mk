# Random schedules with one fault, and the judge of their verdicts.
$(BUILD)/programs/schedule: $(OBJ)/tests/schedules/schedule.o $(PROGRAM_SUPPORT)
	@mkdir -p $(@D)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

$(BUILD)/programs/judge: $(OBJ)/tests/schedules/judge.o $(ANALYZER_OBJECTS) $(FORMAT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $^ $(ANALYZER_LIBS) -o $@

fake: $(BUILD)/programs/schedule $(BUILD)/programs/judge
