# apps/documents. DOCX files need libzip and Expat, and DOCX=no leaves them out. PDF files need only
# the program pdftotext, when one is read.
DOCX_CFLAGS := $(call library_cflags,libzip expat)
DOCX := $(if $(filter no,$(foreach h,zip.h expat.h,$(call finds,$(h),$(DOCX_CFLAGS)))),no,yes)
DOCX_SOURCES := $(addprefix apps/documents/,docx.c docx_lists.c xml_tree.c)
CLI_CFLAGS += $(call with,DOCX,-DWEIR_HAVE_DOCX $(DOCX_CFLAGS))
CLI_LIBS += $(call with,DOCX,$(call library_libs,libzip expat))
CLI_OBJECTS += $(patsubst %.c,$(BUILD)/%.o,$(filter-out \
	$(if $(call with,DOCX,yes),%/docx_missing.c,$(DOCX_SOURCES)),$(wildcard apps/documents/*.c)))
