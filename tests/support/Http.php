<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use CurlHandle;

/** A response, and the ways to get one. */
final class Http
{
    /** @param array<string, string> $headers By their names in lower case. */
    private function __construct(
        public readonly int $status,
        public readonly array $headers,
        public readonly string $body,
    ) {}

    /** @param array|string|null $form Fields to post, or a body as it is. */
    public static function send(string $url, array $headers = [], array|string|null $form = null): self
    {
        return self::inParallel([[$url, $headers, $form]], 1)[0];
    }

    /**
     * @param iterable<array> $requests The arguments of `send`.
     * @return list<self> In the order in which they ended.
     */
    public static function inParallel(iterable $requests, int $clients): array
    {
        $waiting = (static fn() => yield from $requests)();
        [$multi, $open, $responses] = [curl_multi_init(), 0, []];
        do {
            for (; $open < $clients && $waiting->valid(); $waiting->next(), $open++) {
                curl_multi_add_handle($multi, self::request(...$waiting->current()));
            }
            curl_multi_exec($multi, $running);
            if ($running === $open) {
                curl_multi_select($multi, 0.05);
            }
            for (; ($done = curl_multi_info_read($multi)) !== false; $open--) {
                $responses[] = self::response($done['handle']);
                curl_multi_remove_handle($multi, $done['handle']);
            }
        } while ($open > 0 || $waiting->valid());

        return $responses;
    }

    /** @param list<self> $responses */
    public static function tally(array $responses): array
    {
        $tally = array_count_values(array_column($responses, 'status'));
        ksort($tally);

        return $tally;
    }

    private static function request(string $url, array $headers = [], array|string|null $form = null): CurlHandle
    {
        $request = curl_init($url);
        $options = [CURLOPT_RETURNTRANSFER => true, CURLOPT_HEADER => true, CURLOPT_TIMEOUT => 30, CURLOPT_PROXY => ''];
        $options += [CURLOPT_HTTPHEADER => $headers, CURLOPT_PATH_AS_IS => true];
        if ($form !== null) {
            $options[CURLOPT_POSTFIELDS] = is_array($form) ? http_build_query($form) : $form;
        }
        curl_setopt_array($request, $options);

        return $request;
    }

    private static function response(CurlHandle $request): self
    {
        [$head, $body] = explode("\r\n\r\n", (string) curl_multi_getcontent($request), 2) + ['', ''];
        preg_match_all('/^([\w-]+): (.*?)\r?$/m', $head, $fields);

        return new self(
            curl_getinfo($request, CURLINFO_RESPONSE_CODE),
            array_change_key_case(array_combine($fields[1], $fields[2])),
            $body,
        );
    }
}
