<?php

declare(strict_types=1);

namespace Weir\Laravel\Login;

use Illuminate\Http\Request;
use Illuminate\Support\Str;
use SensitiveParameter;
use SensitiveParameterValue;
use Stringable;
use Weir\Internal;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Support\Settings;

/**
 * The key of `Limit::byLogin()`: a name at an address. People type passwords as names, so the name leaves the process
 * only under the application's key.
 *
 * @internal
 */
final readonly class LoginKey implements Stringable
{
    /** In characters. No email address is longer. */
    private const LONGEST_NAME = 254;

    /** What a collation takes for accents. The small letters that stand above others are letters to it. */
    private const MARKS = '/(?![\x{363}-\x{36f}])[\p{M}\x{ff9e}\x{ff9f}]/u';

    private SensitiveParameterValue $name;

    public function __construct(#[SensitiveParameter] mixed $name)
    {
        $text = mb_scrub(Keys::text($name) ?? '', 'UTF-8');
        // A database's collation passes over invisible characters, so they give one account endless spellings.
        $visible = rtrim((string) preg_replace(['/[\p{Cc}\p{Cf}]+/u', '/^\p{Z}+/u'], '', $text));
        // If a longer one were cut, padding at each place of a name would give it another count.
        $this->name = new SensitiveParameterValue(
            Str::length($visible) > self::LONGEST_NAME ? '' : Str::lower($visible),
        );
    }

    /** This is stored format: changing it loses users' counts. */
    public function digest(?string $address, #[SensitiveParameter] ?string $secret = null): string
    {
        $unaccented = (string) preg_replace(self::MARKS, '', (string) $this->name->getValue());
        $folded = strtolower(trim(Str::transliterate($unaccented, unknown: '')));
        $client = 'login:' . Keys::network($address) . "|{$folded}";

        return substr(hash_hmac('sha256', $client, $secret ?? self::secret()), 0, 32);
    }

    /** @return list<string> Under each of APP_PREVIOUS_KEYS. */
    public function formerDigests(?string $address): array
    {
        return array_map(fn(string $key): string => $this->digest($address, $key), Settings::previousKeys());
    }

    /** Names the latest change of APP_KEY, from which on a login looks at those. Null if there has been none. */
    public static function rotation(): ?string
    {
        $previous = array_filter((array) config('app.previous_keys'));

        return $previous === [] ? null : Internal::digest('rotation' . serialize([config('app.key'), $previous]));
    }

    public function label(?string $address): string
    {
        $name = (string) $this->name->getValue();
        $ending = $name === '' ? '' : ' as ' . Internal::seal($name, self::secret());

        return 'address ' . Keys::network($address) . $ending;
    }

    /** For Laravel's own limiter, which stands in where the extension is missing. */
    public function __toString(): string
    {
        return $this->digest(app(Request::class)->ip());
    }

    private static function secret(): string
    {
        return (string) config('app.key');
    }
}
