# Long and frantic runs, and the program behind scripts/bench-host.
SOAK_PROGRAMS := $(addprefix $(BUILD)/programs/,soak storm costs frugal queries many_errors)

$(OBJ)/tests/programs/soak/%.o: override CFLAGS += -O0 -g

$(SOAK_PROGRAMS): $(BUILD)/programs/%: $(OBJ)/tests/programs/soak/%.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(SOAK_PROGRAMS)
