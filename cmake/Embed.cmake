# Puts scripts, pages and BPF objects inside the binary, so that it runs from any prefix.
# C code declares them with EMBEDDED() from base/embedded.h.

function(whylock_embed file)
  get_filename_component(name ${file} NAME)
  string(MAKE_C_IDENTIFIER embedded_${name} symbol)
  set(source ${CMAKE_BINARY_DIR}/generated/${symbol}.c)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.c.in ${source} @ONLY)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(whylock_core PRIVATE ${source})
endfunction()

file(GLOB files CONFIGURE_DEPENDS gdbscripts/*.gdb gdbscripts/*.py stap/*.stp src/render/html/*.js src/render/html/*.css src/render/html/*.html)
foreach(file ${files})
  whylock_embed(${file})
endforeach()

find_program(CLANG NAMES clang clang-14 REQUIRED)
file(GLOB_RECURSE programs CONFIGURE_DEPENDS src/*.bpf.c)
file(GLOB_RECURSE bpf_headers CONFIGURE_DEPENDS src/*.bpf.h src/*_abi.h)
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WLE)
  set(object ${CMAKE_BINARY_DIR}/generated/${name}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CLANG} -target bpf -mcpu=v3 -O2 -g ${warnings} -Wno-unused-parameter
            -D__TARGET_ARCH_x86 -I${PROJECT_SOURCE_DIR}/src
            -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -c ${program} -o ${object}
    DEPENDS ${program} ${bpf_headers})
  whylock_embed(${object})
endforeach()
