CLI_PACKAGES := lttng-ctl glib-2.0 jansson libelf
CLI_OBJECTS := $(call objects,$(filter-out cli/lttng/shim/%,$(call sources,cli)))

all: $(BIN)/cutrace $(LIB)/libcutrace-daemon.so

$(BIN)/cutrace: $(CLI_OBJECTS) $(ANALYZER_OBJECTS) $(FORMAT_OBJECTS)
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ $(ANALYZER_LIBS) $(shell pkg-config --libs $(CLI_PACKAGES)) -o $@

$(LIB)/libcutrace-daemon.so: $(call objects,$(call sources,cli/lttng/shim) cli/storage/flow_files.c)
	@$(BEGIN)
	$(CC) $(LDFLAGS) -shared $^ -ldl -o $@
