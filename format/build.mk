GENERATED := $(GEN)/api_ids.h
FORMAT_OBJECTS := $(call objects,$(wildcard format/*.c)) $(OBJ)/gen/api_table.o

# With CUTRACE naming another copy, such as a bundle's, the GPU goals need none of our libraries.
BUILDS_CUTRACE = $(filter $(BIN)/cutrace,$(CUTRACE))

# Every object waits for this, so it says what is missing. Other headers may well be older files, so
# their folder is noted.
$(GEN)/cuda-include: FORCE
	@$(if $(BUILDS_CUTRACE),scripts/install-deps --check $(DEPS) $(NEEDS) >/dev/null)
	@mkdir -p $(@D)
	@echo '$(CUDA_INCLUDE)' | cmp -s - $@ || echo '$(CUDA_INCLUDE)' >$@

$(addprefix $(GEN)/,api_ids.h api_newer.h api_table.c wrappers.c) &: \
        scripts/generate_api.py format/api.def format/api_newer.def $(GEN)/cuda-include \
        $(wildcard $(CUDA_INCLUDE)/cuda.h)
	$(CC) $(ALL_CPPFLAGS) -DGENERATING_API -E -P format/cuda_api.h -o $(GEN)/cuda.i
	python3 scripts/generate_api.py $(GEN)/cuda.i format/api.def format/api_newer.def $(GEN)

$(OBJ)/gen/%.o: $(GEN)/%.c | $(GENERATED)
	@$(BEGIN)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@
