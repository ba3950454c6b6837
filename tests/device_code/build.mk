# This unit test starts from the recorder's side, so it needs that part of the recorder too.
$(BUILD)/unit/device_code_test: $(call objects,tests/device_code/recording.c \
    $(addprefix preload/recorder/,map.c safe_read.c resources/image_bytes.c resources/image_code.c))

$(BUILD)/programs/compiled: $(OBJ)/tests/device_code/compiled.o $(PROGRAM_SUPPORT)
	@$(BEGIN)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

fake: $(BUILD)/programs/compiled
