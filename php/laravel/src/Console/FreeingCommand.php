<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use InvalidArgumentException;
use Weir\Laravel\Limits\Part;
use Weir\Store;

/**
 * A command that frees a client, who is named by a label of `weir:denied`, or by a limiter and a request.
 *
 * @internal
 */
abstract class FreeingCommand extends ClientCommand
{
    protected const LABEL_OR_CLIENT = '
        {limiter? : What follows "throttle:" or "weir:" on the route; not needed with --label}
        {--label= : The client as weir:denied shows it, such as "user 42"}
        {--force : With --label, do not ask first}' . self::CLIENT;

    private const WHOLE_LIST = 10_000;

    /** @return string What was done. */
    abstract protected function freePart(Part $part): string;

    /** @return int How many limits it changed. */
    abstract protected function freeLabel(Store $store, string $label, ?string $name): int;

    protected function act(Store $store): array
    {
        $label = $this->option('label');
        if (is_string($label) === is_string($this->argument('limiter'))) {
            throw new InvalidArgumentException(
                'Give either --label, as weir:denied shows it, or a limiter and a client.',
            );
        }

        return (
            is_string($label)
                ? $this->byLabel($store, self::unescaped($label))
                : $this->changeEach($this->freePart(...))
        );
    }

    /** @return array<string, mixed> */
    private function byLabel(Store $store, string $label): array
    {
        $name = $this->text('only');
        $listed = $store->denied($label, self::WHOLE_LIST);
        $limits = [];
        foreach ($listed as $row) {
            if ($row['label'] === $label && ($name === null || $row['name'] === $name)) {
                $limits[] = $row;
            }
        }
        $this->sayDenied($limits === [] ? array_slice($listed, 0, 10) : $limits);
        if ($limits === []) {
            $which = $name === null ? '' : " for the limit [{$name}]";

            return [
                'error' => "The label [{$label}] is not listed{$which}. It must be exactly as weir:denied shows it.",
            ];
        }
        $question = 'A limit that clients share changes for all of them. Change these?';
        if ($this->option('force') !== true && ($this->option('json') === true || !$this->confirm($question))) {
            return ['limits' => $limits, 'error' => 'Nothing was changed. Pass --force to go on without being asked.'];
        }
        $changed = $this->freeLabel($store, $label, $name);
        $this->say("Limits changed: {$changed}");

        return ['limits' => $limits, 'changed' => $changed];
    }
}
