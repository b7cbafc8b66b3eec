/* Writes a file in the Trace Event format. Times are given in nanoseconds, and names as quoted JSON strings. */
#pragma once

#include "launcher/trace/flights.h"

/* The errno of the write that has failed. Nothing is written after it. */
extern int trace_file_error;

void trace_file_open(int descriptor);

/* After a failure, it cuts the file back until it can end it in a valid way. */
void trace_file_close(void);

/* Any text as a name. The caller frees it. */
char *trace_file_quote(const char *text);

void trace_file_name_process(int rank, const char *name);
void trace_file_name_thread(int rank, int64_t track, const char *name);

/* A slice, or complete event: its beginning, any arguments, and its end. */
void slice_begin(const char *name, struct moment start, int64_t end);
void slice_add_number(const char *key, int64_t number);
void slice_add_time(const char *key, int64_t time);
void slice_add_json(const char *key, const char *json);
void slice_end(void);

/* Both halves. Each moment lies inside a complete event. */
void trace_file_add_flow(struct moment from, struct moment to);
