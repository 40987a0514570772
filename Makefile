# To build for another PHP: make PHP_CONFIG=/path/to/php-config
CARGO ?= cargo
STORE ?= local://

ifdef PHP_CONFIG
PHP := $(shell $(PHP_CONFIG) --php-binary)
TARGET := target/php-$(shell $(PHP_CONFIG) --version)
export PHP PHP_CONFIG
else
PHP := php
TARGET := target
endif

EXTENSION := $(TARGET)/release/libweir.$(if $(filter Darwin,$(shell uname)),dylib,so)
SOURCES := Cargo.toml Cargo.lock $(shell find src -type f)
WITH_WEIR := scripts/with-extension $(EXTENSION) $(PHP)
PHPUNIT := $(WITH_WEIR) tests/phpunit.php

.PHONY: all demo test test-rust test-php test-install chaos bench lint install uninstall dist clean
.NOTPARALLEL:

all: $(EXTENSION)

$(EXTENSION): $(SOURCES)
	@scripts/need build
	@scripts/check-php
	$(CARGO) build --release --locked --target-dir $(TARGET)
	@touch $@

demo: $(EXTENSION)
	@scripts/with-extension --shared $(EXTENSION) $(PHP) examples/demo.php '$(STORE)'

test: test-php test-rust
	$(WITH_WEIR) tests/chaos/run.php --short

test-rust:
	@scripts/need build test
	$(CARGO) test --locked --target-dir $(TARGET)

# For example: make test-php ARGS='--testsuite laravel'
test-php: $(EXTENSION)
	@scripts/need test
	@scripts/get-laravel $(PHP)
	$(PHPUNIT) $(ARGS)

# Builds Weir from scratch twice, so it is not part of `test`.
test-install: dist
	@$(MAKE) --no-print-directory test-php ARGS='--testsuite install'

chaos: $(EXTENSION)
	@scripts/need test
	$(WITH_WEIR) tests/chaos/run.php

bench: $(EXTENSION)
	@PHP=php scripts/need test bench
	@scripts/get-laravel $(PHP)
	scripts/with-extension --in-memory $(EXTENSION) $(PHP) -d apc.enable_cli=1 -d opcache.enable_cli=1 -d memory_limit=1G bench/run.php $(ARGS)

lint:
	@scripts/need build lint
	@scripts/get-laravel --latest
	CARGO='$(CARGO)' scripts/lint

install: $(EXTENSION)
	@DESTDIR='$(DESTDIR)' packaging/install $(EXTENSION)

uninstall:
	@DESTDIR='$(DESTDIR)' packaging/install --remove

dist: $(EXTENSION)
	@packaging/dist $(EXTENSION)

clean:
	rm -rf target build dist
