# In a folder of its own, so that the other tests find no NCCL.
FAKE_NCCL := $(BUILD)/fake/nccl/libnccl.so.2

$(FAKE_NCCL): $(OBJ)/tests/fakes/nccl/nccl.o $(FAKE_DRIVER)
	@$(BEGIN)
	$(CC) -shared -pthread -Wl,-soname,libnccl.so.2 $(LDFLAGS) $^ -o $@
