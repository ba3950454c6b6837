$(OBJ)/tests/programs/safety/%.o: override CFLAGS += -O0 -g

SAFETY_PROGRAMS := $(addprefix $(BUILD)/programs/,rough awkward)

# Lazy binding would take more of a small stack than the program itself.
$(SAFETY_PROGRAMS): $(BUILD)/programs/%: $(OBJ)/tests/programs/safety/%.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread -Wl,-z,now $(LDFLAGS) $^ -o $@

$(BUILD)/programs/waits_in_constructor.so: $(OBJ)/tests/programs/safety/waits_in_constructor.o \
                                           $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -shared -pthread $(LDFLAGS) $^ -o $@

$(BUILD)/programs/fails_in_constructor.so: $(OBJ)/tests/programs/safety/fails_in_constructor.o \
                                           $(FAKE_NVML)
	@$(BEGIN)
	$(CC) -shared -pthread $(LDFLAGS) $^ -Wl,-rpath,'$$ORIGIN/../fake/nvml' -o $@

fake: $(BUILD)/programs/fails_in_constructor.so
fake: $(SAFETY_PROGRAMS) $(BUILD)/programs/waits_in_constructor.so
