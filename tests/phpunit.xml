<?xml version="1.0" encoding="UTF-8"?>
<phpunit cacheDirectory="../build/phpunit" defaultTestSuite="extension,host,redis,web,laravel,fixtures,manual"
         failOnWarning="true" failOnRisky="true" failOnSkipped="true" failOnIncomplete="true" failOnEmptyTestSuite="true"
         displayDetailsOnTestsThatTriggerWarnings="true" displayDetailsOnTestsThatTriggerDeprecations="true">
    <testsuites>
        <testsuite name="extension"><directory>php/Extension</directory></testsuite>
        <!-- Needs root, for namespaces and several Unix users. -->
        <testsuite name="host"><directory>php/Host</directory></testsuite>
        <testsuite name="redis"><directory>php/Redis</directory></testsuite>
        <!-- Needs PHP-FPM, phpredis and APCu. -->
        <testsuite name="web"><directory>php/Web</directory></testsuite>
        <testsuite name="laravel"><directory>php/Laravel</directory></testsuite>
        <testsuite name="fixtures"><directory>php/Fixtures</directory></testsuite>
        <testsuite name="manual"><directory>php/Manual</directory></testsuite>
        <!-- These two run by themselves, with WEIR_FRAMEWORK=symfony. -->
        <testsuite name="symfony"><directory>php/Symfony</directory></testsuite>
        <testsuite name="psr15"><directory>php/Psr15</directory></testsuite>
        <testsuite name="wordpress"><directory>php/WordPress</directory></testsuite>
        <testsuite name="install"><directory>php/Install</directory></testsuite>
        <testsuite name="release"><directory>php/Release</directory></testsuite>
        <!-- For scripts/test-platform. -->
        <testsuite name="threads"><directory>php/Threads</directory></testsuite>
        <testsuite name="musl"><directory>php/Musl</directory></testsuite>
        <!-- Too slow for `make test`: `make chaos` runs it. -->
        <testsuite name="stress"><directory>php/Stress</directory></testsuite>
    </testsuites>
    <php>
        <ini name="memory_limit" value="1G"/>
    </php>
</phpunit>
