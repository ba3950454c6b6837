# The preloaded object with one more table, and a library for that to hook.
HOOKS := $(BUILD)/programs/hooks

$(HOOKS)/libsample.so: $(OBJ)/tests/programs/hooks/library.o
	@$(BEGIN)
	$(CC) -shared -Wl,-soname,$(@F) $(LDFLAGS) $^ -o $@

$(HOOKS)/caller: $(OBJ)/tests/programs/hooks/caller.o $(HOOKS)/libsample.so
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ -Wl,-rpath,'$$ORIGIN' -ldl -o $@

$(HOOKS)/libcutrace-preload.so: $(OBJ)/tests/programs/hooks/table.o $(PRELOAD_OBJECTS) \
                                $(PRELOAD_FORMAT_OBJECTS)
	@$(BEGIN)
	$(CC) $(GUEST_LDFLAGS) $^ -o $@

fake: $(HOOKS)/caller $(HOOKS)/libcutrace-preload.so
