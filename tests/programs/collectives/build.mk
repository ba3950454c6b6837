$(OBJ)/tests/programs/collectives/%.o: override CFLAGS += -O0 -g

NCCL_PROGRAMS := $(addprefix $(BUILD)/programs/,collectives collective_schedule)

$(NCCL_PROGRAMS): $(BUILD)/programs/%: $(OBJ)/tests/programs/collectives/%.o \
        $(OBJ)/tests/programs/collectives/ranks.o $(PROGRAM_SUPPORT) \
        $(BUILD)/fake/nccl/libnccl.so.2
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(NCCL_PROGRAMS)
kernels: $(NCCL_PROGRAMS)
