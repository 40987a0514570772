# To build for another PHP: make PHP_CONFIG=/path/to/php-config
# For a machine without OpenSSL: make OPENSSL=vendored
CARGO ?= scripts/cargo
STORE ?= local://

ifdef PHP_CONFIG
PHP := $(shell $(PHP_CONFIG) --php-binary)
TARGET := target/$(shell packaging/platform $(PHP))
export PHP PHP_CONFIG
else
PHP := php
TARGET := target
endif

EXTENSION := $(TARGET)$(addprefix /,$(CARGO_BUILD_TARGET))/release/libweir.$(if $(filter Darwin,$(shell uname)),dylib,so)
SOURCES := Cargo.toml Cargo.lock .cargo/config.toml $(shell find src -type f)
WITH_WEIR := scripts/with-extension $(EXTENSION) $(PHP)
PHPUNIT := $(WITH_WEIR) tests/phpunit.php

# The last release. Its hosts may share a Redis with this build's.
RELEASE := fde9e77
RELEASE_SOURCE := build/release-$(RELEASE)
RELEASE_LIBRARY := $(RELEASE_SOURCE)/$(EXTENSION)
WITH_RELEASE := WEIR_RELEASE_SOURCE=$(abspath $(RELEASE_SOURCE)) WEIR_RELEASE_LIBRARY=$(abspath $(RELEASE_LIBRARY))

.PHONY: all demo test test-rust test-loom test-php test-symfony test-wordpress test-install test-deb test-release test-platforms fixtures chaos bench lint install uninstall dist dist-composer clean
.NOTPARALLEL:

all: $(EXTENSION)

$(EXTENSION): $(SOURCES)
	@scripts/need build
	@scripts/check-php
	$(CARGO) rustc --lib --crate-type cdylib --release --locked --target-dir $(TARGET)$(if $(filter vendored,$(OPENSSL)), --features vendored-openssl)
	@test -s $@ || { echo 'The build made no library at $@.' >&2; exit 1; }
	@touch $@

demo: $(EXTENSION)
	@scripts/with-extension --shared $(EXTENSION) $(PHP) examples/demo.php '$(STORE)'

test: test-php test-symfony test-rust
	$(WITH_WEIR) tests/chaos/run.php --short

test-rust:
	@scripts/need build test
	$(CARGO) test --locked --target-dir $(TARGET)

# Runs the code that takes no lock under a model of weak memory, such as Arm's.
# One more shared word can multiply the orders to try, so its time and memory are capped.
LOOM := $(CARGO) test --locked --target-dir $(TARGET) --features loom --lib
test-loom:
	@scripts/need build
	$(LOOM) --no-run
	ulimit -v 4000000 && timeout --foreground 300 $(LOOM) weak_memory -- --test-threads=1

# For example: make test-php ARGS='--testsuite laravel'
test-php: $(EXTENSION)
	@scripts/need test
	@scripts/get-laravel $(PHP)
	$(PHPUNIT) $(ARGS)

# The Symfony bundle and the PSR-15 middleware, in a process without Laravel.
# With WEIR_SYMFONY=8 and the PHP_CONFIG of PHP 8.4 or later, on Symfony 8.1.
test-symfony:
	@scripts/get-symfony
	@WEIR_FRAMEWORK=symfony $(MAKE) --no-print-directory test-php ARGS='--testsuite symfony,psr15 $(ARGS)'

# Needs Debian's WordPress, so it is not part of `test`.
test-wordpress:
	@scripts/get-wordpress
	@$(MAKE) --no-print-directory test-php ARGS='--testsuite wordpress $(ARGS)'

# Builds Weir from scratch twice, so it is not part of `test`.
test-install: dist
	@$(MAKE) --no-print-directory test-php ARGS='--testsuite install $(ARGS)'

# Installs, upgrades and removes the .deb in a chroot. It needs root and the repository's history.
test-deb: dist $(RELEASE_LIBRARY)
	@scripts/need deb
	@scripts/test-deb $(RELEASE_LIBRARY)

# Needs the repository's history, so it is not part of `test`.
test-release: $(RELEASE_LIBRARY)
	@$(WITH_RELEASE) $(MAKE) --no-print-directory test-php ARGS='--testsuite release $(ARGS)'

$(RELEASE_LIBRARY):
	@scripts/get-release $(RELEASE) $(RELEASE_SOURCE)
	$(MAKE) -C $(RELEASE_SOURCE) TARGET=$(TARGET)

# Freezes what the last release stores, in each scene that it has no fixture for. For another: make fixtures RELEASE=COMMIT
fixtures: $(EXTENSION) $(RELEASE_LIBRARY)
	@scripts/need test
	@scripts/get-laravel $(PHP)
	@scripts/get-symfony
	$(WITH_WEIR) tests/fixtures/freeze.php $(RELEASE_LIBRARY) $(RELEASE_SOURCE)

# Builds PHP twice and Weir four times, so it is not part of CI. For one of them: make test-platforms PLATFORMS=musl
PLATFORMS ?= zts musl arm64
test-platforms:
	@for platform in $(PLATFORMS); do scripts/test-platform $$platform $(ARGS) || exit; done

chaos: $(EXTENSION)
	@scripts/need test
	$(WITH_WEIR) tests/chaos/run.php
	WEIR_SEEDS=100 $(CARGO) test --locked --target-dir $(TARGET) --test rust simulation
	@$(MAKE) --no-print-directory test-php ARGS='--testsuite stress'

# ARGS=Release compares this build with the last release, which needs the repository's history.
BENCH_RELEASE := $(and $(filter bench,$(MAKECMDGOALS)),$(filter Release,$(ARGS)))
bench: $(EXTENSION) $(if $(BENCH_RELEASE),$(RELEASE_LIBRARY))
	@PHP=php scripts/need test bench
	@scripts/get-laravel $(PHP)
	@scripts/get-symfony
	$(WITH_RELEASE) scripts/with-extension --in-memory $(EXTENSION) $(PHP) -d apc.enable_cli=1 -d opcache.enable_cli=1 -d memory_limit=1G bench/run.php $(ARGS)

lint:
	@scripts/need build lint
	@scripts/get-laravel --latest
	@scripts/get-symfony
	CARGO='$(CARGO)' scripts/lint

install: $(EXTENSION)
	@DESTDIR='$(DESTDIR)' packaging/install $(EXTENSION) php/bin/weir

uninstall:
	@DESTDIR='$(DESTDIR)' packaging/install --remove

dist: $(EXTENSION) dist-composer
	@scripts/need dist
	@packaging/dist $(EXTENSION)

# The Symfony and PSR-15 packages, which need no compiler.
dist-composer:
	@packaging/dist-composer

clean:
	rm -rf target build dist
