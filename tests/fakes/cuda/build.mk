# The fake driver, and the programs that run on it and on a real one. Needs no nvcc.
FAKE_DRIVER := $(BUILD)/fake/libcuda.so.1
LINKED_PROGRAMS := $(addprefix $(BUILD)/programs/,fault sticky arch exception causes healthy stress edges)
DEMO_PROGRAMS := $(addprefix $(BUILD)/demo/,histogram has_gpu)
PROGRAM_HOST := $(OBJ)/tests/programs/core/host.o
PROGRAM_SUPPORT := $(PROGRAM_HOST) $(OBJ)/tests/programs/core/support.o $(FAKE_DRIVER)

$(FAKE_DRIVER): $(call objects,$(wildcard tests/fakes/cuda/*.c))
	@$(BEGIN)
	$(CC) -shared -pthread -Wl,-soname,libcuda.so.1 -Wl,-Bsymbolic -Wl,-z,defs $(LDFLAGS) $^ -o $@

# Unoptimised, so that every call keeps its own frame and line.
$(OBJ)/tests/programs/core/%.o: override CFLAGS += -O0 -g
$(OBJ)/kernels/demo/%.o: override CFLAGS += -O0 -g
$(PROGRAM_HOST): tests/programs/core/kernels.ptx

# No RUNPATH: LD_LIBRARY_PATH picks the fake, and without it they use the machine's driver.
$(LINKED_PROGRAMS): $(BUILD)/programs/%: $(OBJ)/tests/programs/core/%.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

$(BUILD)/programs/loader: $(OBJ)/tests/programs/core/loader.o $(PROGRAM_HOST)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -ldl -o $@

$(BUILD)/programs/plugin.so: $(OBJ)/tests/programs/core/plugin.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -shared -pthread $(LDFLAGS) $^ -o $@

$(DEMO_PROGRAMS): $(BUILD)/demo/%: $(OBJ)/kernels/demo/%.o $(FAKE_DRIVER)
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ -o $@

FAKE_NVML := $(BUILD)/fake/nvml/libnvidia-ml.so.580.95.05

$(FAKE_NVML): $(OBJ)/tests/fakes/nvml/nvml.o
	@$(BEGIN)
	$(CC) -shared -Wl,-soname,libnvidia-ml.so.1 $(LDFLAGS) $^ -o $@
	ln -sf $(@F) $(@D)/libnvidia-ml.so.1

$(BUILD)/programs/setup: $(OBJ)/tests/programs/core/setup.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

# The tests link these two themselves, to whichever of NVIDIA's libraries they could fetch.
UNLINKED_PROGRAMS := $(OBJ)/tests/programs/core/compile.o $(OBJ)/tests/programs/core/needs_runtime.o

.PHONY: fake
fake: $(FAKE_NVML) $(BUILD)/programs/setup $(UNLINKED_PROGRAMS)
fake: $(LINKED_PROGRAMS) $(BUILD)/programs/loader $(BUILD)/programs/plugin.so $(DEMO_PROGRAMS)
