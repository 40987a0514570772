WEIR_LIBRARY = target/$(CARGO_BUILD_TARGET)/release/libweir

$(phplibdir)/weir.so:
	PHP=$(PHP_EXECUTABLE) PHP_CONFIG=$(WEIR_PHP_CONFIG) \
		$(CARGO) build --release --locked --manifest-path $(top_srcdir)/Cargo.toml \
		--config $(top_srcdir)/.cargo/config.toml --target-dir target
	mkdir -p $(phplibdir)
	cp $(WEIR_LIBRARY).dylib $@ 2>/dev/null || cp $(WEIR_LIBRARY).so $@
