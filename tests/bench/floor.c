/* Attaches empty BPF programs to syscall entry and exit until it is ended: the least that any
 * tracer of this kind can cost. */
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

int main(void)
{
    if (attach("sys_enter") < 0 || attach("sys_exit") < 0) {
        perror("floor");
        return 1;
    }
    return pause();
}
