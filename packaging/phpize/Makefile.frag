WEIR_LIBRARY = target/$(CARGO_BUILD_TARGET)/release/libweir
WEIR_PROGRAM = $(INSTALL_ROOT)$(prefix)/bin/weir
# For a machine without OpenSSL: make OPENSSL=vendored
WEIR_OPENSSL_vendored = --features vendored-openssl

$(phplibdir)/weir.so:
	PHP=$(PHP_EXECUTABLE) PHP_CONFIG=$(WEIR_PHP_CONFIG) \
		$(CARGO) rustc --lib --crate-type cdylib --release --locked --manifest-path $(top_srcdir)/Cargo.toml \
		--config $(top_srcdir)/.cargo/config.toml --target-dir target $(WEIR_OPENSSL_$(OPENSSL))
	mkdir -p $(phplibdir)
	cp $(WEIR_LIBRARY).dylib $@ 2>/dev/null || cp $(WEIR_LIBRARY).so $@

install: install-weir-program install-weir-folder

# For long counts. Without the right to make it, Weir keeps them in /var/tmp.
install-weir-folder:
	-test -d $(INSTALL_ROOT)/var/lib/weir || { mkdir -p $(INSTALL_ROOT)/var/lib && mkdir -m 1733 $(INSTALL_ROOT)/var/lib/weir; }

install-weir-program:
	mkdir -p $(INSTALL_ROOT)$(prefix)/bin
	{ echo '#!$(PHP_EXECUTABLE)' && sed 1d $(top_srcdir)/weir; } >$(WEIR_PROGRAM)
	chmod 755 $(WEIR_PROGRAM)

uninstall:
	rm -f $(INSTALL_ROOT)$(EXTENSION_DIR)/weir.so $(WEIR_PROGRAM)
