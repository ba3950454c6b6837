all: $(LIB)/libcutrace-cupti.so

$(LIB)/libcutrace-cupti.so: $(call objects,$(wildcard cupti_tracer/*.c) preload/elf/loaded_object.c)
	@$(BEGIN)
	$(CC) $(GUEST_LDFLAGS) $^ -o $@ $(GLIBC_PARTS)

# The names of the runtime's errors, for the analyzer.
GENERATED += $(GEN)/runtime_errors.inc

$(GEN)/runtime_errors.inc: $(wildcard $(CUDA_INCLUDE)/driver_types.h)
	@$(BEGIN)
	sed -n 's/^ *\(cudaError[A-Za-z0-9]*\) *= *\([0-9][0-9]*\).*/{\2, "\1"},/p' \
	    $(CUDA_INCLUDE)/driver_types.h >$@
