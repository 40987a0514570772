<?php

declare(strict_types=1);

namespace Weir\Symfony\Console;

use Symfony\Component\Console\Attribute\AsCommand;
use Symfony\Component\Console\Input\InputArgument;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Style\SymfonyStyle;
use Weir\Store;

/** @internal */
#[AsCommand('weir:denied', 'List the clients that were denied lately, on any host')]
final class Denied extends Command
{
    private const MOST_SHOWN = 100;

    protected function configure(): void
    {
        $this->addArgument('text', InputArgument::OPTIONAL, 'Only the labels that contain this');
    }

    protected function act(Store $store, InputInterface $input, SymfonyStyle $terminal): array
    {
        self::refuseUnusedSegment($store);
        /** @var string|null $text */
        $text = $input->getArgument('text');
        $denials = $store->denied(self::typedLabel($text ?? ''), self::MOST_SHOWN);
        if ($denials === []) {
            self::say($terminal, $text === null ? 'No denial is listed.' : "No listed label contains \"{$text}\".");
        } else {
            self::showDenials($terminal, $denials);
        }
        if (count($denials) === self::MOST_SHOWN) {
            self::say($terminal, 'Only the latest are shown. Give part of a label to find others.');
        }

        return ['denied' => $denials];
    }
}
