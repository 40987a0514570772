/* A PHP extension for the tests. Apache's threads last as long as their process; FrankenPHP's come and go, as these do. */

#include <pthread.h>

#include "php.h"
#include "SAPI.h"
#include "php_main.h"

#define THREADS 4

static void *serve_one_request(void *code)
{
    ts_resource(0);
    if (php_request_startup() == SUCCESS) {
        SG(headers_sent) = 1;
        zend_first_try {
            zend_eval_string_ex(code, NULL, "thread", true);
        } zend_end_try();
        php_request_shutdown(NULL);
    }
    ts_free_thread();
    return NULL;
}

/* Runs the code as a request on each of four new threads at once, and waits for them to end. */
static PHP_FUNCTION(run_on_new_threads)
{
    zend_string *code;
    pthread_t threads[THREADS];

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "S", &code) == FAILURE) {
        RETURN_THROWS();
    }
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, serve_one_request, ZSTR_VAL(code)) != 0) {
            abort();
        }
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
}

ZEND_BEGIN_ARG_INFO(arguments, 0)
    ZEND_ARG_INFO(0, code)
ZEND_END_ARG_INFO()

static const zend_function_entry functions[] = {PHP_FE(run_on_new_threads, arguments) PHP_FE_END};

static zend_module_entry threads_module_entry = {
    STANDARD_MODULE_HEADER, "threads", functions, NULL, NULL, NULL, NULL, NULL, NULL, STANDARD_MODULE_PROPERTIES,
};

ZEND_GET_MODULE(threads)
