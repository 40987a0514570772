<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Support\Env;
use Illuminate\Support\Facades\File;
use RuntimeException;
use SensitiveParameter;

/**
 * Puts a store's URL into `.env`, where it has none.
 *
 * @internal
 */
final class EnvFile
{
    private const NAME = 'WEIR_URL';
    private const LINE = '/^(?:export +)?WEIR_URL *=[^\r\n]*/m';

    /** @param string|null $readBy The application's own config file, if that stays. */
    public static function requireEffect(?string $readBy): void
    {
        $variables = Env::getRepository();
        if (!$variables->clear(self::NAME)) {
            throw new RuntimeException('The environment has an empty WEIR_URL, which would outrank .env. Unset it.');
        }
        $variables->set(self::NAME, 'tried');
        $published = $readBy === null ? [] : (array) File::getRequire($readBy);
        $variables->clear(self::NAME);
        // A key that it leaves out is the package's.
        if (array_key_exists('url', $published) && $published['url'] !== 'tried') {
            throw new RuntimeException("config/weir.php would ignore WEIR_URL. Give it 'url' => env('WEIR_URL').");
        }
    }

    public static function add(#[SensitiveParameter] string $url): void
    {
        $isPlain = preg_match('~^[\w:/.,@+-]*$~D', $url) === 1;
        $line = 'WEIR_URL=' . ($isPlain ? $url : '"' . addcslashes($url, '"\\$') . '"');
        $file = app()->environmentFilePath();
        // A copy of .env.example has the line already.
        File::put(
            $file,
            (string) preg_replace_callback(self::LINE, static fn(): string => $line, self::withLine($file)),
        );
        File::put(base_path('.env.example'), self::withLine(base_path('.env.example')));
    }

    private static function withLine(string $file): string
    {
        $text = is_file($file) ? File::get($file) : '';

        return preg_match(self::LINE, $text) === 1 ? $text : "{$text}\nWEIR_URL=\n";
    }
}
