<?php

declare(strict_types=1);

namespace Weir\Tests\Fixtures;

/** What one release stored in one scene, and what it answered from that: a folder under tests/fixtures. */
final class Fixture
{
    private const ROOT = __DIR__ . '/../../fixtures';
    private const DATABASES = [0, 1];
    /** Plain commands, as one Redis does not take another's DUMP. */
    private const READ_KEY = "
        redis.call('SELECT', ARGV[1])
        local key, kind = ARGV[2], redis.call('TYPE', ARGV[2]).ok
        local reads = {string = {'GET', key}, list = {'LRANGE', key, 0, -1}, hash = {'HGETALL', key},
            zset = {'ZRANGE', key, 0, -1, 'WITHSCORES'}}
        return {kind, redis.call('PTTL', key), redis.call(unpack(reads[kind]))}";
    private const WRITE_KEY = "
        redis.call('SELECT', ARGV[1])
        local key, kind, life, values = ARGV[2], ARGV[3], ARGV[4], {unpack(ARGV, 5)}
        if kind == 'zset' then
            for i = 1, #values, 2 do values[i], values[i + 1] = values[i + 1], values[i] end
        end
        redis.call(({string = 'SET', list = 'RPUSH', hash = 'HSET', zset = 'ZADD'})[kind], key, unpack(values))
        return life == '-1' or redis.call('PEXPIRE', key, life)";

    private readonly string $folder;

    public function __construct(
        public readonly string $release,
        public readonly string $scene,
    ) {
        $this->folder = self::ROOT . "/{$release}/{$scene}";
    }

    /** For a data provider: those whose scenes' names match a pattern of glob's. */
    public static function matching(string $pattern): iterable
    {
        foreach (glob(self::ROOT . "/*/{$pattern}", GLOB_ONLYDIR) as $folder) {
            $fixture = new self(basename(dirname($folder)), basename($folder));
            yield "{$fixture->release} {$fixture->scene}" => [$fixture];
        }
    }

    public function exists(): bool
    {
        return is_file("{$this->folder}/answers.json");
    }

    public function answers(): array
    {
        return json_decode(file_get_contents("{$this->folder}/answers.json"), associative: true);
    }

    public function saveAnswers(array $answers): void
    {
        $json = static fn(mixed $value) => json_encode($value, JSON_UNESCAPED_SLASHES | JSON_THROW_ON_ERROR);
        $lines = array_map(
            static fn($question) => "  {$json($question)}: {$json($answers[$question])}",
            array_keys($answers),
        );
        file_put_contents("{$this->folder}/answers.json", "{\n" . implode(",\n", $lines) . "\n}\n");
    }

    /** Each line of redis.txt has a key's database, name, type, milliseconds to live and values, URL-encoded. */
    public function save(Stage $stage, bool $withSegment): void
    {
        is_dir($this->folder) || mkdir($this->folder, recursive: true);
        $lines = [];
        foreach (self::DATABASES as $database) {
            $listKeys = "redis.call('SELECT', {$database}) return redis.call('KEYS', '*')";
            foreach ($stage->redis->call('EVAL', $listKeys, 0) as $key) {
                [$type, $life, $values] = $stage->redis->call('EVAL', self::READ_KEY, 0, $database, $key);
                $words = array_map(rawurlencode(...), ["{$database}", $key, $type, "{$life}", ...((array) $values)]);
                $lines[] = implode(' ', $words) . "\n";
            }
        }
        sort($lines);
        $files = ($lines === [] ? [] : ['redis.txt' => implode('', $lines)]) + ($withSegment ? $stage->files() : []);
        foreach ($files as $name => $bytes) {
            file_put_contents("{$this->folder}/{$name}.gz", gzencode($bytes, 9));
        }
    }

    public function restore(Stage $stage): void
    {
        $stage->setClock(Scene::SAVED_AT);
        foreach (glob("{$this->folder}/*.gz") as $file) {
            [$name, $bytes] = [basename($file, '.gz'), gzdecode(file_get_contents($file))];
            if ($name !== 'redis.txt') {
                $stage->putFile($name, $bytes);
                continue;
            }
            foreach (explode("\n", trim($bytes)) as $line) {
                $stage->redis->call('EVAL', self::WRITE_KEY, 0, ...array_map(rawurldecode(...), explode(' ', $line)));
            }
        }
    }
}
