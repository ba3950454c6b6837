$(OBJ)/tests/programs/graphs/%.o: override CFLAGS += -O0 -g -fvisibility=default

$(BUILD)/programs/graphs: $(OBJ)/tests/programs/graphs/graphs.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

# The same program, whose calls all come from a library with that name.
GRAPHS_IN_LIBRARIES := $(addprefix $(BUILD)/programs/graphs-in-,xla_cuda_plugin libcudnn_graph libother)

$(GRAPHS_IN_LIBRARIES): $(BUILD)/programs/graphs-in-%: $(OBJ)/tests/programs/graphs/graphs.o \
                                                       $(PROGRAM_SUPPORT)
	@$(BEGIN); mkdir -p $@.libs
	$(CC) -pthread $(LDFLAGS) -shared $^ -Wl,-soname,$*.so -o $@.libs/$*.so
	$(CC) $(LDFLAGS) $@.libs/$*.so -Wl,-rpath,'$$ORIGIN/$(@F).libs',-rpath-link,$(BUILD)/fake -o $@

fake: $(BUILD)/programs/graphs $(GRAPHS_IN_LIBRARIES)
