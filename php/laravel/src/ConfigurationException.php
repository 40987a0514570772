<?php

declare(strict_types=1);

namespace Weir\Laravel;

use InvalidArgumentException;

/** A setting, a middleware argument or a limiter's name is wrong, or the extension is missing. */
final class ConfigurationException extends InvalidArgumentException {}
