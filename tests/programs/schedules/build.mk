# Long and random schedules with one fault, and the judge of their verdicts.
SCHEDULE_PROGRAMS := $(addprefix $(BUILD)/programs/,schedule long_run)

$(SCHEDULE_PROGRAMS): $(BUILD)/programs/%: $(OBJ)/tests/programs/schedules/%.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

$(BUILD)/programs/judge: $(OBJ)/tests/programs/schedules/judge.o $(ANALYZER_OBJECTS) $(FORMAT_OBJECTS)
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ $(ANALYZER_LIBS) -o $@

fake: $(SCHEDULE_PROGRAMS) $(BUILD)/programs/judge
