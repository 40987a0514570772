<?php

declare(strict_types=1);

namespace Weir\Symfony\Console;

use InvalidArgumentException;
use RuntimeException;
use Symfony\Component\Console\Input\InputArgument;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Input\InputOption;
use Symfony\Component\Console\Style\SymfonyStyle;
use Weir\Store;

/**
 * `weir:reset` and `weir:unblock`. One of a label's limits may be shared by everybody, so it first shows them and asks.
 *
 * @internal
 */
final class Free extends Command
{
    protected function configure(): void
    {
        $this->addArgument('label', InputArgument::REQUIRED, 'Exactly as weir:denied shows it');
        $this->addOption('name', mode: InputOption::VALUE_REQUIRED, description: 'Only the limit of this name');
        $this->addOption('force', mode: InputOption::VALUE_NONE, description: 'Do not ask first');
    }

    protected function act(Store $store, InputInterface $input, SymfonyStyle $terminal): array
    {
        self::refuseUnusedSegment($store);
        $label = self::typedLabel((string) $input->getArgument('label'));
        /** @var string|null $name */
        $name = $input->getOption('name');
        $denials = self::listed($store, $label, $name);
        if ($denials === []) {
            $limit = $name === null ? '' : " and the limit \"{$name}\"";

            throw new RuntimeException("No denial has the label \"{$label}\"{$limit}. weir:denied lists them.");
        }
        self::showDenials($terminal, $denials);
        if ($input->getOption('force') !== true) {
            if (!$input->isInteractive() || $input->getOption('json') === true) {
                throw new InvalidArgumentException('Nothing was changed, as nobody can be asked. Add --force.');
            }
            if (!$terminal->confirm('Other clients may share these limits. Change them?', default: false)) {
                throw new RuntimeException('Nothing was changed.');
            }
        }
        $changed = $this->getName() === 'weir:reset'
            ? $store->resetLabel($label, $name)
            : $store->unblockLabel($label, $name);
        self::say($terminal, "Limits changed: {$changed}");
        $left = self::listed($store, $label, $name);
        if (array_filter(array_column($left, 'retryAfter')) !== []) {
            self::say(
                $terminal,
                'It has still used up a limit, and its next call may lock it out again. weir:reset frees it.',
            );
        }

        return ['changed' => $changed, 'denied' => $left];
    }

    /** @return list<array{label: string, name: ?string, deniedAt: float, lockedOut: bool, retryAfter: ?float}> */
    private static function listed(Store $store, string $label, ?string $name): array
    {
        $denials = [];
        foreach ($store->denied($label, PHP_INT_MAX) as $denial) {
            if ($denial['label'] === $label && ($name === null || $denial['name'] === $name)) {
                $denials[] = $denial;
            }
        }

        return $denials;
    }
}
