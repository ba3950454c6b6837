# x86_64 or aarch64. The second gets the first's char and rounding, so that verdicts are the same.
CPU := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)))
ifeq ($(CPU),aarch64)
ALL_CFLAGS += -fsigned-char -ffp-contract=off
endif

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
	python3 scripts/generate_api.py $(GEN)/cuda.i $(CUDA_INCLUDE)/cudaTypedefs.h \
	    format/api.def format/api_newer.def $(GEN)

# Where else the headers of cuBLAS, cuDNN and their kin may be. Wheels have a folder for each.
MATH_FOLDERS = $(MATH_INCLUDE) $(CUDA_INCLUDE) $(wildcard $(CUDA_INCLUDE)/../../*/include \
                   /usr/include /usr/include/*-linux-gnu \
                   $(DEPS)/math/include $(DEPS)/math/targets/*/include)

$(GEN)/math-headers: FORCE
	@mkdir -p $(@D)
	@headers='$(wildcard $(foreach name,blas dnn fft rand solver sparse,\
	                               $(addsuffix /cu$(name)*.h,$(MATH_FOLDERS))))'; \
	    echo "$$headers" | cmp -s - $@ || echo "$$headers" >$@

$(addprefix $(GEN)/,math_functions.c math_declarations.c) &: scripts/generate_math_api.py \
        $(GEN)/math-headers
	python3 scripts/generate_math_api.py $(GEN) '$(CC)' $(MATH_FOLDERS)

$(OBJ)/gen/%.o: $(GEN)/%.c | $(GENERATED)
	@$(BEGIN)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@
