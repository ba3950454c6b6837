# LD_LIBRARY_PATH finds this libc10.so, unless a real one has been loaded.
FAKE_TORCH := $(BUILD)/fake/torch

$(OBJ)/tests/fakes/torch/%.o: override CFLAGS += -fno-optimize-sibling-calls

$(FAKE_TORCH)/libc10.so: $(OBJ)/tests/fakes/torch/c10.o
	@$(BEGIN)
	$(CC) -shared -Wl,-soname,$(@F) $(LDFLAGS) $^ -o $@

$(FAKE_TORCH)/libc10_cuda.so: $(OBJ)/tests/fakes/torch/c10_cuda.o $(PROGRAM_SUPPORT) \
                              $(FAKE_TORCH)/libc10.so
	@$(BEGIN)
	$(CC) -shared -pthread -Wl,-soname,$(@F) $(LDFLAGS) $^ -o $@

fake: $(FAKE_TORCH)/libc10_cuda.so
