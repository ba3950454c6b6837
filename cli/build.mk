CLI_PACKAGES := lttng-ctl glib-2.0 jansson libelf
CLI_OBJECTS := $(call objects,$(filter-out cli/lttng/shim/%,$(call sources,cli)))

# Any other series is named here and by `cutrace doctor`.
TESTED_LTTNG := 2.13 2.14 2.15 2.16
TESTED_BABELTRACE := 2.0 2.1
name_if_untested = $(foreach version,$(shell pkg-config --modversion $(1) 2>/dev/null), \
    $(if $(filter $(addsuffix .%,$(2)),$(version)),, \
         $(warning $(1) $(version) is untested: cutrace is tested with $(2))))
$(strip $(call name_if_untested,lttng-ctl,$(TESTED_LTTNG)) \
        $(call name_if_untested,lttng-ust,$(TESTED_LTTNG)) \
        $(call name_if_untested,babeltrace2,$(TESTED_BABELTRACE)))
$(OBJ)/cli/commands/doctor_checks.o: cli/build.mk
ALL_CPPFLAGS += -DTESTED_LTTNG='"$(subst $() ,/,$(TESTED_LTTNG))"' \
                -DTESTED_BABELTRACE='"$(subst $() ,/,$(TESTED_BABELTRACE))"'

all: $(BIN)/cutrace $(LIB)/libcutrace-daemon.so

$(BIN)/cutrace: $(CLI_OBJECTS) $(ANALYZER_OBJECTS) $(FORMAT_OBJECTS)
	@$(BEGIN)
	$(CC) $(LDFLAGS) $^ $(ANALYZER_LIBS) $(shell pkg-config --libs $(CLI_PACKAGES)) -o $@ \
	    $(GLIBC_PARTS)

$(LIB)/libcutrace-daemon.so: $(call objects,$(call sources,cli/lttng/shim) cli/storage/flow_files.c)
	@$(BEGIN)
	$(CC) $(LDFLAGS) -shared $^ -o $@ $(GLIBC_PARTS)
