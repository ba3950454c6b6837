# A fake CUDA runtime and CUPTI on top of the fake driver, each in a folder of its own.
FAKE_RUNTIME := $(BUILD)/fake_cupti/runtime/libcudart.so.13
FAKE_CUPTI := $(BUILD)/fake_cupti/cupti/libcupti.so.13

$(OBJ)/tests/fakes/cupti/%.o: override CFLAGS += -O0 -g

$(FAKE_RUNTIME): $(OBJ)/tests/fakes/cupti/runtime.o $(FAKE_DRIVER)
$(FAKE_CUPTI): $(OBJ)/tests/fakes/cupti/cupti.o $(FAKE_RUNTIME) $(FAKE_DRIVER)
$(FAKE_RUNTIME) $(FAKE_CUPTI):
	@$(BEGIN)
	$(CC) -shared -Wl,-soname,$(@F),-Bsymbolic-functions,-z,defs $(LDFLAGS) $^ -o $@

$(BUILD)/programs/runtime: $(OBJ)/tests/fakes/cupti/program.o $(PROGRAM_SUPPORT) $(FAKE_RUNTIME)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -ldl -o $@

# It exports the place where the fake CUPTI attaches.
$(BUILD)/programs/runtime-static: $(addprefix $(OBJ)/tests/fakes/cupti/,static_program.o runtime.o) \
                                  $(FAKE_DRIVER)
	@$(BEGIN)
	$(CC) -rdynamic $(LDFLAGS) $^ -o $@

$(BUILD)/programs/runtime-shared: $(OBJ)/tests/fakes/cupti/static_program.o $(FAKE_RUNTIME) \
                                  $(FAKE_DRIVER)
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/runtime-shared
fake: $(FAKE_CUPTI) $(BUILD)/programs/runtime $(BUILD)/programs/runtime-static
