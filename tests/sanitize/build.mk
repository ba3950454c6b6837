# `make sanitize` builds everything twice more, below $(BUILD), and tests those builds.
ADDRESS_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=undefined
THREAD_FLAGS := -fsanitize=thread -Wno-tsan
SANITIZED = $(MAKE) --no-print-directory BUILD=$(BUILD)/$(1) DEPS=$(DEPS) SANITIZER=$(1) LTO= \
            CUDA_INCLUDE=$(CUDA_INCLUDE) CFLAGS='-O1 -g -fno-omit-frame-pointer $(2)' \
            LDFLAGS='$(2)' sanitized

.PHONY: sanitize sanitize-address sanitize-thread sanitized
sanitize-address:
	+@$(call SANITIZED,address,$(ADDRESS_FLAGS))

sanitize-thread:
	+@$(call SANITIZED,thread,$(THREAD_FLAGS))

sanitize: all sanitize-address sanitize-thread
	@env -u MAKEFLAGS -u MAKELEVEL BUILD=$(abspath $(BUILD)) tests/sanitize/run

ifeq ($(SANITIZER),address)
sanitized: all fake $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c)) \
           $(patsubst tests/unit/recorder/%.c,$(BUILD)/unit/recorder_%, \
                      $(wildcard tests/unit/recorder/*_test.c))
# The preload goes into shells too, where AddressSanitizer cannot start. It keeps UBSan.
$(PRELOAD_OBJECTS) $(PRELOAD_FORMAT_OBJECTS) $(OBJ)/gen/api_table.o: \
    override CFLAGS += -fno-sanitize=address
$(LIB)/libcutrace-preload.so: override LDFLAGS += -fno-sanitize=address
# A thread that is cancelled would leave its frames marked as out of bounds.
$(OBJ)/tests/programs/core/edges.o: override CFLAGS += -fno-sanitize=address
endif

ifeq ($(SANITIZER),thread)
sanitized: $(LIB)/libcutrace-preload.so $(LIB)/libcutrace-recorder.so \
           $(addprefix $(BUILD)/,$(PRELOAD_LINKS)) \
           $(addprefix $(BUILD)/programs/,stress sticky healthy schedule)
$(LIB)/libcutrace-recorder.so: $(OBJ)/tests/sanitize/clock_waits.o
$(LIB)/libcutrace-recorder.so: override LDFLAGS += \
    -Wl,--wrap=pthread_mutex_clocklock,--wrap=pthread_clockjoin_np
# The fake GPU writes to host memory unannounced, as a real one does.
$(OBJ)/tests/fakes/cuda/%.o: override CFLAGS += -fno-sanitize=thread
endif
