<?php

// Loads Symfony and the PSR packages from where scripts/get-symfony has unpacked them: 7.4, or 8.1 with WEIR_SYMFONY=8.

declare(strict_types=1);

(static function (): void {
    $folder =
        dirname(__DIR__) . '/build/' . (getenv('WEIR_SYMFONY') === '8' ? 'symfony-8' : 'symfony') . '/usr/share/php';
    $packages = [
        ...['Symfony/Bundle/FrameworkBundle', 'Symfony/Bundle/SecurityBundle', 'Nyholm/Psr7'],
        ...preg_filter('/^/', 'Symfony/Component/', [
            'RateLimiter',
            'Lock',
            'HttpClient',
            'Messenger',
            'Console',
            'Yaml',
            'Runtime',
        ]),
    ];
    foreach ($packages as $package) {
        require_once "{$folder}/{$package}/autoload.php";
    }

    if (!class_exists(Composer\InstalledVersions::class)) {
        require "{$folder}/Composer/InstalledVersions.php";
    }
    $installed = ['version' => Symfony\Component\HttpKernel\Kernel::VERSION, 'dev_requirement' => false];
    Composer\InstalledVersions::reload([
        'root' => ['name' => 'weir/tests'],
        'versions' => ['symfony/framework-bundle' => $installed, 'symfony/security-bundle' => $installed],
    ]);

    if (!extension_loaded('psr')) {
        require dirname(__DIR__) . '/php/psr15/interfaces.stub.php';
    }
})();
