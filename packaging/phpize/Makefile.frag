$(phplibdir)/weir.so:
	PHP=$(PHP_EXECUTABLE) PHP_CONFIG=$(WEIR_PHP_CONFIG) \
		$(CARGO) build --release --locked --manifest-path $(top_srcdir)/Cargo.toml \
		--config $(top_srcdir)/.cargo/config.toml --target-dir target
	mkdir -p $(phplibdir)
	cp target/release/libweir.so $@ 2>/dev/null || cp target/release/libweir.dylib $@
