# Installing; docs/install.md explains.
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

.PHONY: install uninstall
install: all $(HELP_PROGRAM)
	@$(INSTALLER) install

uninstall:
	@$(INSTALLER) uninstall
