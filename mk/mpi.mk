# weir-mpi, which `make` builds if Open MPI's header is found. MPI=no leaves it out.
MPI_CFLAGS := $(patsubst -I%,-isystem %,$(call library_cflags,ompi-c))
MPI := $(call finds,mpi.h,$(MPI_CFLAGS))
MPI_SOURCES := $(wildcard apps/mpi/*.c)
MPI_OBJECTS := $(MPI_SOURCES:%.c=$(BUILD)/%.o)

ifeq ($(MPI),no)
$(BUILD)/weir-mpi:
	@echo "weir-mpi needs Open MPI, which 'make mpi' installs" >&2
	@exit 1
else
all: $(BUILD)/weir-mpi
$(MPI_OBJECTS): CLI_CFLAGS += $(MPI_CFLAGS)
$(BUILD)/weir-mpi: $(MPI_OBJECTS) $(filter-out %/cli/main.o,$(APP_OBJECTS)) $(BUILD)/libweir.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(call library_libs,ompi-c) $(CLI_LIBS) $(IMAGES_LIBS) \
		$(SERVER_LIBS) $(LIBS) -o $@
endif

.PHONY: mpi
mpi:
	@$(INSTALL_DEPS) mpi
	@$(MAKE) -s $(SUBMAKE_FLAGS) all $(BUILD)/weir-mpi

-include $(MPI_OBJECTS:.o=.d)

# Slow: every family on 2, 3 and 4 ranks, from a container and from shares, and a trained model.
.PHONY: check-cluster bench-cluster
check-cluster: $(BUILD)/weir $(BUILD)/weir-mpi $(VENV)/installed
	WEIR=$(BUILD)/weir WEIR_ALL_RANKS=1 $(VENV)/bin/pytest tests/cluster tests/cluster/trained.py \
		$(PYTEST_FLAGS)

$(BUILD)/slow_drive.so: bench/preload/slow_drive.c
	$(CC) $(BASE_CFLAGS) $(CFLAGS) -shared -fPIC $< -ldl -o $@

bench-cluster: $(BUILD)/weir $(BUILD)/weir-mpi $(BUILD)/slow_drive.so
	@$(PYTHON) bench/cluster.py --weir $(BUILD)/weir --slow-drive $(BUILD)/slow_drive.so $(BENCH_FLAGS)
