<?php

declare(strict_types=1);

namespace App;

use Illuminate\Http\Request;
use Illuminate\Support\Sleep;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Weir\Laravel\Facades\Weir;

/** Stands in for a language model: it says the prompt back, slowly. Each word, read or written, is a token. */
final readonly class Chat
{
    private const LONGEST_ANSWER = 4000;

    /** @param list<string> $prompt */
    private function __construct(
        private User $user,
        private array $prompt,
        private int $longestAnswer,
    ) {}

    public static function of(Request $request): self
    {
        return new self(
            $request->user(),
            preg_split('/\s+/', (string) filter_var($request->input('prompt')), flags: PREG_SPLIT_NO_EMPTY),
            min(max($request->integer('max_tokens', 50), 1), self::LONGEST_ANSWER),
        );
    }

    public function mostTokens(): int
    {
        return count($this->prompt) + $this->longestAnswer;
    }

    public function stream(): StreamedResponse
    {
        return new StreamedResponse($this->answer(...), headers: [
            'Content-Type' => 'text/event-stream',
            'X-Accel-Buffering' => 'no',
        ]);
    }

    private function answer(): void
    {
        // Otherwise PHP ends the script when the client hangs up, and the estimate stands.
        ignore_user_abort(true);
        $tokens = count($this->prompt);
        try {
            foreach (array_slice($this->prompt, 0, $this->longestAnswer) as $word) {
                Sleep::usleep(20_000);
                $tokens++;
                echo "data: {$word}\n\n";
                if (ob_get_level() > 0) {
                    ob_flush();
                }
                flush();
                if (connection_aborted() === 1) {
                    break;
                }
            }
        } finally {
            Weir::settle('tokens', $tokens);
            Weir::settle('quota', $tokens);
            (new Account($this->user))->warnOnceIfNearlyUsed();
        }
    }
}
