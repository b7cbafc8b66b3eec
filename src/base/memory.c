/* Allocation that ends the process when memory runs out. */
#include "base/memory.h"

#include "base/diagnostic.h"
#include "base/reason.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

COLD static _Noreturn void out_of_memory(size_t count, size_t size)
{
    die("out of memory while allocating %zu items of %zu bytes; %s", count, size, memory_advice());
}

void die_of_memory(const char *what)
{
    die("out of memory for %s; %s", what, memory_advice());
}

void *allocate(size_t count, size_t size)
{
    return reallocate(NULL, count, size);
}

void *allocate_zeroed(size_t count, size_t size)
{
    void *memory = count && size ? calloc(count, size) : calloc(1, 1);
    if (!memory)
        out_of_memory(count, size);
    return memory;
}

void *allocate_cache_lines(size_t bytes)
{
    void *memory = aligned_alloc(CACHE_LINE, bytes);
    if (!memory)
        out_of_memory(bytes, 1);
    return memory;
}

void *reallocate(void *old, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        out_of_memory(count, size);
    void *memory = realloc(old, bytes ? bytes : 1);
    if (!memory)
        out_of_memory(count, size);
    return memory;
}

void *duplicate(const void *original, size_t count, size_t size)
{
    void *copy = allocate(count, size);
    if (count && size)
        memcpy(copy, original, count * size);
    return copy;
}

char *duplicate_text(const char *text)
{
    return duplicate(text, strlen(text) + 1, 1);
}

__attribute__((format(printf, 1, 0))) static char *format_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        out_of_memory(strlen(format), 1);
    return text;
}

char *format_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void append_text(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *tail = format_list(format, arguments), *whole = format_text("%s%s", *text ? *text : "", tail);
    va_end(arguments);
    free(tail);
    free(*text);
    *text = whole;
}
