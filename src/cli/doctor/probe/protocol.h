/* What `tutti doctor` and its probe exchange. The probe's first argument is one of:
 *
 *   survey VERSION RANKS PEERS DIRECTORY [PROGRAM...]   one rank judges its host, for so many ranks there and elsewhere
 *   within                                              the ranks of one host try shared memory and kernel copy
 *   reach                                               each rank connects to all higher ones, and then waits
 *   between                                             two ranks measure their connection
 *
 * An answer is a line of standard output: PROBE_MARK, a grade, a tab, a topic, a tab and a text. With `reach` the topic
 * is the two ranks. */
#pragma once

#define PROBE_PATH "lib/tutti/doctor-probe"
#define PROBE_MARK "probe: "

enum grade { GRADE_OK = '0', GRADE_NOTE, GRADE_WARNING, GRADE_BROKEN };
