<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Console;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Store\CacheDatabase;
use Weir\Laravel\Store\Prefix;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * A command about the whole store.
 *
 * @internal
 */
final class StoreCommand extends Command
{
    /** @return list<self> */
    public static function all(): array
    {
        return [
            new self('weir:status', "Check Weir's store, and show this host's counters and what may hurt"),
            new self('weir:denied {text? : Only the labels that contain this, such as an address, a user id or an email}
                    {--only= : Only the limit with this name}
                    {--count=100 : How many to show}', 'List who was denied lately, on any host'),
            new self(
                'weir:top {--count=10 : How many clients to show}',
                'Show whom this host has denied most in the last few minutes, and by which limit',
            ),
        ];
    }

    protected function act(Console $console): void
    {
        $store = Stores::current();
        match ($this->getName()) {
            'weir:denied' => $console->denied($store, $this->text('text'), $this->text('only'), $this->text('count')),
            'weir:top' => $console->top($store, $this->text('count')),
            default => self::status($console, $store),
        };
    }

    private static function status(Console $console, Store $store): void
    {
        [$routes, $settings, $reason] = [app(RouteCheck::class), Settings::current(), Prefix::explain()];
        // These read the other settings, and throw for one that would fail requests.
        $settings->flag('problem_json');
        $settings->number('log_lines_per_minute', 0);
        $routes->makeMiddleware();
        $channel = $settings->text('log_channel');
        if ($channel !== null && config("logging.channels.{$channel}") === null) {
            throw Settings::refusal('weir.log_channel', 'a channel of config/logging.php', $channel);
        }
        if (stripos($settings->text('url') ?? '', 'memory:') === 0) {
            throw new ConfigurationException('A memory:// store ends with the request. For one host, use local://.');
        }

        $console->note(['prefix_reason' => $reason]);
        $console->status($store, [CacheDatabase::warning($store), ...$routes->faults()]);
        $console->say("Prefix: {$store->describe()['prefix']} ({$reason})");
    }
}
