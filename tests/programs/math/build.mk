FAKE_CUBLAS := $(BUILD)/fake_cublas/libcublas.so.13

$(OBJ)/tests/programs/math/%.o: override CFLAGS += -O0 -g

$(FAKE_CUBLAS): $(OBJ)/tests/fakes/cublas/cublas.o $(FAKE_DRIVER)
	@$(BEGIN)
	$(CC) -shared -Wl,-soname,$(@F),-Bsymbolic-functions,-z,defs $(LDFLAGS) $^ -o $@

$(BUILD)/programs/blas: $(OBJ)/tests/programs/math/blas.o $(PROGRAM_SUPPORT) $(FAKE_CUBLAS)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -Wl,-rpath,'$$ORIGIN/../fake_cublas' -o $@

fake: $(BUILD)/programs/blas
