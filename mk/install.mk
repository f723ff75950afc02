# Installing and packaging; docs/install.md explains.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/weir
ZSHDIR ?= $(DATADIR)/zsh/site-functions
CC_FOR_BUILD ?= cc

# The man page is read off the program's help, so a cross build needs one that runs here too.
HELP_PROGRAM := $(BUILD)$(if $(CROSS),/host)/weir
ifneq ($(CROSS),)
.PHONY: $(HELP_PROGRAM)
$(HELP_PROGRAM):
	@+$(call in_build,host) CC="$(CC_FOR_BUILD)" AR=ar PKG_CONFIG=pkg-config CFLAGS=-O0 CPPFLAGS= \
		LDFLAGS= KERNEL_CFLAGS= $@
endif

# One list of files serves both directions.
INSTALLER = DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" BINDIR="$(BINDIR)" LIBDIR="$(LIBDIR)" \
	INCLUDEDIR="$(INCLUDEDIR)" DATADIR="$(DATADIR)" DOCDIR="$(DOCDIR)" ZSHDIR="$(ZSHDIR)" \
	BUILD="$(BUILD)" VERSION=$(VERSION) SHARED_FILE=$(SHARED_FILE) SONAME=$(SONAME) \
	SHARED_LINK=$(SHARED_LINK) MODULE=$(MODULE) HELP_PROGRAM="$(HELP_PROGRAM)" sh packaging/install.sh

.PHONY: install uninstall dist deb check-release check-fresh
install: all $(HELP_PROGRAM)
	@$(INSTALLER) install

uninstall:
	@$(INSTALLER) uninstall

dist:
	@mkdir -p $(BUILD)
	@sh packaging/dist.sh weir-$(VERSION) $(BUILD)

DEB_ROOT := $(abspath $(BUILD))/deb/debian/weir
deb:
	@$(INSTALL_DEPS) deb
	@rm -rf $(BUILD)/deb
	@$(MAKE) $(SUBMAKE_FLAGS) install DESTDIR=$(DEB_ROOT) PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) \
		ZSHDIR=/usr/share/zsh/vendor-completions
	@sh packaging/deb.sh $(BUILD) $(VERSION) $(ABI_VERSION)

# Slow: builds and installs in each of the ways that users do, and has a trained model answer.
check-release:
	sh scripts/check_release.sh "$(or $(MODEL),$(DEMO_MODEL))"

# Slow: the two commands of the README, each on a new system.
check-fresh:
	sh scripts/check_fresh.sh demo check
