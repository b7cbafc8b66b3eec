/* The ELF files that mpiexec and the redirect module look into. */
#include "base/memory.h"
#include "base/shared_file.h"
#include "base/source_line.h"
#include "fuzz/mocks.h"
#include "launcher/program/abi_detection.h"
#include "launcher/redirect/elf_names.h"

#include <unistd.h>

static int file;
static char *path;

static void prepare(void)
{
    file = shared_file_create("program");
    path = format_text("/proc/self/fd/%d", file);
}

static void say_function(void *argument UNUSED, int index UNUSED, const char *function, const char *line UNUSED)
{
    if (function)
        say("in %.15s", function);
}

static void feed(void)
{
    struct bytes bytes;
    struct elf_file elf;
    next_piece(&bytes);
    REQUIRE(ftruncate(file, 0) == 0 && pwrite(file, bytes.start, bytes.length, 0) == (ssize_t)bytes.length);
    elf_open(&elf, path);
    const char *soname = elf_name(&elf, DT_SONAME);
    if (soname)
        say("named %.15s", soname);
    elf_close(&elf);
    say("%s", abi_is_standard(path) ? "standard" : "other");
    struct detected_abi origin = abi_detect(path);
    say("%s", origin.refusal ? origin.refusal : origin.family ? origin.family : "no MPI");
    free(origin.refusal);
    source_lines_find(path, &(uint64_t){0}, 1, say_function, NULL);
}

enum { NAMES, DYNAMIC, SYMBOLS, SECTIONS, NAME_BYTES = 32 };

struct program {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[2];
    ElfW(Shdr) sections[SECTIONS];
    ElfW(Sym) symbol;
    char library[NAME_BYTES], function[NAME_BYTES];
    ElfW(Dyn) entries[3]; /* and as many as it needs libraries */
};

static void put_program(const char *library, size_t needs, const char *function, uint16_t home)
{
    size_t names = offsetof(struct program, library), entries = offsetof(struct program, entries);
    size_t entry_bytes = (3 + needs) * sizeof(ElfW(Dyn));
    struct program program = {
        .header = {ELFMAG, .e_phoff = offsetof(struct program, segments), .e_shoff = offsetof(struct program, sections),
                   .e_phentsize = sizeof(ElfW(Phdr)), .e_phnum = 2, .e_shentsize = sizeof(ElfW(Shdr)),
                   .e_shnum = SECTIONS},
        .segments = {{PT_LOAD, .p_filesz = entries}, {PT_DYNAMIC, .p_offset = entries, .p_filesz = entry_bytes}},
        .sections = {[NAMES] = {.sh_type = SHT_STRTAB, .sh_offset = names, .sh_size = 2 * NAME_BYTES},
                     [DYNAMIC] = {.sh_type = SHT_DYNAMIC, .sh_offset = entries, .sh_size = entry_bytes},
                     [SYMBOLS] = {.sh_type = SHT_DYNSYM,
                                  .sh_offset = offsetof(struct program, symbol),
                                  .sh_size = sizeof(ElfW(Sym))}},
        .symbol = {.st_name = NAME_BYTES, .st_info = STT_FUNC, .st_shndx = home, .st_size = home},
        .entries = {{DT_SONAME, {0}}, {DT_STRTAB, {names}}, {DT_STRSZ, {2 * NAME_BYTES}}}};
    snprintf(program.library, NAME_BYTES, "%s", library);
    snprintf(program.function, NAME_BYTES, "%s", function);
    put(&program, sizeof program);
    while (needs--)
        PUT(ElfW(Dyn), DT_NEEDED, {0});
}

static void samples(void)
{
    put_program("libmpi_abi.so.1", 1, "MPI_Init", SHN_UNDEF),
        sample("named libmpi_abi.so.1\nstandard\nthe standard ABI");
    put_program("libmpi_cray.so.12", 1, "MPIX_Odd", SHN_UNDEF), sample("does not replace");
    put_program("libc.so.6", 1, "MPI_Init", 1), sample("linked statically to another MPI");
    put_program("libc.so.6", 1, "solve", 1), sample("in solve");
    put_text("#!/bin/sh\n%100s", ""), sample("no MPI");
    put_program("libmpi_abi.so.1", 5000, "MPIX_Odd", SHN_UNDEF), slow_sample("no MPI");
}

FUZZ_TARGET(elf, feed, samples, prepare)
