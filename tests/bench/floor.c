/* Attaches empty BPF programs to the tracepoints named until it is ended: the least that any
 * tracer with those hooks can cost. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <unistd.h>

static int attach(const char *tracepoint)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
                .attach_btf_id = libbpf_find_vmlinux_btf_id(tracepoint, BPF_TRACE_RAW_TP));
    int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "floor", "GPL", return_zero, 2, &options);
    return program < 0 ? program : bpf_raw_tracepoint_open(NULL, program);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (attach(argv[i]) < 0) {
            perror(argv[i]);
            return 1;
        }
    return pause();
}
