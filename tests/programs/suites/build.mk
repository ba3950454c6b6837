# The GPU work of the suites in this folder. The GoogleTest programs are built by their tests.
$(OBJ)/tests/programs/suites/%.o: override CFLAGS += -O0 -g -fvisibility=default

$(BUILD)/programs/libsuite.so: $(OBJ)/tests/programs/suites/gpu.o $(OBJ)/tests/programs/core/host.o \
                               $(OBJ)/tests/programs/core/support.o $(BUILD)/fake/libcuda.so.1
	@$(BEGIN)
	$(CC) -shared -pthread -Wl,-soname,$(@F) $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/libsuite.so
