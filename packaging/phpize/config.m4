PHP_ARG_ENABLE([weir], [whether to enable Weir], [AS_HELP_STRING([--enable-weir], [Enable Weir rate limiting])], [yes])

if test "$PHP_WEIR" != no; then
  PHP_CONFIG="$PHP_CONFIG" sh "$abs_srcdir/check-php" || AC_MSG_ERROR([this PHP is not supported])

  AC_PATH_PROG([CARGO], [cargo], [no])
  if test "$CARGO" = no; then
    AC_MSG_ERROR([Weir is written in Rust, and cargo was not found. Install it with rustup.])
  fi

  dnl Cargo does the compiling, so the module is only named here; Makefile.frag has its rule.
  WEIR_PHP_CONFIG=$(command -v "$PHP_CONFIG")
  PHP_MODULES="$PHP_MODULES \$(phplibdir)/weir.so"
  PHP_SUBST([CARGO])
  PHP_SUBST([WEIR_PHP_CONFIG])
  PHP_ADD_MAKEFILE_FRAGMENT([$abs_srcdir/Makefile.frag], [$abs_srcdir], [.])
fi
