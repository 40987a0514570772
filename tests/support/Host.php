<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Closure;
use Weir\Store;

/** A host that shares no memory with any other: a weir.local_directory of its own, emptied when this object goes. */
final class Host
{
    public readonly string $directory;
    private readonly int $owner;

    public function __construct(
        private readonly string $size = '32M',
    ) {
        $this->directory = Scratch::folder();
        $this->owner = getmypid();
    }

    /** @return list<self> */
    public static function several(int $count, string $size = '2M'): array
    {
        return array_map(static fn() => new self($size), range(1, $count));
    }

    /** Takes the arguments of `new Store`. */
    public function store(mixed ...$arguments): Store
    {
        return $this->run(static fn() => new Store(...$arguments));
    }

    /** Every Store that `$work` makes belongs to this host, and stays with it. */
    public function run(Closure $work): mixed
    {
        $names = array_keys($this->settings());
        $before = array_map(ini_set(...), $names, $this->settings());
        try {
            return $work();
        } finally {
            array_map(ini_set(...), $names, $before);
        }
    }

    /** Takes its shared memory away, and leaves its kept counts. A running process notices in the next second. */
    public function reboot(): void
    {
        array_map(unlink(...), glob("{$this->directory}/weir-*"));
        usleep(1_020_000 - (int) (fmod(microtime(true), 1) * 1e6));
    }

    /** For Process::php and Site::onFpm. */
    public function settings(): array
    {
        return ['weir.local_directory' => $this->directory, 'weir.local_size' => $this->size];
    }

    /** The same, for PHP's command line. */
    public function options(): array
    {
        return ["-dweir.local_directory={$this->directory}", "-dweir.local_size={$this->size}"];
    }

    public function __destruct()
    {
        if (getmypid() === $this->owner) {
            array_map(unlink(...), array_filter(glob("{$this->directory}/*"), is_file(...)));
        }
    }
}
