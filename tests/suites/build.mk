# The GPU work of the suites in this folder. The GoogleTest programs are built by their tests.
$(OBJ)/tests/suites/%.o: override CFLAGS += -O0 -g -fvisibility=default

$(BUILD)/programs/libsuite.so: $(OBJ)/tests/suites/gpu.o $(OBJ)/tests/programs/host.o \
                               $(OBJ)/tests/programs/support.o $(BUILD)/fake/libcuda.so.1
	@mkdir -p $(@D)
	$(CC) -shared -pthread -Wl,-soname,$(@F) $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/libsuite.so
