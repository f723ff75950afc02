# What a release offers, in $(DIST), and the slow checks of it; docs/install.md explains.
DIST := $(BUILD)/dist
RELEASE := weir-$(VERSION)
# Where the release's files will be published. Only the Homebrew formula says so.
DIST_URL ?= file://$(abspath $(DIST))

.PHONY: dist dist-source dist-homebrew dist-linux deb check-dist check-release check-fresh
dist:
	@$(INSTALL_DEPS) dist
	@rm -rf $(DIST) $(LINUX_ROOT) $(WINDOWS_LIBRARIES)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@$(MAKE) $(SUBMAKE_FLAGS) dist-homebrew dist-linux deb dist-windows
	@cd $(DIST) && sha256sum * | tee ../SHA256SUMS && mv ../SHA256SUMS .

dist-source:
	@mkdir -p $(BUILD)
	@sh packaging/source.sh $(RELEASE) $(BUILD)
	@cp $(DIST)/$(RELEASE).tar.gz $(BUILD)

dist-homebrew: dist-source
	@sum=$$(shasum -a 256 $(DIST)/$(RELEASE).tar.gz) && \
	sed -e 's|@URL@|$(DIST_URL)|' -e 's|@RELEASE@|$(RELEASE)|' -e "s|@SHA256@|$${sum%% *}|" \
		packaging/weir.rb.in >$(DIST)/weir.rb

DEB_ROOT := $(abspath $(BUILD))/deb/debian/weir
deb:
	@$(INSTALL_DEPS) deb
	@rm -rf $(BUILD)/deb
	@$(MAKE) $(SUBMAKE_FLAGS) install DESTDIR=$(DEB_ROOT) PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) \
		ZSHDIR=/usr/share/zsh/vendor-completions
	@sh packaging/deb.sh $(BUILD) $(VERSION) $(ABI_VERSION)
	@cp $(DIST)/weir_$(VERSION)_*.deb $(BUILD)

# The Linux archive holds the program twice, from the usual objects and with its libraries linked
# in. One uses the system's glibc, as a GPU's driver must. The other is static, for all other systems.
LINUX := $(BUILD)/linux
LINUX_RELEASE := $(RELEASE)-linux-$(firstword $(subst -, ,$(TARGET)))
LINUX_ROOT := $(abspath $(LINUX))/libraries
LINUX_LIBDIR = $(LINUX_ROOT)/usr/lib/$(shell $(CC) -print-multiarch)
LINUX_LIBS = -Wl,--gc-sections $(patsubst %,$(LINUX_LIBDIR)/lib%.a, \
	curl ssl crypto nettle jansson microhttpd edit tinfo bsd md zip expat jpeg png16 webpdemux webp z)

$(LINUX_ROOT)/made: packaging/linux/libraries.sh
	+CC="$(CC)" sh $< $(@D)
	@touch $@

$(LINUX)/weir-glibc: LINUX_FLAGS = -Wl,-z,now '-Wl,-rpath,$$ORIGIN/../lib'
# The linker warns of getaddrinfo and the like; static.c makes them safe.
$(LINUX)/weir-static: LINUX_FLAGS = -static-pie --sysroot=$(LINUX_ROOT) -B$(LINUX_LIBDIR) \
	-L$(LINUX_LIBDIR) -Wl,--wrap=dlopen,--wrap=dlerror
$(LINUX)/weir-%: packaging/linux/%.c $(APP_OBJECTS) $(BUILD)/libweir.a $(LINUX_ROOT)/made
	$(CC) $(BASE_CFLAGS) -c $< -o $@.o
	$(CC) -s $(LINUX_FLAGS) $@.o $(APP_OBJECTS) $(BUILD)/libweir.a $(LINUX_LIBS) $(LIBS) -o $@

dist-linux: all $(LINUX)/weir-glibc $(LINUX)/weir-static
	@rm -rf $(LINUX)/root
	@$(MAKE) $(SUBMAKE_FLAGS) install DESTDIR=$(abspath $(LINUX))/root PREFIX=/usr/local >/dev/null
	@sh packaging/linux/archive.sh $(LINUX) $(DIST) $(LINUX_RELEASE) $(RELEASE)

# As root, after `make dist`: lintian, and the archive and the .deb on systems without a compiler.
SUITES ?= trixie
check-dist: $(VENV)/installed
	@$(INSTALL_DEPS) check-dist
	DIST=$(DIST) SUITES="$(SUITES)" MODEL="$(or $(MODEL),$(DEMO_MODEL))" WEIR=$(BUILD)/weir \
		$(VENV)/bin/pytest -s tests/package/bare_systems.py $(PYTEST_FLAGS)

# Builds and installs in each of the ways that users do, and has a trained model answer.
check-release:
	sh scripts/check_release.sh "$(or $(MODEL),$(DEMO_MODEL))"

# The two commands of the README, each on a new system.
check-fresh:
	sh scripts/check_fresh.sh demo check
