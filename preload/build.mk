PRELOAD_OBJECTS := $(call objects,$(filter-out preload/recorder/%,$(call sources,preload))) \
    $(OBJ)/gen/wrappers.o $(OBJ)/gen/api_table_bare.o $(OBJ)/gen/math_functions.o
PRELOAD_FORMAT_OBJECTS := $(patsubst %,$(OBJ)/format/%.o,api event_ring process_event secrets)
RECORDER_OBJECTS := $(call objects,$(call sources,preload/recorder) preload/elf/loaded_object.c) \
    $(OBJ)/gen/math_declarations.o
GUEST_LDFLAGS = -shared -Wl,-z,defs,-z,now,-z,nodelete,-Bsymbolic-functions,-soname,$(@F) $(LDFLAGS)

# A launch passes through many small functions, in as many files.
LTO ?= -flto=auto
$(PRELOAD_OBJECTS) $(RECORDER_OBJECTS): ALL_CFLAGS += $(LTO) -fno-plt
GUEST_LDFLAGS += $(LTO) $(CFLAGS)
# The optimiser cannot see what assembly refers to.
$(OBJ)/preload/libraries/thunks.o: ALL_CFLAGS += -fno-lto

# LD_PRELOAD names a folder by the loader's ${PLATFORM}: see cli/storage/installation.h.
ifeq ($(CPU),x86_64)
PLATFORMS := x86_64 haswell xeon_phi
PRELOAD_STUB := lib/cutrace/i686/libcutrace-preload.so
UNWINDER := -lunwind
else
PLATFORMS := aarch64
# A function that we do not know may be told in x8 where to put its result.
$(OBJ)/preload/libraries/runtime.o: ALL_CFLAGS += -fno-lto -ffixed-x8
endif
PRELOAD_LINKS := $(PLATFORMS:%=lib/cutrace/%/libcutrace-preload.so)

all: $(LIB)/libcutrace-preload.so $(LIB)/libcutrace-recorder.so \
     $(addprefix $(BUILD)/,$(PRELOAD_LINKS) $(PRELOAD_STUB))

$(addprefix $(BUILD)/,$(PRELOAD_LINKS)): | $(LIB)/libcutrace-preload.so
	@$(BEGIN)
	ln -sf ../libcutrace-preload.so $@

$(addprefix $(BUILD)/,$(PRELOAD_STUB)):
	@$(BEGIN)
	$(CC) -m32 -shared -nostdlib -x c /dev/null -o $@

$(OBJ)/gen/api_table_bare.o: $(GEN)/api_table.c | $(GENERATED)
	@$(BEGIN)
	$(CC) $(ALL_CPPFLAGS) -DAPI_WITHOUT_PARAMS $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(LIB)/libcutrace-preload.so: $(PRELOAD_OBJECTS) $(PRELOAD_FORMAT_OBJECTS)
	@$(BEGIN)
	$(CC) $(GUEST_LDFLAGS) $^ -o $@ $(GLIBC_PARTS)

# libgcc_s comes first, or libunwind's own _Unwind_* would be mixed with it in C++ exceptions.
$(LIB)/libcutrace-recorder.so: $(RECORDER_OBJECTS) $(FORMAT_OBJECTS)
	@$(BEGIN)
	$(CC) $(GUEST_LDFLAGS) $^ -o $@ -Wl,--no-as-needed -lgcc_s -Wl,--as-needed $(UNWINDER) \
	    -llttng-ust -llttng-ust-common $(GLIBC_PARTS)
